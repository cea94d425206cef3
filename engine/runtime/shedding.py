"""What a late live stream gives up, cheapest loss first."""

from enum import Enum


class Shed(Enum):
    """Each value is the `Tick.lateness` from which that work is dropped."""

    PREVIEW = 0.2
    MODEL_REFRESH = 0.3
    WINDOW = 0.85
    FRAME = 0.4
    """Only once the lateness has lasted: a spike costs a window, and leaves the frames of the next ones whole."""

    @property
    def counter(self) -> str:
        return f"shed_{self.name.lower()}"


def longest_backlog(max_latency: float) -> float:
    """Seconds for which data may wait unread. Catching up on that much is quick, and saves a window of 10 s."""
    return max_latency + 2.0


class Stride:
    """Thins a live stream evenly until the graph keeps up, and fills it in again when the load has gone."""

    LARGEST = 32
    LASTING_SECONDS = 0.4
    FIRST_CALM_SECONDS = 2.0
    LONGEST_CALM_SECONDS = 16.0

    def __init__(self) -> None:
        self.step = 1
        self._count = 0
        self._late = False
        self._since = 0.0
        self._lateness_then = 0.0
        self._calm_seconds = self.FIRST_CALM_SECONDS
        self._probing = False

    def keeps(self, now: float, lateness: float) -> bool:
        """Whether to pass on this item. `now` is in seconds, and `lateness` the longest wait in a queue."""
        late = lateness > Shed.FRAME.value
        if late != self._late:
            self._late, self._since, self._lateness_then = late, now, lateness
        elif now - self._since > (self.LASTING_SECONDS if late else self._calm_seconds):
            if not late:
                self._relax()
            elif lateness >= 0.9 * self._lateness_then:  # A backlog that drains needs no further help.
                self._tighten()
            self._since, self._lateness_then = now, lateness
        self._count = (self._count + 1) % self.step
        return self._count == 0

    def _tighten(self) -> None:
        if self._probing:
            self._calm_seconds = min(2 * self._calm_seconds, self.LONGEST_CALM_SECONDS)
        self.step = min(self.step + max(1, self.step // 2), self.LARGEST)
        self._probing = False

    def _relax(self) -> None:
        if self._probing:
            self._calm_seconds = self.FIRST_CALM_SECONDS
        self._probing = self.step > 1
        self.step = max(1, self.step * 3 // 4)
