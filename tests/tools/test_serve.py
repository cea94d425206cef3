import base64
import csv
import json
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from rppg_engine.tools.rigs.soak.cameras import render_loop
from rppg_engine.tools.rigs.soak.servers import free_port
from support.command import COMMAND, rppg_engine
from support.needs import program
from support.servers import media_server, publishing, wait_for

pytestmark = pytest.mark.realtime

AWKWARD = "<b>=1+1/#"
PASSWORD = "p@ss#word"
TOKEN = "a-token-of-some-length"


def get(port, path, **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return SimpleNamespace(status=response.status, text=response.read().decode(errors="replace"))
    finally:
        connection.close()


@contextmanager
def serving(*arguments):
    port = free_port()

    def answers():
        assert process.poll() is None, process.stderr.read()
        with suppress(ConnectionError):
            return get(port, "/healthz")

    command = [COMMAND, "run", *arguments, "--serve", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(answers)
            yield port, process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One camera that works, behind a password and under an awkward name, and one that is down."""
    folder = tmp_path_factory.mktemp("site")
    with media_server(folder, readers={"me": PASSWORD}) as server:
        sources = {AWKWARD: server.url(), "hall": server.url("hall")}
        sources = {name: url.replace("//", f"//me:{PASSWORD}@") for name, url in sources.items()}
        graph = {"include": "bp_live", "sources": sources, "nodes": {"window": {"seconds": 5}}}
        (folder / "site.yaml").write_text(json.dumps(graph))
        with (
            publishing(render_loop(folder / "loop.mp4", 84, (320, 240)), server.url()),
            serving(folder / "site.yaml", "--preview", "-o", folder / "out.csv") as (port, process),
        ):
            wait_for(lambda: 'status="ok"' in get(port, "/metrics").text, 40)
            yield SimpleNamespace(port=port, process=process, table=folder / "out.csv")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


def test_metrics_and_health(site):
    families = text_string_to_metric_families(get(site.port, "/metrics").text)
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert values["rppg_frames_total", AWKWARD] > 100
    assert values["rppg_frames_total", "hall"] == values["rppg_reconnects_total", AWKWARD] == 0
    assert (values["rppg_source_up", AWKWARD], values["rppg_source_up", "hall"]) == (1, 0)
    assert values["rppg_node_cpu_seconds_total", "face", AWKWARD] > 0
    assert values["rppg_latency_seconds_bucket", "0.25", AWKWARD] == values["rppg_latency_seconds_count", AWKWARD] > 0
    health = get(site.port, "/healthz")
    assert health.status == 200
    assert json.loads(health.text) == {"status": "degraded", "sources": {AWKWARD: "ok", "hall": "disconnected"}}


def test_an_awkward_name_stays_text_in_the_table(site):
    assert {row["source"] for row in csv.DictReader(site.table.read_text("utf-8-sig").splitlines())} == {
        AWKWARD,
        "hall",
    }


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:1", 200), ("[::1]", 200), ("evil.example", 403), ("127.0.0.1.evil.example:1", 403)]
)
def test_another_sites_name_is_refused(site, host, status):
    assert get(site.port, "/state", Host=host).status == status


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_shows_readings_reasons_and_the_graph(site, browser, width):
    page, requests, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(f"http://127.0.0.1:{site.port}/")
    working, down = page.locator(".source").nth(0), page.locator(".source").nth(1)
    expect(working.locator("h2")).to_have_text(AWKWARD)
    expect(working.locator(".bpm")).to_have_text("84")
    for part in (".wave path", ".trend", ".sbp .track div", ".preview img"):
        expect(working.locator(part)).to_be_visible()
    expect(working.locator(".preview img")).to_have_js_property("naturalWidth", 320)
    expect(down.locator(".advice")).to_contain_text("No video from the camera")
    expect(page.locator(".node", has_text="face").locator(".load")).not_to_have_text("0.0%")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert all(f"//127.0.0.1:{site.port}/" in url for url in requests)
    assert not errors
    page.close()


def test_no_password_shows_and_no_reading_outlives_the_run(site, browser):
    page = browser.new_page()
    page.goto(f"http://localhost:{site.port}/")
    expect(page.locator(".bpm").first).to_have_text("84")
    shown = [get(site.port, path).text for path in ("/metrics", "/healthz", "/state")]
    site.process.send_signal(signal.SIGTERM)
    assert site.process.wait(2) == 0
    expect(page.locator(".why").first).to_have_text("The engine does not answer")
    expect(page.locator(".bpm").first).not_to_have_text("84")
    log = site.process.stderr.read()
    assert "/hall: the server has no stream at that path" in log
    assert not any("ss#word" in text or "ss%23word" in text for text in (*shown, log, site.table.read_text()))


def test_a_token_guards_every_route_and_the_preview_is_opt_in(monkeypatch):
    monkeypatch.setenv("RPPG_ENGINE_TOKEN", TOKEN)
    basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    with serving("heart_rate") as (port, _):
        for path in ("/", "/main.js", "/state", "/metrics", "/healthz", "/preview.jpg"):
            for wrong in ("", "Bearer wrong", "Basic é"):
                assert get(port, path, Authorization=wrong).status == 401
        assert get(port, "/metrics", Authorization=f"Bearer {TOKEN}", Host="box.example").status == 200
        assert get(port, "/", Authorization=basic).status == 200
        assert get(port, "/preview.jpg?source=demo", Authorization=basic).status == 404


def test_the_network_needs_a_token_and_a_taken_port_is_named(monkeypatch):
    monkeypatch.delenv("RPPG_ENGINE_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        exposed, second = (rppg_engine("run", "heart_rate", "--serve", at) for at in (f"0.0.0.0:{port}", port))
    assert (exposed.returncode, second.returncode) == (2, 1)
    assert "RPPG_ENGINE_TOKEN" in exposed.stderr
    assert "already in use" in second.stderr
