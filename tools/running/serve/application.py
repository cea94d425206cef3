"""The routes, and who may use them."""

import base64
import hmac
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
from rppg_engine.nodes.sinks.addresses import is_loopback
from rppg_engine.tools.running.serve.metrics import frames_read, loss_reason, registry_for
from rppg_engine.tools.running.serve.preview import Preview
from rppg_engine.tools.running.serve.readings import Readings

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def application(
    run: Run, steps: Sequence[Step], readings: Readings, preview: Preview | None, token: str | None
) -> Starlette:
    """`steps` are the graph's own nodes, without the watchers that serving adds."""
    registry = registry_for(run, readings, preview)

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def health(_: Request) -> Response:
        sources = {name: _health(name, each.state, readings) for name, each in run.statistics().sources.items()}
        stalled = not sources or "stalled" in sources.values()
        status = "stalled" if stalled else "degraded" if {"disconnected", "ended"} & {*sources.values()} else "ok"
        return JSONResponse({"status": status, "sources": sources}, 503 if stalled else 200)

    async def state(_: Request) -> Response:
        statistics = run.statistics()
        sources = [
            {"name": name, "frames": frames_read(run, each), "faces": readings.faces(name)}
            for name, each in statistics.sources.items()
        ]
        nodes = [_node_state(step, statistics) for step in steps]
        return JSONResponse({"clock": time.monotonic(), "preview": bool(preview), "sources": sources, "nodes": nodes})

    async def picture(request: Request) -> Response:
        source = request.query_params.get("source", "")
        if preview is None or source not in run.sources:
            return PlainTextResponse("no such preview; previews need --preview", 404)
        jpeg = preview.jpeg(source)
        return Response(jpeg, media_type="image/jpeg") if jpeg else Response(status_code=204)

    async def guard(request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = _refusal(request, token) or await call_next(request)
        response.headers.update(_HEADERS)
        return response

    routes = [
        Route("/metrics", metrics),
        Route("/healthz", health),
        Route("/state", state),
        Route("/preview.jpg", picture),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True)),
    ]
    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)])


def _health(name: str, state: str, readings: Readings) -> str:
    if state == "ended":
        return "ended"
    if state == "running" and readings.is_stale(name):
        return "stalled"
    return "ok" if state == "running" and readings.is_connected(name) else "disconnected"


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


def _refusal(request: Request, token: str | None) -> Response | None:
    if token is None:
        # Another site can point its own name at 127.0.0.1, but it cannot make the browser send ours.
        host = request.headers.get("host", "")
        named_here = is_loopback(host) or is_loopback(host.rpartition(":")[0])
        return None if named_here else PlainTextResponse("open this page as localhost, or set a token", 403)
    if hmac.compare_digest(_offered_token(request), token.encode()):
        return None
    challenge = {"WWW-Authenticate": 'Basic realm="rppg-engine", charset="UTF-8"'}
    return PlainTextResponse("give the token as a bearer token, or as the password of any user", 401, challenge)


def _offered_token(request: Request) -> bytes:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
