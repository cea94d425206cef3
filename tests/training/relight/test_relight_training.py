import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from rppg_engine.engine import RunError, UsageError
from rppg_engine.tools import api
from rppg_engine.tools.commands.train_relight import train_relight
from rppg_engine.training.datasets.portraits import people
from support.clips import clip

torch = pytest.importorskip("torch")

from rppg_engine.nodes.relight.network import PULSE_UNIT, RePPG  # noqa: E402
from rppg_engine.training.relight import footage, losses, phases, train  # noqa: E402
from rppg_engine.training.relight.checkpoint import Checkpoint  # noqa: E402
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
    takes = [Take(str(index // 2), "real", None, None, np.zeros(215), None, 30.0) for index in range(40)]
    fitted, validated = ({take.person for take in side} for side in split_by_person(takes))
    assert validated
    assert not fitted & validated
    assert list(takes[0].clip_starts()) == [0, 30, 60]


def test_weights_of_another_format_are_refused(tmp_path):
    np.savez(tmp_path / "w.npz", format_version=2)
    with pytest.raises(RunError, match="format 2"):
        RePPG.load(tmp_path / "w.npz")


def test_only_tuning_people_are_rendered(data):
    rendered = {job.args[0] for job in footage.rendered(data / "faces", seed=0)}
    assert rendered
    assert not rendered & {person.id for person in people(data / "faces", "held-out")}


def test_the_command_trains_on_a_manifest_and_carries_on_after_a_stop(tmp_path, monkeypatch, capsys):
    (tmp_path / "set.csv").write_text(f"video,person\n{clip(80, seconds=5.2, strength=0.01)},a\n")
    monkeypatch.setattr(train, "_PRETRAINING_STEPS", 3)
    monkeypatch.setattr(torch, "set_flush_denormal", lambda _: None)  # it would outlast this test
    command = partial(train_relight, tmp_path / "set.csv", size=32, pretraining_epochs=1, step1_epochs=2)
    command(output=tmp_path / "whole.npz", step2_epochs=2)
    with monkeypatch.context() as patch:
        patch.setattr(phases, "injection_losses", stopping_at_epoch_1(phases.injection_losses))
        with pytest.raises(KeyboardInterrupt):
            command(output=tmp_path / "resumed.npz", step2_epochs=2)
    assert not (tmp_path / "resumed.npz").exists()
    capsys.readouterr()
    command(output=tmp_path / "resumed.npz", step2_epochs=2)
    assert re.findall(r"step \d, epoch \d", capsys.readouterr().out) == ["step 2, epoch 2"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed.npz", "set.csv", "whole.npz"]
    whole, resumed = (RePPG.load(tmp_path / name).state_dict() for name in ("whole.npz", "resumed.npz"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    settings = {"relight.method": "neural", "relight.weights": str(tmp_path / "whole.npz")}
    api.run(api.load("relight", settings | {"output.path": str(tmp_path / "o.mp4")}), clip(72, seconds=2.5))
    assert (tmp_path / "o.mp4").exists()


def test_a_pulse_is_implanted_in_footage_with_its_true_size_and_colour(tmp_path):
    video = clip(None, seconds=5.2, size=(160, 160), face_width=80)
    takes = footage.takes(footage.implanted([video], pulses=2, seed=0), 32, tmp_path)
    assert [take.kind for take in takes] == ["implanted"] * 2
    first, second = (np.load(take.pictures).astype("f4")[:, 10:22, 10:22, 1].mean(axis=(1, 2)) for take in takes)
    # The footage's own changes are the same in both, and drop out.
    difference = (second - first) / first.mean() / PULSE_UNIT
    assert np.polyfit(takes[0].pulse - takes[1].pulse, difference, 1)[0] == pytest.approx(1, abs=0.25)
    red, green, blue = takes[0].signature[16, 16]
    assert green < blue < red < 0


@pytest.mark.parametrize(("share_read", "left"), [(1, 0), (0, 1), (0.5, 0.25), (-1, 4)])
def test_the_remnant_is_the_power_that_undrawing_leaves(share_read, left):
    signature, pictures = torch.full((3, 4, 4), -0.01), torch.rand(150, 3, 4, 4)
    model = SimpleNamespace(pulse_of_one=lambda shown: shown * signature)
    one = phases.Clip(pictures, torch.ones(4, 4), wave(72), signature, 30.0)
    assert phases.remnant(model, one, pictures, share_read * wave(72) + 3).item() == pytest.approx(left, abs=1e-4)


def stopping_at_epoch_1(losses):
    def stopping(*arguments):
        if arguments[-2] == 1:
            raise KeyboardInterrupt
        return losses(*arguments)

    return stopping


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_refused(tmp_path):
    Checkpoint(path := tmp_path / "w.checkpoint", "this run").save(reached=(0, 1))
    with pytest.raises(UsageError, match="other data or settings"):
        Checkpoint(path, "another")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UsageError, match="not a checkpoint"):
        Checkpoint(path, "this run")
