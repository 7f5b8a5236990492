"""What the tests share: a real server process, a small client for it, and scikit-learn as the oracle."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

ROOT = Path(__file__).parent.parent
WINE = (ROOT / "examples" / "wine.csv").read_bytes()
WINE_COLUMNS = WINE.decode().splitlines()[0].split(",")[:13]
WINE_ROWS = np.loadtxt(WINE.decode().splitlines()[1:], delimiter=",", usecols=range(13))
BIN = Path(sys.executable).parent
KEY, READ_KEY = "the-secret-key", "the-reading-key"
_NOT_INHERITED = "PCA_", "AWS_", "PYTHONDONTWRITEBYTECODE"  # without bytecode, a server starts 1.5 times as slowly


def oracle(rows, scaling="standard", **options):
    """scikit-learn's full SVD of the rows: the fitted PCA, and the scores."""
    from sklearn.decomposition import PCA

    shifted = rows - rows[0]  # exact for rows that share a large offset, which scikit-learn's own centring is not
    deviation = shifted.std(axis=0, ddof=0 if scaling == "standard" else 1)
    deviation[deviation == 0] = 1
    scale = {"none": 1, "pareto": np.sqrt(deviation)}.get(scaling, deviation)
    options = {"n_components": min(len(rows) - 1, rows.shape[1])} | options
    pca = PCA(svd_solver="full", **options)
    return pca, pca.fit_transform(shifted / scale)


def assert_close(actual, expected, tolerance=1e-10):
    """Equal to within a share of the largest expected value."""
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(), strict=True)


def answer(response, status=200):
    assert response.status_code == status, response.text[:1000]
    return response.json()


def problem(response, status, code=None):
    """The problem document of a refused request."""
    document = answer(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert code in (None, document["code"]), document
    return document


def warning_codes(document):
    return [warning["code"] for warning in document["warnings"]]


def free_port():
    """A port left in TIME_WAIT: a server can listen on it, but the kernel gives it to no test running beside this."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Client(httpx.Client):
    def send_table(self, path, table, media_type="text/csv", headers=None, **options):
        """Text and bytes go as they are; an array, a list or a dict goes as JSON."""
        if isinstance(table, str | bytes):
            return self.post(
                path, content=table, params=options, headers={"content-type": media_type} | (headers or {})
            )
        body = table.tolist() if isinstance(table, np.ndarray) else table
        return self.post(path, json=body, params=options, headers=headers)

    def try_fit(self, table, **options):
        return self.send_table("/v1/models", table, **options)

    def fit(self, table, **options):
        return answer(self.try_fit(table, **options), 201)

    def apply(self, model, action, table, **options):
        return self.send_table(f"/v1/models/{model['id']}/{action}", table, **options)

    def scores(self, model, table, **options):
        return answer(self.apply(model, "transform", table, **options))["data"]

    def part(self, model, name, **options):
        return answer(self.get(f"/v1/models/{model['id']}/{name}", params=options))


class Process:
    """A command in a process group of its own, with its output kept. Leaving the `with` kills the group."""

    def __init__(self, *command, environment=None, **popen):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [str(part) for part in command],
            env=inherited | {name: str(value) for name, value in (environment or {}).items()},
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **popen,
        )

    @property
    def output(self):
        return os.pread(self._output.fileno(), 1 << 26, 0).decode(errors="replace")

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._output.close()


class Server(Process):
    """`pca-service serve` on a free loopback port. Keyword arguments are its environment."""

    def __init__(self, data_dir, *flags, **environment):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = BIN / "pca-service", "serve", "--port", self.port, "--data-dir", data_dir, *flags
        super().__init__(*command, environment=environment)
        self.client = Client(base_url=self.url, timeout=120, trust_env=False, verify=False)  # loads no certificates

    @property
    def logs(self):
        return [json.loads(line) for line in self.output.splitlines()]

    def _is_live(self):
        assert self.process.poll() is None, self.output
        try:
            return self.client.get("/health/live").is_success
        except httpx.TransportError:
            return False

    def __enter__(self):
        try:
            wait_until(self._is_live)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.client.close()
        super().__exit__()
