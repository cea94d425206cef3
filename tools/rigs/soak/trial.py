"""One soak from start to verdict."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from random import Random

from rppg_engine.engine import UsageError
from rppg_engine.nodes.signal.window import SlidingWindow
from rppg_engine.tools import api
from rppg_engine.tools.rigs.soak.faults import OUTAGE_SECONDS, schedule
from rppg_engine.tools.rigs.soak.rig import Rig
from rppg_engine.tools.rigs.soak.verdict import RECOVERY_SECONDS, Check, Evidence, judge

BASELINE_SECONDS = 300.0


@dataclass(frozen=True)
class Trial:
    graph: str
    settings: Mapping[str, str]
    seconds: float
    cameras: int
    size: tuple[int, int]
    fault_seconds: float
    """Between faults, or 0 for none."""
    seed: int

    def run(self, folder: Path, say: Callable[[str], None]) -> list[Check]:
        graph = api.load(self.graph, self.settings)
        windows = [step.node.seconds for step in graph.steps.values() if isinstance(step.node, SlidingWindow)]
        if not windows:
            raise UsageError(f"{self.graph} has no sliding window, so it gives no readings to judge")
        evidence = Evidence(windows[0], graph.max_latency)
        if 0 < self.fault_seconds < (least := OUTAGE_SECONDS[1] + windows[0] + RECOVERY_SECONDS):
            raise UsageError(f"readings need {least:g} s between faults to return")
        if self.seconds < (least := windows[0] + RECOVERY_SECONDS + self.fault_seconds):
            raise UsageError(f"this soak needs at least {least:g} s")
        with ExitStack() as cleanup:
            rig = Rig(folder, self.cameras, self.size, cleanup)
            rig.start_engine(api.find_graph(self.graph), self.settings, workers=bool(self.fault_seconds))
            rig.wait_for_frames()
            self._endure(rig, evidence, say)
            dropped = rig.totals("rppg_dropped_total", "reason")
            say("dropped: " + (", ".join(f"{count:.0f} {why}" for why, count in dropped.items() if count) or "nothing"))
            records = rig.totals("rppg_records_total", "status")
            say("records: " + ", ".join(f"{count:.0f} {status}" for status, count in records.items()))
            evidence.leftovers = rig.stop_engine()
            evidence.lines, evidence.mqtt_times = rig.lines(), rig.mqtt_times
        return judge(evidence)

    def _endure(self, rig: Rig, evidence: Evidence, say: Callable[[str], None]) -> None:
        random, start = Random(self.seed), time.time()
        end, baseline = start + self.seconds, start + min(BASELINE_SECONDS, self.seconds / 2)
        evidence.rates.append((0.0, {name: camera.bpm for name, camera in rig.cameras.items()}))
        due, causes = start + evidence.window_seconds + RECOVERY_SECONDS, schedule(random)
        while self.fault_seconds and due + self.fault_seconds <= end + 1e-3:
            rig.wait(due)
            # Usage is taken just before a fault, when the last one has healed.
            usage = rig.usage()
            if due <= baseline:
                evidence.usage = [usage]
            fault = next(causes)(rig, random)
            evidence.faults.append(fault)
            evidence.rates.append((fault.mended, {name: camera.bpm for name, camera in rig.cameras.items()}))
            minute, second = divmod(round(due - start), 60)
            say(f"{minute:2}:{second:02}  {usage.megabytes:4.0f} MB  {fault.kind} {' '.join(fault.cameras)}".rstrip())
            due += self.fault_seconds
        if not evidence.usage:
            rig.wait(baseline)
            evidence.usage = [rig.usage()]
        rig.wait(end)
        evidence.usage.append(rig.usage())
