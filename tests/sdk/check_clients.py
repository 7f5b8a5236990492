"""Generated clients, unpatched, against a real server. `make sdk-test` builds them and runs this file.

Each language has a program that makes the same calls and prints what it got.
"""

import io
import json
import subprocess

import numpy as np
import onnxruntime
import pytest

from tests.support import ROOT, WINE_COLUMNS, WINE_ROWS, Server, assert_close, oracle

HERE, TOOLS = ROOT / "tests" / "sdk", ROOT / "build" / "sdk-tools"
PROGRAMS = {
    "python": [TOOLS / "bin" / "python", "-I", "calls.py"],
    "typescript": ["node", TOOLS / "calls.js"],
    "golang": ["go", "run", "."],
}
PARAMETERS = {
    "mean": [1, 2],
    "components": [[-0.6, 0.8]],
    "explained_variance": [3],
    "total_variance": 4,
    "n_samples": 9,
}
CHOSEN = ["proline", "alcohol", "hue"]


@pytest.fixture(scope="module", params=PROGRAMS)
def got(request, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("models"), PCA_API_KEYS="secret") as server:
        given = {
            "url": server.url,
            "key": "secret",
            "file": str(ROOT / "examples" / "wine.csv"),
            "columns": WINE_COLUMNS,
            "rows": WINE_ROWS.tolist(),
            "chosen": CHOSEN,
            "parameters": PARAMETERS,
            "named": "name,a,b\nx,1,2\ny,2,1\nz,3,5\n",
            "sheet": "name,group\nz,two\nx,one\ny,one\n",
            "gaps": "proline,alcohol,hue,cultivar\n1065,14.23,1.04,\n1050,NA,1.05,b\n",
        }
        run = subprocess.run(
            PROGRAMS[request.param], input=json.dumps(given), cwd=HERE, capture_output=True, text=True, timeout=300
        )
        listed = server.client.get("/v1/models", headers={"Authorization": "Bearer secret"}).text
    assert run.returncode == 0, run.stderr
    got = json.loads(run.stdout) | {"listed": listed}
    kinds = "model", "uncentred", "mixed", "truncated", "calibrated", "foreign"
    return got | dict(zip(kinds, got["originals"], strict=True))


def test_a_fit_from_json_sends_its_options_and_no_others(got):
    assert (got["model"]["columns"], got["model"]["variance_threshold"]) == (WINE_COLUMNS, None)
    assert_close(got["model"]["explained_variance"], oracle(WINE_ROWS)[0].explained_variance_)


def test_a_fit_from_a_file_sends_lists_fractions_and_booleans(got):
    model = got["file_model"]
    assert (model["columns"], model["variance_threshold"], model["whiten"]) == (CHOSEN, 0.8, True)


def test_a_derived_model_inherits_what_the_client_leaves_out(got):
    assert (got["derived"]["n_components"], got["derived"]["whiten"]) == (1, True)


def test_scores_match_the_oracle_and_invert_to_the_rows(got):
    assert_close(got["scores"], oracle(WINE_ROWS)[1])
    assert_close(got["inverse"], WINE_ROWS)


def test_scores_download_as_a_file(got):
    assert got["csv"].startswith("cultivar,PC1,PC2")
    scores = np.loadtxt(io.StringIO(got["csv"]), delimiter=",", skiprows=1, usecols=(1, 2))
    assert_close(scores, oracle(WINE_ROWS)[1][:, :2])


def test_a_plot_downloads_as_bytes(got):
    assert bytes.fromhex(got["plot"]).startswith(b"\x89PNG\r\n")


def test_a_null_cell_is_read_as_null_and_never_as_zero(got):
    assert [[cell is None for cell in row] for row in got["gaps"]["data"]] == [[False, False], [True, True]]
    assert got["diagnostics"]["kmo"] is got["diagnostics"]["bartlett"] is None


def test_a_false_option_is_sent(got):
    assert_close(got["uncentred"]["explained_variance"], np.linalg.svd(WINE_ROWS)[1][:2] ** 2 / 177)
    assert got["unstored"]["model_id"] not in got["listed"]
    assert_close(np.linalg.norm(got["unstored"]["data"], axis=1), np.ones(178))


def test_a_form_names_categories_and_weights(got):
    assert (got["mixed"]["columns"][-1], got["mixed"]["weight_column"]) == ("cultivar=class_2", "magnesium")


def test_a_form_sends_a_sample_sheet_as_a_second_file(got):
    assert got["sheeted"]["labels"]["group"] == ["one", "one", "two"]


def test_a_regression_on_every_component_is_least_squares(got):
    hue = WINE_COLUMNS.index("hue")
    expected = np.linalg.lstsq(np.c_[np.delete(WINE_ROWS, hue, axis=1), np.ones(178)], WINE_ROWS[:, hue])[0]
    assert_close([*got["regression"]["coefficients"][0], *got["regression"]["intercepts"]], expected, 1e-8)


def test_a_key_gives_the_same_model_again(got):
    assert got["again"] == [got["uncentred"]["id"], got["mixed"]["id"]]


def test_models_are_listed_by_all_their_tags(got):
    [found] = got["tagged"]
    assert (found["id"], found["tags"]) == (got["uncentred"]["id"], ["a", "b ü"])
    assert found["expires_at"] > found["created_at"]


def test_an_alias_changes_only_under_its_current_etag(got):
    assert (got["etag"], got["moved"]["model_id"]) == (f'"{got["model"]["id"]}"', got["file_model"]["id"])
    assert (got["stale"]["status"], got["stale"]["code"]) == (412, "precondition_failed")


def test_monitoring_gives_limits_and_drift(got):
    limits = got["calibrated"]["limits"]
    assert (limits["false_alarm_rate"], limits["n_rows"]) == (0.25, 178)
    shifts = (WINE_ROWS[:59].mean(axis=0) - WINE_ROWS.mean(axis=0)) / WINE_ROWS.std(axis=0)
    assert (got["drift"]["n_rows"], got["drift"]["top_columns"][0]["column"]) == (
        59,
        WINE_COLUMNS[abs(shifts).argmax()],
    )


def test_a_gap_is_imputed(got):
    assert got["imputed"]["data"] == [[1065, 14.23, 1.04], [1050, pytest.approx(13.5, abs=0.2), 1.05]]


def test_models_without_a_summary_are_made(got):
    assert got["truncated"]["growable"] is got["foreign"]["growable"] is False
    assert_close(got["truncated"]["explained_variance"], oracle(WINE_ROWS)[0].explained_variance_[:2], 1e-8)
    assert got["foreign"]["explained_variance_ratio"] == [0.75]


def test_a_graph_downloads_and_runs(got):
    [scores] = onnxruntime.InferenceSession(bytes.fromhex(got["onnx"])).run(None, {"rows": WINE_ROWS})
    assert_close(scores, got["scores"])


def test_every_kind_of_export_imports_after_its_model_is_deleted(got):
    assert got["imported"] == got["originals"]


def test_an_error_is_read_as_a_problem(got):
    assert (got["problem"]["status"], got["problem"]["code"]) == (422, "missing_value")
    assert [(place["row"], place["column"]) for place in got["problem"]["errors"]] == [(2, "alcohol")]
    assert got["problem"]["remedies"][0]["query"].startswith("missing=")
