"""Graph files, the node contract, ZeroMQ transport, scheduling and supervision. Knows nothing of faces or pulses."""

from rppg_engine.engine.context import RunContext
from rppg_engine.engine.errors import RunError, UsageError
from rppg_engine.engine.graph.ports import Latest
from rppg_engine.engine.message import NO_KEY, Keyed, Payload, Skip, Tick
from rppg_engine.engine.node import Batched, Buffered, Capture, Node, Periodic, Sink, Source
from rppg_engine.engine.runtime.overload import Shed

__all__ = [
    "NO_KEY",
    "Batched",
    "Buffered",
    "Capture",
    "Keyed",
    "Latest",
    "Node",
    "Payload",
    "Periodic",
    "RunContext",
    "RunError",
    "Shed",
    "Sink",
    "Skip",
    "Source",
    "Tick",
    "UsageError",
]
