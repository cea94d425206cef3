"""Running one node by itself, called as a run would call it, with no thread, socket or waiting."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from rppg_engine.engine.context import Clock
from rppg_engine.engine.graph.ports import ports_of
from rppg_engine.engine.message import End, Keyed, Message, Tick
from rppg_engine.engine.node import Node
from rppg_engine.engine.runtime.driver import Role
from rppg_engine.engine.runtime.driver_kinds import driver_for
from rppg_engine.engine.transport.codec import as_received


@dataclass
class SimulatedClock:
    """A clock that moves only when `now` is set."""

    now: float = 0.0

    def __call__(self) -> float:
        return self.now


def run_node(node: Node, inputs: Iterable[Any], step: float = 1.0, clock: Clock | None = None) -> list[Message]:
    """The messages that `node` gives for `inputs`, which are `step` seconds apart and start at 0.

    Each input is a value for the node's first port, a dict of values by port, or a `Message` of either with a tick of
    its own. The node takes them as it takes windows: in batches if it can, and not if they are too late by `clock`.
    Its `counters` afterwards hold what it counted.
    """
    first_port, ticks = next(iter(ports_of(node).inputs)), []
    for number, item in enumerate(items := list(inputs)):
        tick, body = item if isinstance(item, Message) else (Tick("test", 0, number, number * step), item)
        bodies = body if type(body) is dict else {first_port: body}
        tick = tick if tick.live else tick._replace(duration=len(items) * step)
        ticks.append((tick, {port: as_received(Message(tick, each)).body for port, each in bodies.items()}))
    keyed = {port for _, bodies in ticks for port, each in bodies.items() if isinstance(each, Keyed)}
    context = replace(node.run_context, clock=clock) if clock else node.run_context
    with closing(driver_for(node, Role(sorted(keyed), on_period=True, last=True, batches=True), context)) as driver:
        driver.open()
        messages = [message for tick, bodies in ticks for message in driver.feed(tick, bodies)]
        last = ticks[-1][0] if ticks else Tick()
        return messages + driver.end(last._replace(time=last.time + step), End(complete=True))[:-1]
