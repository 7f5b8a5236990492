"""`pca-service fit`, and the private service that a local client starts."""

import contextlib
import gzip
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys

import httpx
import polars as pl
import pytest

from app.pipeline.opening import FitTableOptions
from app.service.catalog import overviews
from app.service.context import open_service
from app.settings import Settings
from tests.support import BIN, ROOT, WINE, WINE_ROWS, assert_close, oracle, wait_until

FIT = [BIN / "pca-service", "fit", "--data-dir", "models"]
GAPS = b"a,b,c\n1,2,3\n2,,1\n3,5,2\n4,1,7\n5,4,4\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wine.csv").write_bytes(WINE)
    return tmp_path


def fit(*words, table=None):
    done = subprocess.run([*FIT, *words], input=table, capture_output=True, timeout=120)
    assert b"Traceback" not in done.stderr
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def left_in(folder):
    """The new files, and the stored models."""
    with open_service(Settings(data_dir=folder / "models")) as service:
        return {path.name for path in folder.iterdir()} - {"wine.csv", "models"}, list(overviews(service, None))


def test_the_guide_takes_a_file_to_a_model_its_scores_and_a_report(folder):
    (folder / "examples").symlink_to(ROOT / "examples")
    guide = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "command.md").read_text(), re.DOTALL))
    environment = os.environ | {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "PCA_DATA_DIR": "models",
        "PCA_API_KEY": "x",
    }
    done = subprocess.run(["sh", "-ec", guide["sh"]], env=environment, capture_output=True, text=True, check=True)
    files, [model] = left_in(folder)
    assert (done.stdout.replace(model["id"], "m_…"), done.stderr) == (guide["text"], "")
    assert files == {"examples", "scores.csv", "wine.html"}
    assert_close(pl.read_csv("scores.csv").drop("cultivar"), oracle(WINE_ROWS, n_components=2)[1])
    assert "flavanoids" in (folder / "wine.html").read_text()


def test_every_fit_and_reading_option_is_a_flag():
    listed = re.findall(r"^  --([\w-]+)", fit("--help")[1], re.MULTILINE)
    assert {name.replace("-", "_") for name in listed} >= FitTableOptions.model_fields.keys()


def test_switches_lists_and_a_gzipped_pipe(folder):
    flags = "--whiten - --no-center --header true --feature-columns ash --feature-columns hue --scores out.json"
    assert fit(*flags.split(), table=gzip.compress(WINE))[0] == 0
    _, [model] = left_in(folder)
    assert (model["whiten"], model["scaling"], model["n_features"]) == (True, "none", 2)
    assert json.loads((folder / "out.json").read_text())["model_id"] == model["id"]


def test_a_sample_sheet_labels_the_scores(folder):
    (folder / "sheet.csv").write_text("name,group\nz,two\nx,one\ny,one\n")
    assert fit("-", "--samples", "sheet.csv", "--scores", "out.csv", table=b"name,a,b\nx,1,2\ny,2,1\nz,3,5\n")[0] == 0
    assert pl.read_csv("out.csv")["group"].to_list() == ["one", "one", "two"]


def test_a_rotation_and_a_target_are_shown():
    assert "\nRC3 " in fit("wine.csv", "--n-components", "3", "--rotation", "varimax")[1]
    assert "It predicts hue, with a cross-validated RMSE of 0.1" in fit("wine.csv", "--target-column", "hue")[1]


def test_a_refusal_gives_remedies_as_flags_that_work(folder):
    status, out, message = fit("-", "--scores", "out.csv", table=GAPS)
    assert (status, out, left_in(folder)) == (2, "", (set(), []))
    assert fit("-", *shlex.split(message.splitlines()[1].rpartition(": ")[2]), table=GAPS)[0] == 0


def test_a_refusal_gives_no_remedy_that_conflicts_with_a_flag():
    assert "--n-components 10" in fit("wine.csv", "--solver", "truncated")[2]
    status, _, message = fit("wine.csv", "--solver", "truncated", "--variance-threshold", "0.95")
    assert (status, "--n-components" in message) == (2, False)


def test_a_fit_without_a_report_imports_neither_the_report_nor_the_server(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    status, _, listed = fit("wine.csv", "--scores", "out.csv")
    imported = {line.split()[-1] for line in listed.splitlines()}
    assert (status, "numpy" in imported) == (0, True)
    assert not imported & {"jinja2", "matplotlib", "fastapi", "uvicorn", "app.service.pictures"}


def test_a_late_failure_keeps_no_model_and_leaves_old_output_alone(folder):
    (folder / "out.csv").write_text("old")
    status, _, message = fit("wine.csv", "--scores", "out.csv", "--report", "out.html", "--color-by", "nothing")
    assert (status, "'nothing'" in message) == (2, True)
    assert ((folder / "out.csv").read_text(), left_in(folder)) == ("old", ({"out.csv"}, []))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("wine.csv --scores ./wine.csv", "would overwrite"),
        ("wine.csv --scores out.xlsx", ".parquet"),
        ("wine.csv --report absent/out.html", "folder"),
        ("wine.csv --unit-length", "needs --scores"),
        ("wine.csv --n-components many", "'many'"),
    ],
)
def test_a_bad_argument_exits_with_2(folder, words, said):
    status, _, message = fit(*words.split())
    assert (status, said in message, (folder / "wine.csv").read_bytes()) == (2, True, WINE)


def test_a_name_cannot_steer_the_terminal():
    status, out, _ = fit("-", table=b"a\x1b[2J,b,k\x1b]0;x\n1,2,0\n2,1,0\n3,5,0\n")
    assert (status, "[2J" in out, "\x1b" in out) == (0, True, False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_sees_progress_and_a_signal_leaves_nothing(folder, number):
    screen, terminal = pty.openpty()
    with subprocess.Popen([*FIT, "-", "--scores", "out.csv"], stdin=subprocess.PIPE, stderr=terminal) as command:
        os.close(terminal)
        assert b"Reading" in os.read(screen, 1000)
        command.send_signal(number)
        assert command.wait(60) == 130
    assert os.read(screen, 1000).rstrip().endswith(b"Stopped.")
    os.close(screen)
    assert left_in(folder) == (set(), [])


@pytest.mark.parametrize("end", ["close", "kill"])
def test_a_private_service_needs_its_key_and_ends_with_its_owner_leaving_nothing(folder, end):
    def is_gone():
        with contextlib.suppress(httpx.TransportError):
            return not client.get("/health/live")
        return not any(temporary.iterdir())

    (temporary := folder / "temporary").mkdir()
    owner_code = "import subprocess, sys; subprocess.run([sys.executable, '-m', 'app.cli', 'private'])"
    environment = os.environ | {"TMPDIR": str(temporary), "PCA_READ_ONLY_API_KEYS": "shared", "PCA_API_KEY": "other"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", owner_code], env=environment, **pipes) as owner:
        address = json.loads(owner.stdout.readline())
        with httpx.Client(base_url=address["url"], trust_env=False, timeout=60) as client:
            for key, status in ("shared", 401), (address["key"], 201):
                response = client.post("/v1/models", content=WINE, headers={"authorization": f"Bearer {key}"})
                assert response.status_code == status
            owner.kill() if end == "kill" else owner.stdin.close()
            wait_until(is_gone)
