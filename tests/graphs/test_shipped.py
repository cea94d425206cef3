import csv
import json
import os
import subprocess

import jsonschema
import numpy as np
import pytest
import yaml
from paho.mqtt import subscribe

from rppg_engine import graphs
from rppg_engine.nodes.tables import read_waveform
from rppg_engine.tools import api
from rppg_engine.tools.rigs.soak.cameras import render_loop
from rppg_engine.training.datasets.reference import ppg_rate
from support.clips import clip
from support.command import COMMAND, UNHURRIED, rppg_engine, run_records
from support.servers import PATIENCE, broker, media_server, publishing


def test_output_is_byte_identical_across_runs_and_placements():
    apart = [f"--set={name}.process={name}" for name in api.load("bp_live").steps]
    command = ("run", "bp_live", "-i", clip(72), "--waveform", "--set=bp.age=40")
    outputs = [rppg_engine(*command, *more, fresh=True).stdout for more in ([], [], apart)]
    assert '"bp_status": "ok"' in outputs[0]
    assert outputs[0] == outputs[1] == outputs[2]


def test_bp_live_reads_the_real_clips(data):
    records = run_records("bp_live", "-i", data / "clips/still-face.mp4", "--set=bp.age=30")
    (reading,) = [record for record in records if record["status"] == "ok"]
    assert reading["hr_bpm"] == pytest.approx(53, abs=2)
    assert reading["dbp_interval"][0] < reading["dbp_mmhg"] < reading["dbp_interval"][1]

    times, ppg = read_waveform(data / "clips/turning-head.ppg.csv")
    errors = [
        record["hr_bpm"] - ppg_rate(ppg[(times > record["t"] - 10) & (times <= record["t"])], 60)
        for record in run_records("bp_live", "-i", data / "clips/turning-head.mp4")
        if record["status"] == "ok"
    ]
    assert len(errors) >= 18
    assert np.abs(errors).mean() <= 1.5


def test_the_seven_extractors_are_compared(tmp_path):
    run_records("examples/compare_extractors", "-i", clip(72), "-o", tmp_path / "compared.csv")
    with (tmp_path / "compared.csv").open() as file:
        last = {row["label"]: float(row["hr_bpm"]) for row in csv.DictReader(file) if float(row["t"]) == 12}
    assert last == pytest.approx(dict.fromkeys(["green", "chrom", "pos", "pbv", "lgi", "ica", "omit"], 72), abs=1)


@pytest.mark.parametrize("name", ["custom_node", "fixed_box"])
def test_an_example_reads_the_rate(name):
    more = ["--set=pulse.process=own"] if name == "custom_node" else []
    assert run_records(f"examples/{name}", "-i", clip(72), *more)[-1]["hr_bpm"] == pytest.approx(72, abs=1)


@pytest.mark.realtime
def test_a_privacy_relay_and_its_camera_side_by_side_on_mqtt(tmp_path):
    loop = render_loop(tmp_path / "loop.mp4", 60, (320, 240))
    with media_server(tmp_path) as server, broker(tmp_path) as mqtt, publishing(loop, server.url()):
        camera, relay = server.url(), server.url("private")
        environment = os.environ | {"CAMERA": camera, "RELAY": relay, "DOOR_CAMERA": camera, "DESK_CAMERA": relay}
        # On a slow machine an unhurried relay falls behind and sheds nothing, which looks like a wrong clock.
        reading = ["--set=window.seconds=6", "--set=camera.check_clock=false"]
        commands = [
            ["examples/privacy_relay", "--set=relight.bpm=120"],
            ["examples/cameras_to_mqtt", f"--set=mqtt.port={mqtt.port}", *reading],
        ]
        processes = [subprocess.Popen([COMMAND, "run", *each, UNHURRIED], env=environment) for each in commands]
        try:
            rates = {}
            for _ in range(90):
                record = json.loads(subscribe.simple("rppg/+/records", hostname="127.0.0.1", port=mqtt.port).payload)
                rates |= {record["source"]: record["hr_bpm"]} if record["status"] == "ok" else {}
                if len(rates) == 2:
                    break
        finally:
            for process in processes:
                process.terminate()
    assert rates == pytest.approx({"door": 60, "desk": 120}, abs=2)
    assert [process.wait(PATIENCE) for process in processes] == [0, 0]


def test_every_shipped_graph_fits_the_schema():
    schema = jsonschema.Draft7Validator(json.loads(rppg_engine("schema").stdout))
    for path in graphs.FOLDER.rglob("*.yaml"):
        schema.validate(yaml.safe_load(path.read_text()))
    assert not schema.is_valid({"nodes": {"window": {"type": "sliding_window", "secnds": 5}}})
    assert not schema.is_valid({"nodes": {"pulse": {"type": "extractor", "method": "magic"}}})
