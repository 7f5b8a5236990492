"""Our service and its peers. Each is one process on loopback, with no request log."""

import contextlib
import http.client
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import joblib
import orjson
import psutil

from benchmarks.client import Request
from benchmarks.data import COMPONENTS
from benchmarks.environments import BUILD, OUR_BIN, bin_of
from benchmarks.processes import OUR_CAP_MB, free_port, memory_mb, running, wait_until


@dataclass(frozen=True)
class Server:
    process: psutil.Popen
    port: int

    @property
    def peak_mb(self):
        return memory_mb(self.process.pid)

    def request(self, *parts):
        return Request(self.port, *parts)

    def fit(self, body, media_type, route="/v1/models", **options):
        """The request for a fit. The plain service takes the same one."""
        query = urlencode({"n_components": COMPONENTS} | options, doseq=True)
        return self.request(f"{route}?{query}", body, media_type)

    def run_job(self, kind, **options):
        def ended():
            job = self.request(f"/v1/jobs/{started['id']}").json()
            return job["status"] not in ("queued", "running") and job

        started = self.request(f"/v1/jobs/{kind}", orjson.dumps(options)).json()
        job = wait_until(ended, seconds=300, pause=0.05)
        if job["status"] != "succeeded":
            raise RuntimeError(f"The job did not succeed: {job}")
        return job


@contextlib.contextmanager
def ours(data_dir=None, **settings):
    port = free_port()
    with temporary_folder() as folder:
        command = OUR_BIN / "pca-service", "serve", "--port", port, "--data-dir", data_dir or folder
        with _serving(command, port, "/health/ready", cap_mb=OUR_CAP_MB, PCA_ACCESS_LOG="false", **settings) as server:
            yield server


def receiver():
    return _uvicorn("receiver:app")


@contextlib.contextmanager
def plain():
    with temporary_folder() as folder, _uvicorn("plain:app", MODELS=folder) as server:
        yield server


@contextlib.contextmanager
def floor(pipeline):
    with temporary_folder(pipeline) as folder, _uvicorn("floor:app", MODELS=folder) as server:
        yield server


@contextlib.contextmanager
def mlserver(pipeline):
    port = free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    model = {"name": "pca", "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.joblib"}}
    with temporary_folder(pipeline) as folder:
        settings |= {"parallel_workers": 0, "debug": False, "metrics_dir": str(folder / "metrics")}
        (folder / "settings.json").write_text(json.dumps(settings | {"environments_dir": str(folder / "envs")}))
        (folder / "model-settings.json").write_text(json.dumps(model))
        with _serving((bin_of("mlserver") / "mlserver", "start", folder), port, "/v2/models/pca/ready") as server:
            yield server


@contextlib.contextmanager
def bentoml(pipeline):
    port = free_port()
    command = bin_of("bentoml") / "bentoml", "serve", "bento:Transformer", "--host", "127.0.0.1", "--port", port
    with (
        temporary_folder(pipeline) as folder,
        _serving(command, port, "/readyz", MODELS=folder, BENTOML_HOME=folder, BENTOML_DO_NOT_TRACK="true") as server,
    ):
        yield server


def _uvicorn(app, **environment):
    port = free_port()
    command = bin_of("plain") / "uvicorn", app, "--host", "127.0.0.1", "--port", port, "--no-access-log"
    return _serving((*command, "--no-server-header", "--no-proxy-headers"), port, "/health", **environment)


@contextlib.contextmanager
def _serving(command, port, health_path, **options):
    def is_ready():
        if process.poll() is not None:
            raise ChildProcessError(f"{command[0]} ended before it was ready.")
        with contextlib.suppress(OSError, http.client.HTTPException):
            Request(port, health_path).send()
            return True

    with running(*command, **options) as process:
        wait_until(is_ready)
        yield Server(process, port)


@contextlib.contextmanager
def temporary_folder(pipeline=None):
    BUILD.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        if pipeline:
            joblib.dump(pipeline, Path(name) / "model.joblib")
        yield Path(name)
