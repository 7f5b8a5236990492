"""The routes outside /v1: health, metrics, and the page for people."""

import mimetypes
from pathlib import Path
from typing import Any

from fastapi import Response

from app.api import schemas
from app.api.http.operations import Call, Router
from app.api.http.telemetry import metrics_text
from app.options import Options
from app.report.document import STYLE_HASH
from app.service.pictures import RowPlotOptions, find_points

router = Router("health")

_FOLDER = Path(__file__).parent.parent / "page"
# The hash and data: are for the report's style and plots. Trusted types keep every other string from becoming markup.
_POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self' {STYLE_HASH}; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types report"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}


@router.route("GET", "/health/live", access="public", work="instant")
def check_live(call: Call[Options]) -> schemas.Health:
    """Say that the process is answering."""
    return schemas.Health("ok")


@router.route("GET", "/health/ready", access="public")
def check_ready(call: Call[Options]) -> schemas.Health:
    """Say that the store can be reached, or answer 503."""
    call.service.blobs.check()
    return schemas.Health("ok")


@router.route("GET", "/metrics", access="public", documented=False)
def get_metrics(call: Call[Options]) -> Response:
    return Response(metrics_text(), media_type="text/plain; version=0.0.4; charset=utf-8")


@router.route("POST", "/page/models/{model}/points", body="table", access="read", work="heavy", documented=False)
def list_points(call: Call[RowPlotOptions]) -> dict[str, Any]:
    return find_points(call.service, call.model, call.upload, call.options)


def _serve(file: Path, media_type: str) -> None:
    """Each of the page's files has a fixed path, so that no request ever names a file."""
    name = file.relative_to(_FOLDER).as_posix()

    @router.route("GET", "/" if name == "index.html" else f"/page/{name}", access="public", documented=False)
    def get_file(call: Call[Options]) -> Response:
        return Response(file.read_bytes(), headers=_HEADERS, media_type=media_type)


for _file in sorted(_FOLDER.rglob("*")):
    if _media_type := mimetypes.guess_type(_file)[0]:
        _serve(_file, _media_type)
