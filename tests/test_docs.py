"""The README's commands work, and the docs' links lead somewhere."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support import BIN, ROOT, WINE_ROWS

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readmes_commands_do_the_main_job(server, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    script = "".join(block for block in blocks if block.startswith(("pca-service", "API="))).replace(
        "http://127.0.0.1:8000", server.url
    )
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "PCA_DATA_DIR": str(tmp_path / "models")}
    printed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=environment, text=True)

    model = json.loads((tmp_path / "model.json").read_text())
    assert (model["n_components"], round(model["retained_variance_ratio"], 2)) == (10, 0.96)
    assert (tmp_path / "scores.csv").read_text().startswith("cultivar,PC1,PC2")
    restored = np.loadtxt(tmp_path / "restored.csv", delimiter=",", skiprows=1, usecols=range(1, 14))
    lost = ((restored - WINE_ROWS) / WINE_ROWS.std(axis=0)).var()
    assert lost == pytest.approx(1 - model["retained_variance_ratio"])
    assert "PC1,4.7324" in printed
    assert "<h1>" in (tmp_path / "wine.html").read_text()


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
    requests = [schema["properties"] for title, schema in schemas.items() if title.endswith("Request")]
    assert {name for options in requests for name, option in options.items() if not option.get("description")} == set()
    settings = {f"PCA_{name.upper()}" for name in Settings.model_fields}
    assert settings - set(re.findall(r"\w+", (ROOT / "docs/operating.md").read_text())) == set()
