"""The service's problems as exceptions, and its warnings as Python's."""

import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import httpx


class PCAError(Exception):
    """A refused request. Match on `code`, show `detail` to people, and find the rows and columns in `errors`."""

    def __init__(
        self, status: int, code: str, detail: str, errors: Sequence[Mapping[str, Any]] = (), request_id: str = ""
    ) -> None:
        super().__init__(status, code, detail, errors, request_id)  # so that it pickles
        self.status, self.code, self.detail, self.errors, self.request_id = status, code, detail, errors, request_id

    def __str__(self) -> str:
        return f"{self.detail} ({self.status} {self.code})"

    @classmethod
    def from_response(cls, response: httpx.Response) -> Self:
        status = response.status_code
        problem = response.json() if "application/problem+json" in response.headers.get("content-type", "") else {}
        if "code" not in problem:  # a proxy's page, or a redirect
            return cls(status, "http_error", f"{response.url.path} answered {response.reason_phrase or status}.")
        return cls(status, problem["code"], problem["detail"], problem["errors"], problem["request_id"])


class PCAWarning(UserWarning):
    """One of the service's warnings. Its text starts with its `code`, which a filter can therefore match."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def warn(notices: Iterable[Mapping[str, str]]) -> None:
    """Give each warning the line of the first caller outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("pca_client."):
        level, frame = level + 1, frame.f_back
    for notice in notices:
        warnings.warn(PCAWarning(notice["code"], notice["message"]), stacklevel=level)
