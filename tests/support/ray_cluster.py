"""Run inside an empty network namespace: two Ray nodes, the second of which is killed while it works.

Writes what the jobs gave to outcome.json.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from support.command import COMMAND
from support.servers import wait_for

ADDRESS = "127.0.0.1:6379"
RAY = str(Path(sys.executable).with_name("ray"))
SMALL = ["--disable-usage-stats", "--object-store-memory=80000000", "--block"]


def start_node(*options):
    command = [RAY, "start", *options, *SMALL]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=sys.stderr, start_new_session=True)


def family(node):
    return [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]


def is_reading_video(node):
    try:
        return any(file.path.endswith(".mp4") for process in family(node) for file in process.open_files())
    except psutil.Error:
        return False


def main(folder, toy_graph):
    import ray

    head = start_node("--head", "--port=6379", "--num-cpus=1", "--include-dashboard=false", f"--temp-dir={folder}")
    wait_for(lambda: head.poll() is not None or any(each.name() == "raylet" for each in family(head)), 120)
    assert head.returncode is None
    worker = start_node(f"--address={ADDRESS}", "--num-cpus=1")
    ray.init(ADDRESS, log_to_driver=False)
    wait_for(lambda: len(ray.nodes()) == 2, 120)

    job = subprocess.Popen([COMMAND, "run", "bp_live", "-i", "archive/*.mp4", "-o", "cluster/", "--cluster", ADDRESS])
    wait_for(lambda: is_reading_video(worker), 120)
    for process in family(worker):
        os.kill(process.pid, signal.SIGKILL)
    status = job.wait()
    alive = sum(node["Alive"] for node in ray.nodes())

    cameras = [COMMAND, "run", toy_graph, "-i", "a", "-i", "b", "--cluster", ADDRESS]
    relayed = subprocess.run(cameras, stdout=subprocess.PIPE, text=True, check=True).stdout
    Path("outcome.json").write_text(json.dumps({"status": status, "nodes_alive": alive, "cameras": relayed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
