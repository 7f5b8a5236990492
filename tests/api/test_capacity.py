"""Overload, stalls, clients that go away, a full disk and shutdown."""

import contextlib
import http.client
import json
import os
import resource
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

import numpy as np
import pytest

from app.cancellation import stop_signal
from app.errors import Cancelled
from app.pipeline.threads import Workers
from app.tables.source import MEMORY_BYTES
from tests.support import WINE, Server, answer, problem, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="watches the server through /proc")

ROWS = [[1, 2], [2, 1], [3, 5], [4, 3]]
SCORES = json.dumps([[0.5]] * 4000).encode()  # with 400 columns, their rows are too many bytes for memory
WIDE = np.random.default_rng(0).normal(size=(3, 400))


class Watched(Server):
    """A server that runs one heavy request and queues one, and whose temporary files can be counted."""

    def __init__(self, folder, **environment):
        self.data, self.temporary = folder / "data", folder / "temporary"
        self.temporary.mkdir()
        super().__init__(self.data, TMPDIR=self.temporary, PCA_MAX_ACTIVE=1, PCA_MAX_QUEUE=1, **environment)

    def spools(self):
        count = 0
        for descriptor in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                count += descriptor.readlink().is_relative_to(self.temporary)
        return count

    def files(self):
        return {path for path in self.data.rglob("*") if path.is_file() and path.name != ".lock"}

    def wait_for(self, *, places, spools=0):
        line = f"\npca_heavy_requests {places:.1f}\n"
        wait_until(lambda: line in self.client.get("/metrics").text and self.spools() == spools)

    def post(self, path, body=b"", length=None):
        """A connection that has sent this much of a request, and has read nothing yet."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("POST", path, body, {"Content-Length": str(length or len(body))})
        return contextlib.closing(connection)

    def start_upload(self):
        return self.post("/v1/models", WINE, length=2 * MEMORY_BYTES)

    @contextlib.contextmanager
    def held_work(self):
        """A request that runs until it is released, because the file that it must read has become a pipe."""
        model = self.client.fit(ROWS)
        [path] = (self.data / "models" / model["id"]).glob("summary-*")
        content = path.read_bytes()
        path.unlink()
        os.mkfifo(path)

        def once_it_is_read():
            with contextlib.suppress(OSError):
                return os.fdopen(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb")

        with self.post(f"/v1/models/{model['id']}/derive") as connection, wait_until(once_it_is_read) as pipe:

            def release():
                pipe.write(content)
                pipe.close()

            yield connection, release


def status_of(connection):
    with connection.getresponse() as response:
        response.read()
        return response.status


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Watched(tmp_path_factory.mktemp("capacity")) as server:
        yield server


@pytest.fixture
def small(running):
    yield running
    running.wait_for(places=0)


def test_a_full_service_turns_heavy_work_away_and_still_does_light_work(small):
    client, model = small.client, small.client.fit(ROWS)
    with small.held_work() as (first, release), small.post("/v1/models", WINE) as second:
        small.wait_for(places=2)
        for response in client.try_fit(WINE), client.apply(model, "transform", ROWS * 5000):
            problem(response, 503, "overloaded")
            assert int(response.headers["retry-after"]) > 0
        for path in "/health/live", "/health/ready", "/v1/models":
            answer(client.get(path))
        assert client.scores(model, ROWS[:1]) == client.scores(model, "1,2\n")
        release()
        assert status_of(first) == status_of(second) == 201
    client.fit(WINE)


def test_loading_a_large_model_is_heavy_work_but_checking_a_cached_one_is_not(small):
    rows = np.random.default_rng(0).integers(9, size=(4, 20_000))
    cached, cold = small.client.fit(rows), small.client.fit(rows)
    paths = [f"/v1/models/{model['id']}" for model in (cached, cold)]
    answer(small.client.get(paths[0]))
    with small.held_work() as (first, release), ThreadPoolExecutor(8) as threads:
        with small.post("/v1/models", WINE):
            small.wait_for(places=2)
            time.sleep(0.6)  # until the cache no longer trusts its entry
            answer(small.client.get(paths[0]))
            problem(small.client.get(paths[1]), 503, "overloaded")
        small.wait_for(places=1)
        sharing = threads.map(small.client.get, paths[1:] * 8)  # eight requests, and room for one more
        small.wait_for(places=2)
        release()
        assert ({response.status_code for response in sharing}, status_of(first)) == ({200}, 201)


def test_a_client_that_goes_away_while_uploading_frees_its_place_and_its_spool(small):
    with small.start_upload():
        small.wait_for(places=1, spools=1)
    small.wait_for(places=0, spools=0)


def test_work_is_dropped_when_its_client_goes_away_while_it_waits_or_runs(small):
    with small.held_work() as (connection, release):
        before = small.files()
        with small.post("/v1/models", b"1,2\n3,5\n" * (MEMORY_BYTES // 7)):
            small.wait_for(places=2, spools=1)
            connection.close()
        small.wait_for(places=1, spools=0)  # what is running keeps its place until it can stop
        release()
    small.wait_for(places=0)
    assert small.files() == before


def test_a_client_that_goes_away_while_downloading_frees_its_spool(small):
    with small.post(f"/v1/models/{small.client.fit(WIDE)['id']}/inverse-transform", SCORES) as connection:
        connection.sock.recv(100)
        assert small.spools() == 1
    small.wait_for(places=0, spools=0)


def test_blocks_come_back_in_order_and_stop_soon_after_the_signal():
    stop, started, results = threading.Event(), [], []

    def work(workers):
        stop_signal.set(stop)
        for result in workers.in_order(lambda n=n: started.append(n) or n for n in range(1000)):
            results.append(result)
            if result == 10:
                stop.set()

    with Workers(2) as workers, pytest.raises(Cancelled):
        copy_context().run(work, workers)
    assert results == list(range(11))
    assert len(started) <= 15


def test_a_stalled_upload_is_a_408_and_a_stalled_download_is_dropped(tmp_path):
    with Watched(tmp_path, PCA_BODY_TIMEOUT_SECONDS=1) as server:
        path = f"/v1/models/{server.client.fit(WIDE)['id']}/inverse-transform"
        with server.post(path, SCORES) as download, server.start_upload() as upload:
            with upload.getresponse() as response:
                assert (response.status, json.load(response)["code"]) == (408, "body_stalled")
            with download.getresponse() as response:
                server.wait_for(places=0, spools=0)
                with pytest.raises(http.client.IncompleteRead):
                    response.read()


def test_a_full_disk_is_a_507_that_leaves_nothing_half_written(small):
    client, wide = small.client, small.client.fit(WIDE)
    tall = np.random.default_rng(0).integers(9, size=(401, 400))  # its first file fits, and its second does not
    before = small.files()
    limits = resource.prlimit(small.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(small.process.pid, resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        problem(client.try_fit(tall, n_components=1), 507, "disk_full")
        problem(client.try_fit(b"1,2\n3,5\n" * (MEMORY_BYTES // 7)), 507, "disk_full")
        problem(client.apply(wide, "inverse-transform", SCORES, media_type="application/json"), 507, "disk_full")
        assert small.files() == before
        assert len(client.scores(wide, WIDE)) == 3
    finally:
        resource.prlimit(small.process.pid, resource.RLIMIT_FSIZE, limits)
    client.fit(tall, n_components=1)


def test_sigterm_takes_nothing_new_and_finishes_what_is_in_flight(tmp_path):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) == 0

    rows = b"1,2\n3,5\n" * 10_000
    with (
        Watched(tmp_path) as server,
        server.held_work() as (working, release),
        server.post("/v1/models", rows, length=2 * len(rows)) as uploading,
    ):
        server.wait_for(places=2)
        server.process.terminate()
        wait_until(lambda: not is_listening())
        uploading.send(rows)
        release()
        assert status_of(working) == status_of(uploading) == 201
        server.process.wait(60)
