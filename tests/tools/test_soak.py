import json
import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from rppg_engine.tools.rigs.soak.verdict import Evidence, Fault, Usage, judge
from support.command import rppg_engine
from support.needs import program


@pytest.mark.realtime
def test_a_short_soak_with_one_fault_of_each_kind():
    program("mediamtx"), program("mosquitto")
    short = "--minutes 1.17 --fault-every 15 --cameras 2 --size 320x240 --set window.seconds=5"
    result = rppg_engine("soak", *short.split(), "--set=max_latency=0.9")
    checks = re.findall(r"^(pass|FAIL)  (.+?): (.+)", result.stdout, re.MULTILINE)
    assert len(checks) == 11, result.stdout + result.stderr
    # How long things took is for the full soak to judge, on a machine that does nothing else. Here they have to happen.
    for verdict, name, figure in checks:
        timed = re.fullmatch(r"(median|at worst|at most|still running) \d.* m?s( after.*| between records)?", figure)
        # The baseline, at 25 s, comes before pressure is first estimated, which adds about 6%.
        settling = name == "memory is flat" and float(re.search(r"\((.+)%", figure)[1]) < 15
        assert verdict == "pass" or timed or settling, (name, result.stdout)
    assert result.returncode == any(verdict == "FAIL" for verdict, _, _ in checks)
    assert all(
        fault in result.stdout for fault in ("camera killed", "camera stalled", "broker killed", "worker killed")
    )


def line(source, second, bpm, latency=0.05, backlog=0.0):
    time = datetime.fromtimestamp(second + latency + backlog, UTC).isoformat()
    row = {"source": source, "t": second, "hr_bpm": bpm, "time": time, "latency_ms": 1000 * latency}
    return json.dumps(row).encode() + b"\n"


def lines(back=33, silent=(), **options):
    """Camera a is killed at 20 s and is back at 22 s with another rate. Camera b is left alone."""
    broken = [line("a", t, 60 if 10 <= t <= 20 else 84 if t >= back else None, **options) for t in range(60)]
    return broken + [line("b", t, 72 if t >= 10 else None) for t in range(60) if t not in silent]


USAGE = Usage(400, 100, 20, 3)
SOUND = Evidence(
    window_seconds=10,
    max_latency=0.25,
    rates=[(0, {"a": 60, "b": 72}), (22, {"a": 84, "b": 72})],
    faults=[Fault("camera killed", ("a",), 20, 22)],
    lines=lines(),
    mqtt_times=list(range(60)),
    usage=[USAGE, USAGE],
)


@pytest.mark.parametrize(
    ("change", "failures"),
    [
        ({}, []),
        ({"lines": [*lines(), line("a", 60, 84)[:-1]]}, ["no torn line"]),
        ({"lines": [*lines(), line("a", 60, 60)]}, ["no wrong reading"]),
        ({"lines": lines(latency=0.3)}, ["latency by the engine's clock"]),
        ({"lines": lines() + [line("a", t, 84, backlog=0.5) for t in (60, 61)]}, ["latency by the publisher's clock"]),
        ({"lines": lines(back=38)}, ["readings return"]),
        ({"lines": lines(back=27)}, ["none spans a break"]),
        ({"lines": lines(silent=(21, 22, 23))}, ["other cameras go on"]),
        ({"mqtt_times": [1, 40]}, ["MQTT returns"]),
        ({"usage": [USAGE, USAGE._replace(megabytes=425)]}, ["memory is flat"]),
        ({"usage": [USAGE, USAGE._replace(descriptors=101)]}, ["nothing leaks"]),
        ({"leftovers": ["process 7"]}, ["a clean stop"]),
    ],
)
def test_each_check_can_fail(change, failures):
    assert [check.name for check in judge(replace(SOUND, **change)) if not check.passed] == failures
