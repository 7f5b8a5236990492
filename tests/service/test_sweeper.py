"""Tags, expiry and the sweeper, on a folder and in a bucket."""

import contextlib
import threading
import time
from dataclasses import replace
from functools import partial

import pytest

from app.errors import NotFound
from app.model.identity import new_id
from app.service import catalog
from app.service.context import open_service
from app.settings import Settings
from app.store.blobs import LocalBlobs, RecordIndex
from app.store.jobs import Job
from app.store.models import Models
from tests.support import ROOT, WINE, Server, answer, problem, wait_until

PAST, FUTURE = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"
FOLDERS = "records", "models", "tags", "expiries"


@pytest.fixture(params=["local", "s3"])
def settings(request, tmp_path):
    return Settings(data_dir=tmp_path, store_url=request.getfixturevalue("bucket") if request.param == "s3" else None)


@pytest.fixture
def service(settings):
    with open_service(settings) as opened:
        yield opened


@pytest.fixture(scope="module")
def make():
    """Gives a new model and its summary."""
    models, model_id = Models(LocalBlobs(ROOT / "tests/samples/store-v1"), 0), "m_06637b77b6b11ab02c72e555"
    model, summary = models.get(model_id), models.summary(model_id)

    def make(expires_at=None, tags=(), model_id=None):
        record = model.record.changed(id=model_id or new_id("m"), expires_at=expires_at)
        return replace(model, record=record, spec=model.spec.model_copy(update={"tags": list(tags)})), summary

    return make


def save(service, made, **options):
    assert catalog.save_model(service, *made, **options)
    return made[0].id


def listed(service, *tags, cursor=None):
    return [overview["id"] for overview in catalog.overviews(service, cursor, tags)]


def stored(service):
    return [key for folder in FOLDERS for key in service.blobs.keys(folder)]


def sweep(service, before=None):
    service.models.remove_expired(service.models.due())
    service.models.remove_leftovers(before or time.time() + 60)


@contextlib.contextmanager
def interrupted(blobs, method, when, interruption):
    """Run the interruption just before the first call of a method of the store's whose arguments satisfy `when`."""
    real, waiting = getattr(blobs, method), [interruption]

    def call(*arguments):
        if waiting and when(*arguments):
            waiting.pop()()
        return real(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blobs, method, call)
        yield
    assert not waiting


def always(*_):
    return True


def test_a_list_has_the_models_with_all_of_its_tags_and_a_deletion_leaves_no_entry(service, make):
    both, one, plain, last = (save(service, make(tags=tags)) for tags in (["a", "é/ ."], ["a"], [], ["é/ .", "a"]))
    assert listed(service, "a") == [last, one, both]
    assert listed(service, "a", "é/ .") == [last, both]
    assert listed(service, "a", cursor=last) == listed(service, "a", cursor=plain) == [one, both]
    assert listed(service, "a", "other") == []
    for model_id in both, one, plain, last:
        catalog.delete_model(service, model_id)
    assert stored(service) == []


def test_a_rare_tag_reads_only_its_own_records_even_beside_a_common_one(tmp_path, make, monkeypatch):
    with open_service(Settings(data_dir=tmp_path)) as service:
        rare = save(service, make(tags=["common", "rare"]))
        common = [save(service, make(tags=["common"])) for _ in range(55)]
        assert listed(service, "common") == [*common[::-1], rare]
        reads, get = [], service.blobs.read
        monkeypatch.setattr(service.blobs, "read", lambda key: reads.append(key) or get(key))
        assert listed(service, "common", "rare") == [rare]
        assert len(reads) == 1


def test_an_expired_model_is_gone_at_once_and_then_swept(service, make):
    lasting = save(service, make(FUTURE, ["a"]))
    kept = stored(service)
    expired = save(service, make(PAST, ["a"]))
    service.models.get(expired)  # so that it is cached
    for use in catalog.find_model, catalog.find_light_model, catalog.delete_model:
        with pytest.raises(NotFound):
            use(service, expired)
    with pytest.raises(NotFound):
        catalog.set_alias(service, "late", expired, always)
    assert listed(service) == listed(service, "a") == [lasting]
    service.models.remove_expired(service.models.due())
    assert stored(service) == kept


def test_an_expired_model_lasts_as_long_as_an_alias_names_it(service, make):
    model_id = save(service, make(PAST))
    service.aliases.move(service.aliases.read("first"), model_id)
    catalog.set_alias(service, "second", model_id, always)
    catalog.delete_alias(service, "first", always)
    sweep(service)
    assert [catalog.find_model(service, name).id for name in (model_id, "second")] == listed(service) * 2
    catalog.delete_alias(service, "second", always)
    with pytest.raises(NotFound):
        catalog.find_model(service, model_id)
    sweep(service)
    assert stored(service) == []


