"""The node and the frame that a worker is at, kept where its parent can read them after a crash or a freeze."""

import mmap
import struct

from rppg_engine.engine.message import Tick
from rppg_engine.engine.runtime.plan import HostPlan
from rppg_engine.engine.runtime.status import place_of

_LAYOUT = struct.Struct("<?Hqd")  # Set, node, frame number or -1, media time.


class Position:
    """A few bytes of a file that both processes map. Writing them costs no system call."""

    def __init__(self, plan: HostPlan) -> None:
        self._plan = plan
        with plan.file("position").open("a+b") as file:
            file.truncate(_LAYOUT.size)
            self._memory = mmap.mmap(file.fileno(), _LAYOUT.size)

    def write(self, node: str, tick: Tick, periodic: bool) -> None:
        number = -1 if periodic else tick.number
        _LAYOUT.pack_into(self._memory, 0, True, self._plan.nodes.index(node), number, tick.time)

    def read(self) -> str:
        is_set, node, number, time = _LAYOUT.unpack_from(self._memory)
        tick = Tick(self._plan.lane.name if self._plan.lane else "", number=number, time=time)
        return place_of(self._plan.nodes[node], tick if is_set else None, number < 0)
