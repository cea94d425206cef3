"""How many array calls the nodes behind the window make, with windows in batches and one at a time."""

import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from rppg_engine.engine import Node, RunContext, Tick
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.message import End, Message
from rppg_engine.engine.runtime.driver import Role
from rppg_engine.engine.runtime.driver_kinds import driver_for
from rppg_engine.tools import api

_NUMPY = str(Path(np.__file__).parent)


class Cost(NamedTuple):
    calls: int
    """Of NumPy's functions and methods, from outside NumPy. Python's profiler does not see operators."""
    seconds: float


def total(costs: Sequence[Cost]) -> Cost:
    return Cost(sum(each.calls for each in costs), sum(each.seconds for each in costs))


def costs(graph: Graph, clip: Path) -> Iterator[tuple[str, Cost, Cost]]:
    """Each such node's cost one window at a time, and in batches, on the inputs that it has in a run on `clip`."""
    graph = graph.upstream_of(api.record_nodes(graph))
    streams = graph.check()
    given: dict[str, list[Message]] = {name: [] for name, stream in streams.items() if stream.period}
    for name, message in api.tap(graph, clip, *given):
        given[name].append(message)
    for name in given:
        producers = graph.steps[name].producers
        if not given.keys() >= set(producers.values()):
            continue
        joined = zip(*(given[producer] for producer in producers.values()), strict=True)
        ticks = [(row[0].tick, {port: each.body for port, each in zip(producers, row, strict=True)}) for row in joined]
        keyed = [port for port, producer in producers.items() if streams[producer].keyed]
        node = graph.steps[name].node
        single, batched = (_cost(node, Role(keyed, on_period=True, batches=each), ticks) for each in (False, True))
        yield name, single, batched


def _cost(node: Node, role: Role, ticks: list[tuple[Tick, dict[str, Any]]]) -> Cost:
    counts: Counter[str] = Counter()
    for profiler in (partial(_count, counts), None):  # Counting is slow, and builds the constants before the timing.
        with closing(driver_for(node, role, RunContext())) as driver:
            driver.open()
            started = time.perf_counter()
            sys.setprofile(profiler)
            try:
                for tick, inputs in ticks:
                    driver.feed(tick, inputs)
                driver.end(tick, End(complete=True))
            finally:
                sys.setprofile(None)
            seconds = time.perf_counter() - started
    return Cost(counts.total(), seconds)


def _count(counts: Counter[str], frame: FrameType, event: str, function: Any) -> None:
    if event == "call" and frame.f_back:
        # Each function has a dispatcher, which would count twice.
        caller, ours = frame.f_back, _is_numpy(frame) and not frame.f_code.co_name.endswith("_dispatcher")
        counts[event] += ours and not _is_numpy(caller)
    elif event == "c_call":
        owner = getattr(function, "__self__", None)
        ours = isinstance(owner, np.ndarray | np.ufunc) or (function.__module__ or "").startswith("numpy")
        counts[event] += ours and not _is_numpy(frame)


def _is_numpy(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_NUMPY)
