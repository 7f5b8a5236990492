"""The `pca-service` command. Each subcommand imports only what it needs, so that the health probe stays cheap."""

import argparse
import contextlib
import json
import os
import sys
import tempfile

from app import __version__
from app.errors import ServiceError
from app.logs import LOG_CONFIG
from app.settings import Settings, read_settings


def main() -> None:
    parser = argparse.ArgumentParser(prog="pca-service", description="Principal component analysis over HTTP.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True)
    serve = commands.add_parser("serve", help="run the service", epilog="Every setting is also a PCA_* variable.")
    serve.add_argument("--host", help="the address to listen on (127.0.0.1)")
    serve.add_argument("--port", help="the port to listen on (8000)")
    serve.add_argument("--data-dir", help="where models are kept (the user's data directory)")
    serve.add_argument("--workers", help="the number of processes (1)")
    serve.set_defaults(run=_serve)
    probe = commands.add_parser("probe", help="exit with 0 if the service on this machine is ready")
    probe.add_argument("--port", help="the port to ask (8000)")
    probe.set_defaults(run=_probe)
    commands.add_parser("openapi", help="print the OpenAPI document").set_defaults(run=_print_openapi)

    flags = vars(parser.parse_args())
    run = flags.pop("run")
    # Through the environment, since that is how worker processes get their settings too.
    os.environ.update({f"PCA_{name.upper()}": value for name, value in flags.items() if value is not None})
    run(read_settings())


def _serve(settings: Settings) -> None:
    import uvicorn

    from app.api.http.access import is_loopback
    from app.service.context import open_service

    if not (settings.has_keys or settings.allow_anonymous or is_loopback(settings.host)):
        sys.exit(
            f"Listening on {settings.host} without keys would let anyone in. Set PCA_API_KEYS or, if something else "
            "guards the service, PCA_ALLOW_ANONYMOUS=true."
        )
    try:
        with open_service(settings):  # a trial, since a worker could only fail with a traceback
            pass
    except ServiceError as error:
        sys.exit(error.detail)
    with contextlib.ExitStack() as stack:
        if settings.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="pca-metrics-")
            )
        uvicorn.run(
            "app.main:app",
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            lifespan="on",
            http="app.api.protocol:Protocol",
            ws="none",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,  # longer than clients and proxies keep an idle connection, so that they close first
            timeout_worker_healthcheck=30,
            log_config=LOG_CONFIG,
        )


def _probe(settings: Settings) -> None:
    import httpx

    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    try:
        url = httpx.URL(scheme="http", host=host, port=settings.port, path="/health/ready")
        httpx.get(url, headers={"Host": "localhost"}, timeout=5, trust_env=False).raise_for_status()
    except httpx.HTTPError as error:
        sys.exit(f"Not ready: {error}")


def _print_openapi(_: Settings) -> None:
    from app.main import app

    print(json.dumps(app.openapi(), indent=2))
