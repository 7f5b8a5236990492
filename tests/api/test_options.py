"""Options, wherever they are sent, and the choice of an answer's format."""

import gzip
import json

import httpx
import pytest

from app.api.http.answers import usable_remedies
from app.api.http.intake import split_form
from app.api.http.operations import Call, Operation
from app.errors import remedy
from app.service.applying import TransformOptions
from app.tables.source import CHUNK_BYTES, Scratch, Spool
from tests.support import WINE, answer, problem

TABLE = {"columns": ["a", "b", "c"], "data": [[1, 2, 7], [2, 1, 3], [3, 5, 4], [4, 3, 9]]}
CSV = "a,b,c\n1,2,7\n2,1,3\n3,5,4\n4,3,9\n"
FORM = "multipart/form-data; boundary=edge"


def by_query(client, options):
    return client.try_fit(CSV, **options)


def by_json(client, options):
    return client.try_fit(TABLE | options)


def by_form(client, options):
    return client.post("/v1/models/file", files={"file": ("table.csv", CSV)}, data=options)


def form(*fields, end="--edge--\r\n"):
    head = '--edge\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    return "".join(head.format(*field) for field in fields) + end


every_way = pytest.mark.parametrize("send", [by_query, by_json, by_form])


@pytest.fixture(scope="module")
def model(client):
    return client.fit(TABLE)


@every_way
def test_options_mean_the_same_wherever_they_are_sent(client, send):
    options = {"n_components": 1, "whiten": True, "scaling": "pareto", "description": "größe & <b>"}
    model = answer(send(client, options | {"feature_columns": ["c", "a"], "label_columns": "b"}), 201)
    assert {name: model[name] for name in options} == options
    assert (model["columns"], model["label_columns"]) == (["c", "a"], ["b"])


@every_way
def test_an_unknown_option_is_named_with_the_nearest_known_one(client, send):
    detail = problem(send(client, {"n_component": 2}), 422, "unknown_option")["detail"]
    assert "'n_component'" in detail
    assert "n_components?" in detail


def test_an_option_of_another_route_is_unknown(client, model):
    problem(client.apply(model, "transform", TABLE, scaling="none"), 422, "unknown_option")
    problem(client.get(f"/v1/models/{model['id']}?limit=1"), 422, "unknown_option")


