"""A few rows of plain JSON for a cached model, answered before the general path sets anything up."""

import time
from collections.abc import Callable

from starlette.types import Message, Receive, Scope, Send

from app.api.http.body import declared_size, next_message
from app.api.http.telemetry import record_timing
from app.model.model import Model
from app.service.catalog import cached_model
from app.tables.formats import LIGHT_BYTES

_HEADERS = (b"content-type", b"application/json"), (b"vary", b"Accept")


async def try_shortcut(
    shortcut: Callable[[Model, bytes], bytes | None], scope: Scope, receive: Receive, send: Send
) -> Receive | None:
    """None once it has answered. Otherwise a `receive` that gives the request from its start."""
    headers, service = scope["state"]["headers"], scope["state"]["service"]
    most_bytes = min(LIGHT_BYTES, service.settings.max_json_bytes, service.settings.max_upload_bytes)
    is_plain = (
        not scope["query_string"]
        and headers.get(b"content-type") == b"application/json"
        and headers.get(b"accept") in (None, b"*/*", b"application/json")
        and b"content-encoding" not in headers
        and 0 < declared_size(headers) <= most_bytes
    )
    if not (is_plain and (model := cached_model(service, scope["path_params"]["model"]))):
        return receive
    started = time.perf_counter()
    message = await next_message(scope, receive)
    record_timing(scope, "receive", since=started)
    if not message.get("more_body") and (content := shortcut(model, message["body"])):
        own = (b"pca-model-id", model.id.encode()), (b"content-length", b"%d" % len(content))
        await send({"type": "http.response.start", "status": 200, "headers": own + _HEADERS})
        await send({"type": "http.response.body", "body": content})
        return None
    unread = [message]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again
