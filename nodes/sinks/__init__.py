"""Records and the places they go."""

NODES: dict[str, str] = {
    "record": "records:RecordBuilder",
    "record_writer": "writer:RecordWriter",
    "terminal": "terminal:Terminal",
}
