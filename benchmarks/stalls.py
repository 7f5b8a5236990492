"""The part of the fault run that sends requests which could freeze the process, and times small ones beside them."""

import contextlib
import http.client
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import orjson

from benchmarks.client import Request
from benchmarks.processes import memory_mb
from tests.support import Server

MOST_MILLISECONDS = 250
MOST_MEMORY = 5  # times the body, over what an idle server takes
MOST_GAP_COST = 3  # times the fit of the same body with no gap
MOST_WAIT_SECONDS = 2  # for a refusal, or for work whose client has left to stop


class Watched(Server):
    """A fresh server, so that its peak memory is one piece of work's, with a small model to ask for scores."""

    def __enter__(self):
        super().__enter__()
        small = self.post("/v1/models", [[1, 2], [2, 1], [3, 5], [4, 3]]).json()
        self._probes = self.request("/health/live"), self.post(f"/v1/models/{small['id']}/transform", [[1, 2]])
        self.worst = 0.0
        return self

    def request(self, *parts):
        return Request(self.port, *parts)

    def post(self, path, document):
        return self.request(path, orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY))

    def fit(self, rows, count):
        return f"/v1/models/{self.post(f'/v1/models?n_components={count}', rows).json()['id']}"

    def during(self, work):
        """The work's result and seconds. `worst` becomes the longest wait of a probe meanwhile, in milliseconds."""
        self.worst, started = 0.0, time.perf_counter()
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(lambda: (work(), time.perf_counter() - started))
            while not (self.worst and running.done()):
                for probe in self._probes:
                    sent = time.perf_counter()
                    probe.send()
                    self.worst = max(self.worst, round(1000 * (time.perf_counter() - sent), 1))
                time.sleep(0.01)
        return running.result()


def large_json(folder, scale):
    rows = [b"[%d,%d,%d]" % tuple(row) for row in np.random.default_rng(0).integers(10, size=(1000, 3))]
    records = [b'{"a":%c,"b":%c,"c":%c}' % tuple(row[1::2]) for row in rows]
    seconds = {}
    for name, items, last in (
        ("JSON rows", rows, rows[0]),
        ("JSON with a null", rows, b"[1,null,3]"),
        ("JSON records", records, records[0]),
    ):
        block = b",".join(items) + b","
        body = b"[%b%b]" % (block * int(scale * 1e8 / len(block)), last)
        with Watched(folder) as server:
            idle = memory_mb(server.process.pid)
            _, seconds[name] = server.during(server.request("/v1/models?missing=drop", body).send)
            yield f"{name}, ms", server.worst, MOST_MILLISECONDS
            yield f"{name}, memory ÷ body", (memory_mb(server.process.pid) - idle) * 1e6 / len(body), MOST_MEMORY
    yield "a gap, time ÷ none", seconds["JSON with a null"] / seconds["JSON rows"], MOST_GAP_COST


def wide_model(folder, scale):
    with Watched(folder) as server:
        model = server.fit(np.random.default_rng(0).normal(size=(200, int(scale * 20_000))), 199)
        export, _ = server.during(server.request(f"{model}/export").send)
        yield "export, ms", server.worst, MOST_MILLISECONDS
        server.client.delete(model).raise_for_status()
        server.during(server.request("/v1/models/import", export).send)
        yield "import, ms", server.worst, MOST_MILLISECONDS
        server.during(server.request(f"{model}/loadings").send)
        yield "loadings, ms", server.worst, MOST_MILLISECONDS

        def leave_and_fit(count):
            """As many rotations as there are threads for heavy work, whose clients leave; then a fit's seconds."""
            with contextlib.ExitStack() as stack:
                for _ in range(4):
                    link = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
                    link.sendall(server.request(f"{model}/loadings?rotation=varimax&n_components={count}").head)
                time.sleep(1)
            started = time.perf_counter()
            server.fit([[1, 2], [2, 1], [3, 5]], 1)
            return time.perf_counter() - started

        for count in 199, 40:  # one that may be refused for its shape, and one that is worked on
            seconds, _ = server.during(partial(leave_and_fit, count))
            yield f"varimax of {count}, ms", server.worst, MOST_MILLISECONDS
            yield f"varimax of {count}, next fit, s", seconds, MOST_WAIT_SECONDS


def many_names(folder, scale):
    with Watched(folder) as server:
        width = int(scale * 20_000)
        model = server.fit(np.random.default_rng(0).normal(size=(5, width)), 2)
        labels = server.request(model).json()["columns"][: width // 2]
        server.during(server.post(f"{model}/derive", {"label_columns": labels}).send)
        yield "derive with labels, ms", server.worst, MOST_MILLISECONDS

        field = b'--edge\r\nContent-Disposition: form-data; name="field%d"\r\n\r\n1\r\n'
        body = b"".join(field % number for number in range(int(scale * 50_000)))
        body += b'--edge\r\nContent-Disposition: form-data; name="file"\r\n\r\n1,2\n3,5\n\r\n--edge--\r\n'
        form = server.request("/v1/models/file", body, "multipart/form-data; boundary=edge")
        _, seconds = server.during(partial(_expect_refusal, form, "unknown_option"))
        yield "unknown fields, ms", server.worst, MOST_MILLISECONDS
        yield "unknown fields, refusal, s", seconds, MOST_WAIT_SECONDS


def _expect_refusal(request, code):
    try:
        request.send()
    except http.client.HTTPException as error:
        if code in str(error):
            return
        raise
    raise AssertionError(f"{request.path} was not refused")


def stalls(folder, scale=1.0):
    """Each figure must stay under its bound. `ms` is the slowest answer of /health/live or a one-row transform."""
    held, figures = True, {}
    for part in large_json, wide_model, many_names:
        for label, value, most in part(folder / part.__name__, scale):
            figures[label] = round(value, 2)
            held &= value < most
    return held, figures
