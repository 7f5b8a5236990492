"""The local store: its format, and what damage, kills and races do to it."""

import errno
import fcntl
import hashlib
import io
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest

from app.errors import Unavailable
from app.model.identity import new_id
from app.store import joblib_files
from app.store.blobs import LocalBlobs, RecordIndex
from app.store.cache import Cache
from app.store.models import Models
from tests.support import ROOT, WINE, WINE_COLUMNS, WINE_ROWS, Server, answer, assert_close, oracle, problem

ROWS = [[1, 2], [2, 1], [3, 5], [4, 3]]
TALL, WIDE = "m_06637b77b6b11ab02c72e555", "m_06637b77ba3865eda4e98faa"  # in the sample


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(ROOT / "tests" / "samples" / "store-v1", tmp_path_factory.mktemp("store") / "data")


@pytest.fixture(scope="module")
def stored(folder):
    """A server on a copy of the sample. It caches no model, so each request meets the files as they are."""
    with Server(folder, PCA_CACHE_BYTES=0) as server:
        yield server


def record_of(folder, model):
    return folder / RecordIndex(None, "records", "m").key(model["id"])


def listed(client):
    return [model["id"] for model in answer(client.get("/v1/models"))["items"]]


def test_a_store_of_format_1_opens_whole(stored):
    client = stored.client
    assert listed(client)[-2:] == [WIDE, TALL]
    assert answer(client.get("/v1/aliases"))["items"] == [{"name": "wine", "model_id": TALL}]
    model = answer(client.get("/v1/models/wine"))
    assert (model["columns"], model["label_columns"], model["na_values"]) == (WINE_COLUMNS, ["cultivar"], ["-200"])
    assert (model["description"], model["warnings"][0]["code"]) == ("The first 100 wines", "label_columns")


@pytest.mark.parametrize(
    ("model_id", "count", "options"), [(TALL, 100, {}), (WIDE, 8, {"scaling": "pareto", "whiten": True})]
)
def test_models_of_format_1_give_their_scores_and_take_more_rows(stored, model_id, count, options):
    client, model = stored.client, {"id": model_id}
    assert_close(client.scores(model, WINE_ROWS[:count]), oracle(WINE_ROWS[:count], n_components=3, **options)[1])
    grown = answer(client.apply(model, "append", WINE_ROWS[count:]), 201)
    assert_close(client.scores(grown, WINE_ROWS), oracle(WINE_ROWS, n_components=3, **options)[1])


def test_joblib_files_hold_only_arrays_and_builtins(stored, folder):
    scalars = str, int, float, bool, type(None)

    def is_plain(value):
        if type(value) is dict:
            return all(map(is_plain, [*value, *value.values()]))
        if type(value) is np.ndarray:
            return value.dtype == np.float64
        return all(map(is_plain, value)) if type(value) in (list, tuple) else type(value) in scalars

    client, gaps = stored.client, "a,b,c\n1,2,7\n2,NA,7\n3,5,7\n4,1,7\n"
    models = [client.fit(WINE, selection="kaiser"), client.fit(WINE_ROWS[:5], whiten=True)]
    models += [client.fit(gaps, missing=missing) for missing in ("drop", "mean")]
    models.append(answer(client.apply(models[-1], "append", gaps), 201))
    models.append(
        answer(client.post("/v1/models/merge", json={"models": [model["id"] for model in models[2::2]]}), 201)
    )
    for model in models:
        parts = [joblib.load(path) for path in (folder / "models" / model["id"]).iterdir()]
        assert [part["format_version"] for part in parts] == [3, 3]
        assert is_plain(parts)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_bit, os.remove, lambda path: os.truncate(path, 100)])
@pytest.mark.parametrize(("part", "action"), [("model", "transform"), ("summary", "append")])
def test_a_damaged_file_is_named_and_its_model_can_be_deleted(stored, folder, damage, part, action):
    client, model = stored.client, stored.client.fit(ROWS)
    damage(*(folder / "models" / model["id"]).glob(f"{part}-*"))
    assert model["id"] in problem(client.apply(model, action, ROWS), 500, "damaged_model")["detail"]
    assert client.delete(f"/v1/models/{model['id']}").status_code == 204
    assert not (folder / "models" / model["id"]).exists()


@pytest.mark.parametrize("wrapped", [lambda code: code, lambda code: np.array([code], object)])
def test_a_file_that_names_code_is_refused_even_if_its_hash_matches(stored, folder, tmp_path, wrapped):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    model, content = stored.client.fit(ROWS), joblib_files.dump({"mean": wrapped(MakesAFolder())})
    record = json.loads(record_of(folder, model).read_bytes())
    digest = record["sha256"]["model"] = hashlib.sha256(content).hexdigest()
    (folder / "models" / model["id"] / f"model-{digest[:16]}.joblib").write_bytes(content)
    record_of(folder, model).write_text(json.dumps(record))
    problem(stored.client.apply(model, "transform", ROWS), 500, "damaged_model")
    assert not (tmp_path / "unpickled").exists()


def test_the_loader_reads_what_joblib_does():
    matrix = np.arange(12.0).reshape(3, 4)
    arrays = [matrix, matrix.T, matrix[:, ::2], matrix[:0], matrix.astype(">f4"), matrix > 5, np.array(7), matrix]
    made = joblib_files.dump({"arrays": arrays, "plain": ["é" * 70_000, None, (True, 2**70), np.float64(0.5)]})
    for content in made, *map(Path.read_bytes, (ROOT / "tests" / "samples").rglob("*.joblib")):
        np.testing.assert_equal(joblib_files.load(content), joblib.load(io.BytesIO(content)))


