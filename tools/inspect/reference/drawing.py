"""A graph as Mermaid text or as a picture."""

import itertools
import statistics
from collections.abc import Iterator
from pathlib import Path

from rppg_engine.engine.graph.wiring import Graph, Step
from rppg_engine.nodes import CATALOG

Point = tuple[float, float]
# In inches.
_COLUMN, _ROW, _BOX_HEIGHT = 1.6, 0.8, 0.4


def _type_name(step: Step) -> str:
    cls = type(step.node)
    return next(
        (name for name, target in CATALOG.items() if target == f"{cls.__module__}:{cls.__name__}"), cls.__name__
    )


def _edges(graph: Graph) -> Iterator[tuple[str, str, str]]:
    for step in graph.steps.values():
        for port, producer in step.producers.items():
            yield producer, step.name, port


def mermaid(graph: Graph) -> str:
    # Numbered, because Mermaid reserves words such as `end` that a node may be called.
    ids = {name: f"n{index}" for index, name in enumerate(graph.check())}
    lines = ["flowchart TD"]
    for index, label in enumerate(dict.fromkeys(step.process for step in graph.steps.values())):
        steps = [graph.steps[name] for name in ids if graph.steps[name].process == label]
        boxes = [f'  {ids[step.name]}["{step.name}<br/><i>{_type_name(step)}</i>"]' for step in steps]
        title = "".join(each if each.isalnum() else f"#{ord(each)};" for each in label or "")
        lines += (
            [f'  subgraph p{index}["process {title}"]', *(f"  {box}" for box in boxes), "  end"] if label else boxes
        )
    lines += [f"  {ids[producer]} -->|{port}| {ids[consumer]}" for producer, consumer, port in _edges(graph)]
    return "\n".join(lines) + "\n"


def _routes(graph: Graph) -> tuple[dict[str, Point], list[list[Point]]]:
    """Each node's place, in rows by depth, and each edge's way. An edge takes a slot in each row that it passes."""
    depths: dict[str, int] = {}
    for name in graph.check():
        depths[name] = 1 + max((depths[each] for each in graph.steps[name].producers.values()), default=-1)
    parents: dict[str, list[str]] = {name: [] for name in depths}
    chains = []
    for producer, consumer, _ in _edges(graph):
        chain = [producer, *(f"{producer}.{row}" for row in range(depths[producer] + 1, depths[consumer])), consumer]
        for row, (above, slot) in enumerate(itertools.pairwise(chain), depths[producer] + 1):
            depths[slot] = row
            parents.setdefault(slot, []).append(above)
        chains.append(chain)
    places: dict[str, Point] = {}
    for row in range(max(depths.values()) + 1):
        slots = [slot for slot, depth in depths.items() if depth == row]
        slots.sort(key=lambda slot: statistics.fmean([places[each][0] for each in parents[slot]] or [0]))
        widths = [_COLUMN if slot in graph.steps else _COLUMN / 5 for slot in slots]
        for slot, width, right in zip(slots, widths, itertools.accumulate(widths), strict=True):
            places[slot] = (right - width / 2 - sum(widths) / 2, -_ROW * row)
    nodes = {name: places[name] for name in graph.steps}
    return nodes, [[places[slot] for slot in chain] for chain in chains]


def save_picture(graph: Graph, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    streams = graph.check()
    places, routes = _routes(graph)
    half_width = max(abs(x) for x, _ in places.values()) + _COLUMN
    height = _ROW - min(y for _, y in places.values())
    figure = Figure((2 * half_width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-half_width, half_width), ylim=(_ROW / 2 - height, _ROW / 2))
    axes.set_axis_off()
    colours = {clock: f"C{n}" for n, clock in enumerate(dict.fromkeys(each.clock for each in streams.values()))}
    for name, (x, y) in places.items():
        step = graph.steps[name]
        label = f"{name}\n{_type_name(step)}" + (f" in {step.process}" if step.process else "")
        frame = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": colours[streams[name].clock]}
        axes.text(x, y, label, ha="center", va="center", size=9, bbox=frame, parse_math=False)
    for way in routes:
        # Sideways only between rows, where there are no boxes.
        points = [(x, y + side * _BOX_HEIGHT / 2) for x, y in way for side in (1, -1)][1:-1]
        axes.plot(*zip(*points[:-1], strict=True), color="0.35", linewidth=1)
        arrow = {"arrowstyle": "-|>", "color": "0.35", "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", points[-1], points[-2], arrowprops=arrow)
    keys = [Patch(fill=False, edgecolor=colour, label=f"ticks with {clock}") for clock, colour in colours.items()]
    axes.legend(handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False, fontsize=9)
    figure.savefig(path, dpi=130, bbox_inches="tight")
