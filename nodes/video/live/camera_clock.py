"""Checking a camera's timestamps against the times at which its frames arrive.

A camera that sends 30 frames a second and stamps 25 would put every heart rate off by a sixth. A network can only
delay a frame, so the least delayed frames lie on a line whose slope is the true length of a stamped second.
"""

import logging
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

log = logging.getLogger(__name__)

# Of the frames in so many seconds, only the least delayed counts. That sees through bursts.
_BLOCK_SECONDS = 0.4
# Short spans find a large error before the first window is full, and long ones find a small error.
_SPANS = (3, 4, 6, 8, 12, 16, 32, 64)
# A network's delay may wander by this many seconds. Within a window, it is an error of 3% or 2 bpm at rest.
_LEAST_DRIFT = 0.3
# A lasting step in the delay fits a slope up to three times better than it fits the old rate.
_LEAST_GAIN = 5.0
_FALSE_ALARMS = 1e-5
# Beyond this factor, it is rather a recording that is being sent at full speed.
_LARGEST_ERROR = 4.0
# A stream that slows by more is first taken for a backlog, which a new connection gets rid of.
_LARGEST_FIRST_SLOWING = 1.5
_SAME_RATE = 0.005
BREAKING_CHANGE = 0.02
"""A larger change of the rate spoils the samples taken so far."""


class _Arrival(NamedTuple):
    stamp: float
    time: float
    bytes_so_far: int


class CameraClock:
    """Follows one camera through all of its connections."""

    def __init__(self, name: str) -> None:
        self.rate = 1.0
        """Real seconds in one stamped second."""
        self._name = name
        self._slowed_before = self._slows = False
        self.connect(segmented=False)

    def connect(self, segmented: bool) -> None:
        """A `segmented` stream is fetched piece by piece, each up to its own length later than it could be."""
        self._segmented = segmented
        self._slowed_before, self._slows = self._slows, False
        self._frames: deque[_Arrival] = deque(maxlen=60 * _SPANS[-1])
        self._marks: deque[_Arrival] = deque(maxlen=round(_SPANS[-1] / _BLOCK_SECONDS))
        self._best: _Arrival | None = None
        self._block_began = 0.0

    def observe(self, stamp: float, time: float, size: int) -> None:
        """Take a frame's stamp and arrival in seconds, and its bytes."""
        frame = _Arrival(stamp, time, size + (self._frames[-1].bytes_so_far if self._frames else 0))
        if self._best and time - self._block_began >= _BLOCK_SECONDS:
            self._marks.append(self._best)
            self._best = None
            self._judge()
        self._frames.append(frame)
        if self._best is None:
            self._best, self._block_began = frame, time
        elif self._lag(frame) < self._lag(self._best):
            self._best = frame

    def _lag(self, frame: _Arrival) -> float:
        return frame.time - self.rate * frame.stamp

    def _judge(self) -> None:
        stamps, times, _ = np.array(self._marks).T
        lags = times - self.rate * stamps
        least = max(_LEAST_DRIFT, 1.5 * np.diff(times).max(initial=0)) if self._segmented else _LEAST_DRIFT
        if np.ptp(lags) < least:
            return
        for span in (span for span in _SPANS if span < times[-1] - times[0] + _BLOCK_SECONDS):
            first = int(np.searchsorted(times, times[-1] - span))
            rate = drifting_rate(stamps[first:], times[first:], self.rate, least)
            # A backlog that drains comes fast too, but no frame of it comes earlier than the earliest before it.
            if rate is None or (rate < self.rate and lags[-1] > lags[:first].min(initial=np.inf) - least / 2):
                continue
            frames = np.array([frame for frame in self._frames if frame.time >= times[first]])
            if not self._segmented and paced_by_bytes(*frames.T):
                return
            self._slows = rate > _LARGEST_FIRST_SLOWING * self.rate
            if self._slowed_before or not self._slows:
                self._adopt(rate, first, (len(frames) - 1) / np.ptp(frames[:, 0]) / rate)
            return

    def _adopt(self, rate: float, first: int, fps: float) -> None:
        rate = 1.0 if abs(rate - 1) < _SAME_RATE else rate
        if abs(rate / self.rate - 1) > BREAKING_CHANGE or self.rate == 1:
            text = "%s: its clock stamps %.1f frames a second, and %.1f arrive; going by their arrival"
            log.warning(text, self._name, fps * rate, fps, extra={"event": "clock"})
        self.rate, self._slowed_before, self._slows = rate, False, False
        for _ in range(first):
            self._marks.popleft()


def drifting_rate(stamps: NDArray[np.float64], times: NDArray[np.float64], rate: float, least: float) -> float | None:
    """The slope of `times` over `stamps`, (n,) seconds each, if it clearly is not `rate` and drifts `least` seconds."""
    if len(stamps) < 4 or np.ptp(times - rate * stamps) < least:
        return None
    # The median of the slopes between all pairs (Theil and Sen) ignores a few late or wrongly stamped frames.
    earlier, later = np.triu_indices(len(stamps), 1)
    stamped = stamps[later] - stamps[earlier]
    slope = float(np.median((times[later] - times[earlier]) / np.where(stamped > 0, stamped, 1e-9)))
    if not 1 / _LARGEST_ERROR < slope < _LARGEST_ERROR or abs(1 - rate / slope) * np.ptp(times) < least:
        return None
    kept = len(stamps) - len(stamps) // 8

    def misfit(slope: float) -> float:
        lags = times - slope * stamps
        return float(np.sqrt(np.sort((lags - np.median(lags)) ** 2)[:kept].mean()))

    # Noise fits a line g times better than a constant with a chance of about g to the power of 2 - n.
    gain = max(_LEAST_GAIN, _FALSE_ALARMS ** (1 / (2 - kept)))
    return slope if misfit(rate) > gain * misfit(slope) else None


def paced_by_bytes(stamps: NDArray[np.float64], times: NDArray[np.float64], sizes: NDArray[np.float64]) -> bool:
    """Whether frames arrive as their bytes allow and not as they are taken. Then the link is too slow for them.

    `sizes` counts the bytes up to each frame.
    """

    def misfit(cause: NDArray[np.float64], effect: NDArray[np.float64]) -> float:
        cause, effect = cause - cause.mean(), effect - effect.mean()
        return float(np.std(effect - cause * (cause @ effect) / (cause @ cause)))

    # A full link never makes up for a pause, so the longest that the bytes do not explain is also tried cut out.
    excess = np.diff(times) - np.diff(sizes) * np.ptp(times) / np.ptp(sizes)
    unpaused = times - excess.max() * (np.arange(len(times)) > excess.argmax())
    # A burst that starts with its keyframe also follows the bytes, but only to within tenths of a second.
    return any(misfit(sizes, each) < min(0.8 * misfit(np.sort(stamps), each), 0.1) for each in (times, unpaused))
