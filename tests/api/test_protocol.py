"""HTTP on the wire: offers to upgrade, 100-continue, deadlines, and large bodies that bypass the parser."""

import http.client
import io
import json
import socket
import time

import numpy as np
import pytest

from tests.support import WINE, Server, assert_close, oracle

LIVE = b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n"
OFFER = b"Connection: Upgrade, HTTP2-Settings%b\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def head(length, more=b"", path=b"/v1/models"):
    return b"POST %b HTTP/1.1\r\nHost: localhost\r\n%bContent-Length: %d\r\n\r\n" % (path, more, length)


def answers(link, count):
    """Each one's status, headers and body."""
    with link.makefile("rb") as file:
        for _ in range(count):
            status, headers = int(file.readline().split()[1]), http.client.parse_headers(file)
            yield status, headers, file.read(int(headers.get("content-length", 0)))


def npy(count):
    rows, file = np.random.default_rng(0).normal(size=(count, 4)), io.BytesIO()
    np.save(file, rows)
    return rows, file.getvalue()


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("protocol"), PCA_BODY_TIMEOUT_SECONDS=1) as server:
        yield server


def test_an_offer_of_http_2_is_answered_on_a_connection_that_will_close(server):
    with connect(server) as link:
        link.sendall(head(len(WINE), OFFER % b", close") + WINE)
        [(status, _, body)] = answers(link, 1)
        assert (status, json.loads(body)["n_samples"], link.recv(1)) == (201, 178, b"")


def test_pipelined_offers_are_each_answered(server):
    with connect(server) as link:
        link.sendall((head(len(WINE), OFFER % b"") + WINE) * 2 + LIVE)
        assert [status for status, _, _ in answers(link, 3)] == [201, 201, 200]


def test_refusing_a_client_that_waits_to_send_closes_the_connection(server):
    with connect(server) as link:
        link.sendall(head(5000, b"Expect: 100-continue\r\n", b"/v1/models/none/transform"))
        [(status, headers, _)] = answers(link, 1)
        assert (status, headers["connection"], link.recv(1)) == (404, "close", b"")


def test_a_route_that_needs_no_body_still_asks_for_one_that_is_waiting(server):
    with connect(server) as link:
        link.sendall(LIVE[:-2] + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        assert next(answers(link, 1))[0] == 100
        link.sendall(b"{}" + LIVE)
        assert [status for status, _, _ in answers(link, 2)] == [200, 200]


@pytest.mark.parametrize("count", [100_000, 800_000], ids=["in memory", "on disk"])
def test_a_large_body_ends_where_the_next_request_begins(server, count):
    rows, body = npy(count)
    request = head(len(body), path=b"/v1/models?n_components=4") + body
    with connect(server) as link:
        link.sendall(request * 2 + LIVE)
        *fits, live = answers(link, 3)
    assert live[0] == 200
    for _, _, model in fits:
        assert_close(json.loads(model)["explained_variance"], oracle(rows)[0].explained_variance_)


def test_a_large_body_that_stops_is_a_408_and_what_follows_is_no_request(impatient):
    _, body = npy(100_000)
    with connect(impatient) as link:
        link.sendall(head(len(body)) + body[: len(body) // 2])
        [(status, headers, _)] = answers(link, 1)
        assert (status, headers["connection"], link.recv(1)) == (408, "close", b"")


@pytest.mark.parametrize("before", [b"", LIVE], ids=["first", "second"])
def test_headers_that_never_finish_are_a_408_however_steadily_they_come(impatient, before):
    with connect(impatient) as link:
        link.sendall(before)
        list(answers(link, int(bool(before))))
        link.sendall(LIVE[:-2])
        link.settimeout(0.1)
        for _ in range(600):
            try:
                heard = link.recv(12)
                break
            except TimeoutError:
                link.sendall(b"X-More: 1\r\n")
        assert heard == b"HTTP/1.1 408"


def test_a_connection_that_never_speaks_is_closed_but_one_that_has_is_kept(impatient):
    with connect(impatient) as used:
        used.sendall(LIVE)
        list(answers(used, 1))
        with connect(impatient) as silent:
            assert silent.recv(1) == b""
        time.sleep(0.1)
        used.sendall(LIVE)
        assert next(answers(used, 1))[0] == 200


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        pytest.param(LIVE[:-2] + b"X-Long: %b\r\n\r\n" % (b"x" * 60_000), 200, id="under the limit"),
        pytest.param(head(2, b"X-Long: %b\r\n" % (b"x" * 70_000)) + b"{}" + LIVE, 431, id="one header"),
        pytest.param(LIVE[:-2] + b"X-Short: 1\r\n" * 10_000 + b"\r\n", 431, id="many headers"),
        pytest.param(LIVE[:-2] + b"X-Long: " + b"x" * (8 << 20), 431, id="a header that never ends"),
        pytest.param(head(0, path=b"/?" + b"x" * 70_000), 414, id="a long URL"),
    ],
)
@pytest.mark.parametrize("before", [b"", LIVE], ids=["first", "second"])
def test_a_large_head_is_refused_with_a_problem(server, before, request_, status):
    with connect(server) as link:
        link.sendall(before)
        list(answers(link, int(bool(before))))
        link.sendall(request_)
        [(found, _, body)] = answers(link, 1)
    assert (found, json.loads(body)["status"]) == (status, "ok" if status == 200 else status)


def test_a_trailer_that_never_ends_closes_the_connection(server):
    start = b"POST /v1/models HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX-Long: "
    with connect(server) as link, pytest.raises(ConnectionError):
        link.sendall(start + b"x" * (64 << 20))


def test_a_length_may_have_any_number_of_leading_zeros(server):
    with connect(server) as link:
        link.sendall(head(len(WINE)).replace(b"Length: ", b"Length: " + b"0" * 5000) + WINE)
        assert next(answers(link, 1))[0] == 201
