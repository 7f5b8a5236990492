"""A request that is sent again under its Idempotency-Key makes nothing new, on any replica and after any failure."""

import gzip
import os
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from app.service import catalog
from app.service.catalog import once
from app.service.context import open_service
from app.settings import Settings
from app.store import idempotency
from app.store.idempotency import LIFETIME_SECONDS, Key, KeyInUse, sweep_keys
from tests.support import WINE, Server, answer, problem, wait_until

ROWS = [[1, 2], [2, 1], [3, 5], [4, 3]]
PARAMETERS = {"mean": [0, 0], "components": [[1, 0]], "explained_variance": [2], "total_variance": 3, "n_samples": 9}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("keys")


@pytest.fixture(scope="module")
def replicas(folder):
    (folder / "lake").mkdir()
    settings = {"PCA_API_KEYS": "ours,theirs", "PCA_JOB_ROOTS": folder / "lake"}
    with Server(folder / "data", **settings) as one, Server(folder / "data", **settings) as other:
        for server in one, other:
            server.client.headers["authorization"] = "Bearer ours"
        yield one.client, other.client


@pytest.fixture
def key():
    return {"Idempotency-Key": uuid.uuid4().hex}


def ids(client):
    return {model["id"] for model in answer(client.get("/v1/models", params={"limit": 1000}))["items"]}


def race(clients, key):
    before = ids(clients[0])
    problem(clients[0].try_fit([[1, 2]], headers=key), 422, "too_few_rows")  # a failure frees the key
    with ThreadPoolExecutor(6) as pool:
        made = {model["id"] for model in pool.map(lambda n: clients[n % 2].fit(WINE, headers=key), range(6))}
    assert len(made) == 1
    assert ids(clients[1]) - before == made


def test_racing_retries_make_one_model(replicas, key):
    race(replicas, key)


def test_racing_retries_make_one_model_in_a_bucket(tmp_path, bucket, object_store, key):
    settings = object_store.environment | {"PCA_STORE_URL": bucket}
    with Server(tmp_path, **settings) as one, Server(tmp_path, **settings) as other:
        race([one.client, other.client], key)


def test_every_way_to_make_a_model_gives_its_first_answer_again(replicas):
    one, other = replicas
    parent, second, gone = (one.fit(ROWS)["id"] for _ in range(3))
    export = answer(one.get(f"/v1/models/{gone}/export"))
    one.delete(f"/v1/models/{gone}").raise_for_status()
    for path, body in {
        "/v1/models": ROWS,
        "/v1/fit-transform?missing=drop": {"data": [*ROWS, [1, None]], "labels": {"name": [*"abcde"]}},
        "/v1/fit-transform?missing=estimate": [*ROWS, *ROWS, [1, None]],
        "/v1/fit-transform?format=csv&whiten=true": ROWS,
        f"/v1/models/{parent}/append": ROWS,
        f"/v1/models/{parent}/derive": {"whiten": True},
        "/v1/models/merge": {"models": [parent, second]},
        f"/v1/models/{parent}/calibrate?false_alarm_rate=0.5": ROWS * 5,
        "/v1/models/import": export,
        "/v1/models/import/parameters": PARAMETERS,
    }.items():
        first, again = (client.post(path, json=body, headers={"Idempotency-Key": path}) for client in (one, other))
        assert (first.status_code, again.status_code, again.text) == (201, 201, first.text)
        assert again.headers["location"] == first.headers["location"]
        assert (first.headers.get("idempotent-replayed"), again.headers["idempotent-replayed"]) == (None, "true")


def test_the_same_table_and_options_are_the_same_request_however_they_are_wrapped(replicas, key):
    one, other = replicas
    model = one.fit(WINE, headers=key, n_components=2)
    form = {"files": {"file": WINE}, "data": {"n_components": 2}}
    assert answer(other.post("/v1/models/file", headers=key, **form), 201) == model
    form["data"]["idempotency_key"] = key["Idempotency-Key"]
    assert answer(other.post("/v1/models/file", **form), 201) == model
    assert other.fit(gzip.compress(WINE), headers=key, n_components=2) == model


def test_another_request_under_the_key_is_refused(replicas, key):
    one, other = replicas
    one.fit(ROWS, headers=key)
    for response in (
        other.try_fit(ROWS[1:], headers=key),
        other.try_fit(ROWS, headers=key, whiten=True),
        other.send_table("/v1/fit-transform", ROWS, headers=key),
    ):
        assert "Idempotency-Key" in problem(response, 422, "idempotency_key_reused")["detail"]
    problem(one.try_fit(ROWS, headers={"Idempotency-Key": "k" * 256}), 422, "invalid_idempotency_key")


def test_a_request_that_stores_nothing_leaves_its_key_free(replicas, key):
    for rows in ROWS, ROWS[1:]:
        answer(replicas[0].send_table("/v1/fit-transform", rows, headers=key, store=False))


def test_a_key_belongs_to_its_api_key_and_is_freed_with_its_model(replicas, key):
    one, other = replicas
    model = one.fit(ROWS, headers=key)
    assert other.fit(ROWS, headers=key | {"authorization": "Bearer theirs"})["id"] != model["id"]
    other.delete(f"/v1/models/{model['id']}").raise_for_status()
    assert one.fit(ROWS[1:], headers=key)["n_samples"] == 3


