import json
import os
import resource
import ssl
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import unquote

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from rppg_engine.engine import RunError, Tick
from rppg_engine.nodes.records.payloads import Records
from rppg_engine.nodes.sinks.mqtt import Mqtt
from rppg_engine.tools import api
from support.needs import program
from support.servers import PATIENCE, broker, wait_for

pytestmark = pytest.mark.realtime

AWKWARD = "<b>=1+1/#"
READING = {"face": 0, "status": "ok", "hr_bpm": 72.0, "quality": 0.9, "sbp_mmhg": 120.0, "sbp_interval": [95, 145]}


def send(node, source="door", **fields):
    node.process(Tick(source), Records(({"source": source} | READING | fields,)))


@contextmanager
def opened(port, connects=True, **parameters):
    node = api.node("mqtt", port=port, **{"stale_seconds": PATIENCE} | parameters)
    node.open()
    with closing(node):
        wait_for(lambda: node._client.is_connected() or not connects)
        yield node


@contextmanager
def listening(port, history=None):
    """The newest payload of each topic. `history` gets every topic with its payload."""

    def take(_client, _data, message):
        newest[message.topic] = message.payload.decode()
        if history is not None:
            history.append((message.topic, newest[message.topic]))

    newest, subscribed, client = {}, [], Client(CallbackAPIVersion.VERSION2)
    client.on_message = take
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.connect("127.0.0.1", port)
    client.subscribe("#")
    client.loop_start()
    try:
        wait_for(lambda: subscribed)
        yield newest
    finally:
        client.disconnect()
        client.loop_stop()


@pytest.fixture
def server(tmp_path):
    with broker(tmp_path) as server:
        yield server


def test_home_assistant_finds_a_reading_under_an_awkward_name(server):
    with listening(server.port) as newest, opened(server.port) as node:
        send(node, AWKWARD)
        wait_for(lambda: any(topic.endswith("/availability") for topic in list(newest)))
        configs = {topic.split("/")[3]: json.loads(text) for topic, text in newest.items() if topic.endswith("/config")}
        assert set(configs) == {"hr_bpm", "sbp_mmhg", "quality", "status"}
        rate = configs["hr_bpm"]
        assert (rate["device"]["name"], rate["value_template"]) == (AWKWARD, "{{ value_json.hr_bpm }}")
        assert [newest[each["topic"]] for each in rate["availability"]] == ["online", "online"]
        assert json.loads(newest[rate["state_topic"]])["hr_bpm"] == 72
        assert [unquote(level) for level in rate["state_topic"].split("/")] == ["rppg", AWKWARD, "state"]
        assert "sbp_interval" in configs["sbp_mmhg"]["json_attributes_template"]
        assert "no medical reading" in configs["sbp_mmhg"]["json_attributes_template"]


def test_no_reading_lingers(server):
    with listening(server.port, history := []) as newest:
        with opened(server.port) as node:
            for fields, expected in [({}, "online"), ({"status": "no_face"}, "offline"), ({}, "online")]:
                send(node, **fields)
                wait_for(lambda expected=expected: newest.get("rppg/door/availability") == expected)
            history.clear()
            node.stale_seconds = 0.5
            send(node)
            wait_for(lambda: ("rppg/door/availability", "offline") in history)
        wait_for(lambda: newest["rppg/status"] == "offline")
    with listening(server.port) as retained:
        wait_for(lambda: len(retained) == 5)
        assert [topic for topic in retained if topic.startswith("rppg/")] == ["rppg/status"]


def test_the_will_speaks_for_a_run_that_dies_and_not_for_one_that_lives(server):
    with listening(server.port, history := []) as newest, opened(server.port) as node:
        wait_for(lambda: newest.get("rppg/status") == "online")
        node._client.socket().shutdown(2)
        wait_for(lambda: ("rppg/status", "offline") in history)
        wait_for(lambda: newest["rppg/status"] == "online")
        newest.clear()
        node._client.publish("rppg/status", "offline", retain=True)
        wait_for(lambda: newest.get("rppg/status") == "online")


def test_a_broker_that_is_away_costs_its_readings_and_is_told_everything_again(server, caplog):
    with opened(server.port) as node:
        send(node)
        server.kill()
        wait_for(lambda: caplog.messages)
        send(node, hr_bpm=50.0)
        server.start()
        with listening(server.port) as newest:
            wait_for(lambda: newest.get("rppg/status") == "online")
            assert "rppg/door/state" not in newest
            send(node)
            wait_for(lambda: "rppg/door/state" in newest)
    assert sum(topic.endswith("/config") for topic in newest) == 4
    assert node.counters == {"shed_broker_away": 3, "reconnects": 1}


