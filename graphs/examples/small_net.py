"""Writes small_net.onnx, the net of neural_extractor.yaml. It has the inputs and outputs of a published one.

Its weights are set and not trained: one convolution takes red against green, and a second weighs the face's middle.
"""

from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SIDE = 36


def small_net() -> bytes:
    down, across = (np.indices((SIDE, SIDE)) + 0.5) / SIDE - 0.5
    middle = np.exp(-((np.hypot(across / 0.24, (down + 0.05) / 0.28)) ** 4))
    weights = {
        "colours": np.reshape([0.7, -1, 0.3], (1, 3, 1, 1, 1)),
        "places": middle[None, None, None] / middle.sum(),
    }
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["video", "colours"], ["redness"]),
            helper.make_node("Conv", ["redness", "places"], ["mean"]),
            helper.make_node("Flatten", ["mean"], ["slope"]),
        ],
        "small_net",
        [helper.make_tensor_value_info("video", TensorProto.FLOAT, [1, 3, "frames", SIDE, SIDE])],
        [helper.make_tensor_value_info("slope", TensorProto.FLOAT, [1, "frames"])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    return bytes(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )


if __name__ == "__main__":
    Path(__file__).with_suffix(".onnx").write_bytes(small_net())
