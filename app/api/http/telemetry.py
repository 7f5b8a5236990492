"""For every request: an id, timings, a log line and metrics."""

import contextlib
import os
import random
import re
import time
from collections.abc import Awaitable
from functools import cache
from pathlib import Path

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.logs import log, request_id, trace_id

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)
_REQUESTS = Counter("pca_requests", "Requests answered.", ["method", "route", "status"])
_SECONDS = Histogram("pca_request_seconds", "Time to read and answer a request.", ["method", "route"], buckets=_BUCKETS)
HEAVY = Gauge("pca_heavy_requests", "Heavy requests uploading, waiting or running.", multiprocess_mode="livesum")

_METHODS = frozenset(["GET", "HEAD", "POST", "PUT", "DELETE"])
_USABLE_ID = re.compile(rb"[ -~]{1,200}")
# W3C Trace Context, 3.2: version, trace id, parent id and flags. Later versions may add fields.
_TRACEPARENT = re.compile(rb"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-.*)?")


def observe(app: ASGIApp, access_log: bool) -> ASGIApp:
    """Middleware. It records a route's template and never its path or query, which hold users' names."""

    async def observed(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        started, state = time.perf_counter(), scope["state"]
        headers = state["headers"] = dict(scope["headers"])  # several times quicker to ask than a Request's
        found = _TRACEPARENT.fullmatch(headers.get(b"traceparent", b""))
        trace_id.set(found[1].decode() if found else None)
        if not _USABLE_ID.fullmatch(identifier := headers.get(b"x-request-id", b"")):
            identifier = b"%032x" % random.getrandbits(128)
        request_id.set(identifier.decode())
        state["timings"] = {}

        def send_with_headers(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                state["status"] = message["status"]
                record_timing(scope, "total", since=started)
                ours = (b"x-request-id", identifier), (b"server-timing", b", ".join(state["timings"].values()))
                message["headers"] = [*message["headers"], *ours, (b"x-content-type-options", b"nosniff")]
            return send(message)

        try:
            await app(scope, receive, send_with_headers)
        finally:
            method = scope["method"] if scope["method"] in _METHODS else "other"
            route, status = getattr(scope.get("endpoint"), "path", "other"), state.get("status", 0)
            count, duration = _series(method, route, status)
            count.inc()
            duration.observe(seconds := time.perf_counter() - started)
            if access_log:
                log("request", method=method, route=route, status=status, milliseconds=round(seconds * 1000, 2))

    return observed


def record_timing(scope: Scope, stage: str, *, since: float) -> None:
    scope["state"]["timings"][stage] = b"%s;dur=%.2f" % (stage.encode(), (time.perf_counter() - since) * 1000)


def metrics_text() -> bytes:
    """This process's metrics or, with several workers, those of them all."""
    if not (folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
        return generate_latest(REGISTRY)
    for file in Path(folder).glob("gauge_livesum_*.db"):
        try:
            os.kill(pid := int(file.stem.rpartition("_")[2]), 0)  # signal 0 only asks whether the worker lives
        except ProcessLookupError:
            with contextlib.suppress(FileNotFoundError):  # another worker was quicker
                multiprocess.mark_process_dead(pid)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    return generate_latest(registry)


@cache
def _series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(method, route, status), _SECONDS.labels(method, route)
