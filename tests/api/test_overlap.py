"""Large uploads, which are worked on while they arrive."""

import contextlib
import gzip
import http.client
import io
import json
import time

import numpy as np
import pytest

from app.tables.source import MEMORY_BYTES
from tests.support import WINE, Server, answer, wait_until

ROWS = np.random.default_rng(0).normal(size=(1000, 40)).round(12)
NAMES = [f"c{column}" for column in range(40)]
HEADER = ",".join(["name", *NAMES]).encode() + b"\n"
LINES = "".join(f"r,{','.join(map(str, row))}\n" for row in ROWS.tolist()).encode()
COPIES = MEMORY_BYTES // ROWS.nbytes + 1
CSV = HEADER + LINES * COPIES
LAST_ROW = COPIES * len(ROWS) + 1


def npy(rows):
    np.save(file := io.BytesIO(), rows)
    return file.getvalue()


BODIES = {
    "csv": lambda: CSV,
    "csv that ends in blank lines": lambda: CSV + b",,\r\n" * 600_000 + b"\x1a",
    "csv that ends in a total": lambda: CSV + b"Total" + b",1e9" * 40 + b"\n",
    "csv with blank lines below a total": lambda: CSV + b"Total" + b",1e9" * 40 + b"\n" * 3_000_000,
    "gzip": lambda: gzip.compress(CSV, 0),
    "json lines": lambda: "".join(f"{row}\n" for row in ROWS.tolist()).encode() * COPIES,
    "npy": lambda: npy(np.tile(ROWS, (COPIES, 1))),
    "npy by columns": lambda: npy(np.asfortranarray(np.tile(ROWS, (COPIES, 1)))),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("overlap"), PCA_MAX_ACTIVE=1, PCA_THREADS=2) as server:
        yield server


@contextlib.contextmanager
def all_but_the_end(server, body, headers=()):
    """Sends most of a fit, and gives the function that sends the rest and returns the status and the answer."""

    def finish():
        connection.send(body[-1000:])
        with connection.getresponse() as response:
            return response.status, json.load(response)

    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        headers = {"Content-Length": str(len(body)), **dict(headers)}
        connection.request("POST", "/v1/models?scaling=none", body[:-1000], headers)
        time.sleep(0.5)  # for the work to catch up; the results must be right whether it has or not
        yield finish


def models(server):
    return answer(server.client.get("/v1/models", params={"limit": 100}))


@pytest.mark.parametrize("kind", BODIES)
def test_a_fit_that_starts_early_gives_the_model_of_all_the_rows(server, kind):
    with all_but_the_end(server, BODIES[kind]()) as finish:
        status, model = finish()
    count = COPIES * len(ROWS)
    assert (status, model.get("n_samples")) == (201, count), model
    expected = np.linalg.eigvalsh(np.cov(ROWS.T, ddof=0))[::-1] * count / (count - 1)
    np.testing.assert_allclose(model["explained_variance"], expected[: model["n_components"]], rtol=1e-9)
    assert ("total_row" in [warning["code"] for warning in model["warnings"]]) == ("total" in kind)


@pytest.mark.parametrize(("at", "row"), [(len(HEADER + LINES * 3), 3001), (len(CSV), LAST_ROW)])
def test_a_bad_row_is_a_422_with_its_place_that_leaves_nothing(server, at, row):
    before = models(server)
    with all_but_the_end(server, CSV[:at] + b"r,oops" + b",1" * 39 + b"\n" + CSV[at:]) as finish:
        status, refusal = finish()
    assert (status, refusal["code"], refusal["errors"][0]["row"]) == (422, "not_a_number", row)
    assert models(server) == before


@pytest.mark.parametrize("kind", ["csv", "npy"])
def test_a_slow_upload_gives_way_to_other_work_and_is_still_fitted(server, kind):
    with all_but_the_end(server, BODIES[kind]()) as finish:
        assert server.client.fit(WINE)["n_samples"] > 0
        status, model = finish()
    assert (status, model["n_samples"]) == (201, COPIES * len(ROWS))


def test_an_upload_that_is_cut_short_leaves_no_model(server):
    before = models(server)
    with all_but_the_end(server, CSV):
        pass
    wait_until(lambda: "\npca_heavy_requests 0.0\n" in server.client.get("/metrics").text)
    assert models(server) == before


def test_under_a_key_a_fit_starts_early_and_its_retry_is_replayed(server):
    key, body = {"Idempotency-Key": "early"}, BODIES["npy"]()
    answers = []
    for sent in body, body, body[:-8] + bytes(8):
        with all_but_the_end(server, sent, key) as finish:
            answers.append(finish())
    assert answers[0][0] == 201
    assert answers[1] == answers[0]
    assert answers[2][1]["code"] == "idempotency_key_reused"


def test_a_retry_overtakes_a_stalled_upload_and_both_get_one_model(shared_server):
    server, key, body = shared_server(), {"Idempotency-Key": "stalled"}, BODIES["npy"]()
    before = {model["id"] for model in models(server)["items"]}
    with all_but_the_end(server, body, key) as finish:
        retried = server.client.fit(body, media_type="application/x-npy", headers=key, scaling="none")
        assert finish() == (201, retried)
    assert {model["id"] for model in models(server)["items"]} - before == {retried["id"]}