def test_a_retried_append_outlives_its_parent_and_the_move_of_its_alias(replicas):
    one, other = replicas
    parent = one.fit(ROWS)
    one.put("/v1/aliases/daily", json={"model_id": parent["id"]}).raise_for_status()

    def append(client, name):
        return answer(client.apply({"id": name}, "append", ROWS, headers={"Idempotency-Key": name}), 201)

    children = {name: append(one, name) for name in ("daily", parent["id"])}
    one.put("/v1/aliases/daily", json={"model_id": children["daily"]["id"]}).raise_for_status()
    one.delete(f"/v1/models/{parent['id']}").raise_for_status()
    assert {name: append(other, name) for name in children} == children


def test_an_import_that_was_refused_is_refused_again(replicas, key):
    client = replicas[0]
    export = answer(client.get(f"/v1/models/{client.fit(ROWS)['id']}/export"))
    for _ in range(2):
        answer(client.post("/v1/models/import", json=export, headers={"Idempotency-Key": "present"}), 200)
    export["model"]["description"] = "another"
    for _ in range(2):
        problem(client.post("/v1/models/import", json=export, headers=key), 409, "id_taken")


def test_a_job_is_started_once_unless_it_failed(replicas, folder, key):
    one, other = replicas
    source = folder / "lake" / "table.csv"

    def run(client, kind, headers, **options):
        started = client.post(f"/v1/jobs/{kind}", json={"source": str(source), **options}, headers=headers)
        assert started.headers["location"] == f"/v1/jobs/{answer(started, 202)['id']}"
        path = started.headers["location"]
        return wait_until(lambda: (job := answer(client.get(path)))["status"] in ("succeeded", "failed") and job)

    source.write_text("a,b\n1,2\n")
    assert run(one, "fit", key)["status"] == "failed"
    source.write_bytes(WINE)
    job = run(other, "fit", key)
    assert (job["status"], run(one, "fit", key)) == ("succeeded", job)
    options = {"model": job["model_id"], "destination": str(folder / "lake" / "scores")}
    first, again = (run(client, "transform", {"Idempotency-Key": "scores"}, **options) for client in replicas)
    assert (first["status"], again) == ("succeeded", first)


def test_a_retry_outwaits_a_holder_that_was_killed(replicas, folder, key):
    client, before = replicas[0], set((folder / "data").glob("idempotency/*/*/*"))
    model = client.fit(ROWS)
    [summary] = (folder / "data" / "models" / model["id"]).glob("summary-*")
    content, path = summary.read_bytes(), f"/v1/models/{model['id']}/derive"
    summary.unlink()
    os.mkfifo(summary)  # which holds up whoever reads it
    with Server(folder / "data", PCA_API_KEYS="ours") as doomed, ThreadPoolExecutor(1) as thread:
        held = thread.submit(doomed.client.post, path, headers=key | {"authorization": "Bearer ours"})
        wait_until(lambda: set((folder / "data").glob("idempotency/*/*/*")) - before)
        doomed.process.send_signal(signal.SIGKILL)
        assert isinstance(held.exception(), httpx.TransportError)
    summary.unlink()
    summary.write_bytes(content)
    assert answer(client.post(path, headers=key), 201)["parents"] == [model["id"]]


class Maker:
    """Runs under one key in this process, each of which fits a model."""

    def __init__(self, service, client):
        self.service, self.client, self.key = service, client, Key(service.blobs, b"", uuid.uuid4().hex)

    def run(self, before=lambda: None, after=lambda: None):
        def make():
            before()
            made = self.client.fit(ROWS)["id"]
            idempotency.bind(made)
            after()
            return made, 201

        return once(self.service, self.key, lambda: "digest", make, lambda made, _: made)


@pytest.fixture
def maker(replicas, folder):
    with open_service(Settings(data_dir=folder / "data")) as service:
        yield Maker(service, replicas[0])


def later(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def test_a_model_that_was_stored_before_a_failure_is_the_keys_model(maker):
    before = ids(maker.client)
    with pytest.raises(ZeroDivisionError):
        maker.run(after=lambda: 1 / 0)
    assert {maker.run(), maker.run()} == ids(maker.client) - before


def test_a_key_is_in_use_while_its_holder_lives(maker):
    def try_meanwhile():
        with pytest.raises(KeyInUse):
            maker.run()

    assert maker.run(before=try_meanwhile) == maker.run()


def test_a_holder_that_wakes_to_find_its_key_taken_withdraws_its_model(maker, monkeypatch):
    before = ids(maker.client)
    with pytest.raises(KeyInUse):
        maker.run(before=lambda: (later(monkeypatch, 60), maker.run()))
    assert {maker.run()} == ids(maker.client) - before


def test_a_holder_that_wakes_to_find_its_model_given_out_keeps_it(maker, monkeypatch):
    given = []
    made = maker.run(after=lambda: (later(monkeypatch, 60), given.append(maker.run())))
    assert given == [catalog.find_model(maker.service, made, fresh=True).id]


def test_a_key_lasts_a_day_and_is_then_swept(maker, monkeypatch):
    first = maker.run()
    sweep_keys(maker.service.blobs)
    assert maker.run() == first
    later(monkeypatch, LIFETIME_SECONDS + 60)
    assert maker.run() != first
    later(monkeypatch, LIFETIME_SECONDS + 60)
    sweep_keys(maker.service.blobs)
    assert list(maker.service.blobs.keys("idempotency")) == []
