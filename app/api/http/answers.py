"""Responses, with the headers that name the model and the warnings."""

import json
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse
from orjson import Fragment

from app.api.messages import worded
from app.errors import Notice, Remedy
from app.model.model import Model
from app.service.applying import Result
from app.tables.formats import WRITTEN
from app.tables.source import CHUNK_BYTES
from app.tables.writers import Answer, to_json

MEDIA_TYPES = {name: kind.answer_type for name, kind in WRITTEN.items()} | {
    "onnx": "application/octet-stream",
    "svg": "image/svg+xml",
    "png": "image/png",
    "html": "text/html; charset=utf-8",
}
TABLE_FORMATS = tuple(WRITTEN)
_DETAIL_BYTES = 3000  # nginx allows 4 KiB for all the headers of an answer

route_takes: ContextVar[Callable[[Remedy], bool] | None] = ContextVar("route_takes", default=None)


def respond(
    content: Any,
    answer_format: str = "json",
    *,
    status: int = 200,
    model: Model | None = None,
    warnings: Sequence[Notice] = (),
    headers: dict[str, str] | None = None,
) -> Response:
    """`content` is a finished body, as bytes or an Answer, or else a value to write as JSON."""
    headers = dict(headers or ())
    if model:
        headers["PCA-Model-Id"] = model.id
        if status == 201:
            headers["Location"] = f"/v1/models/{model.id}"
    if warnings:
        headers["PCA-Warnings"] = ", ".join(dict.fromkeys(warning.code for warning in warnings))
        if answer_format != "json":  # the json module, since it escapes all but printable ASCII
            details = json.dumps(warnings, default=_for_this_route, separators=(",", ":"))
            headers |= {"PCA-Warning-Details": details} if len(details) <= _DETAIL_BYTES else {}
    if isinstance(content, Answer):
        if (size := content.size) > 4 * CHUNK_BYTES:
            return StreamingResponse(
                content.chunks(), status, headers | {"Content-Length": str(size)}, MEDIA_TYPES[answer_format]
            )
        content = b"".join(content.chunks())
    body = content if isinstance(content, bytes) else to_json(content, _for_this_route)
    return Response(body, status, headers, MEDIA_TYPES[answer_format])


def respond_with_rows(result: Result, answer_format: str, *, status: int = 200, **more: Any) -> Response:
    tail = {"warnings": result.warnings, **more}
    members = {name: Fragment(to_json(value, _for_this_route)) for name, value in tail.items()}
    answer = result.writer.finish(result.head, members)
    return respond(answer, answer_format, status=status, model=result.model, warnings=result.warnings)


def _for_this_route(value: Any) -> Any:
    """A warning keeps only the remedies that could be added to this request."""
    if isinstance(value, Notice) and (takes := route_takes.get()):
        value = replace(value, remedies=list(filter(takes, value.remedies)))
    return worded(value)
