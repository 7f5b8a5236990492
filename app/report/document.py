"""The report: one HTML page that needs nothing else, and runs nothing."""

import base64
import hashlib
from functools import cache
from pathlib import Path

from jinja2 import Environment, StrictUndefined, Template

from app.report import wording
from app.report.findings import Findings

_FOLDER = Path(__file__).parent
_STYLE = (_FOLDER / "report.css").read_text("utf-8")

STYLE_HASH = f"'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'"
POLICY = f"default-src 'none'; img-src data:; style-src {STYLE_HASH}; base-uri 'none'; form-action 'none'"


def write_report(findings: Findings, plots: dict[str, bytes]) -> bytes:
    """`plots` holds an SVG for each kind that was drawn."""
    scene = findings.scene
    page = _template().render(
        found=findings,
        scene=scene,
        model=findings.model,
        pca=findings.model.pca,
        plots={kind: base64.b64encode(svg).decode() for kind, svg in plots.items()},
        style=_STYLE,
    )
    return page.encode()


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.showable(value) if type(value) is str else value,
    )
    environment.filters |= {name: getattr(wording, name) for name in ("amount", "apart", "fixed", "percent", "short")}
    return environment.from_string((_FOLDER / "report.html").read_text("utf-8"))
