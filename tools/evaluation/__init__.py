"""Scoring graphs, and other tools, against references."""
