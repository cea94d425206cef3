import numpy as np
import pytest

from rppg_engine.engine import RunError
from support.clips import clip
from support.command import rppg_engine

torch = pytest.importorskip("torch")

from rppg_engine.nodes.relight.network import RePPG  # noqa: E402
from rppg_engine.training.relight import losses  # noqa: E402
from rppg_engine.training.relight.footage import Take  # noqa: E402
from rppg_engine.training.relight.train import split_by_person  # noqa: E402


def wave(bpm):
    return torch.sin(2 * torch.pi * bpm / 60 * torch.arange(150) / 30)


def test_the_schedules_are_the_papers():
    assert (losses.alpha(0, 9), losses.alpha(9, 9), losses.beta(0, 20), losses.beta(20, 20)) == (0.1, 0.05, 1, 5)


def test_the_pulse_losses():
    assert [loss.item() for loss in losses.pulse_losses(3 * wave(72) + 5, wave(72), 30)] == pytest.approx(
        [0] * 4, abs=1e-3
    )
    assert losses.pulse_losses(-wave(72), wave(72), 30).pearson.item() == pytest.approx(2)
    wrong = losses.pulse_losses(wave(120), wave(72), 30)
    assert wrong.rate_bpm.item() == pytest.approx(48, abs=0.5)
    assert wrong.divergence > 3
    assert wrong.spectrum > 0.01


def test_the_papers_size_gives_the_papers_shapes():
    model = RePPG(256).eval()
    pulse_features, appearance = model.encoder(torch.rand(2, 3, 256, 256))
    assert pulse_features.shape == model.recon_net(torch.zeros(2)).shape == (2, 27, 16, 16)
    assert appearance.shape == (2, 128, 16, 16)
    assert model.ppg_net(pulse_features).shape == (2,)
    assert model.decoder(pulse_features, appearance).shape == (2, 3, 256, 256)


def test_nobody_is_on_both_sides_and_clips_overlap():
    takes = [Take(str(index // 2), None, None, np.zeros(215), None, 30.0) for index in range(40)]
    fitted, validated = ({take.person for take in side} for side in split_by_person(takes))
    assert validated
    assert not fitted & validated
    assert list(takes[0].clip_starts()) == [0, 30, 60]


def test_weights_of_another_format_are_refused(tmp_path):
    np.savez(tmp_path / "w.npz", format_version=2)
    with pytest.raises(RunError, match="format 2"):
        RePPG.load(tmp_path / "w.npz")


def test_the_command_trains_on_a_manifest_and_its_weights_run(tmp_path):
    video = clip(80, seconds=6, strength=0.01)
    (tmp_path / "set.csv").write_text(f"video,person\n{video},a\n")
    weights = tmp_path / "w.npz"
    short = "--size", 32, "--pretraining-epochs", 1, "--step1-epochs", 2, "--step2-epochs", 2
    result = rppg_engine("train", "relight", "--data", tmp_path / "set.csv", "-o", weights, *short)
    assert result.returncode == 0, result.stderr
    assert "step 2, epoch 2" in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["set.csv", "w.npz"]
    assert all(value.isfinite().all() for value in RePPG.load(weights).state_dict().values())
    settings = "--set", "relight.method=neural", "--set", f"relight.weights={weights}"
    assert (
        rppg_engine("run", "relight", "-i", clip(72, seconds=2.5), "-o", tmp_path / "o.mp4", *settings).returncode == 0
    )
