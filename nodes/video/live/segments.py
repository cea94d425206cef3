"""Playing a live HLS stream, whose frames come seconds at a time, as evenly as a camera sends them."""

import math
from collections import deque

# Some minutes of packets, which is more than a live playlist lists.
_REMEMBERED = 16384
_LONGEST_STEP_SECONDS = 5.0
# FFmpeg starts three segments back, but a young stream has only one, and a look at the playlist that comes too early
# puts the next off by half a segment. With the wait below, this covers that for segments of up to 10 s.
LEAD_SECONDS = 3.0
LONGEST_WAIT_SECONDS = 3.0
"""For a frame that follows on without a break. The supervisor restarts a source that gives nothing for 5 s."""


class Segments:
    """Follows one stream through all of its connections."""

    def __init__(self) -> None:
        self._order: deque[object] = deque()
        self._seen: set[object] = set()
        self._stamp: float | None = None
        self.due = -math.inf
        """When the last frame is to be shown, on `time.monotonic`."""

    def connect(self) -> None:
        """A new connection starts an epoch, and so may take a new lead."""
        self.due = -math.inf

    def is_new(self, identity: object) -> bool:
        """Each connection starts some segments back, and a dead stream's last ones must not pass for live."""
        if identity in self._seen:
            return False
        self._seen.add(identity)
        self._order.append(identity)
        if len(self._order) > _REMEMBERED:
            self._seen.remove(self._order.popleft())
        return True

    def schedule(self, stamp: float, rate: float, now: float) -> None:
        """Set `due` for the next frame in decoding order. `rate` is the real seconds in a stamped one."""
        step = 0.0 if self._stamp is None else (stamp - self._stamp) * rate
        self._stamp = stamp
        due = self.due + (step if 0 < step < _LONGEST_STEP_SECONDS else 0.0)
        # Where the stream starts or has broken anyway, a lead costs no trace.
        self.due = now + LEAD_SECONDS if now - self.due > LONGEST_WAIT_SECONDS else max(now, due)
