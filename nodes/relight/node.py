"""The `relight` node."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from rppg_engine.engine import Buffered, Keyed, RunError, Skip, Tick
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.relight import targets
from rppg_engine.nodes.relight.check import RelitFrame
from rppg_engine.nodes.relight.relighter import Options, Relighter
from rppg_engine.nodes.video.frame import Frame

if TYPE_CHECKING:
    from rppg_engine.nodes.relight.neural import Painter

COMMENT = "The pulse in this video was rewritten by rppg-engine. It is not the person's own."

log = logging.getLogger(__name__)


class Relight(Buffered):
    """Frame and Keyed[Face] in, Frame out: the same video, `delay` later, with another pulse in all its skin.

    Give at most one of `bpm`, `waveform` and `factor`. With none, each face gets a resting rate that wanders at random.
    The old pulse is taken out of the whole picture, in colour and in motion. The target goes on tracked people's skin.
    """

    method: Literal["optical", "neural"] = "optical"
    """What draws the target. `neural` is the rePPG network and needs torch. Both take the old pulse out alike."""
    bpm: Annotated[float, Field(ge=0, le=targets.BPM_RANGE[1])] | None = None
    """Write this fixed rate, 30 to 240 beats a minute. 0 writes no pulse."""
    waveform: Path | None = None
    """Write the pulse in this CSV file, with columns `t` in seconds and `ppg`. It repeats if it is short."""
    factor: Annotated[float, Field(ge=0.25, le=4)] | None = None
    """Write this multiple of the person's own rate, which anyone who knows the factor can work out again."""
    strength: Annotated[float, Field(gt=0, le=0.03)] = 0.005
    """RMS of the written pulse in green, as a share of the pixel value. A real one has 0.001 to 0.004."""
    delay: Annotated[float, Field(ge=1.5, le=10)] = 2.0
    """Seconds that each frame is held to see what follows it; at least 6 with `factor`."""
    mask: bool = True
    """False writes the target on the whole picture and not only on skin, for comparison."""
    check: bool = True
    """Have the `video_writer` behind this node read its own output, and refuse a file in which the old pulse shows."""
    min_face_share: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Fail on a file in which a smaller share of the frames has a face to write the target on."""
    weights: Path | None = None
    """For `neural`: a file from `train relight` in place of the shipped one."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where `neural` runs."""

    def __post_init__(self) -> None:
        if len(given := [name for name in ("bpm", "waveform", "factor") if getattr(self, name) is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} each name a target; give one")
        if self.bpm and self.bpm < targets.BPM_RANGE[0]:
            raise ValueError(f"bpm is {self.bpm:g}; give {targets.BPM_RANGE[0]:g} or more, or 0 for no pulse")
        if self.weights and self.method != "neural":
            raise ValueError("weights are for the neural method; set method to neural")

    def open(self) -> None:
        self._shared_target = targets.waveform(self.waveform) if self.waveform else None
        if self.bpm is not None:
            self._shared_target = targets.fixed_rate(self.bpm)
        delay = max(self.delay, targets.Multiple.LOOK_AHEAD_SECONDS) if self.factor else self.delay
        self._options = Options(self._new_target, self.strength, delay, self.mask, self._new_painter())
        self._warned: set[str] = set()
        self._frames = 0
        self.reset()

    def reset(self) -> None:
        self._relighter: Relighter | None = None

    def finish(self, complete: bool) -> None:
        share = 1 - self.counters["frames_without_face"] / max(self._frames, 1)
        if complete and share < self.min_face_share:
            raise RunError(f"only {share:.0%} of the frames have a face, and {self.min_face_share:.0%} are asked for")

    def close(self) -> None:
        # The options point back at this node, so the held seconds would otherwise wait for the cycle collector.
        self.reset()

    def process(self, frame: Frame | Skip, face: Keyed[Face | Skip] | Skip, tick: Tick) -> Iterator[Frame]:
        if isinstance(frame, Frame):
            if self._relighter is None:
                self._relighter = Relighter(frame, self._options)
            tracks = {} if isinstance(face, Skip) else face
            landmarks = {track: found.landmarks for track, found in tracks.items() if isinstance(found, Face)}
            self._relighter.take(replace(frame, time=tick.time, comment=COMMENT), landmarks)
        yield from self._release(tick.time)

    def flush(self) -> Iterator[Frame]:
        return self._release(math.inf)

    def _release(self, now: float) -> Iterator[Frame]:
        for frame, evidence in self._relighter.release(now) if self._relighter else ():
            self._frames += 1
            if not evidence.written:
                self._note(
                    "frames_without_face",
                    f"no face at {frame.time:.1f} s. Until there is one, the pulse is only taken out",
                )
            if self.bpm and self.bpm / 60 * frame.duration >= 0.5:
                self._note("frames_too_slow", f"{1 / frame.duration:.3g} frames a second cannot carry {self.bpm:g} bpm")
            yield RelitFrame.of(frame, evidence) if self.check else frame

    def _note(self, counter: str, warning: str) -> None:
        self.counters[counter] += 1
        if counter not in self._warned:
            self._warned.add(counter)
            log.warning("relight: %s", warning)

    def _new_target(self, random: np.random.Generator) -> targets.Target:
        if self.factor:
            return targets.Multiple(self.factor)
        return self._shared_target or targets.wandering(random)

    def _new_painter(self) -> "Callable[[], Painter] | None":
        if self.method != "neural":
            return None
        from rppg_engine.nodes.relight import neural

        return partial(neural.Painter, neural.load(self.weights, self.device))
