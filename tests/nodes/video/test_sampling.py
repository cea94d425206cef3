from dataclasses import replace

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Cutout, Scatter, colour_matrix, crop, square, to_rgb

LAYOUTS = ["yuv420p", "yuv422p", "yuv444p", "rgb24"]


def colour_at(x, y):
    return np.stack([40 + 0.8 * x, 50 + 0.7 * y, 200 - 0.3 * x - 0.3 * y], axis=-1)


def ramps(layout="rgb24", size=(162, 122), turns=0, matrix="bt601", full_range=False):
    """A frame whose upright picture is `colour_at`, converted by FFmpeg."""
    rgb = np.rot90(colour_at(*np.meshgrid(*map(np.arange, size))).round().astype(np.uint8), -turns)
    if layout == "rgb24":
        return replace(Frame.from_rgb(rgb), quarter_turns=turns)
    stored = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24").reformat(
        format=layout,
        dst_colorspace={"bt601": Colorspace.ITU601, "bt709": Colorspace.ITU709}[matrix],
        dst_color_range=ColorRange.JPEG if full_range else ColorRange.MPEG,
    )
    planes = tuple(np.frombuffer(plane, np.uint8).reshape(plane.height, plane.line_size) for plane in stored.planes)
    return Frame(planes, layout, stored.width, stored.height, matrix, full_range, turns)


@given(st.sampled_from(LAYOUTS), st.integers(0, 3), st.sampled_from(["bt601", "bt709"]), st.booleans())
def test_to_rgb_undoes_every_way_of_storing(layout, turns, matrix, full_range):
    frame = ramps(layout, turns=turns, matrix=matrix, full_range=full_range)
    assert np.abs(to_rgb(frame).astype(int) - to_rgb(ramps())).mean() < 1.2


@given(st.sampled_from(LAYOUTS), st.integers(0, 3), st.floats(5, 70), st.floats(-3, 3))
def test_a_crop_shows_what_lies_at_its_placement(layout, turns, side, angle):
    placement = square(80, 60, side, angle, 8)
    x, y = np.tensordot(placement, [*np.meshgrid(np.arange(8), np.arange(8)), np.ones((8, 8))], 1)
    assert np.abs(crop(ramps(layout, turns=turns), placement, (8, 8)) - colour_at(x, y)).mean() < 1.5


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_crop_is_black_outside_the_frame(layout):
    assert np.abs(crop(ramps(layout), square(-100, 500, 40, 0, 8), (8, 8))).max() < 1


@given(st.sampled_from(LAYOUTS), st.integers(0, 3))
def test_scattered_pixels_lie_where_they_say(layout, turns):
    frame = ramps(layout, turns=turns)
    scatter, matrix = Scatter(frame, 16, 6), colour_matrix(frame)
    rgb = matrix[:, :3] @ scatter.read(frame) + matrix[:, 3:]
    assert np.abs(rgb.T - colour_at(*scatter.places)).mean() < 1


@given(st.sampled_from(LAYOUTS), st.integers(1, 40), st.integers(1, 40), st.floats(0.1, 100), st.floats(-99, 99))
def test_any_size_and_place_gives_a_picture(layout, width, height, pixel_size, start):
    frame = ramps(layout, (width, height))
    picture = Cutout(frame, np.array([[start, start + 30]] * 2), pixel_size).read(frame)
    assert picture.shape[2] == 3
    assert picture.min() > 30
    assert Scatter(frame, 16, 6).read(frame).min() > 30


@pytest.mark.parametrize("pixel_size", [2, 4, 8])
def test_a_cutout_keeps_a_change_of_a_tenth_of_a_level(pixel_size):
    noise = np.random.default_rng(0).normal(0, 1.5, (256, 256, 3))
    frames = [Frame.from_rgb((noise + level).round().astype(np.uint8)) for level in (100, 100.1)]
    before, after = map(Cutout(frames[0], np.array([[0, 255]] * 2), pixel_size).read, frames)
    assert (after - before).mean() == pytest.approx(0.1, abs=0.02)
