"""From a fitted regressor to the files that run without torch."""

import io
import logging
import warnings
from typing import Any, Final

import numpy as np
import torch

from rppg_engine.engine import RunError
from rppg_engine.nodes.pressure.bundle import BATCHES, Network
from rppg_engine.training.pressure.examples import Examples
from rppg_engine.training.pressure.regressor import Regressor

TOLERANCE_MMHG = 0.01
VERSION: Final = 2
BATCH = BATCHES[VERSION]
_CHECKED_ROWS = 1024


def export(regressor: Regressor, examples: Examples) -> tuple[bytes, bytes, float]:
    """The ONNX net, the embedding table, and how far in mmHg the graph's runtime is from torch on `examples`."""
    regressor = regressor.cpu().eval()
    inputs = torch.zeros(BATCH, *examples.signals.shape[1:]), torch.zeros(BATCH, 3, regressor.table.shape[1])
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            regressor, inputs, input_names=["signals", "embeddings"], opset_version=18, dynamo=True, verbose=False
        )
    assert program is not None
    model: Any = program.model_proto
    graph = model.graph
    # The exporter notes the file and line behind each operation, which would put this machine's paths in the bundle.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    table = io.BytesIO()
    np.save(table, regressor.table, allow_pickle=False)
    network, embeddings = model.SerializeToString(), table.getvalue()

    checked = examples[np.arange(0, len(examples), len(examples) // _CHECKED_ROWS + 1)]
    exported = Network(network, embeddings, BATCH).deviations(checked.signals, regressor.prompts(checked))
    error = float(np.abs(exported - regressor.predict(checked)).max())
    if not error <= TOLERANCE_MMHG:
        raise RunError(f"the exported net differs from torch by {error:.3f} mmHg, so no bundle was written")
    return network, embeddings, error
