"""The routes."""

import asyncio
import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from rppg_engine.engine.graph.wiring import Step
from rppg_engine.engine.runtime.run import Run, RunStatistics
from rppg_engine.tools.running.serve.access import refusal
from rppg_engine.tools.running.serve.metrics import frames_read, loss_reason, registry_for
from rppg_engine.tools.running.serve.preview import Preview
from rppg_engine.tools.running.serve.readings import Readings

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# Any other condition of a source is `disconnected` to the health check.
_HEALTH = {name: name for name in ("ok", "queued", "stalled", "ended")} | {"stopped": "ended", "failed": "ended"}
_POLL_SECONDS, _POLL_STEPS = 0.5, 10
# Only a page that is open is waited for, and a busy browser takes this long to ask again.
_FAREWELL_SECONDS = 2.0


class Site:
    """Serves `run`, which has not started yet. `visits` are the routes of the browser's camera, if it is offered."""

    def __init__(self, run: Run, preview: bool, token: str | None, visits: Sequence[Route] = ()) -> None:
        self._run, self._token, self._visits = run, token, bool(visits)
        self._steps = list(run.graph.steps.values())  # Without the watchers that are added next.
        self._readings, self._preview = Readings(run), Preview(run) if preview else None
        self._registry = registry_for(run, self._readings, self._preview)
        self._over, self._told, self._polled = False, threading.Event(), -math.inf
        routes = [
            Route("/metrics", self._metrics),
            Route("/healthz", self._health),
            Route("/state", self._state),
            Route("/preview.jpg", self._picture),
            *visits,
            Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True)),
        ]
        self.application = Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=self._guard)])

    def announce_end(self) -> None:
        """Tell an open page that the run is over, so that it does not blame the connection."""
        self._over = True
        if time.monotonic() - self._polled < 4 * _POLL_SECONDS:
            self._told.wait(_FAREWELL_SECONDS)

    async def _guard(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = refusal(request, self._token) or await call_next(request)
        response.headers.update(_HEADERS)
        return response

    async def _metrics(self, _: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _health(self, _: Request) -> Response:
        known = self._run.statistics().sources
        sources = {name: _HEALTH.get(self._readings.condition(name, known), "disconnected") for name in known}
        stalled = len(sources) < len(self._run.sources) or "stalled" in sources.values()
        status = "stalled" if stalled else "degraded" if {"disconnected", "ended"} & {*sources.values()} else "ok"
        return JSONResponse({"status": status, "sources": sources}, 503 if stalled else 200)

    async def _state(self, request: Request) -> Response:
        """With `?next`, it answers in half a second or when the run ends, so a page always has a request waiting."""
        for _ in range(_POLL_STEPS if "next" in request.query_params else 0):
            self._polled = time.monotonic()
            if not self._over:
                await asyncio.sleep(_POLL_SECONDS / _POLL_STEPS)
        over, statistics = self._over, self._run.statistics()
        sources = [
            {
                "name": name,
                "frames": frames_read(self._run, each),
                "faces": self._readings.faces(name, statistics.sources),
            }
            for name, each in statistics.sources.items()
        ]
        nodes = [_node_state(step, statistics) for step in self._steps if sources]
        if over:
            self._told.set()
        offers = {"preview": bool(self._preview), "visits": self._visits}
        return JSONResponse({"clock": time.monotonic(), "over": over, **offers, "sources": sources, "nodes": nodes})

    async def _picture(self, request: Request) -> Response:
        source = request.query_params.get("source", "")
        if self._preview is None or source not in self._run.sources:
            return PlainTextResponse("no such preview; previews need --preview", 404)
        jpeg = self._preview.jpeg(source)
        return Response(jpeg, media_type="image/jpeg") if jpeg else Response(status_code=204)


def _node_state(step: Step, statistics: RunStatistics) -> dict[str, Any]:
    groups = [statistics.sinks, *(source.nodes for source in statistics.sources.values())]
    copies = [group[step.name] for group in groups if step.name in group]
    counts = [count for each in copies for name, count in (each.counters or {}).items() if loss_reason(name)]
    return {
        "name": step.name,
        "inputs": sorted(set(step.producers.values())),
        "cpu_seconds": sum(each.cpu_seconds + each.transport_seconds for each in copies),
        "dropped": sum(counts),
    }
