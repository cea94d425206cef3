import json
import secrets
import shutil
import subprocess
import sys
import tempfile

import pytest

from support.command import parse_records, rppg_engine
from support.needs import isolated
from support.released import FACE
from support.toy_graphs import ENVIRONMENT, graph_file

# Ray's own defaults take half a minute to call a node dead.
RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "60000",
    "RAY_raylet_start_wait_time_s": "120",
    "RAY_worker_register_timeout_seconds": "240",
}
# The node that is to be killed holds its first task for ever, and the other starts none before that. So a task is
# lost whatever the speed of the machine.
GATE = """
import os, time
from pathlib import Path
from rppg_engine.engine import Payload, Sink

class Gate(Sink):
    def open(self):
        role = os.environ.get("NODE_ROLE")
        if role == "doomed":
            Path("held").touch()
        while role == "doomed" or (role == "head" and not Path("held").exists()):
            time.sleep(0.05)

    def process(self, value: Payload) -> None:
        pass
"""


@pytest.mark.timeout(600)
def test_ray_gives_the_local_bytes_although_a_node_is_killed_and_relays_cameras(tmp_path):
    (tmp_path / "archive").mkdir()
    for index in range(3):
        shutil.copy(FACE, tmp_path / f"archive/{index}.mp4")
    graph = graph_file(tmp_path, {"items": 20, "paced": True}, max_latency=30)
    (tmp_path / "gate.py").write_text(GATE)
    (tmp_path / "gated.yaml").write_text(
        "include: bp_live\nnodes: {gate: {type: 'gate.py:Gate', inputs: {value: record}}}"
    )
    assert rppg_engine("run", "gated.yaml", "-i", "archive/*.mp4", "-o", "local/", cwd=tmp_path).returncode == 0

    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # Ray's sockets need a short path.
        command = isolated(sys.executable, "-m", "support.ray_cluster", short, graph)
        result = subprocess.run(
            command, cwd=tmp_path, env=ENVIRONMENT | RAY_SETTINGS, capture_output=True, text=True, timeout=580
        )
    assert result.returncode == 0, result.stderr[-3000:]
    outcome = json.loads((tmp_path / "outcome.json").read_text())
    assert (outcome["status"], outcome["held"]) == (0, True), result.stderr[-3000:]
    local, cluster = ({path.name: path.read_bytes() for path in (tmp_path / x).iterdir()} for x in ("local", "cluster"))
    assert local == cluster
    assert b'"ok"' in local["2.mp4.jsonl"]
    for name in "ab":
        relayed = [record["value"] for record in parse_records(outcome["cameras"]) if record["source"] == name]
        assert relayed == list(range(0, 40, 2))