def test_a_frozen_broker_holds_up_neither_records_nor_the_stop(server):
    with opened(server.port) as node:
        server.freeze()
        started = time.monotonic()
        for _ in range(300):
            send(node, pulse="x" * 20_000)
    # Waiting for the broker would last for its keep-alive of 10 s at least.
    assert time.monotonic() - started < 8


def test_tls_and_credentials(tmp_path, caplog):
    certificate, key, passwords = (tmp_path / name for name in ("broker.pem", "broker.key", "passwords"))
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), "-out", certificate, "-keyout", key], check=True)
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", passwords, "me", "p@ss#1"], check=True)
    settings = [f"certfile {certificate}", f"keyfile {key}", f"password_file {passwords}", "user root"]
    with broker(tmp_path, settings) as server:
        with opened(server.port, ca_file=certificate, username="me", password="p@ss#1") as node:
            assert node._client.is_connected()
        for parameters, cause in [
            ({"ca_file": certificate, "password": "hunter2"}, "check username and password"),
            ({"tls": True, "password": "p@ss#1"}, "certificate verify failed"),
        ]:
            with opened(server.port, connects=False, username="me", **parameters) as node:
                wait_for(lambda cause=cause: cause in caplog.text)
                assert not node._client.is_connected()
    assert "hunter2" not in caplog.text


def test_a_home_made_authority_is_trusted_under_the_strict_defaults_of_python_3_13(tmp_path, monkeypatch):
    def strict_context(**options):
        context = default_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    default_context = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1")
    for step in (
        "req -x509 -newkey ed25519 -nodes -subj /CN=authority -out ca.pem -keyout ca.key",
        "req -newkey ed25519 -nodes -subj /CN=broker -out broker.csr -keyout broker.key",
        "x509 -req -in broker.csr -CA ca.pem -CAkey ca.key -CAcreateserial -extfile names -out broker.pem",
    ):
        subprocess.run([program("openssl"), *step.split()], cwd=tmp_path, check=True)
    settings = [
        f"certfile {tmp_path}/broker.pem",
        f"keyfile {tmp_path}/broker.key",
        "allow_anonymous true",
        "user root",
    ]
    with broker(tmp_path, settings) as server, opened(server.port, ca_file=tmp_path / "ca.pem") as node:
        assert node._client.is_connected()


def test_it_works_with_more_than_1024_files_open(server):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    with listening(server.port) as newest, ExitStack() as files:
        for _ in range(1024):
            files.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        with opened(server.port) as node:
            assert node._client.socket().fileno() > 1024
            send(node)
            wait_for(lambda: "rppg/door/state" in newest)


def test_a_missing_certificate_is_named(tmp_path):
    with pytest.raises(RunError, match=r"absent\.pem: No such file"):
        Mqtt(ca_file=tmp_path / "absent.pem").open()


def test_each_zone_is_a_device_that_says_whose_reading_it_shows(server):
    poster = READING | {"status": "low_quality", "hr_bpm": None, "zone": "wall"}
    rows = (poster, READING | {"face": 1, "zone": "bed"}, READING | {"face": 2, "hr_bpm": 90.0, "zone": AWKWARD})
    with listening(server.port) as newest, opened(server.port) as node:
        node.process(Tick("ward"), Records(rows))
        wait_for(lambda: sum(topic.endswith("/availability") for topic in list(newest)) == 4)
        configs = [json.loads(text) for topic, text in newest.items() if topic.endswith("/hr_bpm/config")]
        shown = {
            each["device"]["name"]: (
                json.loads(newest[each["state_topic"]])["hr_bpm"],
                newest[each["availability"][-1]["topic"]],
            )
            for each in configs
        }
    online = {"ward": 72, "ward bed": 72, f"ward {AWKWARD}": 90}
    assert shown == {name: (bpm, "online") for name, bpm in online.items()} | {"ward wall": (None, "offline")}
    assert "'face': value_json.face, 'zone': value_json.zone" in configs[0]["json_attributes_template"]
    qualities = [json.loads(text) for topic, text in newest.items() if topic.endswith("/quality/config")]
    assert {each["state_class"] for each in qualities} == {"measurement"}
