"""What can go wrong on an edge box. Each fault is caused, left for a while, and mended."""

import itertools
import time
from collections.abc import Callable, Iterator
from random import Random

from rppg_engine.engine import RunError
from rppg_engine.tools.rigs.soak.rig import Rig
from rppg_engine.tools.rigs.soak.servers import Child
from rppg_engine.tools.rigs.soak.verdict import Fault

OUTAGE_SECONDS = (2.0, 5.0)
_RESTART_SECONDS = 15.0

Cause = Callable[[Rig, Random], Fault]


def schedule(random: Random) -> Iterator[Cause]:
    """One of each kind in every four, in random order."""
    kinds: list[list[Cause]] = [
        [kill_camera, kill_server],
        [stall_camera, stall_server],
        [kill_broker, stall_broker],
        [kill_worker, hang_worker],
    ]
    variants = [itertools.cycle(kind) for kind in kinds]
    while True:
        yield from (next(kind) for kind in random.sample(variants, len(variants)))


def kill_camera(rig: Rig, random: Random) -> Fault:
    name = random.choice(list(rig.cameras))
    return Fault("camera killed", (name,), *_outage(rig, random, rig.cameras[name], kill=True))


def stall_camera(rig: Rig, random: Random) -> Fault:
    name = random.choice(list(rig.cameras))
    return Fault("camera stalled", (name,), *_outage(rig, random, rig.cameras[name], kill=False))


def kill_server(rig: Rig, random: Random) -> Fault:
    return Fault("RTSP server killed", tuple(rig.cameras), *_outage(rig, random, rig.server, kill=True))


def stall_server(rig: Rig, random: Random) -> Fault:
    return Fault("RTSP server stalled", tuple(rig.cameras), *_outage(rig, random, rig.server, kill=False))


def kill_broker(rig: Rig, random: Random) -> Fault:
    return Fault("broker killed", (), *_outage(rig, random, rig.broker, kill=True))


def stall_broker(rig: Rig, random: Random) -> Fault:
    return Fault("broker stalled", (), *_outage(rig, random, rig.broker, kill=False))


def kill_worker(rig: Rig, random: Random) -> Fault:
    return _until_restart(rig, "worker killed", random.choice(rig.workers()).kill)


def hang_worker(rig: Rig, random: Random) -> Fault:
    return _until_restart(rig, "worker hung", random.choice(rig.workers()).suspend)


def _outage(rig: Rig, random: Random, child: Child, kill: bool) -> tuple[float, float]:
    cause, mend = (child.kill, child.start) if kill else (child.freeze, child.thaw)
    cause()
    began = time.time()
    rig.wait(began + random.uniform(*OUTAGE_SECONDS))
    mended = time.time()
    mend()
    return began, mended


def _until_restart(rig: Rig, kind: str, cause: Callable[[], None]) -> Fault:
    """The engine has to mend this one itself, and its metrics tell whose worker it was."""
    before = rig.totals("rppg_restarts_total", "source")
    cause()
    began = time.time()
    while (now := time.time()) < began + _RESTART_SECONDS:
        after = rig.totals("rppg_restarts_total", "source")
        if restarted := tuple(name for name in after if after[name] > before[name]):
            return Fault(kind, restarted[:1], began, now)
        rig.wait(now + 0.25)
    raise RunError(f"{kind}: no restart within {_RESTART_SECONDS:g} s")
