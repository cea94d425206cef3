"""Measuring the page's visitors from the frames of their browser's camera. Nothing of a visit outlasts it."""

import asyncio
import dataclasses
import secrets
import time
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from rppg_engine.engine import RunError
from rppg_engine.engine.graph.parameters import fresh, parameter_names
from rppg_engine.engine.graph.wiring import Graph
from rppg_engine.nodes.pressure.person import Person
from rppg_engine.tools.measuring.measurement import CAMERA_SECONDS, patience
from rppg_engine.tools.measuring.monitor import Monitor
from rppg_engine.tools.measuring.sink import NAME, measuring
from rppg_engine.tools.running.serve.wording import Row, described

MAX_VISITORS = 2
MAX_SIDE = 480
MAX_BODY_BYTES = 8_000_000
MAX_FPS = 60
IDLE_SECONDS = 15.0
_START_SECONDS = 1.0  # between the starts of two visits: each loads the models
_LEAD_SECONDS = 2.0  # how far a visit's frames may run ahead of the clock


def visitors_graph(graph: Graph, shared: bool) -> Graph:
    """`graph` without its outputs and zones. If it is `shared` with cameras, facts of a person are not a visitor's."""
    graph = measuring(graph, CAMERA_SECONDS)
    foreign = {"zones", *(Person._fields if shared else ())}
    for name, step in graph.steps.items():
        defaults = {each: getattr(type(step.node), each) for each in foreign & {*parameter_names(type(step.node))}}
        graph.steps[name] = dataclasses.replace(step, node=fresh(step.node, **defaults), process=None)
    return graph


class Visit:
    def __init__(self, monitor: Monitor, width: int, height: int) -> None:
        self.monitor = monitor
        self.faces: list[Row] = []
        self.expiry: asyncio.TimerHandle | None = None
        self.receiving = False
        self._frame = np.dtype([("time", "<f8"), ("rgb", np.uint8, (height, width, 3))])
        self._started, self._count = time.monotonic(), 0
        self._first: float | None = None

    @property
    def done(self) -> bool:
        return self.monitor.done or time.monotonic() - self._started > patience(CAMERA_SECONDS)

    def take(self, body: bytes) -> None:
        if not body or len(body) % self._frame.itemsize:
            raise HTTPException(400, f"send whole frames of {self._frame.itemsize} bytes: a float64 time, then RGB")
        frames = np.frombuffer(body, self._frame)
        self._first = float(frames["time"][0]) if self._first is None else self._first
        self._count += len(frames)
        allowed = time.monotonic() - self._started + _LEAD_SECONDS
        if self._count > MAX_FPS * allowed or frames["time"].max() > self._first + allowed:
            raise HTTPException(429, f"send at most {MAX_FPS} frames a second, in real time, with times in seconds")
        for frame in () if self.done else frames:
            self.monitor.feed(frame["rgb"], float(frame["time"]), wait=False)
        if records := self.monitor.poll():
            self.faces = [record for record in records if record["t"] == records[-1]["t"]]


class Visits:
    """All its methods run on the server's one thread. A refused request ends its visit."""

    def __init__(self, graph: Graph) -> None:
        """`graph` comes from `visitors_graph`."""
        self._graph = graph
        self._min_quality: float = getattr(graph.steps[NAME].node, "rate_quality", 0.5)
        self._visits: dict[str, Visit | None] = {}
        self._last_start = -_START_SECONDS
        self.routes = [
            Route("/visits", self._start, methods=["POST"]),
            Route("/visits/{key}", self._frames, methods=["POST"]),
            Route("/visits/{key}", self._finish, methods=["DELETE"]),
        ]

    async def _start(self, request: Request) -> Response:
        sides = [request.query_params.get(name, "") for name in ("width", "height")]
        if not all(side.isdecimal() and len(side) < 5 and 0 < int(side) <= MAX_SIDE for side in sides):
            raise HTTPException(400, f"give the frames' width and height, each at most {MAX_SIDE}")
        if len(self._visits) >= MAX_VISITORS or time.monotonic() - self._last_start < _START_SECONDS:
            raise HTTPException(429, "others are being measured; try again in a moment")
        key, self._last_start = secrets.token_urlsafe(), time.monotonic()
        self._visits[key] = None  # Holds the place while the models load.
        try:
            visit = self._visits[key] = Visit(await asyncio.to_thread(Monitor, self._graph), *map(int, sides))
        except RunError as error:
            del self._visits[key]
            raise HTTPException(500, str(error).partition("\n")[0]) from None
        self._keep_alive(key, visit)
        return JSONResponse({"key": key, "seconds": CAMERA_SECONDS, "max_bytes": MAX_BODY_BYTES}, 201)

    async def _frames(self, request: Request) -> Response:
        key, visit = self._find(request)
        if visit.receiving:
            raise HTTPException(429, "send one request at a time")
        try:
            visit.receiving = True
            visit.take(await asyncio.wait_for(_body(request), IDLE_SECONDS))
        except (HTTPException, RunError, ClientDisconnect, TimeoutError) as error:
            self._drop(key)
            if isinstance(error, HTTPException):
                raise
            raise HTTPException(400, str(error).partition("\n")[0] or "the frames did not arrive") from None
        visit.receiving = False
        self._keep_alive(key, visit)
        faces = [described(face, self._min_quality) for face in visit.faces]
        return JSONResponse({"faces": faces, "good_seconds": visit.monitor.good_seconds, "done": visit.done})

    async def _finish(self, request: Request) -> Response:
        key, visit = self._find(request)
        del self._visits[key]
        try:
            results = await asyncio.to_thread(_results, visit.monitor)
        except RunError as error:
            raise HTTPException(500, str(error).partition("\n")[0]) from None
        return JSONResponse({"faces": [described(result, self._min_quality) for result in results]})

    def _find(self, request: Request) -> tuple[str, Visit]:
        if (visit := self._visits.get(key := request.path_params["key"])) is None:
            raise HTTPException(404, "this measurement is over; start again")
        return key, visit

    def _keep_alive(self, key: str, visit: Visit) -> None:
        if visit.expiry:
            visit.expiry.cancel()
        visit.expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop, key)

    def _drop(self, key: str) -> None:
        if visit := self._visits.pop(key, None):
            closing = asyncio.get_running_loop().run_in_executor(None, visit.monitor.close)
            closing.add_done_callback(asyncio.Future.exception)  # Nobody is left to tell of a failure.


async def _body(request: Request) -> bytes:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or "transfer-encoding" in request.headers or int(length) > MAX_BODY_BYTES:
        raise HTTPException(413, f"send at most {MAX_BODY_BYTES} bytes at a time, with their Content-Length")
    return await request.body()


def _results(monitor: Monitor) -> list[dict[str, Any]]:
    monitor.close()
    return monitor.result()
