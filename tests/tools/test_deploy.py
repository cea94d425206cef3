import re
import tomllib
from pathlib import Path

from rppg_engine.nodes.video.live.receiver import RefusedError

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_every_library_has_a_lower_bound_for_the_install_check_to_try():
    assert [each for each in PROJECT["dependencies"] if ">=" not in each] == []


def test_the_docs_state_the_pythons_that_the_install_check_tries():
    lowest, *_, highest = re.findall(r"Python :: (3\.\d+)", " ".join(PROJECT["classifiers"]))
    assert PROJECT["requires-python"] == f">={lowest}"
    for page in ("README.md", "docs/deploy.md"):
        assert f"Python {lowest} to {highest}" in (ROOT / page).read_text()


def test_systemd_does_not_restart_after_a_refused_password():
    unit = (ROOT / "tools/deploy/rppg-engine.service").read_text()
    assert re.findall(r"^RestartPreventExitStatus=(.*)", unit, re.MULTILINE) == [str(RefusedError.exit_status)]
