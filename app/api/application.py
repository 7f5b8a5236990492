"""The FastAPI application: routers, middleware and the docs, around one service."""

import contextlib
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Iterable
from functools import cache, lru_cache, partial

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.http.access import Access
from app.api.http.endpoint import Endpoint
from app.api.http.openapi import describe
from app.api.http.operations import Operation
from app.api.http.problems import answer_errors, no_route
from app.api.http.telemetry import observe
from app.api.routes import aliases, applying, insight, jobs, models, site
from app.service.context import Service, open_service
from app.settings import Settings

ROUTERS = [module.router for module in (models, applying, insight, aliases, jobs, site)] + [insight.picture_router]
# Those that a page of another origin may read.
_ANSWER_HEADERS = (
    "ETag Idempotent-Replayed Location PCA-Model-Id PCA-Warning-Details PCA-Warnings Retry-After Server-Timing "
    "X-Request-Id"
)


def create_app(settings: Settings) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Service]]:
        _end_with_parent()
        gc.freeze()  # a full collection stops every thread, and would spend most of its time on the imported modules
        with open_service(settings) as service:
            yield {"service": service}

    app: FastAPI = FastAPIOffline(
        title="pca-service",
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # FastAPI's own would record users' paths
        exception_handlers={HTTPException: no_route},
    )
    app.openapi = cache(partial(describe, ROUTERS))  # type: ignore[method-assign]
    operations = [operation for router in ROUTERS for operation in router.operations]
    app.router.routes[:0] = _routes(operations)
    app.add_middleware(_directly, quick=_routes(operation for operation in operations if operation.work == "by_size"))
    public_paths = [operation.path for operation in operations if operation.access == "public"]
    app.add_middleware(Access, settings=settings, public_paths=public_paths)
    app.add_middleware(answer_errors)
    if settings.cors_origins:
        origins, exposed = settings.cors_origins, _ANSWER_HEADERS.split()
        app.add_middleware(CORSMiddleware, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=exposed)
    app.add_middleware(observe, access_log=settings.access_log)
    if settings.root_path:
        app.add_middleware(_under_root_path, root=settings.root_path)
    return app


def _routes(operations: Iterable[Operation]) -> list[Route]:
    return [Route(path, Endpoint(path, each), methods=[each.method]) for each in operations for path in each.paths]


def _end_with_parent() -> None:
    """A worker whose supervisor was killed shuts down as on SIGTERM, and so frees the port."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=watch, daemon=True).start()


def _directly(app: ASGIApp, quick: list[Route]) -> ASGIApp:
    """Middleware that spares the routes that can answer in microseconds the time of FastAPI's inner layers."""

    @lru_cache(maxsize=1024)
    def find(method: str, path: str) -> tuple[ASGIApp, Scope]:
        for route in quick:
            match, found = route.matches({"type": "http", "method": method, "path": path})
            if match is Match.FULL:
                return route.app, found
        return app, {}

    def dispatch(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        target, found = find(scope.get("method"), path) if len(path) < 200 else (app, {})
        scope.update(found)
        return target(scope, receive, send)

    return dispatch


def _under_root_path(app: ASGIApp, root: str) -> ASGIApp:
    """Middleware that puts back the prefix that a proxy stripped: in ASGI, `path` begins with `root_path`."""

    async def restore(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope.update(path=root + scope["path"].removeprefix(scope.get("root_path", "")), root_path=root)
        await app(scope, receive, send)

    return restore
