import numpy as np
import pytest
from onnx import TensorProto, helper

from rppg_engine import graphs
from rppg_engine.engine import RunError, UsageError
from rppg_engine.graphs.examples.small_net import small_net
from rppg_engine.nodes.pulse.onnx_extractor import OnnxExtractor, scaled
from rppg_engine.nodes.signal.payloads import Window
from support.clips import clip
from support.command import run_records
from support.traces import frame_times, started, wave

PULSE = wave(frame_times(), 80)
PICTURES = (100 + PULSE[:, None, None, None] * np.ones((6, 8, 3))).astype(np.float32)
NET = graphs.FOLDER / "examples/small_net.onnx"


def window(pictures=PICTURES):
    return Window(None, None, None, None, 30.0, 30.0, pictures=pictures)


def mean_net(path, layout, frames):
    """Takes only a video of exactly this layout, and gives each frame's mean."""
    shape = [{"N": 1, "C": 3, "T": frames, "H": 6, "W": 8}[axis] for axis in layout]
    axes = [index for index, axis in enumerate(layout) if axis != "T"]
    graph = helper.make_graph(
        [helper.make_node("ReduceMean", ["video"], ["pulse"], axes=axes)],
        "mean",
        [helper.make_tensor_value_info("video", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("pulse", TensorProto.FLOAT, None)],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return path


def test_the_example_reads_a_clip_with_the_net_that_its_script_writes():
    assert NET.stat().st_size == len(small_net())
    records = run_records("examples/neural_extractor", "-i", clip(66), "--ungated")
    assert [record["hr_bpm"] for record in records[9:]] == pytest.approx([66] * 3, abs=1)
    assert [record["hr_ungated_bpm"] for record in records] == [record["hr_bpm"] for record in records]


@pytest.mark.parametrize("layout", ["NCTHW", "NTCHW", "NTHWC", "TCHW", "THWC"])
@pytest.mark.parametrize(
    ("frames", "scaling", "output"), [(None, "standardised", "pulse"), (128, "difference", "slope")]
)
def test_every_layout_gives_the_waveform(tmp_path, layout, frames, scaling, output):
    net = mean_net(tmp_path / "net.onnx", layout, frames or 300)
    node = started(OnnxExtractor(model=net, layout=layout, frames=frames, scaling=scaling, output=output))
    trace = node.process(window()).traces
    assert np.corrcoef(np.diff(trace), np.diff(PULSE))[0, 1] > 0.99


def test_scalings():
    assert scaled(PICTURES, "unit").max() == pytest.approx(PICTURES.max() / 255)
    both = scaled(PICTURES, "difference+standardised")
    assert both.shape == (300, 6, 8, 6)
    assert [both[..., :3].std(), both[..., 3:].std(), both[..., 3:].mean()] == pytest.approx([1, 1, 0], abs=1e-3)


def test_a_wrong_model_or_wiring_is_named(tmp_path):
    (tmp_path / "text.onnx").write_text("hello")
    for name, cause in (("text.onnx", "not an ONNX model"), ("gone.onnx", "no such file")):
        with pytest.raises(UsageError, match=cause):
            started(OnnxExtractor(model=tmp_path / name))
    with pytest.raises(RunError, match=r"takes \[1, 3, 'frames', 36, 36\] and was given \[1, 3, 300, 6, 8\]"):
        started(OnnxExtractor(model=NET)).process(window())
    with pytest.raises(RunError, match="put a face_crop node before"):
        started(OnnxExtractor(model=NET)).process(window(None))
