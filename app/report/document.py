"""The report: one HTML page that needs nothing else, and runs nothing."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined, Template

from app.core.anomalies import BLAMED_COLUMNS
from app.report import wording
from app.report.findings import Findings
from app.report.scene import Alarms

_FOLDER = Path(__file__).parent
_STYLE = (_FOLDER / "report.css").read_text("utf-8")
_ODD_ROWS = 10

STYLE_HASH = f"'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'"
POLICY = f"default-src 'none'; img-src data:; style-src {STYLE_HASH}; base-uri 'none'; form-action 'none'"


def write_report(findings: Findings, plots: dict[str, bytes]) -> bytes:
    """`plots` holds an SVG for each kind that was drawn."""
    scene = findings.scene
    page = _template().render(
        found=findings,
        scene=scene,
        pca=findings.pca,
        plots={kind: base64.b64encode(svg).decode() for kind, svg in plots.items()},
        odd_rows=_odd_rows(scene.alarms, scene.columns) if scene.alarms else [],
        style=_STYLE,
    )
    return page.encode()


def _odd_rows(alarms: Alarms, columns: list[str]) -> list[dict[str, Any]]:
    cloud, rows = alarms.cloud, []
    for row, (t2, q, *blame) in enumerate(cloud.values[: min(alarms.flagged, _ODD_ROWS)]):
        pairs = zip(blame[:BLAMED_COLUMNS], blame[BLAMED_COLUMNS:], strict=True)
        rows.append(
            {
                "number": cloud.numbers[row],
                "labels": [cells[row] for cells in cloud.labels.values() if cells[row]],
                "t2": t2,
                "q": q,
                "blamed": [(columns[int(column)], sds) for column, sds in pairs if column >= 0],
            }
        )
    return rows


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.showable(value) if type(value) is str else value,
    )
    environment.filters |= {name: getattr(wording, name) for name in ("amount", "fixed", "percent", "short")}
    return environment.from_string((_FOLDER / "report.html").read_text("utf-8"))
