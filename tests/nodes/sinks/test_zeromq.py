import itertools
import stat
import threading
import time
from contextlib import closing, contextmanager

import msgpack
import numpy as np
import pytest
import zmq

from rppg_engine.engine import Keyed, RunError, Skip, Tick, UsageError
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.signal.payloads import Sample
from rppg_engine.tools import api
from rppg_engine.tools.rigs.soak.servers import free_port
from support.command import rppg_engine
from support.servers import PATIENCE

pytestmark = pytest.mark.realtime


@pytest.fixture
def address():
    return f"tcp://127.0.0.1:{free_port()}"


def samples(number, patches=4):
    zeros = np.zeros(6, np.float32)
    return Keyed({0: Sample(np.full((patches, 3), number, np.float32), np.ones(patches, np.float32), zeros, zeros[:3])})


@contextmanager
def publishing(address, value=samples, sources=("door",), age=0.0, **parameters):
    """Publishes at 30 Hz from a thread, and ends the stream as a stopped run does."""
    node, stop = api.node("zeromq_publish", address=address, **parameters), threading.Event()
    node.open()

    def send():
        start = time.monotonic()
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            time.sleep(max(0, start + number / 30 - time.monotonic()))
            for source in sources:
                node.process(Tick(source, 0, number, number / 30, time.monotonic() - age, 0.25), value(number))

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield node
    finally:
        stop.set()
        thread.join()
        node.finish(complete=False)
        node.close()


@contextmanager
def subscribing(address, **parameters):
    node = api.node("zeromq_subscribe", input=address, **parameters)
    node.open()
    with closing(node):
        yield node.read(10)


def values(captures, count):
    found = (
        capture for capture in itertools.islice(captures, count + 4 * PATIENCE) if not isinstance(capture.value, Skip)
    )
    return list(itertools.islice(found, count))


def test_traces_arrive_whole_with_their_age_and_a_break_starts_an_epoch(address):
    with subscribing(address, timeout=2.5) as captures:
        with publishing(address, age=0.1):
            before = values(captures, 5)
            ages = (time.monotonic() - each.arrival for each in itertools.islice(captures, 30 * PATIENCE))
            assert next(age for age in ages if age < 0.2) >= 0.1
        silence = next(capture for capture in captures if isinstance(capture.value, Skip))
        with publishing(address):
            after = values(captures, 3)
    assert np.diff([capture.value[0].rgb[0, 0] for capture in before]).tolist() == [1] * 4
    assert np.diff([capture.time for capture in before]) == pytest.approx(1 / 30)
    assert (silence.value, silence.new_epoch) == (Skip("disconnected"), True)
    assert [capture.new_epoch for capture in after] == [True, False, False]
    assert before[-1].time < silence.time < after[0].time


def test_another_program_reads_records_with_zeromq_and_msgpack_alone(address):
    with publishing(address, lambda number: Records(({"hr_bpm": 72.0},))), zmq.Context() as context:
        with context.socket(zmq.SUB) as socket:
            socket.rcvtimeo = 1000 * PATIENCE
            socket.subscribe(b"door\0")
            socket.connect(address)
            _topic, header, *_arrays = socket.recv_multipart()
        _version, _tick, _keyed, body = msgpack.unpackb(header)
    assert body["rows"] == [{"hr_bpm": 72.0}]


def test_one_of_several_sources_has_to_be_picked(address):
    with publishing(address, sources=("door", "door2")):
        with subscribing(f"{address}#door") as captures:
            assert not any(capture.new_epoch for capture in values(captures, 5)[1:])
        with subscribing(address) as captures, pytest.raises(RunError, match=r"several sources.*#NAME"):
            values(captures, 5)


def test_curve_lets_in_only_those_listed(address, tmp_path):
    for name in ("box", "hub", "stranger"):
        assert rppg_engine("keygen", tmp_path / name).returncode == 0
    assert stat.S_IMODE((tmp_path / "box.key_secret").stat().st_mode) == 0o600
    assert rppg_engine("keygen", tmp_path / "box").returncode == 2

    def keys(name):
        return {"secret_key": tmp_path / f"{name}.key_secret", "publisher_key": tmp_path / "box.key"}

    with publishing(address, secret_key=tmp_path / "box.key_secret", subscribers=(tmp_path / "hub.key",)):
        with subscribing(address, **keys("hub")) as captures:
            assert values(captures, 1)
        for parameters in (keys("stranger"), {}):
            with subscribing(address, timeout=0.5, **parameters) as captures:
                assert next(captures).value == Skip("disconnected")


@pytest.mark.parametrize("address", ["tcp://*:5556", "tcp://0.0.0.0:5556", "tcp://localhost.example:5556"])
def test_plain_text_beyond_loopback_is_refused_at_load(address):
    with pytest.raises(UsageError, match="needs CURVE"):
        api.node("zeromq_publish", address=address)
    with pytest.raises(UsageError, match="needs CURVE"):
        api.node("zeromq_subscribe", input=address)


def test_a_message_over_the_limit_is_refused_at_both_ends(address):
    with closing(api.node("zeromq_publish", address=address, max_message_mb=0.1)) as node:
        node.open()
        with pytest.raises(RunError, match=r"0\.16 MB is over max_message_mb"):
            node.process(Tick(), samples(0, 10_000))
    with (
        publishing(address, lambda number: samples(number, 10_000)),
        subscribing(address, max_message_mb=0.1) as captures,
        pytest.raises(RunError, match=r"0\.16 MB, and max_message_mb"),
    ):
        values(captures, 1)


def test_the_wrong_payload_is_named(address):
    with publishing(address), subscribing(address, payload="window") as captures:
        with pytest.raises(RunError, match="sends a Sample, and payload is 'window'"):
            values(captures, 1)
        captures.close()


def test_a_graph_goes_on_from_traces_sent_by_another(address):
    def pulsing(number):
        level = 1 + np.sin(2 * np.pi * 1.5 * number / 30) * np.array([0.001, 0.004, 0.002])
        rgb = np.array([180, 130, 110]) * level + np.random.default_rng(number).normal(0, 0.05, (64, 3))
        zeros = np.zeros(6, np.float32)
        return Keyed({3: Sample(rgb.astype(np.float32), np.ones(64, np.float32), zeros, zeros[:3])})

    with publishing(address, pulsing):
        records = api.records(
            api.load("examples/receive_traces", {"window.seconds": 4, "max_latency": 10}), f"{address}#door"
        )
        reading = next(row for row in itertools.islice(records, PATIENCE) if row["status"] == "ok")
        records.close()
    assert (reading["source"], reading["face"], reading["hr_bpm"]) == ("door", 3, pytest.approx(90, abs=1))
