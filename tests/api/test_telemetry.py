"""Request ids, timings, logs and metrics, from one process and from several."""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.service.failures import explained
from tests.support import WINE, Client, Server, answer, problem, wait_until

ROWS = [[1, 2], [2, 1], [3, 5], [4, 3]]
KEEP = httpx.Limits(keepalive_expiry=None)
TRANSFORM = {"method": "POST", "route": "/v1/models/{model}/transform"}


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(s.value for family in families for s in family.samples if s.name == name and s.labels == labels)


def test_the_callers_request_id_comes_back_and_is_logged(server, client):
    identifier = 'trace "7" \\'
    response = client.get("/v1/models/none", headers={"x-request-id": identifier})
    assert response.headers["x-request-id"] == problem(response, 404)["request_id"] == identifier
    [entry] = wait_until(lambda: [entry for entry in server.logs if entry["request_id"] == identifier])
    assert (entry["event"], entry["route"], entry["status"]) == ("request", "/v1/models/{model}", 404)


def test_a_request_without_a_usable_id_gets_one_of_its_own(client):
    given = [{}, {}, {"x-request-id": "x" * 201}, {"x-request-id": b"\xff"}]
    identifiers = {client.get("/health/live", headers=headers).headers["x-request-id"] for headers in given}
    assert len(identifiers) == len(given)
    assert all(re.fullmatch("[0-9a-f]{32}", identifier) for identifier in identifiers)


def test_server_timing_names_the_stages_that_a_request_went_through(client):
    def stages(response):
        return [re.fullmatch(r"(\w+);dur=[\d.]+", stage)[1] for stage in response.headers["server-timing"].split(", ")]

    assert stages(client.try_fit(WINE)) == ["receive", "queue", "total"]
    assert stages(client.apply(client.fit(ROWS), "transform", ROWS[:1])) == ["receive", "total"]
    assert "queue" in stages(client.apply(client.fit(ROWS), "transform", ROWS[:1], missing="estimate"))
    assert "queue" in stages(client.apply(client.fit(ROWS, missing="estimate"), "transform", [[1, None]]))
    assert stages(client.get("/nowhere")) == ["total"]


def test_logs_and_metrics_hold_none_of_the_users_data(server, client):
    table = "private_a,private_b,private_label\n1,2,private\n2,1,private\n3,5,private\n"
    model = client.fit(table, description="private")
    client.put("/v1/aliases/private", json={"model_id": model["id"]})
    client.scores({"id": "private"}, table)
    client.delete("/v1/aliases/private")
    problem(client.try_fit(table.replace("5", "private")), 422)
    problem(client.get("/private?private=private"), 404)
    problem(client.request("PATCH", "/v1/models/private"), 405)
    problem(client.try_fit("--b\r\nprivate \r\n", media_type="multipart/form-data; boundary=b"), 422)
    assert not re.search(f"private|{model['id']}", client.get("/metrics").text)
    for entry in server.logs:  # an audit line, which has a key, names the model and the alias that changed
        assert "private" not in json.dumps(entry | {"alias": None} if "key" in entry else entry)
    assert all({"time", "level", "event", "request_id"} <= set(entry) for entry in server.logs)


def test_a_failure_is_logged_by_its_place_and_never_by_its_message(capfd):
    with pytest.raises(ValueError, match="private") as caught:
        float("private")
    error, logged = explained(caught.value), capfd.readouterr().out
    assert error.code == "internal_error"
    assert "ValueError" in logged
    assert "test_telemetry.py" in logged
    assert "private" not in logged + error.detail


def test_a_librarys_warning_is_logged_the_same_way():
    script = "import warnings, app.logs; app.logs.JsonHandler(); warnings.warn('private', RuntimeWarning)"
    output = subprocess.check_output([sys.executable, "-c", script], stderr=subprocess.STDOUT, text=True)
    assert json.loads(output)["error"] == "RuntimeWarning"
    assert "private" not in output


def test_requests_are_counted_by_route_and_status(client):
    def counts():
        by_status = [metric(client, "pca_requests_total", **TRANSFORM, status=status) for status in ("200", "404")]
        return *by_status, metric(client, "pca_request_seconds_count", **TRANSFORM)

    model, before = client.fit(ROWS), counts()
    for target in model, model, {"id": "none"}:
        client.apply(target, "transform", ROWS)
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [2, 1, 3]


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """Two clients of one server, connected to different workers."""

    def started():
        return [int(pid) for pid in re.findall(r"Started server process \[(\d+)\]", server.output)]

    with Server(tmp_path_factory.mktemp("workers"), "--workers", 2) as server, ExitStack() as stack:
        wait_until(lambda: server.output.count("startup complete") == 2)
        clients = []
        for pid in started():
            os.kill(pid, signal.SIGSTOP)  # so that the other one accepts
            clients.append(stack.enter_context(Client(base_url=server.url, timeout=60, trust_env=False, limits=KEEP)))
            clients[-1].get("/health/live")
            os.kill(pid, signal.SIGCONT)
        yield clients


def test_any_worker_reports_the_requests_of_them_all(workers):
    model = workers[0].fit(ROWS)
    for client in workers * 3:
        client.apply(model, "reconstruct", ROWS)
    labels = {"method": "POST", "route": "/v1/models/{model}/reconstruct", "status": "200"}
    for client in workers:
        wait_until(lambda client=client: metric(client, "pca_requests_total", **labels) == 6)


def test_a_moved_alias_and_a_deletion_reach_a_worker_that_has_cached_them(workers):
    one, other = workers
    old, new = one.fit(ROWS), one.fit(ROWS)
    for model in old, new:
        answer(one.put("/v1/aliases/live", json={"model_id": model["id"]}))
        wait_until(
            lambda model=model: answer(other.apply({"id": "live"}, "transform", ROWS))["model_id"] == model["id"]
        )
    other.scores(old, ROWS)
    assert one.delete(f"/v1/models/{old['id']}").status_code == 204
    wait_until(lambda: other.apply(old, "transform", ROWS).status_code == 404)


@pytest.mark.parametrize(
    ("traceparent", "logged"),
    [
        (f"00-{'a1' * 16}-{'b2' * 8}-01", "a1" * 16),
        (f"01-{'a1' * 16}-{'b2' * 8}-01-more", "a1" * 16),
        (f"00-{'0' * 32}-{'b2' * 8}-01", None),
        ("private", None),
    ],
)
def test_a_log_line_carries_the_trace_id_of_a_valid_traceparent(server, client, traceparent, logged):
    identifier = client.get("/health/live", headers={"traceparent": traceparent}).headers["x-request-id"]
    [entry] = wait_until(lambda: [entry for entry in server.logs if entry["request_id"] == identifier])
    assert entry.get("trace_id") == logged


def test_a_change_is_logged_with_the_fingerprint_of_its_key_even_from_a_job(tmp_path):
    def changes():
        return [entry["key"] for entry in server.logs if entry["event"] == "model_created"]

    (lake := tmp_path / "lake").mkdir()
    (lake / "wine.csv").write_bytes(WINE)
    with Server(tmp_path / "data", PCA_API_KEYS="first,second", PCA_JOB_ROOTS=lake) as server:
        server.client.fit(ROWS, headers={"authorization": "Bearer first"})
        server.client.post("/v1/jobs/fit", json={"source": str(lake)}, headers={"authorization": "Bearer second"})
        wait_until(lambda: len(changes()) == 2)
        assert changes() == [hashlib.sha256(key).hexdigest()[:8] for key in (b"first", b"second")]
