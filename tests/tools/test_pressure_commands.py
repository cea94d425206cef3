import json
import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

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


def test_training_on_an_mcd_folder_learns_how_shape_follows_pressure(videos, tiny_qwen, tmp_path):
    header, *rows = (videos / "manifest.csv").read_text().splitlines()
    (videos / "test.csv").write_text("\n".join([header, *rows[11:]]))
    mcd, output = tmp_path / "mcd", tmp_path / "bundle"
    (mcd / "video").mkdir(parents=True)
    index = ["patient_id,age,sex,height,weight,upper_ap,lower_ap,step,camera,video"]
    for number, row in enumerate([*rows[:11], f"short,{clip(None, seconds=2)},120,80", "typo,000.mp4,12,80"]):
        _, video, sbp, dbp = row.split(",")[:4]
        step = ("before", "after")[number % 2]
        (mcd / f"video/{number}_FullHDwebcam_{step}.avi").symlink_to(videos / video)
        index.append(f"{number},40.0,M,180,80,{sbp},{dbp},{step},FullHDwebcam,video/{number}_FullHDwebcam_{step}.avi")
    (mcd / "db.csv").write_text("\n".join([*index, "99,40,F,170,60,120,80,after,USB,video/not-downloaded.avi"]))
    options = ["--encoder", tiny_qwen, "--samples", 48, "--seeds", 1, "--folds", 3, "--steps", 60, "-o", output]
    lenient = "--set=rate.min_quality=0.3"  # The sharpest invented pulses are unlike any that the rate was trained on.
    result = rppg_engine("train", "bp", "--data", mcd, lenient, *options)
    assert result.returncode == 0, result.stderr
    assert "line 13: gives no usable observation (shorter than a window); left out" in result.stderr
    assert "line 14: SBP 12 is not above DBP 80" in result.stderr
    for row in ("CALM-BP", "prior alone", "post-exercise", "no prompt", "within-subject mismatch", "MCD-rPPG"):
        assert f"| {row} |" in result.stdout
    assert {path.name for path in output.iterdir()} == {path.name for path in bundle.SHIPPED.iterdir()}

    trained = bundle.describe(output)
    figures = trained.report["figures"]["accuracy"]["video"]["CALM-BP"]
    assert (np.divide(figures["mae"], figures["prior_mae"]) < (0.85, 0.7)).all()  # from seven people a fold
    assert (trained.encoder, trained.samples, trained.stretch) == ("tiny-qwen3", 48, 60)
    assert trained.states == (None, "resting", "post-exercise")
    assert 10 <= trained.report["people"] == 13 - result.stderr.count("; left out")
    assert trained.report["export_error_mmhg"] < 0.01
    assert len(np.unique(np.load(output / bundle.EMBEDDINGS), axis=0)) == 216
    assert not any(b"regressor.py" in path.read_bytes() for path in output.iterdir())

    scored = rppg_engine(
        "bp", "score", videos / "test.csv", "--bundle", output, lenient, "--set=prompts.state=resting"
    ).stdout
    alone, shown = map(float, re.search(r"\| bp_live \| 3 \| ([\d.]+) / [\d.]+ \| ([\d.]+)", scored).groups())
    assert shown < 0.7 * alone


def test_an_encoder_that_cannot_be_loaded_names_the_option(videos, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    result = rppg_engine("train", "bp", "--data", videos, "-o", tmp_path / "out", env=offline)
    assert result.returncode == 1
    assert re.fullmatch(r"error: cannot load the encoder Qwen/Qwen3-0.6B: .*\n.*--encoder.*\n", result.stderr)


def test_training_never_writes_among_other_files(videos):
    result = rppg_engine("train", "bp", "--data", videos, "-o", videos)
    assert (result.returncode, "no part of a bundle" in result.stderr) == (2, True)


def test_calibrate_adds_dated_readings_to_a_released_profile_and_gives_it_a_signature(videos, tmp_path):
    profile = shutil.copy(Path(__file__).parents[1] / "fixtures/0.1.0/bp-profile.json", tmp_path / "me.json")
    run = ("bp_live", "-i", videos / "001.mp4", "--set", f"bp.profile={profile}")
    assert run_records(*run)[-1]["bp_profile"] == "unverified"
    for _ in range(2):  # The second time, the same video takes its own place.
        result = rppg_engine("calibrate", videos / "000.mp4", "--cuff=98/60", "--date=2026-01-02", "-o", profile)
        assert "from 3 reading(s)" in result.stdout, result.stderr
    stored = json.loads(profile.read_text())
    assert (stored["version"], stored["readings"][2]["date"]) == (2, "2026-01-02")
    assert [each["cuff"] for each in stored["readings"]] == [[96, 58], [94, 56], [98, 60]]
    record = run_records(*run)[-1]
    assert (record["bp_basis"], record["bp_profile"]) == ("cuff", "matched")
    assert 95 < record["sbp_mmhg"] <= 96

    pair = clip(
        subjects=(Subject(None, Rhythm(66), 0.004), Subject(None, Rhythm(84), 0.004)), size=(400, 192), seconds=11
    )
    refused = rppg_engine("calibrate", pair, "--cuff", "120/80", "-o", tmp_path / "pair.json")
    assert (refused.returncode, "several faces" in refused.stderr) == (1, True)


def test_a_profile_knows_its_owner_in_another_picture_and_nobody_else(data, tmp_path):
    names = ("001-neutral", "001-smiling", "003-neutral")
    owner, smiling, stranger = (clip(72, portrait=data / f"faces/{name}.jpg", seconds=10) for name in names)
    profile = tmp_path / "me.json"
    assert rppg_engine("calibrate", owner, "--cuff=95/57", "-o", profile).returncode == 0
    assert stat.S_IMODE(profile.stat().st_mode) == 0o600
    settings = (f"--set=bp.profile={profile}", "--set=bp.age=40")
    bases = [run_records("bp_live", "-i", video, *settings)[-1]["bp_basis"] for video in (smiling, stranger)]
    assert bases == ["cuff", "demographic"]

    before = profile.read_bytes()
    refused = rppg_engine("calibrate", stranger, "--cuff=155/100", "-o", profile)
    assert (refused.returncode, "--same-person" in refused.stderr, profile.read_bytes()) == (2, True, before)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.mp4 --cuff 80/120 -o me.json", "swapped"),
        ("a.mp4 --cuff 120 -o me.json", "SBP/DBP"),
        ("a.mp4 b.mp4 --cuff 120/80 -o me.json", "one --cuff SBP/DBP for each"),
        ("a.mp4 --cuff 120/80 -o a.mp4", "is no profile"),
        ("a.mp4 b.mp4 --cuff 120/80 --cuff 120/80 -o me.json", "same video"),
        ("a.mp4 --cuff 120/80 --date 3/5/26 -o me.json", "YYYY-MM-DD"),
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
    assert len(record["bp_audit"]) == 6
    assert "install rppg-engine[train]" in without_extra("train", "bp", "--data", ".").stderr
