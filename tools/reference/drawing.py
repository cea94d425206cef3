"""A graph as Mermaid text or as a picture."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rppg_engine.engine.graph import Graph, Step
from rppg_engine.nodes import CATALOG

_COLUMN, _ROW = 2.9, 1.0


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


def save_picture(graph: Graph, path: Path) -> None:
    """Nodes in rows by their depth, coloured by clock."""
    from matplotlib.figure import Figure

    streams = graph.check()
    depths: dict[str, int] = {}
    for name in streams:
        depths[name] = 1 + max((depths[each] for each in graph.steps[name].producers.values()), default=-1)
    widths = Counter(depths.values())
    places = {}
    for name, depth in depths.items():
        index = [other for other in depths if depths[other] == depth].index(name)
        places[name] = (_COLUMN * (index - (widths[depth] - 1) / 2), -_ROW * depth)
    half_width, height = _COLUMN * (max(widths.values()) + 1) / 2, _ROW * len(widths)
    figure = Figure((1.4 * half_width, 0.9 * height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-half_width, half_width), ylim=(_ROW / 2 - height, _ROW / 2))
    axes.set_axis_off()
    clocks = list(dict.fromkeys(stream.clock for stream in streams.values()))
    boxes = {}
    for name, (x, y) in places.items():
        step, colour = graph.steps[name], f"C{clocks.index(streams[name].clock)}"
        label = f"{name}\n{_type_name(step)}" + (f" in {step.process}" if step.process else "")
        frame = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": colour, "linewidth": 1.5}
        boxes[name] = axes.text(x, y, label, ha="center", va="center", size=9, bbox=frame, parse_math=False)
    for producer, consumer, _ in _edges(graph):
        # An edge that passes rows bows out, so that it does not run through their boxes.
        bend = 0.0 if depths[consumer] - depths[producer] == 1 else 0.8 if places[consumer][0] <= 0 else -0.8
        ends = {"patchA": boxes[producer].get_bbox_patch(), "patchB": boxes[consumer].get_bbox_patch()}
        arrow = {"arrowstyle": "-|>", "color": "0.35", "connectionstyle": f"arc3,rad={bend}", **ends}
        axes.annotate("", places[consumer], places[producer], arrowprops=arrow, zorder=4)
    figure.savefig(path, dpi=130, bbox_inches="tight")
