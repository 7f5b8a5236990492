"""The OpenAPI document keeps to what SDK generators handle without patches."""

import json
import re
import subprocess

import pytest

from app.api.application import ROUTERS
from app.api.http.openapi import describe
from tests.support import BIN, ROOT, WINE, Server, answer

DOCUMENT = describe(ROUTERS)
SCHEMAS = DOCUMENT["components"]["schemas"]
OPERATIONS = {
    entry["operationId"]: entry | {"path": path, "method": method}
    for path, methods in DOCUMENT["paths"].items()
    for method, entry in methods.items()
}
TABLE_TAKERS = [name.removesuffix("File") for name in OPERATIONS if name.endswith("File")]
FILE_GIVERS = [
    *("fitTransformFile", "transformFile", "inverseTransformFile", "reconstructFile", "detectAnomaliesFile"),
    *("getPlot", "plotRows", "plotRowsFile", "getReport", "reportRows", "reportRowsFile", "imputeFile", "getOnnx"),
    *("predictFile", "recommendFile", "getContributionsFile", "getAssociationsFile"),
]


def resolved(schema):
    return SCHEMAS[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def within(schema):
    """The schema and every schema inside it."""
    schema = resolved(schema)
    yield schema
    inner = schema.get("items"), schema.get("additionalProperties"), *schema.get("properties", {}).values()
    for part in *inner, *schema.get("anyOf", ()):
        if isinstance(part, dict):
            yield from within(part)


def body_of(operation):
    """The one media type of its request, and the schema."""
    [(media_type, content)] = operation["requestBody"]["content"].items()
    return media_type, resolved(content["schema"])


def options_of(operation):
    query = {item["name"]: item["schema"] for item in operation.get("parameters", ()) if item["in"] == "query"}
    return query | (body_of(operation)[1]["properties"] if "requestBody" in operation else {})


def successes_of(operation):
    """The schema of each successful answer, by its media type."""
    responses = (response for status, response in operation["responses"].items() if status.startswith("2"))
    return {kind: media["schema"] for response in responses for kind, media in response.get("content", {}).items()}


REQUESTS = [
    part
    for name, operation in OPERATIONS.items()
    if name != "importModel"  # which takes an answer back
    for option in options_of(operation).values()
    for part in within(option)
]
ANSWERS = [
    part
    for operation in OPERATIONS.values()
    for schema in (*successes_of(operation).values(), SCHEMAS["Problem"])
    for part in within(schema)
]


def test_the_committed_document_is_the_one_that_is_printed_and_served(client):
    committed = (ROOT / "openapi" / "openapi.json").read_text()
    printed = subprocess.check_output([BIN / "pca-service", "openapi"], text=True)
    assert (committed == printed) is True, "Run `make openapi`"  # a diff of the two would take pytest minutes
    assert answer(client.get("/openapi.json")) == json.loads(committed) == DOCUMENT


def test_every_operation_has_an_id_of_its_own_and_a_summary():
    assert len(OPERATIONS) == sum(map(len, DOCUMENT["paths"].values()))
    assert all(operation["summary"] for operation in OPERATIONS.values())


def test_every_operation_has_at_most_one_request_type():
    assert {len(entry["requestBody"]["content"]) for entry in OPERATIONS.values() if "requestBody" in entry} == {1}


@pytest.mark.parametrize("name", TABLE_TAKERS)
def test_a_route_that_takes_a_table_is_listed_for_json_and_for_a_file(name):
    plain, twin = OPERATIONS[name], OPERATIONS[f"{name}File"]
    assert twin["path"] == f"{plain['path']}/file"
    assert (body_of(plain)[0], body_of(twin)[0]) == ("application/json", "multipart/form-data")
    assert options_of(plain).keys() - options_of(twin).keys() <= {"data", "columns", "labels", "model_id"}
    assert options_of(plain)["data"]["items"] == {"type": "array", "items": {"type": "number", "format": "double"}}
    assert options_of(twin)["file"]["format"] == options_of(twin)["samples"]["format"] == "binary"
    assert "number" not in {field["type"] for field in body_of(twin)[1]["properties"].values()}
    for entry in plain, twin:
        assert re.search("raw body.*query string", entry["description"])


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_shows_either_a_file_with_its_format_or_json(name):
    operation = OPERATIONS[name]
    if name in FILE_GIVERS:
        assert successes_of(operation) == {"application/octet-stream": {"type": "string", "format": "binary"}}
        assert options_of(operation)["format"]["enum"]
    else:
        assert list(successes_of(operation)) == ([] if operation["method"] == "delete" else ["application/json"])
        assert "format" not in options_of(operation) or name == "importModel"


def test_every_error_is_a_problem():
    problem = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for operation in OPERATIONS.values():
        assert operation["responses"]["4XX"]["content"] == operation["responses"]["5XX"]["content"] == problem


def test_no_option_has_a_default_or_is_nullable():
    assert [part for part in REQUESTS if "default" in part or not isinstance(part.get("type"), str)] == []


def test_every_member_of_a_request_is_described():
    for name in OPERATIONS.keys() - {"importModel"}:
        if "requestBody" in OPERATIONS[name]:
            assert all(member["description"] for member in body_of(OPERATIONS[name])[1]["properties"].values())


def test_cells_in_answers_are_nullable():
    assert SCHEMAS["Table"]["properties"]["data"]["items"]["items"]["type"] == ["number", "null"]


@pytest.mark.parametrize(("kind", "size"), [("number", "double"), ("integer", "int64")])
def test_every_number_has_its_size(kind, size):
    assert {part.get("format") for part in REQUESTS + ANSWERS if kind in part.get("type", ())} == {size}


def test_answers_leave_room_for_later_releases():
    assert all(part["additionalProperties"] is True for part in ANSWERS if "properties" in part)
    assert [part for part in ANSWERS if part.keys() & {"enum", "const", "pattern", "maximum", "default"}] == []


def test_there_are_no_tuples_and_no_unions_but_with_null():
    for part in REQUESTS + ANSWERS:
        assert not part.keys() & {"prefixItems", "oneOf", "allOf"}
        if "anyOf" in part:
            assert part["anyOf"][1:] == [{"type": "null"}]
        else:
            assert isinstance(part["type"], str) or part["type"][1:] == ["null"]


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("getPlot", {"scree", "cumulative", "loadings", "correlation-circle"}),
        ("plotRows", {"scores", "biplot", "correlation-circle", "anomalies", "t2-q"}),
    ],
)
def test_the_kinds_of_plot_are_named(name, kinds):
    [kind] = (item for item in OPERATIONS[name]["parameters"] if item["name"] == "kind")
    assert set(kind["schema"]["enum"]) >= kinds


