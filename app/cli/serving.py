"""The subcommands that run the service, or ask about it. Each function has its subcommand's name and flags."""

import contextlib
import json
import os
import secrets
import select
import shutil
import signal
import socket
import sys
import tempfile
import threading
from typing import Any

from app.errors import ServiceError
from app.logs import LOG_CONFIG
from app.settings import Settings, read_settings

_UVICORN: dict[str, Any] = {
    "lifespan": "on",
    "http": "app.api.protocol:Protocol",
    "ws": "none",
    "access_log": False,
    "server_header": False,
    "proxy_headers": False,
    "timeout_keep_alive": 75,  # longer than clients and proxies keep an idle connection, so that they close first
    "timeout_worker_healthcheck": 30,
    "log_config": LOG_CONFIG,
}
# A private service takes only its limits from the environment, which may be set up for a shared one.
_UNSHARED: dict[str, Any] = {"read_only_api_keys": [], "store_url": None, "dask_scheduler": None, "root_path": ""}


def serve(**flags: str) -> None:
    import uvicorn

    from app.api.http.access import is_loopback

    # Through the environment, since that is how worker processes get their settings too.
    os.environ.update({f"PCA_{name.upper()}": value for name, value in flags.items()})
    settings = read_settings()
    if not (settings.has_keys or settings.allow_anonymous or is_loopback(settings.host)):
        sys.exit(
            f"Listening on {settings.host} without keys would let anyone in. Set PCA_API_KEYS or, if something else "
            "guards the service, PCA_ALLOW_ANONYMOUS=true."
        )
    _try_opening(settings)
    with contextlib.ExitStack() as stack:
        if settings.workers > 1:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="pca-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        uvicorn.run("app.main:app", host=settings.host, port=settings.port, workers=settings.workers, **_UVICORN)


def private(data_dir: str = "") -> None:
    """Print a line of JSON with the service's `url` and its only `key`, and then nothing more."""
    import uvicorn

    from app.api.application import create_app

    key = secrets.token_urlsafe(32)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # uvicorn raises it again, which would skip the clean-up
    with tempfile.TemporaryDirectory(prefix="pca-models-") as folder, socket.create_server(("127.0.0.1", 0)) as link:
        settings = read_settings(checks_spelling=False, api_keys=key, data_dir=data_dir or folder, **_UNSHARED)
        _try_opening(settings)
        threading.Thread(target=_end_with_owner, args=[os.getppid(), folder], daemon=True).start()
        print(json.dumps({"url": f"http://127.0.0.1:{link.getsockname()[1]}", "key": key}), flush=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # nobody reads the log, which would fill the pipe
        uvicorn.Server(uvicorn.Config(create_app(settings), **_UVICORN)).run([link])


def _end_with_owner(owner: int, folder: str) -> None:
    """At any input or its end. The owner's forks keep the pipe open, so its death is also looked for."""
    while os.getppid() == owner and not select.select([sys.stdin], [], [], 1)[0]:
        pass
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def probe(**flags: str) -> None:
    import httpx

    settings = read_settings(checks_spelling=False, **flags)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    try:
        url = httpx.URL(scheme="http", host=host, port=settings.port, path="/health/ready")
        httpx.get(url, headers={"Host": "localhost"}, timeout=5, trust_env=False).raise_for_status()
    except httpx.HTTPError as error:
        sys.exit(f"Not ready: {error}")


def openapi() -> None:
    from app.main import app

    print(json.dumps(app.openapi(), indent=2))


def _try_opening(settings: Settings) -> None:
    """A trial, since the server itself could only fail with a traceback."""
    from app.service.context import open_service

    try:
        with open_service(settings):
            pass
    except ServiceError as error:
        sys.exit(error.detail)
