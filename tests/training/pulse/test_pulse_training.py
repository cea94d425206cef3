import shutil

import numpy as np
import pytest
import torch

from rppg_engine.nodes.pulse import model
from rppg_engine.nodes.pulse.blend import blend
from rppg_engine.nodes.signal.stacking import TRACES, stack_windows
from rppg_engine.nodes.simulation.portrait import sample_portrait
from rppg_engine.training.datasets.reference import ppg_rate
from rppg_engine.training.pulse import fitting, rhythms
from rppg_engine.training.pulse.backdrops import read_crops
from rppg_engine.training.pulse.clips import implanted_clip, rendered_clip
from rppg_engine.training.pulse.examples import waveform_batch
from rppg_engine.training.pulse.train import split
from rppg_engine.training.pulse.variation import Variations
from support.clips import clip, truth_path
from support.command import rppg_engine, run_records


@pytest.fixture(scope="module")
def corpus():
    (crop,) = read_crops(clip(None, fps=15, seconds=5))
    return [
        implanted_clip(crop, "a", [], np.random.default_rng(1)),
        rendered_clip(sample_portrait(), "b", [], [], np.random.default_rng(2)),
    ]


@pytest.mark.parametrize("seed", range(30))
def test_a_drawn_pulse_has_the_rate_that_it_claims(seed):
    heart = rhythms.draw_heart([], 10, np.random.default_rng(seed), odd=0)
    read = ppg_rate(heart.volume[:500], rhythms.HZ)
    if read and 40 < heart.bpm.mean() < 200:
        assert read == pytest.approx(heart.bpm[:500].mean(), abs=3.5)


def test_recorded_pulses_keep_their_truth_at_another_rate_and_held_out_ones_are_not_read(tmp_path):
    names = [f"{number}.npz" for number in range(8)]
    apart = {name for name in names if rhythms.held_out(tmp_path / name)}
    for name in names:
        np.savez(tmp_path / name, ppg=np.sin(2 * np.pi * (2 if name in apart else 1) * np.arange(5200) / 125))
    hearts = rhythms.read_hearts([tmp_path])
    assert apart
    assert [round(heart.bpm.mean()) for heart in hearts] == [60] * (8 - len(apart))
    faster = rhythms._replayed(hearts[0], np.full(1500, 130.0), np.random.default_rng(0))
    assert ppg_rate(faster.volume[1000:], rhythms.HZ) == pytest.approx(130, abs=0.5)


def test_variations_stay_finite_and_keep_their_shape(corpus):
    variations, random = Variations(corpus, []), np.random.default_rng(0)
    for _ in range(150):
        traces = variations.draw(10, random)
        assert all(np.isfinite(getattr(traces.window, name)).all() for name in TRACES)
        assert {getattr(traces.window, name).shape[-1] for name in TRACES} == {len(traces.volume), len(traces.bpm), 300}
        assert np.isnan(traces.bpm).all() == bool(traces.cause)


def test_the_net_gives_the_same_on_torch_and_learns_there(corpus):
    variations, random = Variations(corpus, []), np.random.default_rng(0)
    fresh = fitting.fresh_weights(random)
    window, volume = waveform_batch(variations, 32, random)
    on_torch = blend(stack_windows([window], torch), {name: torch.tensor(each) for name, each in fresh.items()})
    expected = blend(window, fresh).views
    assert on_torch.views[0].numpy() == pytest.approx(expected, abs=0.02 * float(np.abs(expected).max()))

    def likeness(weights):
        traces, shares, _ = blend(window, weights)
        return np.mean([np.corrcoef(*pair)[0, 1] for pair in zip((traces * shares).sum(axis=1), volume, strict=True)])

    assert likeness(fitting.fit_blend(fresh, variations, 40, random)) > likeness(fresh) + 0.005


def test_nobody_is_both_fitted_and_calibrated_on(corpus):
    fitted, apart = split([corpus[0]._replace(person=str(number % 10)) for number in range(30)])
    assert (len(fitted), len(apart)) == (24, 6)
    assert not {each.person for each in fitted} & {each.person for each in apart}


def test_the_command_trains_on_a_manifest_and_keeps_the_earlier_weights(tmp_path):
    for bpm in (60, 66, 72):
        shutil.copy(video := clip(bpm), tmp_path / f"{bpm}.mp4")
        shutil.copy(truth_path(video), tmp_path / f"{bpm}.truth.json")
    (tmp_path / "list.csv").write_text("video,person\n60.mp4,a\n66.mp4,b\n72.mp4,c\n")
    (output := tmp_path / "model").mkdir()
    (output / model.WEIGHTS).write_bytes(b"earlier")
    result = rppg_engine("train", "pulse", "--data", tmp_path / "list.csv", "-o", output, "--effort", 0.001, fresh=True)
    assert result.returncode == 0, result.stderr
    assert "2 clips of 2 people, and calibrated on 1 clips" in (output / model.CARD).read_text()
    assert [path.read_bytes() for path in output.glob(f"earlier.*/{model.WEIGHTS}")] == [b"earlier"]
    assert not (output / "unfinished").exists()
    assert (model.load_weights(output)["window.in"] != model.load_weights()["window.in"]).any()
    records = run_records("heart_rate", "-i", clip(66), "--set", f"defaults.pulse_model={output}", "--ungated")
    assert records[-1]["hr_ungated_bpm"] == pytest.approx(66, abs=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name what to train on"),
        ("--footage empty", "found no video"),
        ("--footage a.mp4 --motion a.mp4", "--faces, which is not given"),
        ("--footage a.mp4 --pulses .", "not an archive with the array `ppg`"),
        ("--faces .", "not a folder with portraits"),
        ("--data .", "found no manifest"),
    ],
)
def test_a_bad_training_set_gets_one_line_and_costs_nothing(tmp_path, arguments, cause):
    for name in ("a.mp4", "b.npz", model.WEIGHTS):
        (tmp_path / name).write_text("old")
    (tmp_path / "empty").mkdir()
    result = rppg_engine("train", "pulse", "-o", ".", *arguments.split(), cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
    assert (tmp_path / model.WEIGHTS).read_text() == "old"
