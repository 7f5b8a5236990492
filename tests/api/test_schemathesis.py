"""Requests generated from the OpenAPI document, valid and not. FUZZ_EXAMPLES and FUZZ_SEED make a longer run."""

import os
import tempfile

import pytest
import schemathesis
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from app.api.http.answers import MEDIA_TYPES
from tests.support import ROOT, WINE, WINE_ROWS, Server, answer

EXAMPLES, SEED = int(os.environ.get("FUZZ_EXAMPLES", 30)), int(os.environ.get("FUZZ_SEED", 0))
API = schemathesis.openapi.from_path(ROOT / "openapi" / "openapi.json")
OPERATIONS = {result.ok().definition.raw["operationId"]: result.ok() for result in API.get_all_operations()}


@pytest.fixture(scope="module")
def job_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("jobs")
    (root / "wine.csv").write_bytes(WINE)
    return root


@pytest.fixture(scope="module")
def server(tmp_path_factory, job_root):
    with Server(tmp_path_factory.mktemp("models"), PCA_JOB_ROOTS=job_root) as running:
        yield running


@pytest.fixture
def sound(server, job_root, operation_id):
    """Values that work, by name. Chance alone would never get past a 404 or a table of the wrong width."""
    client, rows = server.client, WINE_ROWS[:100, :4]  # just enough to calibrate
    model, aliased = (client.fit(rows, n_components=4)["id"] for _ in range(2))
    if operation_id in ("predict", "predictFile", "getRegression"):
        model = client.fit({"columns": [*"abcde"], "data": WINE_ROWS[:100, :5].tolist()}, target_column="e")["id"]
    answer(client.put("/v1/aliases/wine", json={"model_id": aliased}))
    if operation_id == "importModel":
        return answer(client.get(f"/v1/models/{model}/export"))
    if operation_id == "importParameters":
        sizes = {"explained_variance": [2], "total_variance": 3, "n_samples": 9}
        return {"mean": [0, 0], "scale": [1, 2], "components": [[0.6, 0.8]], "columns": ["a", "b"], **sizes}
    source = str(job_root / "wine.csv")
    return {
        "model": model,
        "models": [model, aliased],
        "model_id": model,
        "name": "wine",
        "id": answer(client.post("/v1/jobs/fit", json={"source": source}), 202)["id"],
        "source": source,
        "destination": tempfile.mkdtemp(dir=job_root),
        "data": rows.tolist(),
        "file": "\n".join(",".join(map(str, row)) for row in rows).encode(),
    }


def matches_the_document(context, response, case):
    """Where the document says octet-stream, a file comes under its own media type."""
    documented = case.operation.definition.raw["responses"].get(str(response.status_code), {})
    if "application/octet-stream" in documented.get("content", ()):
        assert response.headers["content-type"][0] in MEDIA_TYPES.values()
    else:
        checks.content_type_conformance(context, response, case)
        checks.response_schema_conformance(context, response, case)


@pytest.mark.parametrize("operation_id", OPERATIONS)
def test_no_request_gives_a_500_and_every_answer_matches_the_document(server, sound, operation_id):
    operation, statuses = OPERATIONS[operation_id], set()
    examples = EXAMPLES // 5 if "pictures" in operation.tags else EXAMPLES  # which take a second each to draw

    @seed(SEED)
    @settings(max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(
        case=st.one_of(operation.as_strategy(mode) for mode in (GenerationMode.POSITIVE, GenerationMode.NEGATIVE)),
        left_to_chance=st.none() | st.sampled_from(list(sound)),
    )
    def call(case, left_to_chance):
        for part in case.path_parameters, case.body:
            if isinstance(part, dict):
                names = sound if operation_id == "importModel" else part  # an export's members go together
                part.update({name: sound[name] for name in sound if name in names and name != left_to_chance})
        wanted = [not_a_server_error, checks.status_code_conformance, matches_the_document]
        statuses.add(case.call_and_validate(base_url=server.url, checks=wanted).status_code)

    try:
        call()
    finally:
        print(*(line for line in server.output.splitlines() if '"level":"info"' not in line), sep="\n")
    assert min(statuses) < 300, "no request got as far as a real answer"
