"""The measurement of one source: a history for each face, and when it has had enough."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from rppg_engine.engine import NO_KEY, Keyed, Skip, Tick
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.tools.measuring.history import History, Limits, Result

CAMERA_SECONDS = 30.0
"""The good seconds that an endless source is measured for, unless told: enough for variability and breathing."""


def patience(seconds: float) -> float:
    """How long a camera is waited for, in all, to give `seconds` good ones."""
    return 2 * seconds + 30


class Measurement:
    def __init__(self, tick: Tick, seconds: float | None, limits: Limits, waveform: bool) -> None:
        self.tick = tick
        """The newest."""
        self.records: Sequence[dict[str, Any]] = ()
        """Those of the newest tick."""
        self.good_seconds = 0.0
        """Of the face that has most."""
        self.seconds = seconds or (CAMERA_SECONDS if tick.live and tick.duration is None else None)
        """The good seconds that are wanted; None for the whole source."""
        self._deadline = tick.time + patience(self.seconds) if tick.live and self.seconds else None
        self._limits, self._waveform = limits, waveform
        self._faces: dict[tuple[int, int], History] = {}
        self._nobody = History(None)
        self._final: list[Result] | None = None
        self._lock = threading.Lock()  # A monitor asks for results from other threads.

    @property
    def is_enough(self) -> bool:
        has_all = self.seconds is not None and self.good_seconds >= self.seconds - 1e-6
        return has_all or (self._deadline is not None and self.tick.time >= self._deadline)

    @property
    def is_over(self) -> bool:
        return self._final is not None

    def add(
        self,
        tick: Tick,
        records: Sequence[dict[str, Any]],
        rates: Keyed[HeartRate | Skip] | Skip,
        breathing: Keyed[Any] | Skip | None,
    ) -> None:
        self.tick, self.records = tick, records
        if not self.is_over:
            with self._lock:
                # Of chained record nodes, the last one's rows come last.
                self._keep(tick, {row["face"]: row for row in records}, rates, breathing)

    def _keep(
        self,
        tick: Tick,
        rows: Mapping[int | None, Mapping[str, Any]],
        rates: Keyed[HeartRate | Skip] | Skip,
        breathing: Keyed[Any] | Skip | None,
    ) -> None:
        if isinstance(rates, Skip) or not rates:
            reason = rates if isinstance(rates, Skip) else Skip(Status.NO_FACE)
            self._nobody.add(tick.time, reason, None, rows.get(None, {}))
            return
        for key, reading in rates.items():
            face = None if key == NO_KEY else key
            # A restarted tracker counts from 0 again, so a number names one person only within an epoch.
            identity = (0 if face is None else tick.epoch, key)
            history = self._faces.get(identity) or self._faces.setdefault(identity, History(face))
            breaths = breathing.get(key) if isinstance(breathing, Keyed) else None
            history.add(tick.time, reading, breaths, rows.get(face, {}))
            self.good_seconds = max(self.good_seconds, history.good.seconds)

    def results(self) -> list[Result]:
        """One for each face, the best measured first; or one that says why there was no face."""
        with self._lock:
            if self._final is not None:
                return self._final
            histories = list(self._faces.values()) or [self._nobody]
            results = [{"source": self.tick.source} | each.result(self._limits, self._waveform) for each in histories]
        return sorted(results, key=lambda each: (-each["good_seconds"], -each["seconds"]))

    def end(self) -> list[Result]:
        """Settle the results, and let the windows go."""
        results = self.results()
        with self._lock:
            self._final, self._faces = results, {}
        return results
