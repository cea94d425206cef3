"""The node reference, docs/nodes.md."""

from collections.abc import Sequence

from rppg_engine.tools.inspect.reference.describe import Description

_INTRODUCTION = """# Nodes

Made from the nodes' own source by `rppg-engine nodes --markdown`. `rppg-engine nodes NAME` shows one in a terminal.
Every node also takes `type`, `inputs` and `process`; see [graphs](graphs.md)."""


def reference(nodes: Sequence[Description]) -> str:
    index = _table(["Type", "What it does"], [[f"[`{node.name}`](#{node.name})", node.summary] for node in nodes])
    return "\n\n".join([_INTRODUCTION, index, *map(_section, nodes)]) + "\n"


def _section(node: Description) -> str:
    ports = [f"- Input `{name}`: {payload}" for name, payload in node.inputs.items()]
    ports += ["- Output `{}`: {}".format(*node.output.split(": "))] if node.output else []
    rows = [[f"`{each.name}`", each.values, f"`{each.default}`", each.help] for each in node.parameters]
    parts = [f"## {node.name}", node.text, "\n".join(ports)]
    return "\n\n".join([*parts, _table(["Parameter", "Values", "Default", "Meaning"], rows)] if rows else parts)


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
