"""A real S3 server and a real Dask cluster, on loopback, with dummy keys and no telemetry."""

import contextlib
import http.client
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support import BIN, Process, free_port, wait_until

BUCKET = "lake"
_LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


class ObjectStore(Process):
    """SeaweedFS. Skips the test if `weed` is not on PATH, except in CI."""

    def __init__(self, folder):
        if not (weed := shutil.which("weed")):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("SeaweedFS's `weed` is not on PATH")
        self.port, self._filer = free_port(), free_port()
        self.environment = {
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
        }
        ports = {"s3": self.port, "filer": self._filer, "master": free_port(), "volume": free_port()}
        super().__init__(
            *(weed, "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=50"),
            *("-master.raftHashicorp", "-master.electionTimeout=300ms", "-master.heartbeatInterval=100ms"),
            *(f"-filer.localSocket={folder}/filer", f"-s3.localSocket={folder}/s3"),
            *(f"-{name}.port={port}" for name, port in ports.items()),
            *(f"-{name}.port.grpc={free_port()}" for name in ports),
            environment=self.environment,
            cwd=folder,
        )

    def _takes_writes(self):
        assert self.process.poll() is None, self.output
        keys = {name.lower(): value for name, value in self.environment.items()}
        store = S3Store(BUCKET, config=keys, client_options={"allow_http": True}, retry_config={"max_retries": 0})
        with contextlib.suppress(httpx.TransportError, BaseError, FileNotFoundError):
            httpx.put(f"http://127.0.0.1:{self._filer}/buckets/{BUCKET}/made", content=b"x", trust_env=False)
            return store.put("ready", b"x")  # the first write waits some seconds for the volumes

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.callback(self.__exit__)
            wait_until(self._takes_writes, 120)
            stack.pop_all()
        return self


def dask_worker(address, folder, environment):
    options = "--nthreads", 1, "--no-nanny", "--local-directory", folder, *_LOOPBACK
    return Process(BIN / "dask", "worker", address, *options, environment=environment)


@contextlib.contextmanager
def dask_cluster(folder, environment, workers=2, scheduler_environment=None):
    """The scheduler's address, and the worker processes."""
    from distributed import Client

    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            Process(BIN / "dask", "scheduler", "--port", port, *_LOOPBACK, environment=scheduler_environment)
        )
        started = [stack.enter_context(dask_worker(address, folder, environment)) for _ in range(workers)]
        with Client(address, timeout=60, set_as_default=False) as client:
            wait_until(lambda: len(client.nthreads()) == workers)
        yield address, started


class FaultyProxy(ThreadingHTTPServer):
    """Stands before the object store. `fault(request)` gives the (status, body) to answer, or None to pass it on."""

    def __init__(self, store):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.store, self.fault = store, lambda request: None
        self.environment = store.environment | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}"}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    def forward(self):
        """The store's own answer. Host is passed on as it is, since the signature covers it."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.store.port)) as connection:
            connection.request(self.command, self.path, self.body, dict(self.headers))
            response = connection.getresponse()
            return response.status, response.read(), dict(response.headers)

    def relay(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self)
        status, body, headers = (*fault, {})[:3] if fault else self.forward()
        headers.pop("Transfer-Encoding", None)
        with contextlib.suppress(ConnectionError):  # the client may have given up
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
