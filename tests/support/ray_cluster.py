"""Run inside an empty network namespace: two Ray nodes, the second of which is killed while it works.

Writes what the jobs gave to outcome.json.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from support.command import COMMAND
from support.servers import wait_for

ADDRESS = "127.0.0.1:6379"
RAY = str(Path(sys.executable).with_name("ray"))
SMALL = ["--disable-usage-stats", "--object-store-memory=80000000", "--block"]


def start_node(role, *options):
    command = [RAY, "start", *options, *SMALL]
    environment = os.environ | {"NODE_ROLE": role}
    return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=sys.stderr, process_group=0)


def family(node):
    return [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]


def main(folder, toy_graph):
    import ray

    head = start_node(
        "head", "--head", "--port=6379", "--num-cpus=1", "--include-dashboard=false", f"--temp-dir={folder}"
    )
    wait_for(lambda: head.poll() is not None or any(each.name() == "raylet" for each in family(head)), 120)
    assert head.returncode is None
    worker = start_node("doomed", f"--address={ADDRESS}", "--num-cpus=1")
    ray.init(ADDRESS, log_to_driver=False)
    wait_for(lambda: len(ray.nodes()) == 2, 120)

    job = subprocess.Popen(
        [COMMAND, "run", "gated.yaml", "-i", "archive/*.mp4", "-o", "cluster/", "--cluster", ADDRESS]
    )
    wait_for(lambda: Path("held").exists() or job.poll() is not None, 240)
    for process in family(worker):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    status = job.wait()
    wait_for(lambda: sum(node["Alive"] for node in ray.nodes()) == 1, 120)

    cameras = [COMMAND, "run", toy_graph, "-i", "a", "-i", "b", "--cluster", ADDRESS]
    relayed = subprocess.run(cameras, stdout=subprocess.PIPE, text=True, check=True).stdout
    Path("outcome.json").write_text(json.dumps({"status": status, "held": Path("held").exists(), "cameras": relayed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
