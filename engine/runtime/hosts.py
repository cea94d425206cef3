"""A host runs one part of a graph on threads of its process. `workers.py` has its twin for another process."""

from collections.abc import Mapping
from typing import Literal, Protocol

from rppg_engine.engine.node import Node, Sink, Source
from rppg_engine.engine.runtime.node_stage import NodeStage, SinkStage
from rppg_engine.engine.runtime.overload import Share
from rppg_engine.engine.runtime.plan import HostPlan
from rppg_engine.engine.runtime.source_stage import SourceStage
from rppg_engine.engine.runtime.stage import Signals, Stage
from rppg_engine.engine.runtime.status import NodeStatistics, StageStatus

Order = Literal["go", "deliver", "stop", "abort"] | Share


class Host(Protocol):
    def tell(self, order: Order) -> None: ...

    def statuses(self) -> tuple[StageStatus, ...]: ...

    def statistics(self) -> dict[str, NodeStatistics]: ...

    def alive(self) -> bool:
        """Whether any of its threads is. One that hangs cannot be killed, and outlives `close`."""

    def close(self, deadline: float) -> None:
        """After the order to abort."""


class LocalHost:
    def __init__(self, plan: HostPlan, patterns: Mapping[str, Node], signals: Signals) -> None:
        self._signals = signals
        self._stages: list[Stage] = []
        others = {name: patterns[name] for name in plan.nodes if not isinstance(patterns[name], Source | Sink)}
        for name in plan.nodes:
            pattern = patterns[name]
            if isinstance(pattern, Source):
                shares = any(edge.same_thread for edge in plan.edges if edge.producer == name)
                self._stages.append(SourceStage(plan, signals, name, pattern, others if shares else {}))
                others = {} if shares else others
            elif isinstance(pattern, Sink):
                self._stages.append(SinkStage(plan, signals, {name: pattern}))
        if others:
            self._stages.append(NodeStage(plan, signals, others))
        for stage in self._stages:
            stage.thread.start()

    def tell(self, order: Order) -> None:
        if isinstance(order, Share):
            self._signals.share = order
            return
        getattr(self._signals, order).set()
        if order == "abort":  # Wakes a stage that waits to deliver.
            self._signals.deliver.set()

    def statuses(self) -> tuple[StageStatus, ...]:
        return tuple(stage.status() for stage in self._stages)

    def statistics(self) -> dict[str, NodeStatistics]:
        return {task.name: task.statistics() for stage in self._stages for task in stage.tasks}

    def alive(self) -> bool:
        return any(stage.thread.is_alive() for stage in self._stages)

    def close(self, deadline: float) -> None:
        for stage in self._stages:
            stage.thread.join(max(0.0, deadline - self._signals.clock()))
