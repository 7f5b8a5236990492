"""The `pca-service` command. Each subcommand imports only what it needs, so that it starts quickly."""

import argparse
import gc
import os
import signal
import sys

from app import __version__


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before NumPy starts threads that would never be used
    parser = argparse.ArgumentParser(prog="pca-service", description="Principal component analysis of tables.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("fit", help="fit a model to a file, and explain it")
    serve = commands.add_parser("serve", help="run the service", epilog="Every setting is also a PCA_* variable.")
    serve.add_argument("--host", help="the address to listen on (127.0.0.1)")
    serve.add_argument("--port", help="the port to listen on (8000)")
    serve.add_argument("--data-dir", help="where models are kept (the user's data directory)")
    serve.add_argument("--workers", help="the number of processes (1)")
    private = commands.add_parser("private", help="serve the calling program alone, until it closes standard input")
    private.add_argument("--data-dir", help="where models are kept (a temporary folder)")
    probe = commands.add_parser("probe", help="exit with 0 if the service on this machine is ready")
    probe.add_argument("--port", help="the port to ask (8000)")
    commands.add_parser("openapi", help="print the OpenAPI document")
    try:
        if sys.argv[1:2] == ["fit"]:  # which has a parser of its own, made from the service's options
            gc.disable()  # imports make no garbage, so looking for it would only slow the start
            from app.cli.fitting import fit

            gc.freeze()
            gc.enable()
            return fit(sys.argv[2:])
        flags = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
        from app.cli import serving

        getattr(serving, flags.pop("command"))(**flags)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
