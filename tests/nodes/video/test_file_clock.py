from fractions import Fraction

import av
import pytest

from rppg_engine.engine import UsageError
from rppg_engine.nodes.video.file_clock import Clocks, true_rate
from rppg_engine.nodes.video.files import VideoFile, read_frames
from support.numbered_video import encode, number_of
from support.recorded import assert_plain, captures, pictures

COUNT = 180


def restamped(path, taken, stamped, tag=None, audio=0):
    """Encoded at `taken` frames a second, and copied into a file that stamps `stamped`."""
    options = {"preset": "ultrafast", "g": "30"}
    original = encode(path.with_name("original.mp4"), pictures(COUNT), fps=taken, audio=audio, options=options)
    with av.open(original) as source, av.open(path, "w", options={"movflags": "use_metadata_tags"}) as output:
        output.metadata.update({"com.android.capture.fps": str(tag)} if tag else {})
        tracks = [output.add_stream_from_template(stream) for stream in source.streams]
        for packet in (packet for packet in source.demux() if packet.size):
            if packet.stream.type == "video":
                packet.time_base *= Fraction(taken, stamped)
            packet.stream = tracks[packet.stream_index]
            output.mux(packet)
    return path


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize(("taken", "stamped"), [(60, 30), (240, 30), (10, 30), (30, 25)])
def test_a_capture_tag_gives_the_true_times(tmp_path, caplog, name, taken, stamped):
    path = restamped(tmp_path / name, taken, stamped, tag=float(taken))
    assert [each.time * taken for each in captures(path)] == pytest.approx(range(COUNT), abs=0.2)
    assert f"{taken} by its capture tag" in caplog.text
    assert [frame.time * taken for frame in read_frames(path)] == pytest.approx(range(COUNT), abs=0.2)
    assert number_of(captures(path, start=100.5 / taken)[0].value) == 101


def test_the_codec_and_the_sound_outvote_the_stamps(tmp_path):
    assert_plain(captures(restamped(tmp_path / "a.mp4", 30, 25, audio=6)), count=COUNT)


@pytest.mark.parametrize(
    ("taken", "audio", "cause"), [(30, 0, "30 by its codec"), (25, 6, r"(30|29\.\d+) by the length of its sound")]
)
def test_clocks_that_disagree_give_no_rate_until_the_user_decides(tmp_path, taken, audio, cause):
    path = restamped(tmp_path / "a.mp4", taken, 25, audio=audio)
    with pytest.raises(UsageError, match=rf"25 frames a second by its timestamps, {cause}.*camera\.fps"):
        captures(path)
    assert_plain(captures(path, fps=30), count=COUNT)
    assert_plain(captures(path, check_clock=False), fps=25, count=COUNT)


@pytest.mark.parametrize(
    ("clocks", "rate"),
    [
        pytest.param(Clocks(29.97, True, tag=30, codec=30), 29.97, id="NTSC"),
        pytest.param(Clocks(15, False, tag=30, codec=30), 15, id="a phone in dim light"),
        pytest.param(Clocks(30, False, tag=60, sound=30), 30, id="a phone that slowed from 60"),
        pytest.param(Clocks(30, False, tag=120), 120, id="slow motion with jitter"),
        pytest.param(Clocks(30, True, tag=120, sound=120), 120, id="slow motion with real-time sound"),
        pytest.param(Clocks(30, True, tag=120, sound=30), None, id="slowed sound, or a thinned copy"),
        pytest.param(Clocks(15, True, codec=30), 15, id="two ticks to a frame"),
        pytest.param(Clocks(50, True, codec=25), 50, id="fields"),
        pytest.param(Clocks(20, True, codec=25, sound=20), 20, id="the sound confirms the stamps"),
        pytest.param(Clocks(17, False, codec=30), 17, id="a webcam"),
        pytest.param(Clocks(30, True, codec=30, sound=21.7), 30, id="sound that runs on"),
    ],
)
def test_the_true_rate(clocks, rate):
    assert true_rate(clocks) == rate


def test_real_footage_keeps_its_own_times(data):
    for path in [*(data / "footage").glob("*.[ma][pkv][4vi]"), *(data / "clips").glob("*.mp4")]:
        with VideoFile(path) as video:
            assert video.check_clock() is None, path.name
