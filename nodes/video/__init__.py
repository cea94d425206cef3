"""Reading and writing video."""

NODES: dict[str, str] = {
    "video": "source:Video",
    "video_writer": "writer:VideoWriter",
}
