import logging
import socket
import time
import traceback
from urllib.parse import quote, unquote, urlsplit

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.engine import RunError, Skip
from rppg_engine.nodes.video.urls import public_name, spellings
from rppg_engine.tools.rigs.soak import publisher
from rppg_engine.tools.rigs.soak.servers import Child
from support.live import (
    FPS,
    KEYFRAMES,
    LENGTH,
    Frames,
    assert_in_step,
    assert_unbroken,
    frames_of,
    is_frame,
    numbered_clip,
    places_read,
    reading,
    sent_at,
    until,
    up_to,
)
from support.numbered_video import number_of
from support.rtsp_relay import Relay, shifted
from support.servers import PATIENCE, media_server, publishing, wait_for

pytestmark = pytest.mark.realtime

PASSWORDS = {"at": "p@ss#word", "percent": "100%41!", "plain": "hunter2"}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("clip") / "numbered.mp4")


@pytest.fixture
def server(tmp_path):
    with media_server(tmp_path, udp=True) as server:
        yield server


@pytest.mark.parametrize("b_frames", [0, 3])
def test_no_frame_is_lost_or_late_from_the_first_keyframe_on(server, tmp_path, b_frames):
    clip = numbered_clip(tmp_path / "a.mp4", b_frames)
    with publishing(clip, server.url()) as sent, reading(server.url()) as (captures, counters):
        read = until(captures, frames=40)
    assert_unbroken(read)
    assert number_of(read[0].value) % KEYFRAMES == 0
    assert counters["frames_before_keyframe"] < KEYFRAMES
    # Unless connecting took long enough for a skip.
    assert read[0].time == 0 or read[0].new_epoch
    assert_in_step(read)
    # A buffer would hold back every frame, and a busy machine only some.
    assert min(capture.arrival - sent_at(sent, capture) for capture in read) < (2 + b_frames) / FPS
    assert counters["reconnects"] == 0


def test_a_camera_that_accepts_and_sends_nothing_is_dialled_again(caplog):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"rtsp://127.0.0.1:{listener.getsockname()[1]}/mute"
        listener.settimeout(PATIENCE)
        with reading(url, connect_timeout=0.5) as (captures, _):
            read = until(captures, skips=5)
            with listener.accept()[0], listener.accept()[0]:
                assert caplog.messages == [f"{url}: it sent no video in time; retrying"]
    assert {capture.value for capture in read} == {Skip("disconnected")}
    assert 0.25 <= min(np.diff([capture.time for capture in read])) < 0.5


def test_a_camera_that_is_down_at_first_is_named_and_retried(server, clip, caplog):
    with reading(server.url()) as (captures, _):
        waiting = up_to(captures, lambda _: caplog.messages)
        with publishing(clip, server.url()):
            read = until(captures, frames=3)
    assert caplog.messages[0] == f"{server.url()}: the server has no stream at that path; retrying"
    assert next(filter(is_frame, read)).new_epoch
    assert_in_step(waiting + read)


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_dropped_or_stalled_stream_says_so_and_returns_in_a_new_epoch(server, clip, fault):
    with reading(server.url(), timeout=2.5) as (captures, counters):
        with publishing(clip, server.url()):
            read = until(captures, frames=5)
            getattr(server, fault)()
            broken = until(captures, skips=2)
            server.kill()
        server.start()
        with publishing(clip, server.url()):
            back = until(captures, frames=5)
    last = frames_of(read + broken)[-1]
    assert back[0].time - last.time == pytest.approx(back[0].arrival - last.arrival, abs=0.2)
    assert [(capture.value, capture.new_epoch) for capture in broken[-2:]] == [
        (Skip("disconnected"), True),
        (Skip("disconnected"), False),
    ]
    assert [capture.new_epoch for capture in back[-5:]] == [True, False, False, False, False]
    assert counters["reconnects"] == 1
    assert_in_step(read + broken + back)


def test_a_camera_that_keeps_talking_without_video_is_dialled_again(server, clip):
    def garble(packet):
        # Packets of an unknown payload type keep the line busy, as a frozen camera's reports do.
        packet[1] = packet[1] if relay.connections == 3 else 0
        return packet

    with publishing(clip, server.url()), Relay(server.port) as relay:
        with reading(relay.url, timeout=2.5, connect_timeout=2.5) as (captures, _):
            until(captures, frames=1)
            relay.tamper = garble
            until(captures, skips=1)
            until(captures, frames=3)
        assert relay.connections == 3


@pytest.mark.parametrize(
    ("shift", "epochs"),
    [
        pytest.param(lambda frame: 7200 * (frame == 20), 0, id="one frame hours off"),
        pytest.param(lambda frame: -20 / FPS * (frame >= 20), 1, id="reset to zero"),
        pytest.param(lambda frame: 7200 * (frame >= 20), 1, id="lasting jump"),
    ],
)
def test_wrong_timestamps(server, clip, shift, epochs):
    tamper = Frames(lambda packet, frame: shifted(packet, shift(frame)))
    with publishing(clip, server.url()), Relay(server.port, tamper) as relay, reading(relay.url) as (captures, _):
        read = until(captures, frames=30)
    assert sum(capture.new_epoch for capture in read[1:]) == epochs
    assert read[-1].time - read[0].time == pytest.approx(29 / FPS, abs=0.01)
    assert_in_step(read)


