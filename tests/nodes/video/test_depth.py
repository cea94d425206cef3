import av
import numpy as np
import pytest

from support.numbered_video import SKIN, colour_of, number_of
from support.recorded import captures, pictures


def write_sixteen_bits(path, levels, pixels):
    """`levels` gives each picture's brightest value."""
    with av.open(path, "w") as output:
        stream = output.add_stream("ffv1", 30, width=128, height=96, pix_fmt=pixels)
        for rgb, level in zip(pictures(len(levels)), levels, strict=True):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=pixels, threads=1)
            for plane in frame.planes:
                samples = np.frombuffer(plane, "<u2")
                samples //= 65536 // (level + 1)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("pixels", ["gbrp16le", "yuv420p16le", "gray16le"])
def test_fewer_bits_stored_in_sixteen_read_at_full_brightness(tmp_path, bits, pixels):
    read = captures(write_sixteen_bits(tmp_path / "a.mkv", [2**bits - 1] * 5, pixels))
    assert [number_of(capture.value) for capture in read] == list(range(5))
    assert colour_of(read[-1].value) == pytest.approx([155] * 3 if "gray" in pixels else SKIN, abs=4)


def test_a_brighter_picture_that_needs_more_bits_starts_an_epoch(tmp_path):
    read = captures(write_sixteen_bits(tmp_path / "a.mkv", [1023, 1023, 4095, 1023], "gbrp16le"))
    assert [capture.new_epoch for capture in read] == [False, False, True, False]
    assert colour_of(read[-1].value) == pytest.approx(np.array(SKIN) / 4, abs=2)
