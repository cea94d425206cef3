import itertools
import subprocess

import av
import pytest

from rppg_engine.engine import RunContext, RunError
from rppg_engine.nodes.video.decoding import Decoding
from rppg_engine.nodes.video.files import VideoFile
from rppg_engine.nodes.video.source import Video
from support.needs import program
from support.numbered_video import encode, number_of, picture


@pytest.mark.parametrize(("b_frames", "threads"), [(0, 4), (2, 1)])
def test_spare_cores_give_the_same_frames_and_ffmpeg_gets_them_only_without_reordering(tmp_path, b_frames, threads):
    options = {"bf": str(b_frames), "b_strategy": "0"}
    video = Video(input=str(encode(tmp_path / "a.mp4", map(picture, range(40)), options=options)))
    video.run_context = RunContext(cores=4)
    video.open()
    assert [number_of(capture.value) for capture in video.read(0.25)] == list(range(40))
    assert video._recording.stream.codec_context.thread_count == threads
    video.close()


def outcome(path, cores):
    numbers = []
    with VideoFile(path, Decoding(cores=cores)) as video:
        try:
            numbers.extend(number_of(capture.value) for capture in video.frames())
        except RunError as error:
            return numbers, str(error)
    return numbers, None


def test_threads_stop_at_the_same_damage_as_one_thread_up_to_the_last_frame(tmp_path):
    sound = encode(tmp_path / "sound.mp4", (picture(number, noise=255) for number in range(16)), options={"bf": "0"})
    with av.open(sound) as container:
        places = [packet.pos for packet in container.demux() if packet.size]
    # The length of a frame's data, which is an error, and the data itself, which gives a marked picture.
    for place, offset in itertools.product(places[6:], (0, 8)):
        content = bytearray(sound.read_bytes())
        content[place + offset : place + offset + 40] = b"\x7f" * 40
        (path := tmp_path / "a.mp4").write_bytes(content)
        alone = outcome(path, 1)
        assert offset or "damaged" in alone[1]
        assert [outcome(path, cores) for cores in (2, 8)] == [alone] * 2


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.ts", ""), ("a.avi", ""), ("a.h264", ""), ("a.mkv", "-frames:v 3"), ("a.mp4", "-flags +ildct")],
)
def test_a_sound_file_ends_whole_on_threads(tmp_path, name, options):
    source = encode(tmp_path / "source.mp4", map(picture, range(20)))
    command = [program("ffmpeg"), "-v", "error", "-i", source, "-bf", "0", "-threads", "1", *options.split()]
    subprocess.run([*command, tmp_path / name], check=True)
    assert outcome(tmp_path / name, 8) == (outcome(tmp_path / name, 1)[0], None)
