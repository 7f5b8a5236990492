"""The report: one HTML page that needs nothing else, and runs nothing."""

import base64
import hashlib
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from app.errors import remedy
from app.report import wording
from app.report.findings import Findings, is_beyond_chance

_FOLDER = Path(__file__).parent / "templates"
_STYLE = (_FOLDER / "report.css").read_text("utf-8")

STYLE_HASH = f"'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'"
POLICY = f"default-src 'none'; img-src data:; style-src {STYLE_HASH}; base-uri 'none'; form-action 'none'"

_TEMPLATES = Environment(
    loader=FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: wording.showable(value) if type(value) is str else value,
)
_TEMPLATES.globals |= {"style": _STYLE, "remedy": remedy, "is_beyond_chance": is_beyond_chance}
_TEMPLATES.filters |= {
    name: getattr(wording, name) for name in ("amount", "apart", "counted", "fixed", "joined", "percent", "short")
}


def write_report(found: Findings, plots: dict[str, bytes], **context: object) -> bytes:
    """`plots` holds an SVG for each kind that was drawn, and `context` what else the template names."""
    images = {kind: base64.b64encode(svg).decode() for kind, svg in plots.items()}
    context |= {"found": found, "scene": found.scene, "model": found.model, "pca": found.model.pca, "plots": images}
    return _TEMPLATES.get_template("report.html").render(context).encode()