@every_way
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", 0),
        ("n_components", True),
        ("n_components", 1e300),
        ("n_components", 10**30),
        ("variance_threshold", 0),
        ("variance_threshold", 1.01),
        ("variance_threshold", "NaN"),
        ("variance_threshold", "inf"),
        ("scaling", "robust"),
        ("whiten", "perhaps"),
        ("description", "long " * 201),
        ("format", "xml"),
        ("format", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_value_is_refused_by_name_and_briefly(client, send, name, value):
    detail = problem(send(client, {name: value}), 422, "invalid_option")["detail"]
    assert detail.startswith(name)
    assert len(detail) < 250


@pytest.mark.parametrize(
    "options",
    [{"n_components": "2"}, {"whiten": 1}, {"scaling": ["none"]}, {"feature_columns": [["a"]]}, {"description": {}}],
)
def test_in_json_a_value_must_have_its_own_type(client, options):
    assert problem(by_json(client, options), 422, "invalid_option")["detail"].startswith(*options)


def test_a_whole_number_may_be_written_with_a_point(client):
    assert client.fit(TABLE | {"n_components": 2.0})["n_components"] == 2


@pytest.mark.parametrize("number", ["NaN", "Infinity", "1e999"])
def test_json_that_is_not_finite_is_refused(client, number):
    body = json.dumps(TABLE)[:-1] + f', "variance_threshold": {number}}}'
    problem(client.try_fit(body, media_type="application/json"), 422, "invalid_json")


@every_way
@pytest.mark.parametrize("fraction", [0.9, 1.5, 1e-5])
def test_a_fraction_of_components_points_to_variance_threshold(client, send, fraction):
    assert "variance_threshold" in problem(send(client, {"n_components": fraction}), 422, "invalid_option")["detail"]


@every_way
def test_only_one_option_may_choose_the_number_of_components(client, send):
    detail = problem(send(client, {"n_components": 1, "selection": "kaiser"}), 422, "conflicting_options")["detail"]
    assert "n_components and selection" in detail


@pytest.mark.parametrize("place", ["query", "json", "form"])
def test_a_query_added_to_a_request_extends_its_lists_and_replaces_the_rest(client, place):
    options = {"scaling": "pareto", "feature_columns": ["c", "a"], "format": "csv"}
    request = {
        "query": client.build_request("POST", "/v1/fit-transform", content=CSV, params=options),
        "json": client.build_request("POST", "/v1/fit-transform?", json=TABLE | options),
        "form": client.build_request("POST", "/v1/fit-transform?", files={"file": CSV}, data=options),
    }[place]
    request.url = httpx.URL(f"{request.url}&scaling=none&feature_columns=b&format=json")
    model = answer(client.send(request), 201)["model"]
    assert (model["scaling"], model["columns"]) == ("none", ["c", "a", "b"])


def test_a_refusal_offers_only_the_remedies_that_its_route_takes():
    transform = Operation("POST", "/", print, "try", TransformOptions, formats=("json", "csv"))
    taken = remedy("Leave them out", missing="drop", format="csv")
    others = remedy("Leave them out", missing="drop", scaling="none"), remedy("Answer in binary", format="npy")
    assert usable_remedies(Call(transform, None, {}, None), [taken, *others]) == [taken]


@every_way
def test_a_refusal_offers_no_remedy_that_conflicts_with_what_was_sent(client, send):
    def remedies(**options):
        refusal = problem(send(client, {"solver": "truncated", **options}), 422, "conflicting_options")
        return [offered["query"] for offered in refusal["remedies"]]

    assert remedies() == ["n_components=10"]
    assert remedies(variance_threshold=0.95) == []


def test_a_hint_about_routes_is_in_the_detail_and_not_in_the_cause(client):
    refusal = problem(client.get("/v1/models/none"), 404, "model_not_found")
    assert refusal["detail"] == f"{refusal['cause']} GET /v1/models lists the models."


@pytest.mark.parametrize(("send", "nothing"), [(by_json, None), (by_json, []), (by_query, ""), (by_form, "")])
def test_an_empty_option_is_not_given(client, send, nothing):
    options = dict.fromkeys(["n_components", "selection", "scaling", "feature_columns", "format"], nothing)
    model = answer(send(client, options), 201)
    assert (model["variance_threshold"], model["scaling"], model["columns"]) == (0.95, "standard", ["a", "b", "c"])


def test_fields_after_the_file_count(client):
    body = form(("file", CSV.replace("a", "é")), ("n_components", 1), ("encoding", "cp1252")).encode("cp1252")
    for content in body, gzip.compress(body):
        model = client.fit(content, media_type=FORM)
        assert (model["n_components"], model["columns"]) == (1, ["é", "b", "c"])


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        pytest.param(form(("file", CSV), end=""), FORM, id="cut short"),
        pytest.param(form(("file", CSV)), "multipart/form-data", id="no boundary"),
        pytest.param(form(("file", CSV)), "multipart/form-data; boundary=other", id="wrong boundary"),
        pytest.param(form(("table", CSV)), FORM, id="no file"),
        pytest.param(form(("file", "data/my table.csv")), FORM, id="a name in place of the file"),
        pytest.param(form(("file", CSV), ("file", CSV)), FORM, id="two files"),
        pytest.param(form(("file", CSV), ("description", "x" * (17 << 20))), FORM, id="huge field"),
        pytest.param("--edge\r\nnot a header\r\n\r\n", FORM, id="bad header"),
        pytest.param(CSV, FORM, id="not a form"),
        pytest.param("", FORM, id="empty"),
    ],
)
def test_a_malformed_form_is_refused(client, body, media_type):
    problem(client.try_fit(body, media_type=media_type), 422, "invalid_form")


@pytest.mark.parametrize("shift", range(-14, 3))
def test_a_forms_delimiter_is_found_wherever_a_chunk_ends(shift):
    start = form(("file", ""), end="")[:-2]
    content = "\r\n--edgy\r\n--edge, not a delimiter".ljust(CHUNK_BYTES + shift - len(start), "x")
    body = Spool(form(("file", content), ("whiten", ""), ("tags", "a")).encode())
    (file, _), _, fields = split_form(body, "edge", Scratch())
    assert (file.read(0, file.size + 1).decode() == content, fields) == (True, [("whiten", ""), ("tags", "a")])


def test_a_form_may_list_as_many_columns_as_a_table_may_have(client):
    body = form(*(("feature_columns", f"column {number}") for number in range(100_000)), ("file", CSV))
    problem(client.try_fit(body, media_type=FORM), 422, "unknown_column")


@pytest.mark.parametrize("headers", [{"content-type": "application/xml"}, {"content-encoding": "br"}])
def test_a_body_of_a_kind_that_is_not_read_is_a_415(client, headers):
    problem(client.try_fit(WINE, headers=headers), 415, "unsupported_format")