@pytest.mark.parametrize("value", [np.array([1], object), np.zeros(2, "f8,O"), np.zeros(2, "M8[s]"), Path("a")])
def test_the_loader_refuses_other_objects(value):
    with pytest.raises(ValueError, match="plain values"):
        joblib_files.load(joblib_files.dump({"value": value}))


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "damaged_model"),
        (b"\xff[", "damaged_model"),
        (b"[]", "damaged_model"),
        (b'{"format_version": 1, "overview": {}}', "damaged_model"),
        (b'{"format_version": 99}', "newer_format"),
    ],
)
def test_a_record_that_cannot_be_read_hides_no_other_model(stored, folder, content, code):
    client, before = stored.client, listed(stored.client)
    model = client.fit(ROWS)
    record_of(folder, model).write_bytes(content)
    assert listed(client) == before
    assert any(entry["event"] == code and entry.get("model_id") == model["id"] for entry in stored.logs)
    assert model["id"] in problem(client.get(f"/v1/models/{model['id']}"), 500, code)["detail"]
    assert client.delete(f"/v1/models/{model['id']}").status_code == 204


def test_files_without_a_record_are_no_model(stored, folder):
    model = stored.client.fit(ROWS)
    record = record_of(folder, model)
    record.rename(record.with_suffix(".json~"))
    assert model["id"] not in listed(stored.client)
    problem(stored.client.apply(model, "transform", ROWS), 404)


def test_while_the_data_folder_is_away_the_service_says_so_and_then_recovers(stored, folder):
    client = stored.client
    away = folder.rename(folder.with_name("away"))
    try:
        responses = [client.get(path) for path in ("/health/ready", "/v1/models", f"/v1/models/{TALL}")]
        for response in *responses, client.try_fit(ROWS), client.delete(f"/v1/models/{WIDE}"):
            problem(response, 503, "store_away")
        answer(client.get("/health/live"))
    finally:
        away.rename(folder)
    answer(client.get("/health/ready"))


def test_a_data_folder_is_private_and_must_be_a_folder(tmp_path):
    LocalBlobs(tmp_path / "new")
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o700
    (tmp_path / "file").touch(0o777)
    with pytest.raises(Unavailable, match="PCA_DATA_DIR"):
        LocalBlobs(tmp_path / "file")


def test_old_drafts_are_removed_and_those_that_may_be_in_use_are_spared(tmp_path):
    for name, age in (".draft-old", 7200), (".draft-new", 0), ("other", 7200):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    LocalBlobs(tmp_path).remove_debris(before=time.time() - 3600)
    assert {path.name for path in tmp_path.iterdir()} == {".draft-new", "other"}


@pytest.mark.parametrize("is_supported", [True, False])
def test_where_fsync_leaves_the_drive_s_cache_alone_a_write_empties_it(tmp_path, monkeypatch, is_supported):
    flushed = []

    def flush(descriptor, command=None):
        if command and not is_supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")
        flushed.append((os.fstat(descriptor).st_ino, command))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", flush)
    monkeypatch.setattr(os, "fsync", flush)
    LocalBlobs(tmp_path).put("a/b", b"content")
    file, folder, root = (path.stat().st_ino for path in (tmp_path / "a/b", tmp_path / "a", tmp_path))
    full = 51 if is_supported else None
    assert flushed == [(file, full), (folder, None), (root, full)]


def test_a_write_survives_deletions_that_prune_its_folders(tmp_path):
    blobs = LocalBlobs(tmp_path)

    def churn(name):
        key = f"records/a/b/{name}"
        for _ in range(50):
            assert blobs.swap(key, b"content", None)
            assert blobs.get(key) == b"content"
            blobs.delete(key)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, "wxyz"))
    assert not list(blobs.keys("records"))


def test_ids_sort_by_time_and_are_listed_newest_first_across_folders(tmp_path):
    made = [new_id("m") for _ in range(1000)]
    assert made == sorted(set(made))
    blobs = LocalBlobs(tmp_path)
    index, ids = RecordIndex(blobs, "records", "m"), [f"m_{16**power:024x}" for power in range(23, 11, -1)]
    for identifier in ids:
        blobs.put(index.key(identifier), b"{}")
    assert list(index.ids(None)) == ids
    assert all(list(index.ids(cursor)) == ids[place + 1 :] for place, cursor in enumerate(ids))


def test_the_cache_drops_what_was_used_longest_ago_to_stay_within_its_bound():
    cache = Cache(10)
    for key, size in ("a", 4), ("b", 4), ("a", 4), ("c", 4), ("huge", 11):
        cache.put(key, key, size=size, checked=time.monotonic())
    assert [cache.stale(key) for key in ("a", "b", "c", "huge")] == ["a", None, "c", None]


def test_the_cache_trusts_neither_an_old_check_nor_one_from_before_a_change():
    cache, began = Cache(10), time.monotonic()
    cache.put("old", 1, size=1, checked=began - 1)
    assert cache.fresh("old") is None
    cache.forget("raced")
    cache.put("raced", 1, size=1, checked=began)
    assert cache.fresh("raced") is None


@pytest.mark.parametrize(("cache_bytes", "is_kept"), [(10_000, False), (20_000, True)])
def test_models_are_kept_in_memory_only_as_far_as_the_cache_allows(folder, cache_bytes, is_kept):
    models = Models(LocalBlobs(folder), cache_bytes)
    tall = models.get(TALL)
    models.get(WIDE)
    assert (models.get(TALL) is tall) == is_kept
