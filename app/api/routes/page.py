"""The page for people: the files in api/page, each at a fixed path, so that no request ever names a file."""

from functools import partial
from pathlib import Path

from fastapi import Response

from app.api.http.answers import respond
from app.api.http.operations import Call, Router
from app.options import Options
from app.report.document import STYLE_HASH
from app.service.pictures import RowPlotOptions
from app.service.points import find_points

router = Router("page")

_FOLDER = Path(__file__).parent.parent / "page"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".csv": "text/csv",
    ".txt": "text/plain",
}
# The hash and data: are for the report's style and plots. Trusted types keep every other string from becoming markup.
_POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self' {STYLE_HASH}; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types report"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}


@router.route(
    "POST",
    "/page/models/{model}/points",
    "page:points",
    options=RowPlotOptions,
    body="table",
    access="read",
    work="heavy",
    documented=False,
)
def list_points(call: Call[RowPlotOptions]) -> Response:
    return respond(find_points(call.service, call.model, call.upload, call.options))


def _send(file: Path, call: Call[Options]) -> Response:
    return Response(file.read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES[file.suffix])


for _file in sorted(_FOLDER.rglob("*")):
    if _file.suffix in _MEDIA_TYPES:
        _name = _file.relative_to(_FOLDER).as_posix()
        _path = "/" if _name == "index.html" else f"/page/{_name}"
        router.route("GET", _path, f"page:{_name}", access="public", documented=False)(partial(_send, _file))
