import numpy as np
import pytest

from rppg_engine.engine import UsageError
from rppg_engine.nodes.pulse import model
from support.command import rppg_engine


def test_weights_come_back_from_their_file_or_its_folder(tmp_path):
    weights = {name: matrix + 1 for name, matrix in model.load_weights().items()}
    (tmp_path / model.WEIGHTS).write_bytes(model.weights_file(weights))
    for place in (tmp_path, tmp_path / model.WEIGHTS):
        np.testing.assert_equal(model.load_weights(place), weights)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "format version 2"),
        ({"format": "other"}, "holds something else"),
        ({"blend.step": np.zeros((2, 2))}, "blend.step is damaged"),
        ({"sharpness": np.full((1, 1), np.nan)}, "sharpness is damaged"),
        ({"padding": np.zeros(2**20)}, "over 4 MB"),
    ],
)
def test_other_archives_are_refused_by_cause(tmp_path, change, cause):
    np.savez(tmp_path / "w.npz", **{"format": model.FORMAT, "version": 1, **model.load_weights(), **change})
    with pytest.raises(UsageError, match=cause):
        model.load_weights(tmp_path / "w.npz")


@pytest.mark.parametrize(
    "content", [None, b"", b"text", (model.SHIPPED / model.WEIGHTS).read_bytes()[:5000]], ids=range(4)
)
def test_a_missing_or_broken_file_gets_one_line(tmp_path, content):
    if content is not None:
        (tmp_path / "w.npz").write_bytes(content)
    result = rppg_engine("run", "heart_rate", "--set", f"defaults.pulse_model={tmp_path / 'w.npz'}")
    assert result.returncode
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert "w.npz" in result.stderr
