"""Which cameras to decode when the machine cannot decode them all.

Thinning frames saves no decoding, and a window needs unbroken seconds. So if all cameras shared the shortage, none
would give a reading. Instead the last to come wait outside, and are tried again one at a time.
"""

import threading
from typing import NamedTuple

_LASTING_SECONDS = 0.6
_FIRST_CALM_SECONDS = 3.0
_LONGEST_CALM_SECONDS = 16.0
_SILENT_SECONDS = 1.0


class _Report(NamedTuple):
    late: bool
    at: float


class Admission:
    """Shared by the cameras of one process. One late camera has a fault of its own; most of them late is overload."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside: dict[object, _Report] = {}
        self._outside: list[object] = []
        self._overloaded = self._on_trial = False
        self._since = 0.0
        self._calm_seconds = _FIRST_CALM_SECONDS

    def admits(self, camera: object, late: bool, now: float) -> bool:
        """Take a camera's report on one packet, and say whether to decode it."""
        with self._lock:
            if camera not in self._outside:
                self._inside[camera] = _Report(late, now)
            streaming = [each for each, report in self._inside.items() if now - report.at < _SILENT_SECONDS]
            overloaded = 2 * sum(self._inside[each].late for each in streaming) > len(streaming) > 1
            if overloaded != self._overloaded:
                self._overloaded, self._since = overloaded, now
            elif overloaded and now - self._since > _LASTING_SECONDS:
                self._send_out(streaming[-1], now)
            elif not overloaded and self._outside and now - self._since > self._calm_seconds:
                self._let_in(now)
            return camera in self._inside

    @property
    def short(self) -> bool:
        """Whether most cameras are late, or some are waiting outside."""
        return self._overloaded or bool(self._outside)

    def leave(self, camera: object) -> None:
        with self._lock:
            self._inside.pop(camera, None)
            self._outside = [each for each in self._outside if each is not camera]

    def _send_out(self, camera: object, now: float) -> None:
        del self._inside[camera]
        self._outside.append(camera)
        if self._on_trial:
            self._calm_seconds = min(2 * self._calm_seconds, _LONGEST_CALM_SECONDS)
        self._on_trial, self._since = False, now - _LASTING_SECONDS / 2

    def _let_in(self, now: float) -> None:
        self._inside[self._outside.pop(0)] = _Report(False, now)
        if self._on_trial:
            self._calm_seconds = _FIRST_CALM_SECONDS
        self._on_trial, self._since = True, now
