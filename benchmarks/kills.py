"""Kill the service while clients write and its sweeper sweeps; then check all that it confirmed or shows."""

import contextlib
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import httpx

from app.service.context import open_service
from app.settings import Settings
from app.store.models import FOLDERS
from benchmarks.checked import COMPONENTS, Table, connect
from tests.cluster import BUCKET, ObjectStore
from tests.support import Server, answer, assert_close

TTL_SECONDS = 2
BATCH_ROWS = 5


class Writers:
    """What the clients sent, and what they were told. Each fit has an idempotency key, which is also its tag."""

    def __init__(self, count):
        self.tables = [Table(seed, 40, 10 + 20 * seed) for seed in range(count)]
        self.lasting = {}  # each key's writer and, once that is confirmed, its model
        self.passing, self.deleted, self.aliases, self.advances = set(), set(), set(), set()
        self.batches_sent, self.batches_confirmed = [], []
        self._turns = itertools.count()

    def fit(self, client, number, key, **options):
        options |= {"n_components": COMPONENTS, "description": number, "tags": [key, f"writer-{number}"]}
        return client.fit(self.tables[number].csv, headers={"Idempotency-Key": key}, **options)["id"]

    def write(self, server, number, writing):
        kinds = self.keep, self.delete, self.grow, self.let_expire, self.advance, self.name_one_that_expires
        with connect(server) as client, contextlib.suppress(httpx.TransportError):
            for turn in self._turns:
                kinds[turn % len(kinds)](client, number, f"key-{turn}")
                writing.set()

    def keep(self, client, number, key):
        self.lasting[key] = number, None
        self.lasting[key] = number, self.fit(client, number, key)

    def delete(self, client, number, key):
        model_id = self.fit(client, number, key)
        client.delete(f"/v1/models/{model_id}").raise_for_status()
        self.deleted.add(model_id)

    def let_expire(self, client, number, key):
        self.passing.add(self.fit(client, number, key, ttl_seconds=TTL_SECONDS))

    def name_one_that_expires(self, client, number, key):
        move = client.put(f"/v1/aliases/{key}", json={"model_id": self.fit(client, number, key, ttl_seconds=1)})
        if move.status_code != 404:  # it may have expired first, which is the race that is wanted
            self.aliases.add(answer(move)["name"])

    def grow(self, client, _, key):
        """The daily update: append to an alias, and move it unless another writer has."""
        child = answer(client.apply({"id": "growing"}, "append", self.tables[0].rows[:BATCH_ROWS]), 201)
        self.batches_sent.append(key)
        headers = {"If-Match": f'"{child["parents"][0]}"'}
        move = client.put("/v1/aliases/growing", json={"model_id": child["id"]}, headers=headers)
        if move.status_code == 412:
            self.batches_sent.remove(key)
        else:
            answer(move)
            self.batches_confirmed.append(key)

    def advance(self, client, _, key):
        """The same in one step. It is sent again after the kills, and must then count exactly once."""
        self.advances.add(key)
        rows, headers = self.tables[0].rows[:BATCH_ROWS], {"Idempotency-Key": key}
        answer(client.apply({"id": "advancing"}, "append", rows, headers=headers, move_alias=True), 201)

    def is_whole(self, client, model):
        try:
            client.part(model, "export")  # which reads both of its files
            if model["n_samples"] == len((table := self.tables[int(model["description"] or 0)]).rows):
                assert_close(client.scores(model, table.csv), table.scores, 1e-8)
        except AssertionError:
            return False
        return True


def every_model(client, **filters):
    cursor = ""
    while cursor is not None:
        page = answer(client.get("/v1/models", params={"limit": 1000, "cursor": cursor} | filters))
        yield from page["items"]
        cursor = page["next_cursor"]


