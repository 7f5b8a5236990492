"""The README's commands work, and the docs' links lead somewhere."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support import ROOT, WINE_ROWS

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readmes_commands_do_the_main_job(server, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    script = "".join(block for block in blocks if "curl" in block).replace("http://127.0.0.1:8000", server.url)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    model = json.loads((tmp_path / "model.json").read_text())
    assert (model["n_components"], round(model["retained_variance_ratio"], 2)) == (10, 0.96)
    assert (tmp_path / "scores.csv").read_text().startswith("cultivar,PC1,PC2")
    restored = np.loadtxt(tmp_path / "restored.csv", delimiter=",", skiprows=1, usecols=range(1, 14))
    lost = ((restored - WINE_ROWS) / WINE_ROWS.std(axis=0)).var()
    assert lost == pytest.approx(1 - model["retained_variance_ratio"])
    assert "PC1,4.7324" in printed
    assert [len(json.loads(line)["v"]) for line in printed.splitlines() if line.startswith("{")] == [2, 2, 2]
    assert re.fullmatch(r"\d+:class_\d,[\d.]+,[\d.]+,true,[a-z_]+", printed.splitlines()[-1])


def test_the_readmes_python_prints_scores(server):
    [script] = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    command = [sys.executable, "-W", "error", "-c", script.replace("http://127.0.0.1:8000", server.url)]
    assert subprocess.check_output(command, cwd=ROOT, text=True).startswith("[[ 3.3167")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_code_option_and_setting_is_documented():
    """Codes are found in the source as the first argument of a Notice or of an error."""
    from app import errors
    from app.settings import Settings

    kinds = [name for name, kind in vars(errors).items() if isinstance(kind, type) and issubclass(kind, Exception)]
    source = "".join(path.read_text() for path in (ROOT / "app").rglob("*.py"))
    codes = set(re.findall(rf'\b(?:Notice|BadCells?|{"|".join(kinds)})\(\s*"([a-z_]+)"', source))
    never_answered = {"bad_setting", "no_credentials", "client_gone", "cancelled"}
    assert len(codes) > 80
    assert codes - never_answered - set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text())) == set()

    schemas = json.loads((ROOT / "openapi/openapi.json").read_text())["components"]["schemas"]
    options = {name for title, schema in schemas.items() if title.endswith("Request") for name in schema["properties"]}
    assert options - set(re.findall(r"\w+", "".join(page.read_text() for page in PAGES))) == set()
    settings = {f"PCA_{name.upper()}" for name in Settings.model_fields}
    assert settings - set(re.findall(r"\w+", (ROOT / "docs/operating.md").read_text())) == set()
