import pytest

from rppg_engine.engine import RunContext
from rppg_engine.nodes.video.source import Video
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
