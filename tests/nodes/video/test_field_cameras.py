"""What real cameras and relays do, against MediaMTX."""

import time

import numpy as np
import pytest

from rppg_engine.engine import Skip, UsageError
from rppg_engine.tools.rigs.soak import publisher
from rppg_engine.tools.rigs.soak.servers import Child
from support.live import (
    FPS,
    LENGTH,
    Frames,
    assert_in_step,
    assert_unbroken,
    frames_of,
    is_frame,
    numbered_clip,
    places_read,
    reading,
    until,
    up_to,
)
from support.numbered_video import SKIN, colour_of, encode, picture
from support.rtsp_relay import Relay, shifted
from support.servers import media_server, publishing, wait_for

pytestmark = pytest.mark.realtime

X265 = {
    "x265-params": "log-level=none:pools=none:frame-threads=1:keyint=10:bframes=0:open-gop=0",
    "preset": "ultrafast",
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("clip") / "numbered.mp4")


@pytest.mark.parametrize("stamped", [25, 34])
def test_a_wrong_clock_is_named_and_frames_get_their_true_times(tmp_path, clip, caplog, stamped):
    restamp = Frames(lambda packet, frame: shifted(packet, frame / stamped - frame / FPS))
    with media_server(tmp_path) as server, publishing(clip, server.url()), Relay(server.port, restamp) as relay:
        with reading(relay.url) as (captures, _):
            up_to(captures, lambda read: read[-1].new_epoch and caplog.messages)
            read = until(captures, frames=45)
        assert relay.connections == 1
    assert_unbroken(read)
    assert read[-1].time - read[0].time == pytest.approx(44 / FPS, rel=0.015)
    (line,) = caplog.messages
    assert [float(word) for word in line.split() if word[0].isdigit()] == pytest.approx([stamped, FPS], abs=1)


def test_a_link_that_is_too_slow_is_dropped_and_not_taken_for_a_wrong_clock(tmp_path, caplog):
    still = [np.vstack([picture(number)[:72], picture(0, noise=255)[72:]]) for number in range(LENGTH)]
    clip = encode(tmp_path / "a.mp4", still, options={"g": "30", "bf": "0", "crf": "5", "preset": "veryfast"})
    bytes_per_second, free = 0.75 * clip.stat().st_size / (LENGTH / FPS), [0.0]

    def throttle(packet):
        free[0] = max(free[0], time.monotonic() - 0.05) + (len(packet) - 12) / bytes_per_second
        time.sleep(max(0, free[0] - time.monotonic()))
        return packet

    with (
        media_server(tmp_path) as server,
        publishing(clip, server.url()),
        Relay(server.port, throttle) as relay,
        reading(relay.url, max_latency=0.25) as (captures, _),
    ):
        up_to(captures, lambda _: caplog.messages)
    assert "fallen behind" in caplog.messages[0]


def test_the_time_to_answer_is_not_the_time_to_notice_a_stall(tmp_path, clip):
    def wake(line):
        time.sleep(5 * (line.startswith(b"DESCRIBE") and relay.connections == 1))
        return line

    with (
        media_server(tmp_path) as server,
        publishing(clip, server.url()),
        Relay(server.port, edit=wake) as relay,
        reading(relay.url, timeout=2.5, connect_timeout=120) as (captures, _),
    ):
        until(captures, frames=3)
        assert relay.connections == 1
        relay.tamper = lambda packet: packet if relay.connections > 1 else None
        up_to(captures, lambda read: is_frame(read[-1]) and read[-1].new_epoch)
        assert relay.connections == 2


def test_a_camera_that_offers_only_udp_is_read(tmp_path, clip, caplog):
    def no_tcp(line):
        # MediaMTX has no secure transport here, and so answers 461.
        return line.replace(b"RTP/AVP/TCP", b"RTP/SAVP/TCP")

    with (
        media_server(tmp_path, udp=True) as server,
        publishing(clip, server.url()),
        Relay(server.port, edit=no_tcp) as relay,
    ):
        with reading(relay.url) as (captures, _):
            assert_unbroken(until(captures, frames=10))
        assert not caplog.messages
        with reading(relay.url, transport="tcp") as (captures, _):
            up_to(captures, lambda _: caplog.messages)
    assert "does not offer that transport" in caplog.messages[0]


CODECS = {
    "H.265": {"codec": "libx265", "options": X265},
    "MPEG-4": {"codec": "mpeg4", "options": {"g": "10", "qmax": "3"}},
    "Motion JPEG": {
        "codec": "mjpeg",
        "pixels": "yuvj420p",
        "color_range": "JPEG",
        "options": {"huffman": "0", "force_duplicated_matrix": "1"},
    },
    "H.264 without keyframes": {"options": {"intra-refresh": "1", "g": "10", "bf": "0", "preset": "veryfast"}},
}


