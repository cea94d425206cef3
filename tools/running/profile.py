"""Where a run's CPU time went."""

import resource
import sys

from rppg_engine.engine.runtime.run import Run
from rppg_engine.engine.runtime.status import NodeStatistics


def node_totals(run: Run) -> dict[str, NodeStatistics]:
    """Each node's statistics over all sources, in the graph's order."""
    statistics = run.statistics()
    parts = [*(source.nodes for source in statistics.sources.values()), statistics.sinks]
    return {name: sum((part[name] for part in parts if name in part), NodeStatistics()) for name in run.graph.check()}


def print_profile(run: Run) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    total = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    figures = [Column(name, justify="right") for name in ("calls", "CPU s", "ms a call", "sending ms", "share")]
    table = Table("node", *figures, "events", box=box.SIMPLE_HEAD)
    rest = total
    for name, node in node_totals(run).items():
        spent, calls = node.cpu_seconds + node.transport_seconds, node.calls or 1
        rest -= spent
        table.add_row(
            name,
            str(node.calls),
            f"{spent:.2f}",
            f"{1000 * node.cpu_seconds / calls:.3f}",
            f"{1000 * node.transport_seconds / calls:.3f}",
            f"{spent / total:.0%}",
            ", ".join(f"{event} {count}" for event, count in (node.counters or {}).items()),
        )
    table.add_row("start-up, decoder threads, scheduling", "", f"{rest:.2f}", "", "", f"{rest / total:.0%}")
    table.add_row("all processes", "", f"{total:.2f}", "", "", "100%")
    Console(file=sys.stderr, markup=False, width=None if sys.stderr.isatty() else 120).print(table)
