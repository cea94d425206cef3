"""Pulse extractors, heart rate and its variability."""

NODES: dict[str, str] = {}
