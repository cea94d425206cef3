import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.nodes.video.live.h264 import FrameNumbers
from support.numbered_video import encode, picture

MATRIX = ",".join(map(str, range(10, 26)))


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        ("yuv420p", {"profile": "baseline"}),
        ("yuv420p", {"bf": "3", "b_strategy": "0", "refs": "16"}),
        ("yuv420p", {"bf": "0", "x264-params": f"slices=3:cqm4={MATRIX}"}),
        ("yuv444p", {"bf": "0"}),
    ],
)
def test_only_a_missing_reference_frame_is_a_loss(tmp_path, pixels, options):
    options |= {"g": "40", "sc_threshold": "0"}
    with av.open(encode(tmp_path / "a.h264", map(picture, range(90)), pixels=pixels, options=options)) as container:
        packets = [memoryview(bytes(packet)) for packet in container.demux() if packet.size]

    def losses(packets):
        numbers = FrameNumbers(b"")
        return [index for index, packet in enumerate(packets) if numbers.follows_loss(packet)]

    assert losses(packets) == []
    # The packet after a keyframe is a reference in each of these streams.
    assert losses(packets[:41] + packets[42:])[0] == 41


@given(st.lists(st.tuples(st.sampled_from([b"\x67", b"\x41", b"\x65", b""]), st.binary(max_size=30))))
def test_rubbish_raises_nothing(units):
    numbers = FrameNumbers(b"")
    assert all(numbers.follows_loss(memoryview(b"\0\0\1" + kind + rest)) in (True, False) for kind, rest in units)
