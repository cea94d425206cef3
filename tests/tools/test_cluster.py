import json
import secrets
import shutil
import subprocess
import sys
import tempfile

from support.clips import clip
from support.command import parse_records, rppg_engine
from support.needs import isolated
from support.toy_graphs import ENVIRONMENT, graph_file

# Ray's own defaults take half a minute to call a node dead.
RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}


def test_ray_gives_the_local_bytes_although_a_node_is_killed_and_relays_cameras(tmp_path):
    (tmp_path / "archive").mkdir()
    for index in range(4):
        shutil.copy(clip(72), tmp_path / f"archive/{index}.mp4")
    graph = graph_file(tmp_path, {"items": 20, "paced": True})
    assert rppg_engine("run", "bp_live", "-i", "archive/*.mp4", "-o", "local/", cwd=tmp_path).returncode == 0

    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # Ray's sockets need a short path.
        command = isolated(sys.executable, "-m", "support.ray_cluster", short, graph)
        result = subprocess.run(
            command, cwd=tmp_path, env=ENVIRONMENT | RAY_SETTINGS, capture_output=True, text=True, timeout=280
        )
    assert result.returncode == 0, result.stderr[-3000:]
    outcome = json.loads((tmp_path / "outcome.json").read_text())
    assert (outcome["status"], outcome["nodes_alive"]) == (0, 1), result.stderr[-3000:]
    local, cluster = ({path.name: path.read_bytes() for path in (tmp_path / x).iterdir()} for x in ("local", "cluster"))
    assert local == cluster
    assert b'"ok"' in local["3.mp4.jsonl"]
    for name in "ab":
        relayed = [record["value"] for record in parse_records(outcome["cameras"]) if record["source"] == name]
        assert relayed == list(range(0, 40, 2))
