"""Finding faces and reducing their skin to colour samples."""

NODES: dict[str, str] = {}
