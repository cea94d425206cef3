"""What a running part of a graph tells its supervisor."""

from typing import Literal

from rppg_engine.engine.errors import OutputClosedError, RunError, UsageError, user_traceback, without_credentials
from rppg_engine.engine.message import Payload, Tick
from rppg_engine.engine.runtime.overload import Load

_NO_LOAD = Load()


class Failure(Payload):
    message: str
    kind: Literal["refused", "crashed", "lost"]
    """A node said why it cannot go on; it raised something else; or its worker died or hung."""
    exit_status: int = RunError.exit_status

    @classmethod
    def from_error(cls, error: BaseException, place: str) -> "Failure":
        """`place` names the node and the frame. It is empty where the node's own message says enough."""
        if isinstance(error, RunError):
            return cls(without_credentials(f"{place}: {error}" if place else str(error)), "refused", error.exit_status)
        return cls(f"{place or 'a node'} failed:\n{user_traceback(error)}", "crashed")

    def error(self) -> RunError:
        kinds = {kind.exit_status: kind for kind in (RunError, UsageError, OutputClosedError)}
        return kinds[self.exit_status](self.message)


def place_of(node: str, tick: Tick | None, periodic: bool = False) -> str:
    if tick is None:
        return f"node {node!r}"
    frame = "" if periodic else f"frame {tick.number}, "
    return f"node {node!r} at {frame}{tick.time:.2f} s" + (f" of {tick.source}" if tick.source else "")


class NodeStatistics(Payload):
    calls: int = 0
    cpu_seconds: float = 0.0
    """In the node itself."""
    transport_seconds: float = 0.0
    """In encoding its output and sending it."""
    counters: dict[str, int] | None = None

    def __add__(self, other: "NodeStatistics") -> "NodeStatistics":
        mine, theirs = self.counters or {}, other.counters or {}
        return NodeStatistics(
            self.calls + other.calls,
            self.cpu_seconds + other.cpu_seconds,
            self.transport_seconds + other.transport_seconds,
            {name: mine.get(name, 0) + theirs.get(name, 0) for name in mine | theirs},
        )


class StageStatus(Payload):
    state: Literal["opening", "ready", "done"]
    place: str
    """The node and the frame that the stage is at, or was at last."""
    busy_seconds: float = 0.0
    """How long the current call of a node has lasted."""
    load: Load = _NO_LOAD
    failure: Failure | None = None
    """With `done`, the stage stopped short. A source's own failure is reported while its stream ends in order."""
    ended_in_order: bool = False
    epoch: int = 0
    time: float = 0.0
    finite: bool = False
    lanes_ended: tuple[str, ...] = ()
    """For a sink: the lanes whose end it has seen."""
