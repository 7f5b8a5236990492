"""Requests to the service, sent again when that is safe and may help."""

import os
import random
import time
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx
import numpy as np

from pca_client._errors import PCAError, warn
from pca_client._tables import Body, pack

_BROKEN = httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError
_UNAVAILABLE = 429, 502, 503, 504
_NOT_SENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout

_ssl_context = cache(httpx.create_ssl_context)  # loading the certificates takes longer than most requests


@dataclass(frozen=True)
class Secret:
    """A key that no repr shows."""

    value: str = field(repr=False)


class Connection:
    def __init__(self, url: str, api_key: str | Secret | None, timeout: float, retries: int) -> None:
        self._url, self._api_key, self._timeout, self._retries = url, api_key, timeout, retries
        key = ((api_key.value if isinstance(api_key, Secret) else api_key) or os.getenv("PCA_CLIENT_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):  # httpx's own error would quote it
            raise ValueError("The API key has a character that a header cannot hold.")
        self.http = httpx.Client(
            base_url=f"{url.rstrip('/')}/v1",
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            verify=_ssl_context(),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self._url, self._api_key, self._timeout, self._retries)

    def create(self, *path: str, table: object, key: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
        """Make a model. Every attempt has the same key, so there is only one."""
        headers = {"Idempotency-Key": key or str(uuid.uuid4())}
        return self.document("POST", *path, body=pack(table).body, options=options, headers=headers)

    def document(self, method: str, *path: str, **request: Any) -> dict[str, Any]:
        """A JSON answer, once its warnings are shown."""
        answer: dict[str, Any] = self.send(method, *path, **request).json()
        warn(answer.get("warnings", ()))
        return answer

    def send(
        self,
        method: str,
        *path: str,
        body: Body | None = None,
        json: object = None,
        options: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        """A refusal's `__cause__` is the failure of an earlier attempt, if that one may have taken effect."""
        url = "/".join(quote(part, safe="") for part in path)
        query = {name: _query_value(value) for name, value in (options or {}).items() if value is not None}
        headers = {**(headers or {}), **(body.headers if body else {})}
        failures, deadline = 0, time.monotonic() + self._timeout
        in_doubt: Exception | None = None
        while True:
            pause = min(0.1 * 2**failures, 10)
            try:
                response = self.http.request(method, url, params=query, headers=headers, content=body, json=json)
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


def _query_value(value: Any) -> Any:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [str(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