def test_the_requests_that_the_docs_page_fills_in_work_as_they_are(client):
    example = OPERATIONS["fitModel"]["requestBody"]["content"]["application/json"]["example"]
    assert client.fit(example)["n_samples"] == len(example["data"])
    fields = body_of(OPERATIONS["fitModelFile"])[1]["properties"]
    form = {name: field["examples"][0] for name, field in fields.items() if "examples" in field}
    assert answer(client.post("/v1/models/file", data=form, files={"file": WINE}), 201)["n_components"] == 10


def test_a_client_that_accepts_only_problems_gets_its_answer(client):
    assert answer(client.try_fit(WINE, headers={"accept": "application/problem+json"}), 201)["n_samples"] == 178


def test_the_docs_page_loads_nothing_from_elsewhere(client):
    page = client.get("/docs").text
    addresses = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page)
    assert {address.rpartition(".")[2] for address in addresses} >= {"js", "css", "json"}
    assert all(re.match("/[^/]", address) and client.get(address).is_success for address in addresses)
    assert '"validatorUrl": null' in page  # or else the page sends the document's address to an online validator


@pytest.mark.parametrize("name", OPERATIONS)
def test_whatever_makes_a_model_or_a_job_takes_an_idempotency_key(name):
    operation = OPERATIONS[name]
    headers = [item["name"] for item in operation.get("parameters", ()) if item["in"] == "header"]
    takes_key = "Idempotency-Key" in headers or "idempotency_key" in options_of(operation)
    assert takes_key == bool(operation["responses"].keys() & {"201", "202"})


def test_warnings_and_remedies_are_described_as_they_are_sent(client):
    refusal = client.try_fit("a,b\n1,2\n2,\n3,5\n4,1\n").json()
    assert list(refusal["remedies"][0]) == SCHEMAS["Remedy"]["required"]
    model = client.fit(WINE)
    assert list(model["warnings"][0]) == SCHEMAS["Notice"]["required"]
    assert resolved(SCHEMAS["Model"]["properties"]["warnings"]["items"]) is SCHEMAS["Notice"]


@pytest.mark.parametrize("root", ["/pca", "/v1"])
def test_behind_a_proxy_that_strips_a_prefix_every_link_has_it(tmp_path, root):
    (lake := tmp_path / "lake").mkdir()
    (lake / "wine.csv").write_bytes(WINE)
    with Server(tmp_path / "data", PCA_ROOT_PATH=f"{root}/", PCA_API_KEYS="key", PCA_JOB_ROOTS=lake) as server:
        client = server.client
        links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", client.get("/docs").text)
        assert answer(client.get("/openapi.json"))["servers"] == [{"url": root}]
        client.headers["authorization"] = "Bearer key"
        made = client.try_fit(WINE), client.post("/v1/jobs/fit", json={"source": str(lake)})
        for link in *links, *(response.headers["location"] for response in made):
            assert link.startswith(f"{root}/")
            assert client.get(link.removeprefix(root)).is_success
