"""The reference pages that are made from the source: docs/nodes.md and docs/fields.md."""

from collections.abc import Sequence

from rppg_engine.engine.display import markdown_table
from rppg_engine.nodes.records.fields import FIELDS
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.tools.inspect.reference.describe import Description

_INTRODUCTION = """# Nodes

Made from the nodes' own source by `rppg-engine nodes --markdown`. `rppg-engine nodes NAME` shows one in a terminal.
Every node also takes `type`, `inputs` and `process`; see [graphs](graphs.md)."""


_RECORD_INTRODUCTION = """# Fields and statuses

Made from the record's definition by `rppg-engine fields`. A graph's records have the fields of the nodes that it
connects. [Running and records](records.md) says where they go."""
_OTHER_STATUSES = "A [node of your own](graphs.md#nodes-of-your-own) may give any other reason, as `Skip(reason)`."


def record_reference() -> str:
    fields = _table(["Field", "Meaning"], [[f"`{name}`", field.meaning] for name, field in FIELDS.items()])
    statuses = _table(
        ["Status", "Meaning", "What helps"], [[f"`{each}`", each.meaning, each.remedy] for each in Status]
    )
    return "\n\n".join([_RECORD_INTRODUCTION, "## Fields", fields, "## Statuses", statuses, _OTHER_STATUSES]) + "\n"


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
    return markdown_table(headings, rows, aligned=False)
