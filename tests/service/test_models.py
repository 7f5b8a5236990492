"""The main routes, their headers and their errors."""

import http.client
import json
import re
import socket

import numpy as np
import pytest

from tests.support import WINE, WINE_COLUMNS, WINE_ROWS, Server, answer, assert_close, oracle, problem

ROWS = [[1, 2], [2, 1], [3, 5], [4, 3]]


@pytest.fixture(scope="module")
def wine(client):
    return client.fit(WINE)


def test_a_fit_says_where_its_model_is_and_the_model_reads_back_the_same(client):
    response = client.try_fit(WINE, description="wine")
    model = answer(response, 201)
    assert response.headers["pca-model-id"] == model["id"]
    assert response.headers["pca-warnings"] == "label_columns"
    assert answer(client.get(response.headers["location"])) == model
    assert (model["n_samples"], model["n_features"], model["n_components"]) == (178, 13, 10)
    assert (model["columns"], model["label_columns"], model["description"]) == (WINE_COLUMNS, ["cultivar"], "wine")
    assert_close(model["explained_variance"], oracle(WINE_ROWS, n_components=10)[0].explained_variance_)


def test_fit_transform_keeps_its_model_and_gives_the_scores_that_transform_gives(client):
    response = client.send_table("/v1/fit-transform", WINE, n_components=3)
    table = answer(response, 201)
    assert answer(client.get(response.headers["location"])) == table["model"]
    assert table["columns"] == ["PC1", "PC2", "PC3"]
    assert table["data"] == client.scores(table["model"], WINE)
    assert_close(table["data"], oracle(WINE_ROWS, n_components=3)[1])


def test_a_table_of_scores_can_be_posted_back_as_it_is_but_only_to_its_own_model(client, wine):
    table = answer(client.send_table("/v1/fit-transform", WINE, n_components=13), 201)
    rows = answer(client.apply(table["model"], "inverse-transform", table))
    assert (rows["columns"], rows["labels"]) == (WINE_COLUMNS, table["labels"])
    assert_close(rows["data"], WINE_ROWS)
    problem(client.apply(wine, "inverse-transform", table), 409, "wrong_model")


def test_reconstruct_is_transform_and_back(client, wine):
    scores = client.scores(wine, WINE, n_components=2)
    expected = answer(client.apply(wine, "inverse-transform", scores))["data"]
    assert_close(answer(client.apply(wine, "reconstruct", WINE, n_components=2))["data"], expected)


def test_the_components_are_enough_to_compute_the_scores(client, wine):
    parts = client.part(wine, "components")
    scores = (WINE_ROWS - parts["mean"]) / parts["scale"] @ np.transpose(parts["components"])
    assert_close(scores, client.scores(wine, WINE))


def test_the_file_path_is_the_same_route(client, wine):
    by_form = answer(client.post(f"/v1/models/{wine['id']}/transform/file", files={"file": ("wine.csv", WINE)}))
    assert (
        by_form == answer(client.apply(wine, "transform", WINE)) == answer(client.apply(wine, "transform/file", WINE))
    )


def test_a_deleted_model_is_gone_at_once(client):
    model = client.fit(ROWS)
    client.scores(model, ROWS)  # so that it is cached
    response = client.delete(path := f"/v1/models/{model['id']}")
    assert (response.status_code, response.content) == (204, b"")
    for response in client.apply(model, "transform", ROWS), client.get(path), client.delete(path):
        assert model["id"] in problem(response, 404, "model_not_found")["detail"]


def test_pages_give_every_model_once_and_the_newest_first(tmp_path):
    with Server(tmp_path) as server:
        client = server.client
        assert answer(client.get("/v1/models")) == {"items": [], "next_cursor": None}
        models = [client.fit(ROWS) for _ in range(6)][::-1]
        unlisted = {name for name, value in models[0].items() if isinstance(value, list)} - {"tags"} | {"limits"}
        summaries = [{name: value for name, value in model.items() if name not in unlisted} for model in models]

        first = answer(client.get("/v1/models", params={"limit": 3}))
        client.fit(ROWS)  # neither a newer model nor the loss of the cursor's own shifts the next page
        client.delete(f"/v1/models/{first['items'][-1]['id']}")
        second = answer(client.get("/v1/models", params={"limit": 3, "cursor": first["next_cursor"]}))
        assert first["items"] + second["items"] == summaries
        assert second["next_cursor"] is None


@pytest.mark.parametrize("query", ["limit=0", "limit=1001", "limit=many", "cursor=../models"])
def test_a_bad_page_is_refused_by_name(client, query):
    assert query.partition("=")[0] in problem(client.get(f"/v1/models?{query}"), 422, "invalid_option")["detail"]


@pytest.mark.parametrize("name", ["m_" + "0" * 24, "no-such-alias", "%00", "%2e%2e", "%ff", "é", "a" * 5000])
def test_any_unknown_name_is_a_short_404(client, name):
    for method in "GET", "DELETE":
        assert len(problem(client.request(method, f"/v1/models/{name}"), 404, "model_not_found")["detail"]) < 200


def test_an_unknown_route_or_method_is_a_problem_too(client):
    lists = "columns", "remedies"
    document = problem(response := client.get("/v2/models"), 404, "route_not_found")
    assert {*document} == {"type", "title", "status", "code", "detail", "request_id", "errors", "cause", *lists}
    assert [document[name] for name in lists] == [[], []]
    assert document["request_id"] == response.headers["x-request-id"]
    problem(response := client.put("/v1/models"), 405, "method_not_allowed")
    assert response.headers["allow"] == "GET, HEAD, POST"


def test_a_refused_fit_stores_nothing_and_points_at_the_cell(client, wine):
    before = answer(client.get("/v1/models"))
    for path in "/v1/models", "/v1/fit-transform":
        document = problem(client.send_table(path, "a,b\n1,2\n2,NA\n3,5\n"), 422, "missing_value")
        assert document["errors"] == [{"row": 2, "line": 3, "column": "b", "value": "NA"}]
    assert answer(client.get("/v1/models")) == before


def test_the_docs_load_nothing_from_another_site(client):
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert links
    for link in links:
        assert link.startswith("/docs/static/")
        assert client.head(link).status_code == 200


@pytest.mark.parametrize("chunked", [False, True])
def test_an_offer_of_http_2_is_declined_and_the_body_is_kept(server, chunked):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    for _ in range(2):  # the second on the same connection
        assert server.client.fit(WINE, headers=offer)["n_samples"] == 178
        response = server.client.post("/v1/models", content=iter([WINE]) if chunked else WINE, headers=offer)
        assert answer(response, 201)["n_samples"] == 178


def test_a_client_that_closes_its_connections_hears_why_its_upload_was_refused(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("POST", "/v1/models/none/transform", b"1,2\n" * 8_000_000, {"Connection": "close"})
    with connection.getresponse() as response:
        assert json.load(response)["code"] == "model_not_found"


def test_a_client_that_asks_first_is_refused_before_it_uploads(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(
            b"POST /v1/models HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 9000000000\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_what_is_not_http_is_a_400(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"hello\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 400"
