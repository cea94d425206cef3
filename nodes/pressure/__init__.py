"""Blood pressure with CALM-BP."""

NODES: dict[str, str] = {}