def test_a_model_that_an_alias_is_just_being_moved_to_is_not_swept(service, make):
    model_id = save(service, make(PAST))
    alias = service.aliases.read("raced")
    with interrupted(service.blobs, "swap", always, lambda: service.models.move_alias(alias, model_id)):
        sweep(service)
    assert service.models.summary(catalog.find_model(service, "raced").id)


def test_what_a_kill_leaves_is_swept_once_it_is_old(service, make):
    save(service, make(FUTURE, ["a"]))
    service.blobs.put("models/notes.txt", b"not the service's")
    kept = stored(service)
    service.blobs.delete(RecordIndex(None, "records", "m").key(save(service, make(PAST, ["a", "b"]))))
    left = stored(service)
    sweep(service, before=time.time() - 60)
    assert stored(service) == left != kept
    sweep(service)
    assert stored(service) == kept


def test_a_model_that_is_being_written_is_not_swept_even_if_it_has_expired(service, make):
    with interrupted(service.blobs, "swap", always, lambda: sweep(service, before=time.time() - 60)):
        model_id = save(service, make(PAST))
    assert service.models.summary(model_id)
    service.models.remove_expired(service.models.due())
    assert stored(service) == []


def test_a_move_fails_if_its_model_is_deleted_at_the_last_moment(service, make):
    model_id = save(service, make())
    delete = partial(catalog.delete_model, service, model_id)
    with interrupted(service.blobs, "swap", lambda key, *_: key == "aliases/raced", delete), pytest.raises(NotFound):
        catalog.set_alias(service, "raced", model_id, always)
    assert list(service.aliases.items()) == []


def test_an_import_survives_the_deletion_of_its_id_s_old_files(service, make):
    model_id = save(service, made := make(tags=["a"]))
    with interrupted(service.blobs, "delete", always, lambda: save(service, made, imported=True)):
        catalog.delete_model(service, model_id)
    assert service.models.summary(catalog.find_model(service, model_id).id)
    assert listed(service, "a") == [model_id]


def test_a_model_that_is_finished_during_the_search_is_not_swept(service, make):
    key = RecordIndex(None, "records", "m").key(model_id := save(service, make()))
    record = service.blobs.get(key)
    service.blobs.delete(key)
    with interrupted(
        service.blobs, "listing", lambda folder, *_: folder == "models", lambda: service.blobs.put(key, record)
    ):
        sweep(service)
    assert service.models.summary(model_id)


def test_an_expired_model_s_id_is_free_for_an_import(service, make):
    model_id = save(service, make(PAST, ["old"]))
    save(service, make(model_id=model_id), imported=True)
    assert not catalog.save_model(service, *make(FUTURE, model_id=model_id), imported=True)
    sweep(service)
    assert (listed(service), listed(service, "old")) == ([model_id], [])


def test_the_sweeper_outlives_a_failure_and_deletes_old_keys_and_jobs(settings, monkeypatch):
    monkeypatch.setattr("app.store.idempotency.LIFETIME_SECONDS", -60)
    monkeypatch.setattr("app.store.jobs.LIFETIME_SECONDS", -60)
    failed = threading.Event()

    def fail(_):
        failed.set()
        raise ValueError

    monkeypatch.setattr(Models, "due", fail)
    with open_service(settings.model_copy(update={"sweep_seconds": 0.02})) as service:
        assert failed.wait(60)
        service.blobs.put("idempotency/ab/cd/000000001", b"{}")
        job = Job(id=new_id("j"), kind="transform", created_at=PAST, source="/rows", destination="/scores")
        service.runner.jobs.add(job)
        service.runner.jobs.end(job)
        wait_until(lambda: not any(any(service.blobs.keys(f)) for f in ("idempotency", "jobs", "outcomes", "claims")))


def test_a_running_service_sweeps_and_logs_each_change(tmp_path):
    with Server(tmp_path, PCA_SWEEP_SECONDS=0.1) as server:
        client = server.client
        kept, passing = client.fit(WINE, tags="secret")["id"], client.fit(WINE, ttl_seconds=1)["id"]
        wait_until(lambda: any(entry.get("reason") == "expired" for entry in server.logs))
        problem(client.get(f"/v1/models/{passing}"), 404)
        answer(client.put("/v1/aliases/live", json={"model_id": kept}))
        for path in "/v1/aliases/live", f"/v1/models/{kept}":
            client.delete(path).raise_for_status()
        changes = [entry for entry in server.logs if entry["event"].startswith(("model_", "alias_"))]
        assert [(entry["event"], entry.get("model_id") or entry["previous_model_id"]) for entry in changes] == [
            ("model_created", kept),
            ("model_created", passing),
            ("model_deleted", passing),
            ("alias_moved", kept),
            ("alias_deleted", kept),
            ("model_deleted", kept),
        ]
        assert "secret" not in server.output
    assert not list((tmp_path / "models").iterdir())
