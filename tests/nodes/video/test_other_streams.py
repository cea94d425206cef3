"""Live streams by RTMP, HLS, HTTP and TLS."""

import itertools
import time

import cv2
import numpy as np
import pytest

from rppg_engine.engine import Skip
from rppg_engine.tools.rigs.soak.servers import free_port
from support.live import (
    FPS,
    assert_in_step,
    assert_unbroken,
    frames_of,
    numbered_clip,
    reading,
    until,
    up_to,
)
from support.numbered_video import encode, number_of, picture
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
        read = until(captures, frames=150)
    assert len(read) == 150
    assert_unbroken(read)
    assert_in_step(read)
    assert np.median(np.diff([each.arrival for each in read])) == pytest.approx(1 / FPS, rel=0.02)


def test_the_last_segments_of_a_dead_hls_stream_play_only_once(tmp_path):
    encode(tmp_path / "a.ts", map(picture, range(15)))
    (tmp_path / "a.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:0.5,\na.ts\n")
    with (
        web_server(tmp_path) as server,
        reading(f"{server.url}/a.m3u8", kind="live", connect_timeout=2.5) as (captures, _),
    ):
        read = until(captures, frames=10)
        fetched = server.requests.count("/a.ts")
        read += up_to(captures, lambda _: server.requests.count("/a.ts") > fetched + 1)
    assert_unbroken(read)


def test_motion_jpeg_over_http_is_timed_by_its_arrival(tmp_path):
    def stream(handler):
        handler.answer(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        for number in itertools.count():
            time.sleep(1 / 15)
            jpeg = cv2.imencode(".jpg", picture(number)[..., ::-1])[1].tobytes()
            head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            handler.wfile.write(head + jpeg + b"\r\n")

    with web_server(tmp_path) as server:
        server.routes["/video"] = stream
        with reading(f"{server.url}/video") as (captures, _):
            read = frames_of(until(captures, frames=45))
    assert set(np.diff([number_of(each.value) for each in read])) == {1}
    steps, waits = np.diff([(each.time, each.arrival) for each in read[-31:]], axis=0).T
    # FFmpeg would stamp them 1 / 25 s apart.
    assert 1 / 17 < np.median(steps) == pytest.approx(np.median(waits), rel=0.05)
