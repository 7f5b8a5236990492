"""A real object store, behind a proxy that fails as S3 and its look-alikes do."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest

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
    proxy.fault = lambda request: lost and "If-None-Match" in request.headers and request.forward() and lost.pop()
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


def test_a_stray_key_hides_no_other_and_is_named_if_the_source_takes_it_in(proxy, client, source, lake):
    for name in "logs/STRAY/x.txt", "z +%41é.csv":
        lake.put(name, SMALL)

    def list_a_stray_key(request):  # SeaweedFS cannot hold one
        query = parse_qs(urlsplit(request.path).query)
        if "list-type" in query and not query.get("start-after", [""])[0].endswith(".csv"):
            status, body, _ = request.forward()
            return status, body.replace(b"STRAY", b"")
        return None

    proxy.fault = list_a_stray_key
    model_id = run(client, "fit", source=f"{source}/**/*.csv")["model_id"]
    assert answer(client.get(f"/v1/models/{model_id}"))["n_samples"] == 6
    assert "two slashes" in problem(client.post("/v1/jobs/fit", json={"source": source}), 422, "invalid_path")["detail"]
