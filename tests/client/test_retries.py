"""Retries, through a proxy that loses answers, and against a server that is full."""

import contextlib
import http.client
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from pca_client import Client, PCAError

from tests.support import WINE, WINE_ROWS, Server, answer, wait_until


class Relay(BaseHTTPRequestHandler):
    """Passes each request on. While there are faults left, the next one takes the place of the answer."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = self.server.target.request(self.command, self.path, content=body, headers=dict(self.headers))
        if self.server.faults and not (self.command == "GET" and "/aliases/" in self.path):
            self.server.faults.pop(0)(self)
        else:
            self.reply(
                response.status_code, response.headers["content-type"] if response.content else "", response.content
            )

    def reply(self, status, media_type, body):
        self.send_response_only(status)
        self.send_header("Content-Type", media_type)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = relay


def hang_up(relay):
    relay.close_connection = True


def bad_gateway(relay):
    relay.reply(502, "text/html", b"<h1>Bad Gateway</h1>")


def too_many(relay):
    relay.reply(429, "text/plain", b"Slow down")


def still_running(relay):
    body = b'{"code": "request_in_progress", "detail": "Wait.", "errors": [], "request_id": "1"}'
    relay.reply(409, "application/problem+json", body)


@pytest.fixture
def faults():
    return []


@pytest.fixture
def flaky(client, faults):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.target, proxy.faults = client, faults
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            with Client(f"http://127.0.0.1:{proxy.server_port}", retries=2) as through:
                yield through
        finally:
            proxy.shutdown()


def test_a_fit_whose_answers_are_lost_makes_one_model(flaky, faults, client, tmp_path):
    (path := tmp_path / "wine.csv").write_bytes(WINE)
    faults += [hang_up, bad_gateway, still_running]  # waiting for the first attempt uses up no retry
    model = flaky.fit(path, tags=(tag := uuid.uuid4().hex), label_columns="cultivar")
    faults += [hang_up, too_many]
    child = model.append(path)
    assert [item["id"] for item in answer(client.get("/v1/models", params={"tag": tag}))["items"]] == [
        child.id,
        model.id,
    ]
    assert (child.n_samples, faults) == (356, [])


@pytest.mark.parametrize(("fault", "error"), [(hang_up, httpx.RemoteProtocolError), (bad_gateway, PCAError)])
def test_retries_run_out(flaky, faults, fault, error):
    faults += [fault] * 4
    with pytest.raises(error):
        flaky.aliases()
    assert len(faults) == 1


def test_a_change_whose_answer_is_lost_is_not_reported_as_refused(flaky, faults):
    one, two = flaky.fit(WINE_ROWS), flaky.fit(WINE_ROWS)
    for change, expected in (
        (lambda: flaky.set_alias("lost", one, if_new=True), one.id),
        (lambda: flaky.set_alias("lost", two, if_match=one), two.id),
        (one.delete, two.id),
        (lambda: flaky.delete_alias("lost", if_match=two), None),
    ):
        faults += [hang_up]
        change()
        assert flaky.aliases().get("lost") == expected


def test_a_move_of_unknown_outcome_is_no_412(flaky, faults, remote):
    one, two = flaky.fit(WINE_ROWS), flaky.fit(WINE_ROWS)
    faults += [lambda relay: remote.set_alias("overtaken", two, if_match=one)]
    with pytest.raises(httpx.RemoteProtocolError):
        flaky.set_alias("overtaken", one, if_new=True)


def test_a_move_that_others_have_built_on_succeeded(flaky, faults, remote):
    remote.set_alias("source", one := flaky.fit(WINE_ROWS))
    faults += [lambda relay: remote.set_alias("built-on", one.append(WINE_ROWS), if_match=one)]
    flaky.set_alias("built-on", "source", if_new=True)
    assert remote.model("built-on").parents == [one.id]


def test_a_deletion_that_is_sent_again_spares_what_another_writer_has_set(flaky, faults, remote):
    one, two = flaky.fit(WINE_ROWS), flaky.fit(WINE_ROWS)
    remote.set_alias("reused", one)
    faults += [lambda relay: remote.set_alias("reused", two, if_new=True)]
    flaky.delete_alias("reused")
    assert remote.aliases()["reused"] == two.id


def test_a_fit_waits_out_a_full_server(tmp_path):
    def holding_a_place(server):
        upload = http.client.HTTPConnection("127.0.0.1", server.port)
        upload.request("POST", "/v1/models", b"a,b\n", {"Content-Length": "10000000"})
        return contextlib.closing(upload)

    def refusals(server):
        return server.output.count('"status":503')

    with (
        Server(tmp_path, PCA_MAX_ACTIVE=1, PCA_MAX_QUEUE=1) as server,
        Client(server.url) as client,
        ThreadPoolExecutor() as pool,
    ):
        with holding_a_place(server), holding_a_place(server):
            wait_until(lambda: "\npca_heavy_requests 2.0\n" in server.client.get("/metrics").text)
            fit = pool.submit(client.fit, WINE_ROWS)
            wait_until(lambda: refusals(server))
        assert fit.result().n_samples == 178
