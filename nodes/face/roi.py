"""The `face_roi` node: a face's skin as a few mean colours."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rppg_engine.engine import Node, Skip, Tick
from rppg_engine.nodes.face.payloads import TEXELS, Face, Skin
from rppg_engine.nodes.face.regions import MAX_GRID, Region, averaging_matrix, bands
from rppg_engine.nodes.face.smoothing import approach
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.payloads import Sample

_MIN_IN_FRAME = 0.55
_MIN_SKIN = 0.02
_SETTLING_SECONDS = 2.0
_FLOOR = np.float32(1e-4)
_NOTHING_NEARBY = np.zeros((4, TEXELS**2), np.float32)


class FaceRoi(Node):
    """Face and Skin in, Sample out: the mean colour of the visible skin in each patch.

    Many patches let later nodes weigh each by its own noise, which is what survives a turning head; one or two cost
    less. Skips say `face_too_small`, `out_of_frame` or `no_skin`.
    """

    region: Region = "grid"
    """`grid` covers the face, `forehead` is one patch, and `cheeks` is two."""
    grid: Annotated[int, Field(ge=1, le=MAX_GRID)] = 8
    """Patches along each side of the grid."""
    min_width: Annotated[float, Field(ge=0)] = 24
    """The width in pixels below which a face is too small to measure."""

    def open(self) -> None:
        rows, columns = bands(self.region, self.grid)
        self._rows, self._columns = averaging_matrix(rows, TEXELS), averaging_matrix(columns, TEXELS).T.copy()
        self._layers = np.empty((7, TEXELS, TEXELS), np.float32)
        self.reset()

    def reset(self) -> None:
        self._previous: tuple[float, Floats, Floats] | None = None

    def process(self, face: Face, skin: Skin, tick: Tick) -> Sample | Skip:
        if face.width < self.min_width:
            return Skip(Status.FACE_TOO_SMALL, face.place)
        if face.in_frame < _MIN_IN_FRAME:
            return Skip(Status.OUT_OF_FRAME, face.place)
        then, old_texture, old_levels = self._previous or (tick.time, face.rgb, None)
        # A trace of weight everywhere keeps an empty patch's colour defined.
        weights = np.maximum(skin.mask * face.visible, _FLOOR, out=self._layers[6])
        np.multiply(face.rgb, weights, out=self._layers[:3])
        np.multiply(old_texture, weights, out=self._layers[3:6])
        sums = ((self._rows @ self._layers).reshape(-1, TEXELS) @ self._columns).reshape(7, -1)
        if sums[6].max() < _MIN_SKIN:
            return Skip(Status.NO_SKIN, face.place)
        both = sums[:6] / sums[6]
        patches = both.shape[1]
        nearby = _NOTHING_NEARBY if skin.nearby is None else skin.nearby
        both = np.concatenate([both, np.concatenate([face.rgb, old_texture]).reshape(6, -1) @ nearby.T], axis=1) + 1
        levels = both[:3]
        if old_levels is not None:
            # The previous frame under the new weights shows what their change alone did to the mean. That part is
            # let in slowly, so the pulse band sees only changes of the skin itself.
            levels *= (old_levels / both[3:]) ** (1 - approach(tick.time - then, _SETTLING_SECONDS))
        self._previous = (tick.time, face.rgb, levels)
        others = np.array(face.motion + face.background, np.float32)
        rgb, weight = np.abs(levels.T - 1), np.abs(sums[6] - _FLOOR)
        return Sample(
            rgb[:patches], weight, others[:6], others[6:], face.shoulders, rgb[patches:], face.coding, place=face.place
        )
