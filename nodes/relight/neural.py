"""The neural method: rePPG on the aligned face, of which only the change goes back into the frame."""

from collections import deque
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from rppg_engine.engine import RunError
from rppg_engine.nodes.relight.alignment import align
from rppg_engine.nodes.relight.baseline import PAST_SECONDS, baseline_weights
from rppg_engine.nodes.relight.thumbnail import to_thumbnail
from rppg_engine.nodes.video.frame import Frame
from rppg_engine.nodes.video.sampling import Floats, Placement

try:
    import torch
except ModuleNotFoundError:
    raise RunError("the neural method needs torch: pip install 'rppg-engine[train]'") from None

from rppg_engine.nodes.relight.network import PULSE_UNIT, RePPG, torch_device

SHIPPED_WEIGHTS = Path(__file__).with_name("reppg.npz")
_MASK_FRAMES = 90
_GAIN_EVERY = 15
_LARGEST_PULSE = 2.0


class Encoded(NamedTuple):
    """One face in one frame, waiting for the frames after it."""

    track: "NeuralTrack"
    appearance: torch.Tensor
    gain: float
    """How much PPGNet's reading rises for a pulse of 1."""
    placement: Placement
    """Of the aligned face in the thumbnail."""


def load(weights: Path | None, device: str) -> RePPG:
    torch.set_num_threads(1)
    return RePPG.load(weights or SHIPPED_WEIGHTS).to(torch_device(device)).requires_grad_(False)


class NeuralTrack:
    """The networks at work on one unbroken track."""

    def __init__(self, model: RePPG, masked: bool) -> None:
        self._model, self._masked = model, masked
        self._device = next(model.parameters()).device
        self._skin = np.zeros((model.side, model.side), np.float32)
        self._readings: deque[tuple[float, float]] = deque()
        self._gains: deque[float] = deque(maxlen=5)
        self._count = 0

    def encode(self, time: float, frame: Frame, landmarks: Floats) -> Encoded:
        picture, skin, placement = align(frame, landmarks, self._model.side)
        # A mask that changed quickly would look like a pulse to the encoder.
        self._skin += (skin - self._skin) / min(self._count + 1, _MASK_FRAMES)
        mask = torch.from_numpy(self._skin).to(self._device) if self._masked else 1.0
        shown = torch.from_numpy(picture).to(self._device).permute(2, 0, 1)[None] * mask
        features, appearance = self._model.encoder(shown)
        reading = self._model.ppg_net(features).item()
        if self._count % _GAIN_EVERY == 0:
            # The cycle, as a calibration: PPGNet's sensitivity differs from face to face.
            again, _ = self._model.encoder(shown + self._change(appearance, 0.0, 1.0) * mask * mask)
            self._gains.append(self._model.ppg_net(again).item() - reading)
        self._count += 1
        self._readings.append((time, reading))
        gain = max(float(np.median(self._gains)), 0.3)
        return Encoded(self, appearance, gain, to_thumbnail(frame) @ np.vstack([placement, [0, 0, 1]]))

    def change(self, time: float, encoded: Encoded, pulse: float, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        """The change to a thumbnail that swaps the face's pulse for `pulse`, a relative fall in green, and how far
        the aligned face covers each pixel. Ask in order of time.
        """
        while self._readings[0][0] < time - PAST_SECONDS:
            self._readings.popleft()
        times, readings = np.array(self._readings).T
        own = (np.interp(time, times, readings) - baseline_weights(times - time) @ readings) / encoded.gain
        change = self._change(encoded.appearance, np.clip(own, -_LARGEST_PULSE, _LARGEST_PULSE), pulse / PULSE_UNIT)
        layers = np.dstack([255 * change[0].permute(1, 2, 0).cpu().numpy(), np.ones_like(self._skin)])
        placed = cv2.warpAffine(layers, encoded.placement, shape[1::-1]).astype(np.float32, copy=False)
        return np.ascontiguousarray(placed[..., :3]), np.ascontiguousarray(placed[..., 3])

    def _change(self, appearance: torch.Tensor, old: float, new: float) -> torch.Tensor:
        pulses = torch.tensor([old, new], dtype=torch.float32, device=self._device)
        return self._model.draw(appearance.expand(2, -1, -1, -1), pulses).diff(dim=0)
