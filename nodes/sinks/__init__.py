"""Records and the places they go."""

NODES: dict[str, str] = {}
