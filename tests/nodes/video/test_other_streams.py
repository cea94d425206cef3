"""Live streams by RTMP, HLS, HTTP and TLS."""

import itertools
import time
from collections import Counter

import av
import cv2
import pytest

from rppg_engine.engine import Skip
from rppg_engine.nodes.video.decoding import Decoder, Decoding
from rppg_engine.nodes.video.live.receiver import Received
from rppg_engine.nodes.video.live.stream import Connection
from rppg_engine.tools.rigs.soak.servers import free_port
from support.live import (
    FPS,
    assert_in_step,
    assert_unbroken,
    frames_of,
    numbered_clip,
    reading,
    until,
)
from support.numbered_video import encode, picture
from support.servers import media_server, publishing, wait_for
from support.web import self_signed, web_server

pytestmark = pytest.mark.realtime


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("clip") / "numbered.mp4")


def test_rtsps_takes_any_certificate_and_rtmps_only_a_trusted_one(tmp_path, clip, caplog):
    rtsp, rtmp, (certificate, key) = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}", self_signed(tmp_path)
    settings = {"rtmp": True, "rtmpEncryption": "strict", "rtmpsAddress": rtmp}
    settings |= {"rtspEncryption": "optional", "rtspsAddress": rtsp}
    for name in ("rtsp", "rtmp"):
        settings |= {f"{name}ServerCert": str(certificate), f"{name}ServerKey": str(key)}
    with media_server(tmp_path, settings) as server, publishing(clip, server.url()):
        for url, verify in ((f"rtsps://{rtsp}/camera", True), (f"rtmps://{rtmp}/camera", False)):
            with reading(url, verify_tls=verify) as (captures, _):
                assert_unbroken(until(captures, frames=5))
        with reading(f"rtmps://{rtmp}/camera") as (captures, _):
            until(captures, skips=1)
            wait_for(lambda: "certificate is not trusted" in caplog.text)


def test_rtmp_is_a_live_camera(tmp_path, clip):
    address = f"127.0.0.1:{free_port()}"
    with media_server(tmp_path, {"rtmp": True, "rtmpAddress": address}) as server:
        with reading(f"rtmp://{address}/camera") as (captures, counters):
            for _ in range(2):
                assert until(captures, skips=1)[-1].value == Skip("disconnected")
                with publishing(clip, server.url()):
                    read = until(captures, frames=30)
                assert_unbroken(read)
                assert_in_step(read)
        assert counters["reconnects"] == 1


@pytest.mark.parametrize("variant", ["mpegts", "lowLatency"])
def test_live_hls_plays_evenly(tmp_path, clip, variant):
    address = f"127.0.0.1:{free_port()}"
    settings = {"hls": True, "hlsAddress": address, "hlsVariant": variant, "hlsSegmentDuration": "2s"}
    url = f"http://{address}/camera/index.m3u8"
    with media_server(tmp_path, settings) as server, publishing(clip, server.url()), reading(url) as (captures, _):
        read = frames_of(until(captures, frames=150, seconds=30))
    # The player starts with nothing in hand, so it may have to wait for a segment of 2 s. No frame is lost.
    assert_unbroken(read, pauses=2)
    assert_in_step(read)
    assert -1 < read[-1].arrival - read[0].arrival - 149 / FPS < 4.5


@pytest.mark.parametrize("segmented", [True, False])
def test_a_late_segment_is_no_backlog(tmp_path, segmented):
    encode(tmp_path / "a.mp4", (picture(number % 15) for number in range(12 * FPS)))
    with av.open(tmp_path / "a.mp4") as container:
        decoder, counters = Decoder(container, "a", Decoding()), Counter()
        connection, start = Connection(decoder, 0.25, counters), time.monotonic()
        for number, packet in enumerate(each for each in container.demux() if each.size):
            arrival = start + number / FPS + 0.9 * (number > 3 * FPS)
            list(connection.decode(Received(packet, arrival, decoder, 1.0, False, None, 0, segmented)))
    assert connection.hopelessly_behind() == bool(counters["frames_stale"]) == (not segmented)


def test_the_last_segments_of_a_dead_hls_stream_play_only_once(tmp_path):
    encode(tmp_path / "a.ts", map(picture, range(15)))
    (tmp_path / "a.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:0.5,\na.ts\n")
    with (
        web_server(tmp_path) as server,
        reading(f"{server.url}/a.m3u8", connect_timeout=1.5) as (captures, _),
    ):
        read = until(captures, frames=10)
        while server.requests.count("/a.ts") < 4:
            read.append(next(captures))
    assert_unbroken(read)


def test_motion_jpeg_over_http_is_timed_by_its_arrival(tmp_path):
    def stream(handler):
        handler.answer(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        began = time.monotonic()
        for number in itertools.count():
            time.sleep(max(0, began + number / 15 - time.monotonic()))
            jpeg = cv2.imencode(".jpg", picture(number)[..., ::-1])[1].tobytes()
            head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            handler.wfile.write(head + jpeg + b"\r\n")

    with web_server(tmp_path) as server:
        server.routes["/video"] = stream
        with reading(f"{server.url}/video") as (captures, _):
            read = frames_of(until(captures, frames=45))
    assert_unbroken(read)
    assert read[-1].time - read[-31].time == pytest.approx(2, abs=0.15)
