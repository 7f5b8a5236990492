"""Generated clients, unpatched, against a real server. `make sdk-test` builds them and runs this file.

Each language has a program that makes the same calls and prints what it got.
"""

import io
import json
import subprocess

import numpy as np
import pytest

from tests.support import ROOT, WINE_COLUMNS, WINE_ROWS, Server, assert_close, oracle

HERE, TOOLS = ROOT / "tests" / "sdk", ROOT / "build" / "sdk-tools"
PROGRAMS = {
    "python": [TOOLS / "bin" / "python", "calls.py"],
    "typescript": ["node", TOOLS / "calls.js"],
    "golang": ["go", "run", "."],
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
            "gaps": "proline,alcohol,hue,cultivar\n1065,14.23,1.04,\n1050,NA,1.05,b\n",
        }
        run = subprocess.run(
            PROGRAMS[request.param], input=json.dumps(given), cwd=HERE, capture_output=True, text=True, timeout=300
        )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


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


def test_an_export_imports_after_the_model_is_deleted(got):
    assert got["imported"] == got["model"]


def test_an_error_is_read_as_a_problem(got):
    assert (got["problem"]["status"], got["problem"]["code"]) == (422, "missing_value")
    assert [(place["row"], place["column"]) for place in got["problem"]["errors"]] == [(2, "alcohol")]
