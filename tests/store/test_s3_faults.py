"""A real object store, behind a proxy that fails as S3 and its look-alikes do."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.errors import Unavailable
from app.store import s3
from app.store.s3 import S3Blobs
from tests.cluster import BUCKET, FaultyProxy
from tests.jobs_support import outcome, run, start, watch
from tests.support import WINE, Server, answer, problem, wait_until

SMALL = b"a,b\n1,2\n2,1\n3,5\n"


@pytest.fixture(scope="module")
def running(object_store, tmp_path_factory):
    settings = {"PCA_STORE_URL": f"s3://{BUCKET}/faults/store", "PCA_JOB_ROOTS": f"s3://{BUCKET}/faults/rows"}
    with (
        FaultyProxy(object_store) as proxy,
        Server(tmp_path_factory.mktemp("unused"), **proxy.environment, **settings) as server,
    ):
        yield proxy, server


@pytest.fixture
def proxy(running):
    yield running[0]
    running[0].fault = lambda request: None


@pytest.fixture
def client(running):
    wait_until(lambda: running[1].client.get("/health/ready").is_success)
    return running[1].client


@pytest.fixture
def source(tmp_path):
    return f"s3://{BUCKET}/faults/rows/{tmp_path.name}"


@pytest.fixture
def lake(bucket, source):
    """The source's folder, reached without the proxy."""
    blobs = S3Blobs(source, instance_role=False)
    blobs.put("a.csv", SMALL)
    return blobs


def error(code):
    return f"<Error><Code>{code}</Code></Error>".encode()


def is_read_of_rows(request):
    return request.command == "GET" and "Range" in request.headers


def test_a_conditional_put_that_meets_a_conflict_is_tried_again(proxy, client):
    conflicts = [(409, error("ConditionalRequestConflict"))] * 2
    proxy.fault = lambda request: conflicts and "If-None-Match" in request.headers and conflicts.pop()
    model = client.fit(WINE)
    assert not conflicts
    assert answer(client.get(f"/v1/models/{model['id']}")) == model
    proxy.fault = lambda request: "If-None-Match" in request.headers and (409, error("ConditionalRequestConflict"))
    problem(client.try_fit(WINE), 503, "store_busy")


def test_a_conditional_put_whose_answer_was_lost_counts_as_made(proxy, client):
    export = client.part(model := client.fit(WINE), "export")
    client.delete(f"/v1/models/{model['id']}").raise_for_status()
    lost = [(500, error("InternalError"))]
    proxy.fault = lambda request: lost and "If-Match" in request.headers and request.forward() and lost.pop()
    assert answer(client.post("/v1/models/import", json=export), 201) == model
    assert not lost


def test_a_process_sends_one_conditional_put_of_a_key_at_a_time(proxy, client):
    under_way, crowds = [], []

    def hold(request):
        if "If-None-Match" in request.headers:
            under_way.append(request.path)
            time.sleep(0.1)
            crowds.append(under_way.count(request.path))
            under_way.remove(request.path)

    proxy.fault = hold
    with ThreadPoolExecutor(4) as pool:
        made = set(pool.map(lambda _: client.fit(WINE, headers={"Idempotency-Key": "crowded"})["id"], range(4)))
    assert (len(made), max(crowds)) == (1, 1)


def test_a_store_without_delete_objects_is_enough(proxy, client):
    proxy.fault = lambda request: request.command == "POST" and (501, error("NotImplemented"))
    model = client.fit(WINE)
    answer(client.put("/v1/aliases/plain", json={"model_id": model["id"]}))
    for path in "/v1/aliases/plain", f"/v1/models/{model['id']}":
        assert client.delete(path).status_code == 204