def kills(folder, count=40, store_url=None, environment=None):
    writers, chance = Writers(4), random.Random(0)
    environment = (environment or {}) | {"PCA_STORE_URL": store_url or "", "PCA_SWEEP_SECONDS": 0.1}
    with open_service(Settings(data_dir=folder, store_url=store_url, sweep_seconds=86_400)) as service:
        with Server(folder, **environment | {"PCA_SWEEP_SECONDS": 86_400}) as server:
            first = server.client.fit(writers.tables[0].csv, n_components=COMPONENTS)
            for name in "growing", "advancing":
                answer(server.client.put(f"/v1/aliases/{name}", json={"model_id": first["id"]}))
        for _ in range(count):
            with Server(folder, **environment) as server, ThreadPoolExecutor(len(writers.tables)) as threads:
                writing = threading.Event()
                running = [threads.submit(writers.write, server, n, writing) for n in range(len(writers.tables))]
                writing.wait(60)
                time.sleep(chance.uniform(0.1, 1 if store_url else 0.4))
                server.kill()
                for writer in running:
                    writer.result()

        time.sleep(TTL_SECONDS + 1)
        service.models.remove_expired(service.models.due())
        leftovers = service.models.remove_leftovers(before=time.time())  # in place of waiting an hour
        with Server(folder, **environment) as server:
            faults, figures = check(server.client, writers, first)
            visible = [model["id"] for model in every_model(server.client)]
        stored = itertools.chain.from_iterable(map(service.blobs.keys, FOLDERS))
        faults["files not swept"] = sum(not any(model_id in key for model_id in visible) for key in stored)
        faults["drafts not swept"] = len(list(folder.glob(".draft-*")))
    figures |= {"kills": count, "unfinished models swept": leftovers}
    return not any(faults.values()), faults | figures


def kills_on_s3(folder, count=40):
    with ObjectStore(folder) as store, mock.patch.dict(os.environ, store.environment):
        for name in [name for name in os.environ if name.startswith("AWS_") and name not in store.environment]:
            del os.environ[name]
        return kills(folder / "unused", count, f"s3://{BUCKET}/kills", store.environment)


def check(client, writers, first):
    """The faults, each of which must be 0, and some figures that show how much was tried."""
    confirmed = {key: model_id for key, (_, model_id) in writers.lasting.items() if model_id}
    lost = set(confirmed.values()) - {model["id"] for model in every_model(client)}
    again = {key: writers.fit(client, number, key) for key, (number, _) in writers.lasting.items()}
    for key in list(writers.advances):
        writers.advance(client, 0, key)
    models = list(every_model(client))
    visible = {model["id"] for model in models}
    tags = [f"writer-{number}" for number in range(len(writers.tables))]
    batches, advances = (
        (answer(client.get(f"/v1/models/{name}"))["n_samples"] - first["n_samples"]) // BATCH_ROWS
        for name in ("growing", "advancing")
    )
    return {
        "confirmed but lost": len(lost),
        "visible but not whole": sum(not writers.is_whole(client, model) for model in models),
        "deleted but back": len(writers.deleted & visible),
        "expired but visible": len(writers.passing & visible),
        "aliases broken": sum(not client.get(f"/v1/models/{name}").is_success for name in writers.aliases),
        "retries with another model": sum(again[key] != model_id for key, model_id in confirmed.items()),
        "keys without exactly one model": sum(sum(key in model["tags"] for model in models) != 1 for key in again),
        "tags with a wrong list": sum(
            list(every_model(client, tag=tag)) != [model for model in models if tag in model["tags"]] for tag in tags
        ),
        "batches lost": max(len(writers.batches_confirmed) - batches, 0),
        "batches counted twice": max(batches - len(writers.batches_sent), 0),
        "one-step appends lost or counted twice": abs(advances - len(writers.advances)),
    }, {
        "one-step appends": advances,
        "lasting fits confirmed": len(confirmed),
        "fits retried after a kill": len(again) - len(confirmed),
        "deletions confirmed": len(writers.deleted),
        "expiries": len(writers.passing),
        "expired models kept by an alias": len(writers.aliases),
        "conditional moves confirmed": len(writers.batches_confirmed),
    }
