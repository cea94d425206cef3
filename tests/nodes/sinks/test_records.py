from collections import deque

import numpy as np
import pytest

from rppg_engine.engine import NO_KEY, Keyed, RunError, Skip, Tick
from rppg_engine.engine.message import Message
from rppg_engine.engine.testing import SimulatedClock, run_node
from rppg_engine.nodes.pressure.payloads import Pressure
from rppg_engine.nodes.pulse.payloads import HeartRate
from rppg_engine.nodes.records.builder import RecordBuilder
from rppg_engine.nodes.sinks.terminal import describe

TICK = Tick("clip", time=10.0)
GOOD = HeartRate(71.234, "ok", 0.9, 71.234, np.array([1, -1], np.float32), 30.0)
POOR = HeartRate(None, "low_quality", 0.2, 100.0, np.zeros(2, np.float32), 30.0)
PRESSURE = Pressure(120.04, 75.0, (95.0, 150.0), (60.0, 90.0), "population")


def test_each_face_gets_the_same_fields_and_values_only_when_ok():
    rates = Keyed({4: POOR, 2: GOOD, 7: Skip("warming_up")})
    good, poor, warming = RecordBuilder().process(TICK, rates, Keyed({2: PRESSURE, 4: PRESSURE})).rows
    assert list(good) == list(poor) == list(warming)
    assert (good["face"], good["hr_bpm"], good["sbp_mmhg"], good["sbp_interval"]) == (2, 71.23, 120.0, [95, 150])
    assert (poor["status"], poor["hr_bpm"], poor["sbp_mmhg"], poor["quality"]) == ("low_quality", None, None, 0.2)
    assert (warming["status"], warming["bp_status"]) == ("warming_up", "warming_up")
    assert "latency_ms" not in good


def test_without_a_face_one_record_says_why():
    for rates, status in [(Keyed(), "no_face"), (Skip("disconnected"), "disconnected"), (Keyed({NO_KEY: GOOD}), "ok")]:
        (row,) = RecordBuilder().process(TICK, rates).rows
        assert (row["face"], row["status"]) == (None, status)


def test_a_shed_window_leaves_a_record_for_every_label():
    tick, clock = TICK._replace(max_latency=0.25), SimulatedClock(1.0)
    ((_, first),) = run_node(RecordBuilder(label="pos"), [Message(tick, Keyed({0: GOOD}))], clock=clock)
    inputs = {"heart_rate": Keyed({0: GOOD}), "records": first}
    rows = run_node(RecordBuilder(label="mine"), [Message(tick, inputs)], clock=clock)[0].body.rows
    assert [(row["label"], row["status"]) for row in rows] == [("pos", "overloaded"), ("mine", "overloaded")]


def test_chained_records_need_labels_that_differ():
    with pytest.raises(RunError, match="a label of its own"):
        RecordBuilder().process(TICK, Keyed({0: GOOD}), records=RecordBuilder().process(TICK, Keyed({0: GOOD})))


def test_a_record_is_never_ok_without_a_rate():
    with pytest.raises(RunError, match="has to say why"):
        RecordBuilder().process(TICK, Keyed({0: Skip("ok")}))


def test_a_live_record_has_its_time_and_latency():
    (row,) = RecordBuilder(waveform=True).process(TICK._replace(max_latency=0.25), Keyed({0: GOOD})).rows
    assert row["time"].endswith("+00:00")
    assert row["latency_ms"] > 0
    assert (row["pulse"], row["pulse_hz"]) == ([1, -1], 30)


def test_the_readout_shows_each_pressure_with_its_interval():
    (row,) = RecordBuilder().process(TICK, Keyed({0: GOOD}), Keyed({0: PRESSURE})).rows
    rate, pressure, note = describe(row, deque([70, 71, 72]))
    assert rate == "face 0: 71 bpm, quality 0.90 (median 71 bpm of 3 readings)"
    assert pressure.strip() == "120 (95 to 150) / 75 (60 to 90) mmHg, 90% intervals, population basis"
    assert note.strip() == "The pulse added +0 / +0. This is no medical reading."


def test_the_readout_says_how_to_get_a_pressure():
    (row,) = RecordBuilder().process(TICK, Keyed({0: GOOD}), Keyed({0: Skip("uninformative")})).rows
    assert "bp.age" in describe(row, deque())[-1]
