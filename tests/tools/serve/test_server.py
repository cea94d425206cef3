import base64
import json
import signal
import socket
import struct
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rppg_engine.tools import api
from rppg_engine.tools.running.serve.visits import MAX_BODY_BYTES, MAX_VISITORS, visitors_graph
from rppg_engine.tools.running.serve.wording import described
from support.command import rppg_engine
from support.servers import wait_for
from support.serving import TOKEN, ask, serving

SCRIPT = {"X_Requested_With": "test"}


@pytest.fixture(scope="module")
def port():
    with serving("heart_rate", "--browser-camera") as (port, _):
        yield port


def start_visit(port):
    def started():
        answer = ask(port, "/visits?width=4&height=2", "POST", **SCRIPT)
        return answer.status == 201 and f"/visits/{json.loads(answer.text)['key']}"

    return wait_for(started)


def frames(*times):
    return b"".join(struct.pack("<d", seconds) + bytes(4 * 2 * 3) for seconds in times)


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:1", 200), ("[::1]", 200), ("evil.example", 403), ("127.0.0.1.evil.example:1", 403)]
)
def test_another_sites_name_is_refused(port, host, status):
    assert ask(port, "/state", Host=host).status == status


def test_another_sites_form_cannot_start_a_visit(port):
    assert ask(port, "/visits?width=4&height=2", "POST").status == 403


@pytest.mark.parametrize("size", ["", "width=481&height=2", "width=0&height=2", "width=x&height=2"])
def test_a_visit_needs_a_size_within_the_limit(port, size):
    assert ask(port, f"/visits?{size}", "POST", **SCRIPT).status == 400


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (frames(0)[:-1], {}, 400, "whole frames"),
        (frames(1, 0.5), {}, 400, "does not rise"),
        (frames(float("nan")), {}, 400, "does not rise"),
        (frames(0, 33_000), {}, 429, "in real time"),
        (frames(*(index / 1e4 for index in range(10_000))), {}, 429, "frames a second"),
        (None, {"Content_Length": str(MAX_BODY_BYTES + 1)}, 413, "at most"),
    ],
    ids=["torn", "backwards", "nan", "milliseconds", "flood", "huge"],
)
def test_bad_frames_are_refused_by_name_and_end_the_visit(port, body, headers, status, cause):
    visit = start_visit(port)
    answer = ask(port, visit, "POST", body, **SCRIPT, **headers)
    assert (answer.status, cause in answer.text) == (status, True), answer.text
    assert ask(port, visit, "POST", frames(2), **SCRIPT).status == 404


def test_visitors_are_limited_and_kept_from_the_page_and_the_metrics(port):
    visits = [start_visit(port) for _ in range(MAX_VISITORS)]
    time.sleep(1)
    assert ask(port, "/visits?width=4&height=2", "POST", **SCRIPT).status == 429
    assert ask(port, visits[0], "POST", frames(0, 0.5, 1, 1.5), **SCRIPT).status == 200
    results = [json.loads(ask(port, visit, "DELETE", **SCRIPT).text)["faces"] for visit in visits]
    assert [face["why"] for face in results[0]] == ["No face in view"]
    assert json.loads(ask(port, "/state").text)["sources"] == []
    assert "rppg_records_total{" not in ask(port, "/metrics").text
    assert json.loads(ask(port, "/healthz").text) == {"status": "ok", "sources": {}}


def test_a_visitor_gets_neither_the_sites_zones_nor_its_residents_age_nor_its_outputs():
    site = api.load("examples/home_assistant", {"bp.age": 80, "face.zones": [{"name": "bed", "width": 1, "height": 1}]})
    shared, alone = (visitors_graph(site, shared).steps for shared in (True, False))
    assert (shared["bp"].node.age, alone["bp"].node.age, alone["face"].node.zones) == (None, 80, ())
    assert not {"broker", "readout"} & set(shared)


@given(st.sampled_from(["ok", "low_quality", "motion", "warming_up"]), st.floats(0, 1), st.floats(0, 1))
def test_the_signal_is_over_half_exactly_when_there_is_a_reading(status, quality, threshold):
    signal = described({"status": status, "quality": quality}, threshold)["signal"]
    assert 0.5 <= signal <= 1 if status == "ok" else 0 <= signal < 0.48 if status == "low_quality" else signal is None


def test_a_token_guards_every_route_and_pictures_are_opt_in_either_way(monkeypatch):
    monkeypatch.setenv("RPPG_ENGINE_TOKEN", TOKEN)
    basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    with serving("heart_rate") as (port, _):
        for path in ("/", "/main.js", "/state", "/metrics", "/healthz", "/preview.jpg", "/visits"):
            for wrong in ("", "Bearer wrong", "Basic é"):
                assert ask(port, path, "POST" if path == "/visits" else "GET", Authorization=wrong).status == 401
        assert ask(port, "/metrics", Authorization=f"Bearer {TOKEN}", Host="box.example").status == 200
        assert ask(port, "/", Authorization=basic).status == 200
        assert ask(port, "/preview.jpg?source=demo", Authorization=basic).status == 404
        assert ask(port, "/visits?width=4&height=2", "POST", Authorization=basic, **SCRIPT).status == 405


def test_the_network_needs_a_token_and_a_taken_port_is_named(monkeypatch):
    monkeypatch.delenv("RPPG_ENGINE_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        exposed, second = (rppg_engine("run", "heart_rate", "--serve", at) for at in (f"0.0.0.0:{port}", port))
    assert (exposed.returncode, second.returncode) == (2, 1)
    assert "RPPG_ENGINE_TOKEN" in exposed.stderr
    assert "already in use" in second.stderr


def test_a_hangup_is_named_and_is_no_success():
    with serving("examples/fixed_box") as (port, process):
        wait_for(lambda: '"ok"' in ask(port, "/healthz").text)
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 1
        assert "SIGHUP" in process.stderr.read()