def test_a_route_without_a_table_takes_its_options_as_json_or_in_the_query(client, model):
    path = f"/v1/models/{model['id']}/derive"
    assert answer(client.post(path, json={"n_components": 1}), 201)["n_components"] == 1
    assert answer(client.post(path, params={"n_components": 1}), 201)["n_components"] == 1
    problem(client.post(path, json=[1]), 422, "invalid_json")
    assert "model_id" in problem(client.put("/v1/aliases/unset", json={}), 422, "missing_option")["detail"]


@pytest.mark.parametrize(
    ("accept", "options", "expected"),
    [
        ("*/*", {}, "application/json"),
        ("TEXT/CSV", {}, "text/csv; charset=utf-8"),
        ("text/csv;q=0", {}, "application/json"),
        ("text/csv; q=0.5, application/x-npy; q=0.8", {}, "application/x-npy"),
        ("application/vnd.apache.parquet", {}, "application/vnd.apache.parquet"),
        ("application/problem+json", {}, "application/json"),
        ("text/*", {}, "text/csv; charset=utf-8"),
        ("application/json;q=0", {}, "text/csv; charset=utf-8"),
        ("application/json;q=0, */*", {}, "text/csv; charset=utf-8"),
        ("*/*, application/x-npy", {}, "application/x-npy"),
        ("text/csv;q=0.5, */*", {}, "application/json"),
        ("text/*, text/csv;q=0, application/x-npy;q=0.1", {}, "application/x-npy"),
        ("application/x-npy, text/csv", {}, "application/x-npy"),
        ("text/html, image/gif, *; q=.2, */*; q=.2", {}, "application/json"),
        ("*/*;q=0", {}, "application/json"),
        (";;q=,", {}, "application/json"),
        ("text/csv", {"format": "arrow"}, "application/vnd.apache.arrow.stream"),
    ],
)
def test_format_overrides_accept_and_no_accept_is_refused(client, model, accept, options, expected):
    response = client.apply(model, "transform", TABLE, headers={"accept": accept}, **options)
    assert (response.status_code, response.headers["content-type"]) == (200, expected)
    assert (response.headers["pca-model-id"], response.headers["vary"]) == (model["id"], "Accept")


def test_a_public_route_ignores_the_parameters_that_links_and_probes_add(client):
    assert all(client.get(path, params={"utm_source": "mail"}).is_success for path in ("/", "/health/ready"))


@pytest.mark.parametrize(
    "components", [[], [1, 0], [[1, 0], [1]], [["1", 0]], [[True, 0]], [[None, 1]], [[[1], [0]]], {}]
)
def test_a_documents_matrix_must_be_rows_of_numbers(client, components):
    response = client.post("/v1/models/import/parameters", json={"components": components})
    assert problem(response, 422, "invalid_option")["detail"].startswith("components")


def test_a_file_carries_its_warnings_in_a_header_while_they_are_short(client):
    def warnings(name):
        table = f"a,b,{name}\n1,2,0\n2,1,0\n3,5,0\n"
        as_json, as_csv = (client.send_table("/v1/fit-transform", table, format=kind) for kind in ("json", "csv"))
        return as_json.json()["warnings"], json.loads(as_csv.headers.get("pca-warning-details", "null"))

    in_body, in_header = warnings("größe\x7f")
    assert in_header == in_body
    assert in_header[0]["columns"] == ["größe\x7f"]
    assert warnings("long" * 1000)[1] is None


NAMED = "name,a,b\nx,1,2\ny,2,1\nz,3,5\n"


def test_a_forms_sample_sheet_labels_the_rows_and_counts_in_its_idempotency_key(client):
    def send(sheet):
        files = {"samples": ("sheet.csv", sheet), "file": ("table.csv", NAMED)}
        return client.post("/v1/fit-transform/file", files=files, headers={"Idempotency-Key": "sheet"})

    assert answer(send("name,group\nz,two\nx,one\ny,one\n"), 201)["labels"]["group"] == ["one", "one", "two"]
    problem(send("name,group\nz,one\nx,one\ny,two\n"), 422, "idempotency_key_reused")


def test_an_empty_sample_sheet_is_not_given_and_a_files_name_is_refused(client):
    assert client.fit(form(("file", NAMED), ("samples", "")), media_type=FORM)["label_columns"] == ["name"]
    problem(client.try_fit(form(("file", NAMED), ("samples", "sheet.csv")), media_type=FORM), 422, "invalid_form")
