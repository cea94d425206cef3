"""Where a worker was last, kept where its parent can read it after a crash or a freeze."""

import mmap
import struct
from collections.abc import Sequence

from rppg_engine.engine.message import Tick

_LAYOUT = struct.Struct("<?Hqd")  # Set, node, frame number or -1, media time.
SIZE = _LAYOUT.size


class Bookmark:
    """A few bytes of an unnamed file that both processes map. Writing them costs no system call."""

    def __init__(self, descriptor: int, nodes: Sequence[str]) -> None:
        self._memory = mmap.mmap(descriptor, SIZE)
        self._nodes = nodes

    def write(self, node: str, tick: Tick, periodic: bool) -> None:
        _LAYOUT.pack_into(self._memory, 0, True, self._nodes.index(node), -1 if periodic else tick.number, tick.time)

    def read(self, source: str) -> tuple[str, Tick, bool] | None:
        is_set, node, number, time = _LAYOUT.unpack_from(self._memory)
        return (self._nodes[node], Tick(source, number=number, time=time), number < 0) if is_set else None
