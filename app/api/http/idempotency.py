"""The Idempotency-Key header: what makes two requests the same one, and how the second is answered."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain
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


def answer_once(operation: Operation, call: Call[Any], body: Source, handle: Callable[[], Response]) -> Response:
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
    with ThreadPoolExecutor(1, "digest") as thread:  # beside the work, since a large body may still be arriving
        digest = thread.submit(copy_context().run, _digest, operation, call, body).result
        keeps_id = bool(operation.schema)
        return once(call.service, key, digest, make, replay, keeps_id=keeps_id, is_arriving=not body.is_whole)


def _digest(operation: Operation, call: Call[Any], body: Source) -> str:
    """Of the route, the options and the tables themselves: not of how they were wrapped, as in a form or in gzip."""
    if not call.digest:
        request = [operation.id, call.path, call.format, call.options.model_dump(mode="json", exclude_unset=True)]
        digest = hashlib.sha256(orjson.dumps(request, option=orjson.OPT_SORT_KEYS))
        sources = [body] if operation.body == "document" else []
        if operation.body == "table":
            sources = [upload.source for upload in (call.upload, call.upload.samples) if upload]
        for chunk in chain.from_iterable(source.chunks() for source in sources):
            check_cancelled()
            digest.update(chunk)
        call.digest = digest.hexdigest()
    return call.digest
