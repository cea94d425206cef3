"""Whether this install can measure at all."""

import platform
import time
from collections.abc import Iterator
from importlib.metadata import version

import av
import zmq

from rppg_engine.engine import RunError
from rppg_engine.nodes.face.models import model_folder
from rppg_engine.nodes.pressure.person import DEMO_PERSON
from rppg_engine.nodes.records.statuses import Status
from rppg_engine.nodes.simulation.camera import DEMO_BPM, SimulatedCamera
from rppg_engine.nodes.video.sampling import to_rgb
from rppg_engine.tools import api
from rppg_engine.tools.inspect.doctor import Finding

_DECODERS = ("h264", "hevc", "mjpeg")
_SELF_TEST_SECONDS, _SELF_TEST_FPS = 11, 20


def check_install() -> Iterator[Finding]:
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    yield Finding("install", "ok", f"rppg-engine {version('rppg-engine')}, {system}")
    missing = [name for name in _DECODERS if name not in av.codecs_available]
    figure = f"no decoder for {', '.join(missing)}" if missing else f"{', '.join(_DECODERS)} in PyAV {av.__version__}"
    yield Finding("decoding", "FAIL" if missing else "ok", figure, "Install PyAV from its own wheel.")
    figure = f"ZeroMQ {zmq.zmq_version()} {'with' if zmq.has('curve') else 'without'} CURVE"
    yield Finding("transport", "ok" if zmq.has("curve") else "weak", figure, "Install pyzmq from its own wheel.")
    try:
        camera = SimulatedCamera()
    except RunError as error:
        yield Finding("face models", "FAIL", str(error))
        return
    yield Finding("face models", "ok", f"in {model_folder()}")
    yield _self_test(camera)


def _self_test(camera: SimulatedCamera) -> Finding:
    times = (index / _SELF_TEST_FPS for index in range(_SELF_TEST_SECONDS * _SELF_TEST_FPS))
    started = time.monotonic()
    graph = api.load("bp_live", {f"bp.{name}": fact for name, fact in DEMO_PERSON._asdict().items()})
    *_, last = api.push(graph, ((each, to_rgb(camera.frame(each))) for each in times))
    right = last["status"] == Status.OK and abs(last["hr_bpm"] - DEMO_BPM) <= 1 and last["sbp_interval"] is not None
    read = f"{last['hr_bpm']:.1f} bpm" if last["status"] == Status.OK else last["status"]
    figure = (
        f"{_SELF_TEST_SECONDS} s of a rendered {DEMO_BPM:g} bpm read as {read} in {time.monotonic() - started:.1f} s"
    )
    return Finding("self-test", "ok" if right else "FAIL", figure, "Install again into a new virtual environment.")
