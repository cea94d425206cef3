"""The places that records go."""

NODES: dict[str, str] = {
    "record_writer": "writer:RecordWriter",
    "terminal": "terminal:Terminal",
    "mqtt": "mqtt:Mqtt",
    "zeromq_publish": "zeromq:Publish",
}
