"""The `onnx` node: a neural extractor of the user's choice."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from rppg_engine.engine import Node, RunError, UsageError
from rppg_engine.nodes.pulse.payloads import Pulse
from rppg_engine.nodes.signal.arrays import Floats
from rppg_engine.nodes.signal.payloads import Window

Scaling = Literal["raw", "unit", "standardised", "difference", "difference+standardised"]


class OnnxExtractor(Node):
    """Window in, Pulse out: one trace from an ONNX net over the pictures of `face_crop`. It needs the `onnx` extra.

    The net takes one video and gives one value a frame, at the window's `rate_hz`.
    """

    model: Path
    """The `.onnx` file."""
    layout: Literal["NCTHW", "NTCHW", "NTHWC", "TCHW", "THWC"] = "NCTHW"
    """The input's axes: batch, colours in the order RGB, time, height and width."""
    scaling: Scaling = "standardised"
    """`raw` is 0 to 255 and `unit` 0 to 1. `standardised` has mean 0 and deviation 1. `difference` is the change to
    the next frame over their sum, with deviation 1. `difference+standardised` is both, as six channels."""
    frames: Annotated[int, Field(ge=4)] | None = None
    """How many frames the net takes at once, if not the whole window. Its runs overlap by half."""
    output: Literal["pulse", "slope"] = "pulse"
    """Whether the net gives the blood volume, or its change from frame to frame."""

    def open(self) -> None:
        try:
            import onnxruntime
        except ModuleNotFoundError:
            raise RunError("the onnx node needs ONNX Runtime: install rppg-engine[onnx]") from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = self.run_context.cores, 4
        try:
            self._session: Any = onnxruntime.InferenceSession(self.model, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no other base.
            cause = _one_line(error) if self.model.is_file() else "no such file"
            raise UsageError(f"{self.model}: not an ONNX model that can be run ({cause})") from None
        if len(inputs := self._session.get_inputs()) != 1:
            raise UsageError(f"{self.model} takes {len(inputs)} inputs, and the onnx node gives one video")
        self._input = inputs[0]

    def process(self, window: Window) -> Pulse:
        if window.pictures is None:
            raise RunError("the window holds no pictures; put a face_crop node before the sliding_window")
        video = scaled(window.pictures, self.scaling)
        length = self.frames or len(video)
        if length > len(video):
            raise RunError(f"frames is {length}, and the window has only {len(video)}")
        total, weight = np.zeros((2, len(video)), np.float32)
        taper = np.hanning(length + 2)[1:-1]
        for start in sorted({*range(0, len(video) - length, length // 2), len(video) - length}):
            part = self._run(video[start : start + length])
            total[start : start + length] += taper * (part - part.mean())
            weight[start : start + length] += taper
        trace = total / weight
        return Pulse(np.cumsum(trace) - trace if self.output == "slope" else trace)

    def _run(self, video: Floats) -> Floats:
        tensor = np.ascontiguousarray(np.einsum(f"NTHWC->{self.layout}", video[None]))
        try:
            values = np.asarray(self._session.run(None, {self._input.name: tensor})[0], np.float32).ravel()
        except Exception as error:
            given = f"takes {self._input.shape} and was given {list(tensor.shape)}"
            raise RunError(
                f"{self.model} {given}; check layout, frames and the crop's size ({_one_line(error)})"
            ) from None
        # A net that takes differences itself gives one value fewer.
        if len(values) not in (len(video), len(video) - 1):
            raise RunError(f"{self.model} gave {len(values)} values for {len(video)} frames")
        return np.pad(values, (0, len(video) - len(values)), "edge")


def scaled(pictures: Floats, scaling: Scaling) -> Floats:
    """(frames, height, width, channels), as published nets take them (Chen and McDuff 2018, for `difference`)."""
    if scaling in ("raw", "unit"):
        return pictures / np.float32(255 if scaling == "unit" else 1)
    parts = []
    if "difference" in scaling:
        later = np.concatenate([pictures[1:], pictures[-1:]])
        parts.append((later - pictures) / (later + pictures + 1e-3))
    if "standardised" in scaling:
        parts.append(pictures - pictures.mean())
    return np.concatenate([part / (part.std() + 1e-9) for part in parts], axis=-1)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200]
