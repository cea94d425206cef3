"""Reading and writing video."""

NODES: dict[str, str] = {}