@pytest.mark.parametrize(
    ("fault", "cause"),
    [((403, error("AccessDenied")), "denied access"), ((301, error("PermanentRedirect")), "AWS_REGION")],
)
def test_a_refusal_names_its_cause(proxy, client, source, lake, fault, cause):
    proxy.fault = lambda request: is_read_of_rows(request) and fault
    problems = [outcome(client, start(client, "fit", source=source))["error"]]
    proxy.fault = lambda request: fault
    problems.append(problem(client.post("/v1/jobs/fit", json={"source": source}), 422, "invalid_path"))
    problems += [problem(client.get(path), 503, "store_away") for path in ("/v1/models", "/v1/aliases/any")]
    assert all(cause in found["detail"] and "Try again" not in found["detail"] for found in problems), problems


@pytest.mark.parametrize("change", ["changed", "was deleted"])
def test_a_source_that_changes_during_a_job_fails_it(proxy, client, source, lake, change):
    reads = itertools.count()

    def change_after_the_first_read(request):
        if is_read_of_rows(request) and next(reads) == 1:
            lake.put("a.csv", SMALL.replace(b"5", b"6")) if change == "changed" else lake.delete("a.csv")

    proxy.fault = change_after_the_first_read
    found = outcome(client, start(client, "fit", source=source))["error"]
    assert found["code"] == "file_changed"
    assert found["detail"].startswith(f"{source}/a.csv: It {change} while the job ran")


def test_a_job_outlasts_a_slow_read_and_spells_of_slow_down(proxy, client, source, lake):
    slow, refusals = [3.3], {"read": 5, "save": 5}  # a request gives up after three tries

    def fault(request):
        step = "read" if is_read_of_rows(request) else "save" if "/records/" in request.path else None
        if refusals.get(step):
            refusals[step] -= 1
            return 503, error("SlowDown")
        return time.sleep(slow.pop()) if step == "read" and slow else None

    proxy.fault = fault
    run(client, "fit", source=source)
    assert (slow, refusals) == ([], {"read": 0, "save": 0})


def test_a_job_that_waits_for_the_store_can_be_cancelled(running, proxy, client, source, lake):
    proxy.fault = lambda request: is_read_of_rows(request) and (503, error("SlowDown"))
    job = start(client, "fit", source=source)
    watch(client, job, lambda now: now["status"] == "running")
    answer(client.post(f"/v1/jobs/{job['id']}/cancel"))
    assert wait_until(lambda: any(entry.get("job_id") == job["id"] for entry in running[1].logs), 30)


def test_a_key_that_cannot_be_listed_is_refused(proxy, client, source, lake):
    lake.put("logs/STRAY/x.txt", SMALL)

    def list_a_stray_key(request):  # SeaweedFS cannot hold one
        if "list-type" in request.path:
            status, body, _ = request.forward()
            return status, body.replace(b"STRAY", b"")
        return None

    proxy.fault = list_a_stray_key
    assert "two slashes" in problem(client.post("/v1/jobs/fit", json={"source": source}), 422, "invalid_path")["detail"]


def point(client, name, model):
    return client.put(f"/v1/aliases/{name}", json={"model_id": model["id"]})


@pytest.mark.parametrize("meanwhile", ["moved", "moved back", "deleted", "its model deleted"])
def test_a_put_that_arrives_after_its_request_failed_undoes_nothing(proxy, client, meanwhile):
    name, (old, late, new) = meanwhile.replace(" ", "-"), (client.fit(WINE) for _ in range(3))
    answer(point(client, name, old))
    release, statuses = threading.Event(), []

    def delay(request):
        if request.command == "PUT" and request.path.endswith(name) and late["id"].encode() in request.body:
            release.wait(60)
            statuses.append(request.forward()[0])
            return 500, error("InternalError")
        return None

    proxy.fault = delay
    problem(point(client, name, late), 503, "store_away")
    wait_until(lambda: client.get("/health/ready").is_success)
    if meanwhile.startswith("moved"):
        answer(point(client, name, new if meanwhile == "moved" else old))
    else:
        client.delete(
            f"/v1/aliases/{name}" if meanwhile == "deleted" else f"/v1/models/{late['id']}"
        ).raise_for_status()
    before = client.get(f"/v1/aliases/{name}").headers.get("etag")
    release.set()
    assert wait_until(lambda: statuses) == [412]
    assert client.get(f"/v1/aliases/{name}").headers.get("etag") == before


