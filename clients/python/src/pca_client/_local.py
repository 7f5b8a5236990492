"""A private service in a child process, which exits when its standard input closes: so also if this one is killed."""

import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import PackageNotFoundError, version

_STOP_SECONDS = 10


class LocalService:
    def __init__(self, data_dir: str | os.PathLike[str] | None) -> None:
        try:
            version("pca-service")
        except PackageNotFoundError:
            raise ModuleNotFoundError(
                "Client.local() needs the package pca-service in this environment: `pip install` its wheel, its Git "
                "URL or its checkout. Or give Client the address of a running service."
            ) from None
        folder = [] if data_dir is None else [f"--data-dir={os.fspath(data_dir)}"]
        self._owner = os.getpid()
        with tempfile.TemporaryFile() as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "app.cli", "private", *folder],  # -P: never the user's own app.py
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,  # so that interrupting a notebook's cell does not stop it
            )
            assert self._process.stdout
            if not (line := self._process.stdout.readline()):
                self.stop()
                errors.seek(0)
                raise RuntimeError(f"The local service did not start: {errors.read().decode(errors='replace').strip()}")
        address = json.loads(line)
        self.url: str = address["url"]
        self.key: str = address["key"]

    def stop(self) -> None:
        if os.getpid() != self._owner:  # a fork
            return
        try:  # a byte, since a fork of this process may still hold the pipe open
            self._process.communicate(b"\n", _STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
