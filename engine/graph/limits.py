"""The sizes past which input is refused. docs/graphs.md states them."""

GRAPH_FILE_BYTES = 256 * 1024
GRAPH_VALUES = 10_000
GRAPH_NESTING = 16
INCLUDES = 32
NODES = 128
SOURCES = 1024
MESSAGE_BYTES = 256 * 1024 * 1024
