"""Drawing what is measured onto a picture."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rppg_engine.nodes.face.atlas import CELLS, atlas, lattice_of
from rppg_engine.nodes.face.payloads import TEXELS, Face, Skin
from rppg_engine.nodes.face.regions import Bands, averaging_matrix, bands
from rppg_engine.nodes.face.zones import Zone
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.video.sampling import to_bytes

_TINT = np.array([40, 230, 170], np.float32)
_OPACITY = 0.35
_WHITE, _BLACK, _ZONE = (255, 255, 255), (0, 0, 0), (255, 214, 90)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FRACTION_BITS = 4
_GRID = bands("grid", 8)
_SHOWN_WEIGHT = 0.15


def draw_skin(
    picture: NDArray[np.uint8], face: Face, skin: Skin, patches: tuple[Bands, Bands] = _GRID, scale: float = 1.0
) -> None:
    """Tint the measured skin and outline the patches that hold some, in place.

    `picture` is the upright frame in RGB, `scale` times its size.
    """
    lattice = lattice_of(atlas().shape(face.landmarks)) * np.float32(scale)
    weight = skin.mask * face.visible
    edges = np.linspace(0, 1, TEXELS + 1)
    corners = _positions(lattice, *np.meshgrid(edges, edges))
    left, top = np.maximum(corners.min(axis=(0, 1)), 0).astype(int)
    right, bottom = np.maximum(corners.max(axis=(0, 1)) + 1, 0).astype(int)
    part = picture[top:bottom, left:right]
    if not part.size:
        return
    corners -= (left, top)
    texels = np.stack([corners[:-1, :-1], corners[:-1, 1:], corners[1:, 1:], corners[1:, :-1]], axis=2)
    covered = np.zeros(part.shape[:2], np.uint8)
    cv2.fillPoly(covered, _fixed_point(texels[weight > 0.5]), 255, shift=_FRACTION_BITS)
    part[:] = to_bytes(part + cv2.blur(covered, (3, 3))[..., None] * np.float32(_OPACITY / 255) * (_TINT - part))

    boxes = np.array(list(itertools.product(*patches))).reshape(-1, 4)
    x, y = boxes[:, [2, 3, 3, 2]], boxes[:, [0, 0, 1, 1]]
    rows, columns = (averaging_matrix(band, TEXELS) for band in patches)
    outlines = _positions(lattice, x, y)[(rows @ weight @ columns.T).ravel() > _SHOWN_WEIGHT]
    cv2.polylines(picture, _fixed_point(outlines), True, _WHITE, 1, cv2.LINE_AA, _FRACTION_BITS)


def caption(number: int, record: Mapping[str, Any] | None) -> list[str]:
    """The lines that go with a track. A pressure never stands without its interval."""
    if record is None or record["status"] != Status.OK:
        return [f"#{number} {record['status'] if record else 'warming_up'}".replace("_", " ")]
    lines = [f"#{number} {record['hr_bpm']:.0f} bpm"]
    for name in ("sbp", "dbp"):
        if record.get(f"{name}_mmhg") is not None:
            low, high = record[f"{name}_interval"]
            lines.append(f"{name.upper()} {record[f'{name}_mmhg']:.0f} ({low:.0f}-{high:.0f}) mmHg")
    return lines


def draw_zone(picture: NDArray[np.uint8], zone: Zone) -> None:
    """Outline and name a zone, and darken one that is ignored."""
    height, width, _ = picture.shape
    left, top = round(zone.x * width), round(zone.y * height)
    right, bottom = round((zone.x + zone.width) * width), round((zone.y + zone.height) * height)
    if zone.ignore:
        picture[top:bottom, left:right] //= 3
    cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), _ZONE)
    (length, rise), _ = cv2.getTextSize(zone.name, _FONT, 0.5, 1)
    cv2.rectangle(picture, (left, top), (min(left + length + 6, right - 1), top + rise + 7), _ZONE, cv2.FILLED)
    cv2.putText(picture, zone.name, (left + 3, top + rise + 3), _FONT, 0.5, _BLACK, 1, cv2.LINE_AA)


def draw_caption(
    picture: NDArray[np.uint8], face: Face, lines: Sequence[str], scale: float = 1.0, size: float = 0.4
) -> None:
    """Write `lines` under the face, or as near to that as fits, in a font of at least `size`."""
    height, width, _ = picture.shape
    size = max(size, min(height, width) / 900)
    sizes = np.array([cv2.getTextSize(line, _FONT, size, 1)[0] for line in lines])
    longest, pitch = int(sizes[:, 0].max()) + 6, int(1.5 * sizes[:, 1].max())
    left = int(max(0, min(scale * face.landmarks[:, 0].mean() - longest / 2, width - longest)))
    top = int(max(0, min(scale * face.landmarks[:, 1].max() + 4, height - pitch * len(lines))))
    cv2.rectangle(picture, (left, top), (left + longest, top + pitch * len(lines)), _BLACK, cv2.FILLED)
    for index, line in enumerate(lines):
        cv2.putText(picture, line, (left + 3, top + int(pitch * (index + 0.75))), _FONT, size, _WHITE, 1, cv2.LINE_AA)


def _positions(lattice: Floats, x: NDArray[Any], y: NDArray[Any]) -> Floats:
    """Where points of the texture, given as shares of its side, lie in the picture."""
    across, down = ((share * CELLS - 0.5).astype(np.float32) for share in (x, y))
    return np.asarray(cv2.remap(lattice, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.float32)


def _fixed_point(polygons: Floats) -> list[NDArray[np.int32]]:
    return list((polygons * (1 << _FRACTION_BITS)).astype(np.int32))
