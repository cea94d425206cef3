"""The commands and snippets of the README and the tutorial, run as they stand."""

import itertools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rppg_engine.tools.rigs.soak.servers import free_port
from support.clips import clip
from support.command import COMMAND, parse_records, run_records
from support.needs import isolated, program
from support.servers import PATIENCE, media_server, publishing

ROOT = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {"PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def readme_commands():
    install, tests, *others = [line for _, text in blocks("README.md") for line in text.splitlines()]
    # That one is what runs this test.
    assert tests == "tests/run"
    return install, others


def shell(command, folder, environment=ENVIRONMENT):
    result = subprocess.run(["bash", "-ec", command], cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}\n{result.stderr[-3000:]}"
    return result.stdout


@pytest.mark.realtime
@pytest.mark.timeout(600)
def test_the_first_command_installs_without_torch_and_reads_the_simulated_camera(tmp_path):
    clone = tmp_path / "clone"
    for name in shell("git ls-files -z", ROOT).strip("\0").split("\0"):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name, follow_symlinks=False)
    install, _, run = readme_commands()[0].rpartition(" && ")
    shell(install, clone, ENVIRONMENT | {"PIP_COMPILE": "0"})
    output = shell(f". .venv/bin/activate && {run}", clone)
    records = parse_records(output[output.index('{"source"') :])
    readings = [record for record in records if record["status"] == "ok"]
    assert {record["source"] for record in records} == {"demo"}
    assert readings
    # It runs as the README has it, so a machine that falls behind loses readings, and says so.
    assert {record["status"] for record in records if record["t"] > 12} <= {"ok", "overloaded", "gap"}
    for record in readings:
        assert record["hr_bpm"] == pytest.approx(72, abs=1)
        assert record["sbp_interval"][0] < record["sbp_mmhg"] < record["sbp_interval"][1]
    assert not list(clone.glob(".venv/lib/*/site-packages/torch"))

    # Outside the checkout, and with no network.
    offline = isolated(clone / ".venv/bin/rppg-engine", "run", "graphs/bp_live.yaml", "-i", clip(66))
    assert parse_records(shell(shlex.join(offline), tmp_path))[-1]["hr_bpm"] == pytest.approx(66, abs=1)


def test_the_readmes_commands_on_a_file(tmp_path):
    shutil.copy(clip(66), tmp_path / "face.mp4")
    for command in (each for each in readme_commands()[1] if "--serve" not in each):
        shell(command, tmp_path)
    assert (tmp_path / "vitals.csv").read_text().count('"ok"') >= 3
    assert run_records("heart_rate", "-i", tmp_path / "private.mp4")[-1]["hr_bpm"] == pytest.approx(120, abs=1)


@pytest.mark.realtime
def test_the_readmes_command_on_a_camera(tmp_path):
    (command,) = (each for each in readme_commands()[1] if "rtsp://" in each)
    with media_server(tmp_path) as server, publishing(clip(60, seconds=2), server.url()):
        command = re.sub(r"rtsp://\S+", server.url(), command).replace("8080", str(free_port()))
        with subprocess.Popen(shlex.split(command), env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
            records = map(json.loads, itertools.islice(process.stdout, PATIENCE))
            found = any(record["face"] is not None for record in records)
            process.send_signal(signal.SIGINT)
            process.communicate()
    assert (process.returncode, found) == (0, True)


# The released tutorial has to keep working. While its steps are today's too, one run serves both.
TUTORIALS = {tuple(blocks(page)): page for page in ("tests/fixtures/0.1.0/tutorial.md", "docs/tutorial.md")}


@pytest.mark.parametrize("page", TUTORIALS.values())
def test_the_tutorial(tmp_path, page):
    (tmp_path / "broker.conf").write_text("user root\nlistener 1883 127.0.0.1\nallow_anonymous true\n")
    program("mosquitto_sub")
    script = [f"{program('mosquitto')} -c broker.conf 2>/dev/null &"]
    for index, (language, text) in enumerate(blocks(page)):
        if named := re.match(r"# (\S+\.(py|yaml))\n", text):
            (tmp_path / named[1]).write_text(text)
        elif language == "python":
            (tmp_path / f"snippet{index}.py").write_text(text)
            script.append(f"{sys.executable} snippet{index}.py > snippet{index}.out")
        else:
            assert language == "sh"
            script.append(text)
    # In a namespace of its own, the broker can have its usual port.
    shell(shlex.join(isolated("bash", "-ec", "\n".join(script))), tmp_path)

    received = parse_records((tmp_path / "received.jsonl").read_text())
    assert {record["label"]: round(record["hr_bpm"]) for record in received[-2:]} == {"pos": 66, "mine": 66}
    assert "data:image/png" in (tmp_path / "compared.html").read_text()
    assert (tmp_path / "compare.png").read_bytes().startswith(b"\x89PNG")
    assert all(path.read_text() for path in tmp_path.glob("snippet*.out"))
