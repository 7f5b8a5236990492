"""The Idempotency-Key header: what makes two requests the same one, and how the second is answered."""

import hashlib
from collections.abc import Callable
from typing import Any

import orjson
from fastapi import Response

from app.api.http.operations import Call, Operation
from app.cancellation import check_cancelled
from app.errors import InvalidInput
from app.service.idempotency import once
from app.store.idempotency import Key
from app.tables.source import Source

_LONGEST_KEY = 255


def request_digest(operation: Operation, call: Call[Any], body: Source) -> str:
    """Of the route, the options and the table itself: not of how they were wrapped, as in a form or in gzip."""
    options = call.options.model_dump(mode="json", exclude_unset=True)
    digest = hashlib.sha256(orjson.dumps([operation.id, call.path, call.format, options], option=orjson.OPT_SORT_KEYS))
    if operation.body != "options":
        for chunk in (call.upload.source if operation.body == "table" else body).chunks():
            check_cancelled()
            digest.update(chunk)
    return digest.hexdigest()


def answer_once(operation: Operation, call: Call[Any], handle: Callable[[], Response]) -> Response:
    if len(call.idempotency_key) > _LONGEST_KEY:
        detail = f"The Idempotency-Key has over {_LONGEST_KEY} characters. Send a shorter one, such as a UUID."
        raise InvalidInput("invalid_idempotency_key", detail)

    def make() -> tuple[Response, int]:
        response = handle()
        return response, response.status_code

    def replay(made: str, status: int | None) -> Response:
        assert operation.replay
        response = operation.replay(call, made)
        response.status_code = status or response.status_code
        response.headers["Idempotent-Replayed"] = "true"
        return response

    key = Key(call.service.blobs, call.request.scope["state"].get("key_digest", b""), call.idempotency_key)
    return once(call.service, key, call.digest, make, replay, keeps_id=bool(operation.schema))
