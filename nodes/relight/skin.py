"""Where the skin is in a thumbnail: a whole person's, with ears, scalp, neck and chest.

These masks say where the target goes. They are generous, so that it is there wherever a reader may look for skin.
"""

from typing import NamedTuple, TypeAlias, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.face.smoothing import ramp
from rppg_engine.nodes.relight.meter import level_of
from rppg_engine.nodes.signal.arrays import Floats

Mask: TypeAlias = NDArray[np.uint8]
"""(rows, columns): 255 inside and 0 outside."""

# Outlines in a face's own axes: across, then down, with the mesh reaching from -1 to 1 on both.
_TURN = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_HEAD = np.column_stack([1.5 * np.cos(_TURN), 1.45 * np.sin(_TURN) - 0.2])
_EARS_AND_NECK = np.array([[-1.35, -0.6], [1.35, -0.6], [1.35, 0.4], [0.9, 1.5], [-0.9, 1.5], [-1.35, 0.4]])
_BODY = np.array([[-1.3, 0], [1.3, 0], [1.5, 0.9], [3.5, 1.5], [3.5, 9], [-3.5, 9], [-3.5, 1.5], [-1.5, 0.9]])

# How far past the face's own spread of `tones` other skin may lie: ears are redder, and a neck is in shadow.
_BELOW, _ABOVE = np.array([[0.05, 0.14, 1.1], [0.14, 0.13, 0.6]], np.float32)
_BARE_BRIGHTNESS = (0.7, 0.95)  # against the surrounding skin: none of the target, and all of it
_PALEST = 0.5
_FLUSHED = np.array([0.4, 0.06, 0], np.float32)
_SMALL, _WIDE = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)) for side in (3, 5))


class Palette(NamedTuple):
    """The range of one face's `tones`."""

    low: Floats
    high: Floats


def tones(picture: Floats) -> Floats:
    """Logs of red over green, of blue over green, and of green: (rows, columns, 3)."""
    logs = np.log(level_of(picture))
    return cast("Floats", cv2.transform(logs, np.array([[1, -1, 0], [0, -1, 1], [0, 1, 0]], np.float32)))


def palette(colours: Floats, outline: Floats) -> Palette | None:
    """The tones inside a face's outline (points, 2), or None if it holds no pixel."""
    inside = colours[polygons(colours, outline) > 0]
    if not len(inside):
        return None
    ranked = np.sort(inside[:: 1 + len(inside) // 500], axis=0)
    return Palette(ranked[len(ranked) // 10], ranked[-1 - len(ranked) // 10])


def person_skin(colours: Floats, outline: Floats, own: Palette, seen: bool) -> Mask:
    """The skin that belongs to the face with this outline, whose points run clockwise from the top.

    That is all that has the face's tones, lies where a head or body can be, and touches the face.
    The outline itself counts whatever its colour, if the tracker has `seen` it in this frame.
    """
    top, right, bottom, left = outline[np.arange(4) * len(outline) // 4]
    axes, centre = np.array([right - left, bottom - top]) / 2, (top + bottom) / 2
    across = (outline - centre) @ np.linalg.pinv(axes)[:, 0]
    centre = centre + axes[0] * (across.max() + across.min()) / 2
    axes[0] *= max(1.0, np.ptp(across) / 2)
    low, high = own.low - _BELOW, own.high + _ABOVE
    low[0] = min(low[0], _PALEST * own.low[0])
    face = polygons(colours, outline)
    skin = _within(colours, low, high) & polygons(colours, _HEAD @ axes + centre, _BODY @ axes + centre)
    skin |= _within(colours, low, high + _FLUSHED) & polygons(colours, _EARS_AND_NECK @ axes + centre)
    if seen:
        skin |= face
    joined = touching(cast("Mask", cv2.morphologyEx(skin, cv2.MORPH_CLOSE, _WIDE)), face)
    # Holes are highlights, moles and glasses.
    borders, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cast("Mask", cv2.drawContours(joined, borders, -1, 255, cv2.FILLED))


def touching(regions: Mask, seeds: Mask) -> Mask:
    """The connected parts of `regions` that hold a seed."""
    count, numbered = cv2.connectedComponents(regions)
    labels = np.asarray(numbered, np.int32)
    kept = np.zeros(count, np.uint8)
    kept[labels[(seeds & regions) > 0]] = 255
    return kept.take(labels)


def feathered(mask: Mask) -> Floats:
    """1 on the mask, falling to 0 within three pixels outside it, so that an edit has no seam."""
    return cast("Floats", cv2.GaussianBlur(cv2.dilate(mask, _SMALL).astype(np.float32) / 255, (3, 3), 0))


def bare(share: Floats, picture: Floats) -> Floats:
    """`share` less what is much darker than the skin around it: eyes, brows and the edge of the hair.

    A real pulse hardly shows there, and one that does looks like a lamp.
    """
    green, reach = level_of(picture[..., 1]), (2 * round(np.sqrt(share.sum()) / 8) + 3,) * 2
    around = cv2.blur(green * share, reach) / (cv2.blur(share, reach) + 1e-6)
    return share * ramp(green / (around + 1e-6), *_BARE_BRIGHTNESS)


def polygons(like: Floats, *outlines: NDArray[np.floating], soft: bool = False) -> Mask:
    """If `soft`, a pixel on an edge lies between 0 and 255."""
    mask = np.zeros(like.shape[:2], np.uint8)
    for outline in outlines:
        cv2.fillPoly(mask, [np.rint(outline * 16).astype(np.int32)], 255, cv2.LINE_AA if soft else cv2.LINE_8, 4)
    return mask


def _within(colours: Floats, low: Floats, high: Floats) -> Mask:
    return cast("Mask", cv2.inRange(colours, tuple(low.tolist()), tuple(high.tolist())))
