"""The live page in one Chromium, whose camera is a real clip."""

import csv
import json
import re
import signal
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from rppg_engine.nodes.simulation.pulses import Rhythm
from rppg_engine.nodes.simulation.scene import Subject
from rppg_engine.tools import api
from rppg_engine.tools.rigs.soak.cameras import encode_loop
from support.needs import program
from support.servers import media_server, publishing
from support.serving import TOKEN, ask, serving, short_demo

pytestmark = pytest.mark.realtime
expect.set_options(timeout=60_000)

AWKWARD = "<b>=1+1/#"
PASSWORD = "p@ss#word"
GATE = """
import pathlib, time
from rppg_engine.engine import Node
from rppg_engine.nodes.video.frame import Frame

class Gate(Node):
    def process(self, frame: Frame) -> Frame:
        while not pathlib.Path("open").exists():
            time.sleep(0.05)
        return frame
"""


@pytest.fixture(scope="module")
def camera_file(tmp_path_factory):
    return tmp_path_factory.mktemp("camera") / "camera.y4m"


@pytest.fixture(scope="module")
def browser(camera_file):
    fake = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera_file}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=fake)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


@pytest.fixture
def site(tmp_path):
    """A poster and two people before a camera with an awkward name, read in two ways; one camera that is down, and one
    that refuses its password."""
    people = (Subject(), Subject(pulse=Rhythm(84), strength=0.005), Subject(pulse=Rhythm(108), strength=0.005))
    zones = [{"name": name, "x": x, "width": 0.33, "height": 1} for name, x in (("bed", 0.33), (AWKWARD, 0.66))]
    strict = {"type": "heart_rate", "min_quality": 1, "inputs": {"pulse": "pulse", "window": "window"}}
    nodes = {
        "window": {"seconds": 5},
        "face": {"zones": [*zones, {"name": "wall", "width": 0.33, "height": 1}]},
        "strict": strict,
        "first": {"type": "record", "label": "strict", "inputs": {"heart_rate": "strict"}},
        "record": {"label": "usual", "inputs": {"records": "first"}},
    }
    with media_server(tmp_path, readers={"me": PASSWORD}) as server:
        sources = {AWKWARD: server.url(), "hall": server.url("hall")}
        sources = {name: url.replace("//", f"//me:{PASSWORD}@") for name, url in sources.items()}
        sources["vault"] = server.url().replace("//", "//me:wrong@")
        graph = {"include": "bp_live", "max_latency": 10, "sources": sources, "nodes": nodes}
        (tmp_path / "site.yaml").write_text(json.dumps(graph))
        with (
            publishing(encode_loop(tmp_path / "loop.mp4", people, (576, 192)), server.url()),
            serving(tmp_path / "site.yaml", "--preview", "-o", tmp_path / "out.csv") as (port, process),
        ):
            yield SimpleNamespace(port=port, process=process, table=tmp_path / "out.csv")


