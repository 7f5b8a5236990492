"""Requests to the service, sent again when that is safe and may help."""

import json
import os
import random
import time
import uuid
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from pca_client._bodies import Body, with_options
from pca_client._errors import PCAError, warn
from pca_client._tables import Packed, read_array

_BROKEN = httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError
_UNAVAILABLE = 429, 502, 503, 504
_NOT_SENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout
_MOST_BYTES_SENT_TWICE = 1 << 20

_ssl_context = cache(httpx.create_ssl_context)  # loading the certificates takes longer than most requests


@dataclass(frozen=True)
class Secret:
    """A key that no repr shows."""

    value: str = field(repr=False)


class Connection:
    def __init__(self, url: str, api_key: str | Secret | None, timeout: float, retries: int) -> None:
        self.url, self._timeout, self._retries = url.rstrip("/"), timeout, retries
        self.api_key = Secret(api_key) if isinstance(api_key, str) else api_key
        key = ((self.api_key and self.api_key.value) or os.getenv("PCA_CLIENT_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):  # httpx's own error would quote it
            raise ValueError("The API key has a character that a header cannot hold.")
        self.http = httpx.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            verify=_ssl_context(),
            trust_env=urlsplit(url).hostname not in ("127.0.0.1", "::1", "localhost"),  # no proxy gets a local key
        )
        self.resources = ExitStack()  # closed by the client, or once neither it nor any of its models is left
        self.resources.callback(self.http.close)
        weakref.finalize(self, self.resources.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self.url, self.api_key, self._timeout, self._retries)

    def document(self, method: str, *path: str, **request: Any) -> Any:
        """A JSON answer, once its warnings are shown; or the bytes of another format, if the options name one."""
        response = self.send(method, *path, **request)
        if not response.headers.get("Content-Type", "").startswith("application/json"):
            _warn_from_headers(response)
            return response.content
        answer = response.json()
        warn(answer.get("warnings", ()))
        return answer

    def pages(self, *path: str, **options: Any) -> Iterator[dict[str, Any]]:
        """The items of a list, fetched as they are needed."""
        cursor = ""
        while cursor is not None:
            page = self.document("GET", *path, options=options | {"limit": 1000, "cursor": cursor or None})
            yield from page["items"]
            cursor = page["next_cursor"]

    def rows(self, *path: str, packed: Packed, options: dict[str, Any], **request: Any) -> tuple[Any, str]:
        """A table of the kind that was sent, unless the options name a format, and the id of its model."""
        asked = options.pop("format", None)
        options = {"exact_labels": asked is None or None} | options
        sent = options | {"format": asked or packed.answer_format}
        response = self.send("POST", *path, body=packed.body, options=sent, **request)
        model_id = response.headers["PCA-Model-Id"]
        if asked == "json":
            warn((answer := response.json())["warnings"])
            return answer, model_id
        # The headers have room for the warnings' codes, but not always for the rest.
        is_cut = "PCA-Warnings" in response.headers and "PCA-Warning-Details" not in response.headers
        if is_cut and response.status_code == 200 and packed.body.size <= _MOST_BYTES_SENT_TWICE:
            self.document("POST", *path, body=packed.body, options=options | {"dtype": None})
        else:
            _warn_from_headers(response)
        read = packed.read if asked is None else read_array if asked == "npy" else bytes
        return read(response.content), model_id

    def send(
        self,
        method: str,
        *path: str,
        body: Body | None = None,
        options: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        """A refusal's `__cause__` is the failure of an earlier attempt, if that one may have taken effect."""
        query, body = with_options(method, body, options or {})
        root = self.url if path[0] == "health" else f"{self.url}/v1"
        url = "/".join([root, *(quote(part, safe="") for part in path)]) + "?" * bool(query) + query
        headers = {**(headers or {}), **(body.headers if body else {})}
        failures, deadline = 0, time.monotonic() + self._timeout
        in_doubt: Exception | None = None
        while True:
            pause = min(0.1 * 2**failures, 10)
            try:
                response = self.http.request(method, url, headers=headers, content=body)
            except _BROKEN as broken:
                if (failures := failures + 1) > self._retries:
                    raise
                in_doubt = in_doubt if isinstance(broken, _NOT_SENT) else broken
            else:
                if response.is_success:
                    return response
                error = PCAError.from_response(response)
                if error.code == "request_in_progress":  # no failure: an earlier attempt is still at work
                    if time.monotonic() > deadline:
                        raise error
                elif error.status not in _UNAVAILABLE or (failures := failures + 1) > self._retries:
                    raise error from in_doubt
                elif error.status != 429 and error.code != "overloaded":
                    in_doubt = error
                if (seconds := response.headers.get("Retry-After", "")).isdecimal():
                    pause = max(pause, min(int(seconds), 60))
            time.sleep(pause * random.uniform(1, 1.5))  # so that clients refused together do not return together

    def delete(self, *path: str) -> None:
        try:
            self.send("DELETE", *path)
        except PCAError as error:
            if not (error.status == 404 and error.__cause__):  # else an attempt whose answer was lost has deleted it
                raise


def once(key: str | None) -> dict[str, str]:
    """The header that has every attempt make the same model or job."""
    return {"Idempotency-Key": key or str(uuid.uuid4())}


def _warn_from_headers(response: httpx.Response) -> None:
    if details := response.headers.get("PCA-Warning-Details"):
        warn(json.loads(details))
    else:
        codes = response.headers.get_list("PCA-Warnings", split_commas=True)
        warn({"code": code, "message": "For the particulars, call again with format='json'."} for code in codes)
