"""From one sample a frame to one window a second."""

from bisect import bisect_left
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rppg_engine.engine import Periodic, Skip, Tick
from rppg_engine.nodes.face.payloads import Face
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.signal.payloads import Place, Sample, Window
from rppg_engine.nodes.video.frame import BIDIRECTIONAL, INTRA

_EDGE_SECONDS = 0.3  # how much of a window may be missing at its start or end
_BLIND_SECONDS = 0.2  # further than this from any frame, a bridged sample has no weight
_LEAST_SEEN = 0.55
_LOSS_SECONDS = 0.75  # a longer wait for a frame is a loss, and says nothing of the frame rate
# The rows that follow the patches' colours and weights: motion, background, shoulders, nearby colours and coding.
_OTHER_ROWS = np.cumsum([6, 3, 3, 12, 2])
_CODING_ROWS = {INTRA: (1.0, 0.0), BIDIRECTIONAL: (0.0, 1.0)}
_NOTHING_NEARBY = np.zeros(12, np.float32)


class SlidingWindow(Periodic):
    """Samples in; out, at each step, a Window of the last seconds, resampled evenly on media time.

    A longer window resolves the rate better, and answers and follows later. Without a whole window it skips:
    `warming_up`, `gap`, or the reason for which samples have stopped coming. With `face` connected, a window carries
    its signature, which samples never hold, so that recorded or sent traces do not either.
    """

    seconds: Annotated[float, Field(ge=2, le=60)] = 10.0
    """The window's length in seconds."""
    step: Annotated[float, Field(ge=0.1)] = 1.0
    """Seconds between windows."""
    rate_hz: Annotated[float, Field(ge=10, le=60)] = 30.0
    """Samples per second on the window's grid."""
    max_gap: Annotated[float, Field(gt=0)] = 4.0
    """The longest time without a sample, in seconds, that is bridged. Over half the window has to be seen."""

    def period(self) -> float:
        return self.step

    def reset(self) -> None:
        self._times: list[float] = []
        self._samples: list[Sample] = []
        self._packed: list[NDArray[np.float32]] = []
        self._pictures: list[NDArray[np.uint8]] = []
        self._first_time: float | None = None
        self._skip: Skip | None = None
        self._signature: NDArray[np.float32] | None = None
        self._place: Place | None = None

    def process(self, sample: Sample | Skip, tick: Tick, face: Face | Skip | None = None) -> None:
        if isinstance(sample, Skip):
            self._skip = sample
            return
        self._skip, self._place = None, sample.place
        self._signature = face.signature if isinstance(face, Face) else None
        self._times.append(tick.time)
        self._samples.append(sample)
        if sample.picture is not None:
            self._pictures.append(sample.picture)

    def emit(self, time: float) -> Window | Skip:
        start = time - self.seconds
        self._pack_and_trim(start)
        if not self._times or time - self._times[-1] > _EDGE_SECONDS:
            return self._skip or Skip(Status.GAP, self._place)
        if self._first_time is None or self._first_time > start + _EDGE_SECONDS:
            return Skip(Status.WARMING_UP, self._place)
        times = np.array(self._times)
        grid = start + np.arange(round(self.seconds * self.rate_hz)) / self.rate_hz
        if times.size < 2 or np.diff(np.clip(times, start, time)).max() > self.max_gap:
            return Skip(Status.GAP, self._place)

        intervals = np.diff(times[times >= start - 1e-6])
        usual = intervals[intervals <= _LOSS_SECONDS]
        waits = np.diff(np.clip(times, start, time))
        if waits[waits > _LOSS_SECONDS].sum() > (1 - _LEAST_SEEN) * self.seconds:
            return Skip(Status.GAP, self._place)

        capture_hz = float(usual.size / usual.sum()) if usual.any() else 0.0
        # Frames that come faster than the grid are averaged: picking among them would keep all of their noise.
        merged = max(1, round(capture_hz / self.rate_hz))
        rows = np.concatenate(self._packed)
        traces = resample(times, rows, grid)
        for index in range(1, merged):
            traces += resample(times, rows, grid - index / (merged * self.rate_hz))
        traces = np.ascontiguousarray(traces.T)
        traces /= merged

        patches = (len(traces) - _OTHER_ROWS[-1]) // 4
        colour, weight, others = np.split(traces, [3 * patches, 4 * patches])
        motion, background, shoulders, nearby, coding = np.split(others, _OTHER_ROWS[:-1])
        weight *= _distance_to_nearest(times, grid) <= _BLIND_SECONDS
        rgb, nearby = colour.reshape(-1, 3, grid.size), nearby.reshape(-1, 3, grid.size)
        return Window(
            rgb,
            weight,
            motion,
            background,
            self.rate_hz,
            capture_hz,
            shoulders,
            nearby,
            coding,
            place=self._place,
            signature=self._signature,
            pictures=self._pictures_at(times, grid),
        )

    def _pictures_at(self, times: NDArray[np.float64], grid: NDArray[np.float64]) -> NDArray[np.float32] | None:
        if not self._pictures:
            return None
        pictures = np.array(self._pictures, np.float32)
        return resample(times, pictures.reshape(len(times), -1), grid).reshape(-1, *pictures.shape[1:])

    def _pack_and_trim(self, start: float) -> None:
        """Turn the new samples into rows, and drop all before `start` but the last."""
        if not self._times:
            return
        if self._first_time is None:
            self._first_time = self._times[0]
        if self._samples:
            fields = [_fields(sample) for sample in self._samples]
            flat = np.concatenate([part for parts in fields for part in parts], dtype=np.float32)
            self._packed.append(flat.reshape(len(fields), -1))
            self._samples = []
        stale = max(bisect_left(self._times, start) - 1, 0)
        del self._times[:stale], self._pictures[:stale]
        while stale >= len(self._packed[0]):
            stale -= len(self._packed.pop(0))
        self._packed[0] = self._packed[0][stale:]


def resample(times: NDArray[np.float64], rows: NDArray[np.float32], grid: NDArray[np.float64]) -> NDArray[np.float32]:
    """Interpolate `rows` (times, columns) linearly at `grid`, holding the first and last row beyond the ends."""
    position = np.interp(grid, times, np.arange(times.size))
    before = np.minimum(position.astype(np.intp), times.size - 2)
    lower = rows[before]
    result: NDArray[np.float32] = rows[before + 1]
    result -= lower
    result *= (position - before).astype(np.float32)[:, None]
    result += lower
    return result


def _fields(sample: Sample) -> tuple[Any, ...]:
    nearby = _NOTHING_NEARBY if sample.nearby is None else sample.nearby.ravel()
    coding = _CODING_ROWS.get(sample.coding, (0.0, 0.0))
    return sample.rgb.ravel(), sample.weight, sample.motion, sample.background, sample.shoulders, nearby, coding


def _distance_to_nearest(times: NDArray[np.float64], grid: NDArray[np.float64]) -> NDArray[np.float64]:
    after = np.clip(np.searchsorted(times, grid), 1, times.size - 1)
    return np.minimum(np.abs(times[after] - grid), np.abs(grid - times[after - 1]))
