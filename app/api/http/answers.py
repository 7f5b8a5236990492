"""From a handler's result to a response, with the headers that name the model and the warnings."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse
from orjson import Fragment

from app.api import schemas
from app.api.http.operations import Call
from app.api.http.options import are_in_conflict
from app.api.messages import worded
from app.errors import Notice, Remedy
from app.model.model import SHOWN_OPTIONS, Model
from app.report.document import POLICY
from app.service.applying import Result
from app.service.pictures import Picture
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
_PLOT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; sandbox"
_RECORDS = schemas.Model, schemas.Job, schemas.JobList  # their warnings' remedies are for the request that made them

File = tuple[bytes, Sequence[Notice]]  # a finished body, and the warnings for its headers


def respond(call: Call[Any], result: Any) -> Response:
    """A handler returns nothing, its own response, a model, rows, a picture, a File, or a value to write."""
    model, warnings, content = getattr(call, "model", None), getattr(result, "warnings", ()), result
    word = partial(_worded, call)
    match result:
        case None:
            return Response(status_code=204)
        case Response():
            return result
        case Model():
            model, warnings, content = result, result.record.warnings, _described(result)
        case Result():
            model = result.model
            tail = {"warnings": warnings} | ({"model": _described(model)} if call.operation.replay else {})
            content = result.writer.finish(result.head, {name: Fragment(to_json(tail[name], word)) for name in tail})
        case Picture():
            call.response_headers["Content-Security-Policy"] = POLICY if call.format == "html" else _PLOT_POLICY
            content = result.content
        case tuple():
            content, warnings = result
        case _ if call.format == "csv":
            content = result.as_csv()

    status, headers = call.status or call.operation.statuses[0], call.response_headers
    if model:
        headers["PCA-Model-Id"] = model.id
        if status == 201:
            headers["Location"] = f"/v1/models/{model.id}"
    if warnings:
        headers["PCA-Warnings"] = ", ".join(dict.fromkeys(warning.code for warning in warnings))
        if call.format != "json":  # the json module, since it escapes all but printable ASCII
            details = json.dumps(warnings, default=word, separators=(",", ":"))
            headers |= {"PCA-Warning-Details": details} if len(details) <= _DETAIL_BYTES else {}

    if isinstance(content, Answer):
        if content.size > 4 * CHUNK_BYTES:
            headers["Content-Length"] = str(content.size)
            return StreamingResponse(content.chunks(), status, headers, MEDIA_TYPES[call.format])
        content = b"".join(content.chunks())
    body = content if isinstance(content, bytes) else to_json(content, word)
    return Response(body, status, headers, MEDIA_TYPES[call.format])


def _described(model: Model) -> dict[str, Any]:
    """As `schemas.Model` describes it."""
    record, pca = model.record, model.pca
    return model.overview | {
        **{name: getattr(model.spec, name) for name in SHOWN_OPTIONS},
        "parents": record.parents,
        "columns": model.columns,
        "explained_variance": pca.explained_variance,
        "explained_variance_ratio": pca.ratios[: pca.n_components],
        "limits": record.limits and record.limits.model_dump(),
        "warnings": record.warnings,
    }


def usable_remedies(call: Call[Any], remedies: Iterable[Remedy], *, of_record: bool = False) -> list[Remedy]:
    """Those that could be added to this request: its route takes them, and they conflict with nothing that it sent."""
    kind, formats = call.operation.options, call.operation.formats

    def is_usable(remedy: Remedy) -> bool:
        taken = (value in formats if name == "format" else name in kind.model_fields for name, value in remedy.options)
        if not all(taken):
            return of_record
        return not are_in_conflict(kind, remedy.options, call.sent_options)

    return list(filter(is_usable, remedies))


def _worded(call: Call[Any], value: Any) -> Any:
    if isinstance(value, Notice):
        remedies = usable_remedies(call, value.remedies, of_record=call.operation.answer in _RECORDS)
        value = replace(value, remedies=remedies)
    return worded(value)
