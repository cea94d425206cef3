"""Rewriting the pulse in a video."""

NODES: dict[str, str] = {"relight": "node:Relight"}
