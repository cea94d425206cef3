"""Reading and writing video."""

NODES: dict[str, str] = {
    "video": "source:Video",
    "video_writer": "write.writer:VideoWriter",
}
