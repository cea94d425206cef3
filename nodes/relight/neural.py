"""The neural method: rePPG draws a pulse on the aligned face, which says where the target goes and how strongly."""

from pathlib import Path

import cv2
import numpy as np

from rppg_engine.engine import RunError
from rppg_engine.nodes.relight.alignment import aligned_picture, middle
from rppg_engine.nodes.relight.thumbnail import to_thumbnail
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Placement

try:
    import torch
except ModuleNotFoundError:
    raise RunError("the neural method needs torch: pip install 'rppg-engine[train]'") from None

from rppg_engine.nodes.relight.network import PULSE_UNIT, RePPG, torch_device
from rppg_engine.nodes.signal.arrays import Floats

SHIPPED_WEIGHTS = Path(__file__).with_name("reppg.npz")
# Pixels of aligned face in one call. A GPU's time goes on the calls; a CPU's on leaving its cache, or a live deadline.
_BATCH_PIXELS = {"cpu": 8 * 64**2, "cuda": 64 * 256**2}
# The share of the aligned square, from each side, over which its drawing fades out.
_FADE = 0.1
# Bounds for faces that are nearly black, or that the networks draw badly.
_DARKEST, _WEAKEST, _STRONGEST = 0.03, 0.2, 2.5


def load(weights: Path | None, device: str) -> RePPG:
    torch.set_num_threads(1)
    model = RePPG.load(weights or SHIPPED_WEIGHTS).to(torch_device(device)).requires_grad_(False)
    model.pulse_of_one(torch.zeros(1, 3, model.side, model.side, device=device))  # CUDA loads its kernels on first use.
    return model


class Painter:
    """Runs the networks on the faces of many held frames at once."""

    def __init__(self, model: RePPG) -> None:
        self._model, self._device = model, next(model.parameters()).device
        self._waiting: list[tuple[Drawing, Floats]] = []
        edge = np.minimum(np.arange(model.side), np.arange(model.side)[::-1]) / (_FADE * model.side)
        self._cover = np.outer(*[np.minimum(edge, 1)] * 2).astype(np.float32)

    def submit(self, frame: Frame, landmarks: Floats) -> "Drawing":
        picture, placement = aligned_picture(frame, landmarks, self._model.side)
        drawing = Drawing(self, to_thumbnail(frame) @ np.vstack([placement, [0, 0, 1]]))
        self._waiting.append((drawing, picture))
        if len(self._waiting) * self._model.side**2 >= _BATCH_PIXELS[self._device.type]:
            self.draw_waiting()
        return drawing

    def draw_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        pictures = torch.from_numpy(np.stack([picture for _, picture in waiting])).to(self._device)
        changes = self._model.pulse_of_one(pictures.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).cpu().numpy()
        for (drawing, picture), change in zip(waiting, changes / PULSE_UNIT, strict=True):
            drawing.excess = (_strengths(change, picture) - 1) * self._cover


def _strengths(change: Floats, picture: Floats) -> Floats:
    """(side, side): how strongly the networks drew a pulse of 1 in green, the middle of the face being 1.

    Their colour is left out. It errs by up to a third in a channel, and CHROM and PBV can lose such a pulse.
    """
    fall = -change[..., 1] / np.maximum(cv2.blur(picture[..., 1], (3, 3)), _DARKEST)
    return np.clip(fall / max(float(fall[middle(len(fall))].mean()), _WEAKEST), 0, _STRONGEST).astype(np.float32)


class Drawing:
    """One face in one frame."""

    def __init__(self, painter: Painter, placement: Placement) -> None:
        self._painter, self._placement = painter, placement
        self.excess: Floats | None = None
        """(side, side): the pulse's strength less 1."""

    def strengths(self, thumbnail: Floats) -> Floats:
        """(rows, columns): what to scale the target by. Outside the aligned face it is 1."""
        if self.excess is None:
            self._painter.draw_waiting()
        assert self.excess is not None
        return np.asarray(cv2.warpAffine(self.excess, self._placement, thumbnail.shape[1::-1]) + 1, np.float32)
