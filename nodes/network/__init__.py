"""Streams between machines: the source that receives one, and what it shares with the sinks that send."""

NODES: dict[str, str] = {"zeromq_subscribe": "subscriber:Subscribe"}