@pytest.mark.parametrize("codec", CODECS)
def test_other_codecs_are_read(tmp_path, codec):
    clip = encode(tmp_path / "a.mov", map(picture, range(LENGTH)), **CODECS[codec])
    with media_server(tmp_path) as server, publishing(clip, server.url()) as sent:
        wait_for(lambda: len(sent) > 3)
        with reading(server.url()) as (captures, _):
            read = until(captures, frames=15)
    assert_unbroken(read)
    assert_in_step(read)
    assert colour_of(read[-1].value) == pytest.approx(SKIN, abs=6)


@pytest.mark.parametrize("settings", [{}, CODECS["H.265"]], ids=["H.264", "H.265"])
def test_a_camera_that_describes_its_codec_only_in_the_stream_is_read(tmp_path, settings):
    with (
        media_server(tmp_path) as server,
        publishing(numbered_clip(tmp_path / "a.mp4", **settings), server.url()),
        Relay(server.port, edit=lambda line: line.replace(b"sprop-", b"other-")) as relay,
        reading(relay.url) as (captures, _),
    ):
        assert_unbroken(until(captures, frames=15))


def test_a_camera_that_hangs_upside_down_is_turned(tmp_path):
    clip = encode(tmp_path / "a.mp4", (picture(number)[::-1, ::-1] for number in range(LENGTH)), options={"g": "10"})
    with (
        media_server(tmp_path) as server,
        publishing(clip, server.url()),
        reading(server.url(), rotate=180) as (read, _),
    ):
        assert_unbroken(until(read, frames=5))


@pytest.mark.parametrize("fault", ["lost", "garbled"])
def test_frames_that_depend_on_damaged_h265_stay_out(tmp_path, fault):
    def damage(packet, frame):
        is_first_part = packet[12] >> 1 != 49 or packet[14] & 0x80
        if frame % 30 == 24 and fault == "lost":
            return None
        if frame % 30 == 24 and is_first_part:
            packet[15:55] = bytes([0x80, 1] * 20)
        return packet

    clip = numbered_clip(tmp_path / "a.mp4", codec="libx265", options=X265)
    with (
        media_server(tmp_path) as server,
        Relay(server.port, Frames(damage)) as relay,
        Child(publisher.command(clip, relay.url), tmp_path / "publisher.log"),
        reading(server.url()) as (captures, counters),
    ):
        read = up_to(captures, lambda read: len(frames_of(read)) >= 35 and places_read(read) >= set(range(24)))
    assert max(places_read(read)) < 24
    assert counters["frames_damaged"] >= 5
    assert_in_step(read)


def digest_server(folder):
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "me", "pass": "right", "permissions": [{"action": "read"}]},
    ]
    return media_server(folder, {"rtspAuthMethods": ["digest"], "authInternalUsers": users})


def test_md5_digest_works_and_sha_256_is_named(tmp_path, clip):
    with digest_server(tmp_path) as server, publishing(clip, server.url()):
        with reading(server.url().replace("//", "//me:right@")) as (captures, _):
            until(captures, frames=1)
        with (
            Relay(server.port, edit=lambda line: line.replace(b"MD5", b"SHA-256")) as relay,
            reading(relay.url.replace("//", "//me:right@")) as (captures, _),
            pytest.raises(UsageError, match=r"camera: it asks for SHA-256 digest authentication.*MD5"),
        ):
            until(captures, frames=1)


def test_a_password_that_stops_working_is_tried_three_times_in_all(tmp_path, clip, monkeypatch):
    def change_password(line):
        if line.startswith(b"Authorization") and changed:
            tries.add(relay.connections)
            return line.replace(b'response="', b'response="0')
        return line

    changed, tries, read = False, set(), []
    monkeypatch.setattr("rppg_engine.nodes.video.live.receiver._REFUSED_RETRY_SECONDS", (0.5, 0.5))
    with (
        digest_server(tmp_path) as server,
        publishing(clip, server.url()),
        Relay(server.port, edit=change_password) as relay,
        reading(relay.url.replace("//", "//me:right@"), timeout=2.5) as (captures, _),
    ):
        until(captures, frames=1)
        changed, relay.tamper = True, lambda packet: None
        with pytest.raises(UsageError, match="password was refused"):
            read += captures
    assert [each.value for each in read[-2:]] == [Skip("password_refused")] * 2
    assert len(tries - {1}) == 3