@pytest.mark.parametrize(("transport", "whole"), [("udp", True), ("udp", False), ("tcp", True)])
def test_frames_that_depend_on_a_lost_packet_stay_out(server, clip, tmp_path, transport, whole):
    def lose(packet, frame):
        last_of_frame = packet[1] & 0x80
        return None if frame % 30 == 24 and (whole or last_of_frame) else packet

    with (
        Relay(server.port, Frames(lose)) as relay,
        # PyAV keeps the interpreter's lock while it greets a server, so this publisher cannot be a thread.
        Child(publisher.command(clip, relay.url), tmp_path / "publisher.log"),
        reading(server.url(), transport=transport) as (captures, counters),
    ):
        read = up_to(captures, lambda read: len(frames_of(read)) >= 35 and places_read(read) >= set(range(23)))
    assert max(places_read(read)) < 24
    assert not any(capture.new_epoch for capture in frames_of(read)[1:])
    assert counters["frames_damaged"] >= 5
    assert_in_step(read)


def test_a_backlog_before_the_socket_counts_as_latency(server, clip):
    def hold(packet, frame):
        if frame % 90 == 50 and packet[1] & 0x80:
            began = time.monotonic()
            time.sleep(0.9)
            holds.append(began)
        return packet

    def shown(read):
        """A frame that was held back for 0.7 s or more counts as having arrived about when it was sent."""
        sending = sent_at(sent, read[-1]) if is_frame(read[-1]) else 0
        return any(0 < sending - began < 0.2 for began in holds) and read[-1].arrival - sending < 0.35

    holds = []
    with (
        publishing(clip, server.url()) as sent,
        Relay(server.port, Frames(hold)) as relay,
        reading(relay.url) as (captures, _),
    ):
        read = up_to(captures, shown)
        read += up_to(captures, lambda read: time.monotonic() - read[-1].arrival < 0.35)
    assert min(capture.arrival - sent_at(sent, capture) for capture in frames_of(read)) > -0.05


def test_a_backlog_that_never_drains_is_dropped_with_its_connection(server, clip, caplog):
    def throttle(packet):
        if relay.connections == 1 and packet[1] & 0x80:
            time.sleep(2 / FPS)
        return packet

    def is_fresh(read):
        return is_frame(read[-1]) and (len(sent) - number_of(read[-1].value)) % LENGTH < 6

    with (
        publishing(clip, server.url()) as sent,
        Relay(server.port, throttle) as relay,
        reading(relay.url, max_latency=0.25) as (captures, counters),
    ):
        up_to(captures, lambda _: counters["reconnects"])
        up_to(captures, is_fresh)
        assert relay.connections == 2
    assert counters["frames_stale"]
    assert "fallen behind" in caplog.text


def test_a_reader_that_falls_far_behind_jumps_to_the_next_keyframe(server, clip):
    with publishing(clip, server.url()), reading(server.url(), max_latency=1) as (captures, counters):
        before = until(captures, frames=2)[-1]
        wait_for(lambda: counters["shed_keyframe_jump"])
        after = until(captures, frames=1)[-1]
    assert number_of(after.value) % KEYFRAMES == 0
    assert counters["shed_keyframe_jump"] == (number_of(after.value) - number_of(before.value) - 1) % LENGTH > FPS


def test_sound_travels_on_the_frames(server, tmp_path):
    clip = numbered_clip(tmp_path / "a.mp4", audio=LENGTH / FPS)
    with publishing(clip, server.url()), reading(server.url(), audio=True) as (captures, _):
        read = until(captures, frames=45)
    sounds = [sound for capture in read for sound in capture.value.sound]
    assert sum(sound.samples.shape[1] / sound.rate for sound in sounds) > 0.5
    assert sounds[-1].samples.std() == pytest.approx(0.5 / np.sqrt(2), rel=0.1)
    assert read[-1].time - 1 < sounds[-1].time < read[-1].time + 0.2


def test_passwords_work_as_typed_or_escaped_and_a_wrong_one_is_named(tmp_path, clip, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    with media_server(tmp_path, readers=PASSWORDS) as server, publishing(clip, server.url()):
        for user, password in [("at", "p@ss#word"), ("at", "p%40ss%23word"), ("percent", "100%41!")]:
            with reading(server.url().replace("//", f"//{user}:{password}@")) as (captures, _):
                until(captures, frames=1)
        url = server.url().replace("//", "//plain:hunter 3@")
        with pytest.raises(RunError) as raised, reading(url) as (captures, _):
            until(captures, frames=1)
    assert str(raised.value) == f"{server.url()}: the user name or password was refused"
    assert raised.value.__context__ is None
    shown = "".join([*traceback.format_exception(raised.value)[-1:], caplog.text, *capfd.readouterr()])
    assert not any(secret in shown for secret in ("hunter", "ss#word", "100%"))


@given(st.text(min_size=1))
def test_any_password_is_escaped_for_ffmpeg_and_left_out_of_the_name(password):
    for typed in (password, quote(password, safe="")):
        url = f"rtsp://me:{typed}@camera:554/live"
        assert public_name(url) == "rtsp://camera:554/live"
        assert password in [unquote(urlsplit(each).password) for each in spellings(url)]


def test_a_password_in_the_query_is_left_out_of_the_name():
    assert public_name("rtsp://camera/live?user=me&Password=hunter2&sub=1") == (
        "rtsp://camera/live?user=me&Password=***&sub=1"
    )


def test_the_demo_plays_in_real_time():
    with reading(None) as (captures, _):
        read = until(captures, frames=10)
        assert time.monotonic() >= read[-1].arrival
    assert read[-1].arrival - read[0].arrival == pytest.approx(read[-1].time - read[0].time)
    assert read[-1].time >= 9 / FPS
