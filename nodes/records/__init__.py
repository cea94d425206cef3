"""The record and its statuses."""

NODES: dict[str, str] = {"record": "builder:RecordBuilder"}