def test_a_store_that_allows_one_write_a_second_to_a_key_is_waited_for(running, proxy, client):
    written, logged = {}, len(running[1].logs)

    def throttle(request):
        if request.command == "PUT":
            if time.monotonic() < written.get(request.path, 0) + 1:
                return 429, error("TooManyRequests")
            written[request.path] = time.monotonic()
        return None

    proxy.fault = throttle
    model = client.fit(WINE, headers={"Idempotency-Key": "throttled"})
    for _ in range(2):
        answer(point(client, "throttled", model))
    assert "store_away" not in {entry["event"] for entry in running[1].logs[logged:]}


@pytest.mark.parametrize("header", ["If-None-Match", "If-Match"])
def test_a_store_that_ignores_a_condition_is_refused_at_the_start_or_once_it_answers(
    proxy, bucket, monkeypatch, header
):
    def drop(request):
        return (200, b"", {"ETag": '"1"'}) if header in request.headers else None

    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.environment["AWS_ENDPOINT_URL"])
    monkeypatch.setattr(s3, "_store", s3._store.__wrapped__)  # whose cache has another endpoint
    proxy.fault = lambda request: (403, error("AccessDenied"))
    (later := S3Blobs(bucket, instance_role=False)).check_at_start()
    proxy.fault = drop
    for use in S3Blobs(bucket, instance_role=False).check_at_start, later.check, lambda: later.swap("a", b"b", None):
        with pytest.raises(Unavailable, match=f"ignores {header}"):
            use()


def test_a_job_killed_while_it_publishes_leaves_no_readable_result_and_can_be_run_again(
    running, proxy, client, source, lake, tmp_path
):
    lake.put("b.csv", SMALL)
    request = {"model": client.fit(SMALL)["id"], "source": f"{source}/*.csv", "destination": f"{source}/out"}
    settings = {"PCA_STORE_URL": f"s3://{BUCKET}/faults/store", "PCA_JOB_ROOTS": source, "PCA_JOB_TIMEOUT_SECONDS": 2}
    with Server(tmp_path, **proxy.environment, **settings) as doomed:
        proxy.fault = lambda request: request.command == "DELETE" and ".staged" in request.path and doomed.kill()
        job = start(doomed.client, "transform", **request)
        assert outcome(client, job)["error"]["code"] == "job_lost"
    proxy.fault = lambda request: None
    left = [key for key in lake.keys("out") if key.endswith((".parquet", "_SUCCESS"))]
    assert left[0] == f"out/INCOMPLETE-{job['id']}.parquet"
    assert "out/_SUCCESS" not in left
    job = run(client, "transform", **request)
    assert list(lake.keys("out")) == ["out/_SUCCESS", *(f"out/part-{n:08}-{job['id']}.parquet" for n in range(2))]


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize("lands", [False, True])
def test_an_append_that_fails_while_it_moves_its_alias_counts_once_when_sent_again(proxy, client, lands, others):
    alias, key = {"id": f"cut-{lands:d}-{others}"}, {"Idempotency-Key": f"cut-{lands}-{others}"}
    answer(point(client, alias["id"], client.fit(SMALL)))

    def fail(request):
        if request.command == "PUT" and request.path.endswith(alias["id"]):
            if lands:
                request.forward()
            return 403, error("AccessDenied")
        return None

    proxy.fault = fail
    problem(client.apply(alias, "append", SMALL, headers=key, move_alias=True), 503)
    proxy.fault = lambda request: None
    for headers in [None] * others + [key, key]:
        answer(client.apply(alias, "append", SMALL, headers=headers, move_alias=True), 201)
    assert answer(client.get(f"/v1/models/{alias['id']}"))["n_samples"] == 3 * (2 + others)