def test_a_site_of_three_cameras(site, page):
    """One test, since the site takes ten seconds to give readings."""
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"http://127.0.0.1:{site.port}/")
    working, down, refused = (page.locator(".source").nth(index) for index in range(3))
    expect(working.locator("h2")).to_have_text(AWKWARD)
    expect(down.locator(".advice")).to_contain_text("No video from the camera")
    expect(refused.locator(".why")).to_contain_text("password")
    expect(refused).not_to_contain_text("retried")
    check_whose_reading_is_whose(working)
    check_metrics_and_health(site.port)
    expect(page.locator(".node", has_text="face").locator(".load")).not_to_have_text("0.0%")
    expect(page.locator("#visit")).to_be_hidden()
    page.set_viewport_size({"width": 360, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
    assert all(f"//127.0.0.1:{site.port}/" in url for url in requests)

    shown = [ask(site.port, path).text for path in ("/metrics", "/healthz", "/state")]
    site.process.kill()
    expect(page.locator(".why").first).to_have_text("The engine does not answer")
    expect(page.locator(".bpm").first).to_have_text("–")  # noqa: RUF001
    log, table = site.process.stderr.read(), site.table.read_text("utf-8-sig")
    assert f"the live page is at http://127.0.0.1:{site.port}/" in log
    assert "/hall: the server has no stream at that path" in log
    assert not any("ss#word" in text or "ss%23word" in text for text in (*shown, log, table))
    rows = [row for row in csv.DictReader(table.splitlines()) if row["status"] == "ok" and row["label"] == "usual"]
    assert {(row["source"], row["zone"], round(float(row["hr_bpm"]) / 12) * 12) for row in rows} == {
        (AWKWARD, "bed", 84),
        (AWKWARD, AWKWARD, 108),
    }


def check_whose_reading_is_whose(source):
    def face(zone, label):
        return source.locator(".face", has=source.page.locator(".title", has_text=f"· {zone} · {label}"))

    expect(face("bed", "usual").locator(".bpm")).to_have_text("84")
    expect(face(AWKWARD, "usual").locator(".bpm")).to_have_text("108")
    expect(face("bed", "usual").locator(".signal")).to_have_text("Good signal")
    for part in (".wave path", ".trend"):
        expect(face("bed", "usual").locator(part)).to_be_visible()
    # The same face, by a method that never answers, shows nothing of the other's, and no good signal.
    for silent in (face("bed", "strict"), face("wall", "usual")):
        expect(silent.locator(".why")).to_contain_text("too faint")
        expect(silent.locator(".signal")).to_have_text("Weak signal")
        assert silent.locator("meter").evaluate("meter => meter.value < meter.low")
        expect(silent.locator(".trend")).to_be_hidden()
    lefts = [face(zone, "usual").locator(".where i").bounding_box()["x"] for zone in ("wall", "bed", AWKWARD)]
    assert lefts == sorted(set(lefts))
    expect(source.locator(".preview img")).to_have_js_property("naturalWidth", 480)


def check_metrics_and_health(port):
    families = text_string_to_metric_families(ask(port, "/metrics").text)
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert values["rppg_frames_total", AWKWARD] > 100
    assert values["rppg_frames_total", "hall"] == 0
    assert [values["rppg_source_up", name] for name in (AWKWARD, "hall", "vault")] == [1, 0, 0]
    assert values["rppg_node_cpu_seconds_total", "face", AWKWARD] > 0
    assert values["rppg_latency_seconds_count", AWKWARD] > 0
    health, sources = ask(port, "/healthz"), {AWKWARD: "ok", "hall": "disconnected", "vault": "disconnected"}
    assert (health.status, json.loads(health.text)) == (200, {"status": "degraded", "sources": sources})


def test_the_pressure_bar_stands_on_its_scale(page):
    with serving("bp_live", "--set", "window.seconds=5", "--set", "max_latency=10") as (port, process):
        page.goto(f"http://localhost:{port}/")
        expect(page.locator(".scale div span")).to_have_text(["40", "80", "120", "160", "200"])
        expect(page.locator(".sbp .track div")).to_be_visible()
        expect(page.locator(".basis")).to_contain_text(re.compile("stated age.*pulse added.*no medical reading"))
        text, bar, first, last = page.evaluate(
            """() => [document.querySelector(".sbp b").textContent, ...[".sbp .track div", ".scale div :first-child",
            ".scale div :last-child"].map((each) => document.querySelector(each).getBoundingClientRect().toJSON())]"""
        )
        start, end = (tick["x"] + tick["width"] / 2 for tick in (first, last))
        read_off = [40 + 160 * (bar[side] - start) / (end - start) for side in ("left", "right")]
        assert read_off == pytest.approx([int(each) for each in text.split("–")], abs=1.5)  # noqa: RUF001
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
        expect(page.locator(".why")).to_have_text("The run was stopped")


def test_a_long_hop_is_no_stall_and_the_demos_end_is_no_fault(page):
    with serving("examples/fixed_box", "--set", "window.step=8", command=short_demo(9)) as (port, process):
        page.goto(f"http://localhost:{port}/")
        seen = set()
        while process.poll() is None:
            with suppress(ConnectionError):
                seen |= {
                    *json.loads(ask(port, "/healthz").text)["sources"].values(),
                    *page.locator(".why").all_inner_texts(),
                }
            page.wait_for_timeout(300)
        assert "ok" in seen
        assert not seen & {"stalled", "No records are arriving"}
        page.wait_for_timeout(1200)
        expect(page.locator(".why")).to_have_text("The demo has ended")
        expect(page.locator("#connection")).to_have_text("Ended")


def test_a_queued_a_stalled_a_finished_and_a_missing_file_each_say_so(page, tmp_path, data):
    (tmp_path / "gate.py").write_text(GATE)
    nodes = {"gate": {"type": "gate.py:Gate", "inputs": {"frame": "camera"}}, "roi": {"inputs": {"frame": "gate"}}}
    clip = str(data / "footage/close-up.mp4")
    graph = {"include": "examples/fixed_box", "sources": {"a": clip, "b": clip, "c": "missing.mp4"}, "nodes": nodes}
    (tmp_path / "files.yaml").write_text(json.dumps(graph))
    with serving("files.yaml", cwd=tmp_path) as (port, _):
        page.goto(f"http://localhost:{port}/")
        first, second, third = (page.locator(".advice").nth(index) for index in range(3))
        expect(first).to_contain_text("No records are arriving")
        expect(second).to_contain_text("Waiting for its turn")
        health = ask(port, "/healthz")
        assert (health.status, json.loads(health.text)["sources"]["b"]) == (503, "queued")
        (tmp_path / "open").touch()
        expect(second).to_contain_text("The video has ended")
        expect(third).to_contain_text("missing.mp4 does not exist")


def test_a_token_that_is_no_longer_right_is_named(page, monkeypatch):
    monkeypatch.setenv("RPPG_ENGINE_TOKEN", TOKEN)
    with serving("examples/fixed_box", "--browser-camera") as (port, _):
        page.goto(f"http://anyone:{TOKEN}@localhost:{port}/")
        expect(page.locator("#connection")).to_have_text("Live")
    monkeypatch.setenv("RPPG_ENGINE_TOKEN", TOKEN[::-1])
    with serving("examples/fixed_box", "--browser-camera", port=port):
        expect(page.locator(".why")).to_have_text("The token was refused")


def test_the_page_measures_its_visitor_as_the_file_is_measured(page, camera_file, data, tmp_path):
    clip = data / "footage/reference-still.mp4"
    subprocess.run(
        [program("ffmpeg"), "-v", "error", "-i", clip, "-vf", "scale=320:240,fps=30", camera_file], check=True
    )
    with serving("bp_live", "--browser-camera", cwd=tmp_path) as (port, process):
        page.goto(f"http://localhost:{port}/")
        page.get_by_role("button", name="Start the camera").click()
        expect(page.locator(".message")).to_contain_text("The camera was not allowed")
        page.context.grant_permissions(["camera"])
        page.get_by_role("button", name="Start the camera").click()
        expect(page.locator("#visit .remedy")).to_contain_text("Keep still")
        expect(page.locator(".outline i")).to_be_visible()
        delivered = "video => [video.srcObject.getVideoTracks()[0].stats.totalFrames, performance.now() / 1000]"
        before = page.locator("video").evaluate(delivered)
        page.wait_for_function("() => document.querySelector('progress').value > 11", polling=300, timeout=90_000)
        frames, seconds = np.subtract(page.locator("video").evaluate(delivered), before)
        page.get_by_role("button", name="Finish now").click()
        expect(page.locator(".message")).to_contain_text("Your result")
        (result,) = api.measure(clip)
        # On a busy machine Chromium is behind with the clip: evenly, which slows its pulse, or by pauses, which do not.
        least, most = sorted([result["hr_bpm"] * frames / seconds / 30, result["hr_bpm"]])
        assert least - 2 <= int(page.locator("#visit .bpm").inner_text()) <= most + 2
        assert page.locator("video").evaluate("video => video.srcObject") is None
        process.terminate()
        assert (process.wait(60), process.stdout.read(), list(tmp_path.iterdir())) == (0, "", [])
