"""Sliding windows and filters."""

NODES: dict[str, str] = {}
