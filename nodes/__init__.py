"""The stages of the pipeline: plain functions for the maths, and thin nodes around them."""

from rppg_engine.nodes import breathing, face, network, pressure, pulse, records, relight, signal, sinks, video

# Each stage lists its nodes as {"type": "module:Class"}, so a run imports only the nodes in its graph.
CATALOG: dict[str, str] = {
    node_type: f"{stage.__name__}.{target}"
    for stage in (video, face, signal, pulse, breathing, pressure, relight, records, sinks, network)
    for node_type, target in stage.NODES.items()
} | {"recorder": "rppg_engine.engine.files.recording:Recorder", "replay": "rppg_engine.engine.files.recording:Replay"}
