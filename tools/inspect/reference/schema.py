"""The JSON Schema of graph files, for completion in editors."""

from collections.abc import Sequence
from typing import Any

from rppg_engine.engine.graph.loader import FORMAT_VERSION
from rppg_engine.tools.inspect.reference.describe import Description

_TEXT = {"type": "string"}
_FROM_ENVIRONMENT = {"type": "string", "pattern": r"\$\{\w+\}"}
_DURATION = {"anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"type": "string", "pattern": r"^[\d.]+ ?m?s$"}]}


def graph_schema(nodes: Sequence[Description]) -> dict[str, Any]:
    node = {
        "type": "object",
        "properties": {
            "type": {
                "description": "A node type, or file.py:Class. Without it, the entry changes an included node.",
                "anyOf": [{"enum": [each.name for each in nodes]}, _TEXT],
            },
            "inputs": {"type": "object", "description": "Each input port, with the NODE.PORT that feeds it."},
            "process": {"type": ["string", "null"], "description": "Nodes with one label share a worker process."},
        },
        "allOf": [
            {"if": {"required": ["type"], "properties": {"type": {"const": each.name}}}, "then": _node_schema(each)}
            for each in nodes
        ],
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "rppg-engine graph",
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "version": {"const": FORMAT_VERSION},
            "include": {"description": "Graphs to build on.", "anyOf": [_TEXT, {"type": "array", "items": _TEXT}]},
            "max_latency": {"description": "Seconds that a live source's results may take.", **_DURATION},
            "stall_timeout": {"description": "Seconds on one frame after which a node counts as hung.", **_DURATION},
            "sources": {"description": "Inputs by name.", "type": "object", "additionalProperties": _TEXT},
            "defaults": {"description": "Values for every node that has the parameter.", "type": "object"},
            "nodes": {"type": "object", "additionalProperties": node},
        },
    }


def _node_schema(node: Description) -> dict[str, Any]:
    inputs = {name: {"type": ["string", "null"], "description": payload} for name, payload in node.inputs.items()}
    parameters = {
        each.name: {"description": each.help, "anyOf": [each.schema, _FROM_ENVIRONMENT]} for each in node.parameters
    }
    wiring = {"type": {}, "process": {}, "inputs": {"properties": inputs, "additionalProperties": False}}
    return {"description": node.summary, "additionalProperties": False, "properties": wiring | parameters}
