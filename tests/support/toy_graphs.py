"""Graphs of toy nodes, in Python and as files."""

import os
from pathlib import Path

import psutil
import yaml

from rppg_engine.engine import Keyed, Skip
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.engine.runtime.streaming import tap
from support import toy_nodes

TOYS = toy_nodes.__file__
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(TOYS).parents[1])}


def chain(*nodes, processes=(), **settings):
    """`nodes` one behind the other, named n0, n1 and so on. Those whose numbers are in `processes` get one each."""
    graph = Graph(**settings)
    for index, node in enumerate(nodes):
        inputs = {"number": f"n{index - 1}"} if index else {}
        graph.add(f"n{index}", node, f"p{index}" if index in processes else None, **inputs)
    return graph


def plain(body):
    if isinstance(body, Keyed):
        return {key: plain(value) for key, value in body.items()}
    return body.reason if isinstance(body, Skip) else body.value


def messages(graph, inputs=()):
    """Those of the graph's last node."""
    return [message for _, message in tap(graph, inputs, [list(graph.steps)[-1]])]


def values(graph, inputs=()):
    return [plain(body) for _, body in messages(graph, inputs)]


def graph_file(folder, source=None, middle=None, rows=None, output=None, **top):
    """A file for count -> middle -> rows -> output."""
    nodes = {
        "count": {"type": f"{TOYS}:Count", **(source or {})},
        "middle": {"inputs": {"number": "count"}, **(middle or {"type": "Scale"})},
        "rows": {"type": f"{TOYS}:Rows", "inputs": {"number": "middle"}, **(rows or {})},
        "output": {"type": "record_writer", "inputs": {"records": "rows"}, **(output or {})},
    }
    nodes["middle"]["type"] = f"{TOYS}:{nodes['middle']['type']}"
    path = folder / "toy.yaml"
    path.write_text(yaml.safe_dump({**top, "nodes": nodes}, sort_keys=False))
    return path


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
