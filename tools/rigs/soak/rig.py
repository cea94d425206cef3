"""The engine as its own process, between rendered cameras on MediaMTX and an MQTT broker."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from prometheus_client.parser import text_string_to_metric_families

from rppg_engine.engine import RunError
from rppg_engine.tools.rigs.soak.cameras import RATES_BPM, Camera, render_loop
from rppg_engine.tools.rigs.soak.servers import HOST, Broker, MediaServer, free_port
from rppg_engine.tools.rigs.soak.verdict import Usage

# The node that runs in a worker process, so that there is one to kill.
WORKER_NODE = "rate"
# After this the soak begins anyway, since more cameras than fit are never all read.
_STARTING_SECONDS = 60.0


class Rig:
    """Everything is stopped when `cleanup` closes."""

    def __init__(self, folder: Path, cameras: int, size: tuple[int, int], cleanup: ExitStack) -> None:
        self._folder, self._cleanup = folder, cleanup
        self.server = cleanup.enter_context(MediaServer(folder))
        self.broker = cleanup.enter_context(Broker(folder))
        clips = {bpm: render_loop(folder / f"{bpm}.mp4", bpm, size) for bpm in RATES_BPM[: cameras + 1]}
        self.cameras = {
            f"camera{index}": cleanup.enter_context(
                Camera(self.server.url(f"camera{index}"), clips, index, folder / "cameras.log")
            )
            for index in range(cameras)
        }
        self.mqtt_times: list[float] = []
        """When a subscriber received a state."""
        self._listen_to_broker()
        self._temporary = folder / "tmp"
        self._port = free_port()

    def start_engine(self, graph: Path, settings: Mapping[str, str], workers: bool) -> None:
        nodes: dict[str, Any] = {
            "output": {"path": "records.jsonl", "rotate_mb": 0.05},
            "mqtt": {"type": "mqtt", "port": self.broker.port, "inputs": {"records": "record"}},
        } | ({WORKER_NODE: {"process": "worker"}} if workers else {})
        sources = {name: camera.url for name, camera in self.cameras.items()}
        file = self._folder / "soak.yaml"
        file.write_text(json.dumps({"version": 1, "include": str(graph.resolve()), "sources": sources, "nodes": nodes}))
        command = [sys.executable, "-c", "from rppg_engine.tools.cli import main; main()", "run", str(file)]
        command += ["--serve", str(self._port), *(f"--set={key}={value}" for key, value in settings.items())]
        self._temporary.mkdir()
        environment = os.environ | {"TMPDIR": str(self._temporary), "RPPG_ENGINE_TOKEN": ""}
        with (self._folder / "engine.log").open("wb") as log:
            self._engine = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
        self._cleanup.callback(self._kill_engine)

    def wait(self, until: float) -> None:
        """Sleep until this Unix time, unless the engine exits."""
        while True:
            if self._engine.poll() is not None:
                log = (self._folder / "engine.log").read_text(errors="replace")
                raise RunError(f"the engine exited with status {self._engine.returncode}:\n{log[-2000:]}")
            if (left := until - time.time()) <= 0:
                return
            time.sleep(min(left, 0.5))

    def wait_for_frames(self) -> None:
        """Until the engine reads every camera."""
        deadline = time.time() + _STARTING_SECONDS
        while time.time() < deadline:
            self.wait(time.time() + 0.25)
            with suppress(ConnectionError):
                if sum(map(bool, self.totals("rppg_frames_total", "source").values())) == len(self.cameras):
                    return

    def workers(self) -> list[psutil.Process]:
        return self._engine.children(recursive=True)

    def usage(self) -> Usage:
        """The least of a few looks, which leaves out what is only in flight."""
        looks = []
        for _ in range(3):
            processes = [self._engine, *self.workers()]
            # The kernel drops idle pages of libraries as it likes, which would hide a leak.
            memory = [each.memory_info() for each in processes]
            megabytes = sum(each.rss - getattr(each, "shared", 0) for each in memory) / 1e6
            descriptors = sum(each.num_fds() for each in processes)
            looks.append((megabytes, descriptors, sum(each.num_threads() for each in processes), len(processes)))
            time.sleep(0.1)
        return Usage(*map(min, zip(*looks, strict=True)))

    def totals(self, metric: str, label: str) -> dict[str, float]:
        """A metric's sums by one of its labels."""
        connection = HTTPConnection(HOST, self._port, timeout=30)
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
        connection.close()
        totals: dict[str, float] = {}
        for sample in (sample for family in text_string_to_metric_families(text) for sample in family.samples):
            if sample.name == metric:
                totals[sample.labels[label]] = totals.get(sample.labels[label], 0) + sample.value
        return totals

    def stop_engine(self) -> list[str]:
        """Stop it as a service manager would, and list what it did wrong or left behind."""
        workers = self.workers()
        self._engine.terminate()
        try:
            problems = [f"exit status {status}"] if (status := self._engine.wait(2)) else []
        except psutil.TimeoutExpired:
            problems = ["still running 2 s after SIGTERM"]
        problems += [f"process {each.pid}" for each in psutil.wait_procs(workers, 1)[1]]
        return problems + [f"file {path.name}" for path in self._temporary.iterdir()]

    def lines(self) -> list[bytes]:
        """Of the rotated files and the current one."""
        return [line for path in self._folder.glob("records*.jsonl") for line in path.read_bytes().splitlines(True)]

    def _kill_engine(self) -> None:
        with suppress(psutil.NoSuchProcess):
            # A frozen worker cannot notice that its parent has gone.
            for process in [*self.workers(), self._engine]:
                process.kill()
        self._engine.wait()

    def _listen_to_broker(self) -> None:
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe("rppg/+/state") and None
        client.on_message = lambda *_: self.mqtt_times.append(time.time())
        client.reconnect_delay_set(1, 1)
        client.connect(HOST, self.broker.port)
        client.loop_start()
        self._cleanup.callback(client.loop_stop)
        self._cleanup.callback(client.disconnect)
