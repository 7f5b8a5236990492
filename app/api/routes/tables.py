"""A table by itself, before any model."""

from fastapi import Response

from app.api.http.answers import respond
from app.api.http.operations import Call, Router
from app.pipeline.opening import FitTableOptions
from app.service.preview import Preview, preview

router = Router("models")


@router.route(
    "POST",
    "/v1/tables/preview",
    "previewTable",
    options=FitTableOptions,
    body="table",
    answer=Preview,
    access="read",
    work="heavy",
)
def preview_table(call: Call[FitTableOptions]) -> Response:
    """Show how a fit with these options would read a table. Nothing is stored."""
    found = preview(call.service, call.upload, call.options)
    return respond(found, warnings=found.warnings)
