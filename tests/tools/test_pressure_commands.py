import json
import os
import re
import shutil
import stat
import subprocess
import sys

import numpy as np
import pytest

from rppg_engine.nodes.pressure import bundle, wording
from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.scene import Subject
from support.clips import clip
from support.command import rppg_engine, run_records


@pytest.fixture(scope="module")
def tiny_qwen(tmp_path_factory):
    """Qwen3's architecture with random weights, and a tokenizer of the prompts' words."""
    import tokenizers
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("encoder") / "tiny-qwen3"
    words = sorted(set(re.findall(r"\w+|[.,]", " ".join(wording.all_prompts()))))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "."))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
    torch.manual_seed(0)
    config = transformers.Qwen3Config(vocab_size=len(words) + 8, num_hidden_layers=2, head_dim=16, **sizes)
    transformers.Qwen3ForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shaped")
    assert rppg_engine("bp", "render", "-o", folder, "--people", 14, "--seconds", 11).returncode == 0
    return folder


def test_training_on_videos_learns_how_shape_follows_pressure(videos, tiny_qwen, tmp_path):
    header, *rows = (videos / "manifest.csv").read_text().splitlines()
    (videos / "train.csv").write_text("\n".join([header, *rows[:11], f"still,{clip(None, seconds=2)},120,80,"]))
    (videos / "test.csv").write_text("\n".join([header, *rows[11:]]))
    options = ["--encoder", tiny_qwen, "--samples", 48, "--seeds", 1, "--folds", 4, "--steps", 150, "-o", tmp_path]
    result = rppg_engine("train", "bp", "--data", videos / "train.csv", *options)
    assert result.returncode == 0, result.stderr
    assert "line 13: gives no usable observation (shorter than a window); left out" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in bundle.SHIPPED.iterdir()}

    trained = bundle.describe(tmp_path)
    figures = trained.report["figures"]["accuracy"]["video"]
    assert figures["CALM-BP"]["mae"][0] < 0.7 * figures["training mean"]["mae"][0]
    assert (trained.encoder, trained.samples, trained.states) == ("tiny-qwen3", 48, wording.STATES)
    assert trained.report["export_error_mmhg"] < 0.01
    assert len(np.unique(np.load(tmp_path / bundle.EMBEDDINGS), axis=0)) == 216
    assert not any(b"regressor.py" in path.read_bytes() for path in tmp_path.iterdir())

    scored = rppg_engine("bp", "score", videos / "test.csv", "--bundle", tmp_path).stdout
    shown, mean = (float(re.search(rf"\| {row} \| ([\d.]+)", scored)[1]) for row in ("bp_live", "training mean"))
    assert shown < 0.7 * mean


def test_an_encoder_that_cannot_be_loaded_names_the_option(videos, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    result = rppg_engine("train", "bp", "--data", videos, "-o", tmp_path / "out", env=offline)
    assert result.returncode == 1
    assert re.fullmatch(r"error: cannot load the encoder Qwen/Qwen3-0.6B: .*\n.*--encoder.*\n", result.stderr)


def test_training_never_writes_among_other_files(videos):
    result = rppg_engine("train", "bp", "--data", videos, "-o", videos)
    assert (result.returncode, "no part of a bundle" in result.stderr) == (2, True)


def test_calibration_centres_records_on_the_cuff_for_one_face_only(videos, tmp_path):
    profile = tmp_path / "me.json"
    clips = [videos / f"00{number}.mp4" for number in range(3)]
    result = rppg_engine("calibrate", *clips, "--cuff=104/66", "--cuff=108/64", "--cuff=106/68", "-o", profile)
    assert result.returncode == 0, result.stderr
    assert stat.S_IMODE(profile.stat().st_mode) == 0o600
    assert json.loads(profile.read_text())["version"] == 1

    record = run_records("bp_live", "-i", clips[0], "--set", f"bp.profile={profile}")[-1]
    assert (record["bp_basis"], record["sbp_mmhg"]) == ("cuff", pytest.approx(106, abs=3))
    assert 35 < np.ptp(record["sbp_interval"]) < 55

    pair = clip(
        subjects=(Subject(None, Rhythm(66), 0.004), Subject(None, Rhythm(84), 0.004)), size=(400, 192), seconds=11
    )
    records = run_records("bp_live", "-i", pair, "--set", f"bp.profile={profile}")
    assert [record["bp_basis"] for record in records[-2:]] == [None, None]
    refused = rppg_engine("calibrate", pair, "--cuff", "120/80", "-o", tmp_path / "pair.json")
    assert (refused.returncode, "several faces" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.mp4 --cuff 80/120 -o me.json", "swapped"),
        ("a.mp4 --cuff 120 -o me.json", "SBP/DBP"),
        ("a.mp4 b.mp4 --cuff 120/80 -o me.json", "one --cuff SBP/DBP for each"),
        ("a.mp4 --cuff 120/80 -o a.mp4", "is no profile"),
        ("a.mp4 b.mp4 --cuff 120/80 --cuff 120/80 -o me.json", "same video"),
        ("two.csv -o me.json", "--person"),
    ],
)
def test_calibration_refuses_what_would_mislead(videos, tmp_path, arguments, cause):
    for name in ("a.mp4", "b.mp4"):
        shutil.copy(videos / "000.mp4", tmp_path / name)
    (tmp_path / "two.csv").write_text("person,video,sbp,dbp\nanna,a.mp4,120,80\nbo,b.mp4,120,80\n")
    result = rppg_engine("calibrate", *arguments.split(), cwd=tmp_path)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "me.json").exists()


def test_running_and_calibrating_need_nothing_from_the_train_extra(videos, tmp_path):
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'transformers', 'onnx', 'openpyxl']))"
    command = [sys.executable, "-c", f"{blocked}; from rppg_engine.tools.cli import main; main()"]

    def without_extra(*arguments):
        return subprocess.run([*command, *arguments], capture_output=True, text=True, check=False, cwd=videos)

    assert without_extra("calibrate", "000.mp4", "--cuff", "120/80", "-o", tmp_path / "me.json").returncode == 0
    settings = ["--set=prompts.audit=true", "--set=bp.age=40"]
    record = json.loads(without_extra("run", "bp_live", "-i", "000.mp4", *settings).stdout.splitlines()[-1])
    assert record["sbp_interval"][0] < record["sbp_mmhg"] < record["sbp_interval"][1]
    assert len(record["bp_audit"]) == 21
    assert "install rppg-engine[train]" in without_extra("train", "bp", "--data", ".").stderr
