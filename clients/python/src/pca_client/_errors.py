"""The service's problems as exceptions, and its warnings as Python's."""

import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self
from urllib.parse import parse_qs

import httpx


class Remedy(dict[str, str]):
    """What to try next: a `description`, and a `query` to add to the request."""

    @property
    def description(self) -> str:
        return self["description"]

    @property
    def query(self) -> str:
        return self["query"]

    @property
    def options(self) -> dict[str, Any]:
        """The query as keywords: `client.fit(table, **remedy.options)`."""
        return {name: values if values[1:] else values[0] for name, values in parse_qs(self.query).items()}


class PCAError(Exception):
    """A refused request. Match on `code`, show `detail` to people, and find the rows and cells in `errors`.

    `columns` are those concerned. Of the `remedies`, the first is the likeliest to be right.
    """

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        errors: Sequence[Mapping[str, Any]] = (),
        request_id: str = "",
        columns: Sequence[str] = (),
        remedies: Sequence[Mapping[str, str]] = (),
    ) -> None:
        super().__init__(status, code, detail, errors, request_id, columns, remedies)  # so that it pickles
        self.status, self.code, self.detail, self.errors, self.request_id = status, code, detail, errors, request_id
        self.columns, self.remedies = list(columns), list(map(Remedy, remedies))

    def __str__(self) -> str:
        return f"{self.detail} ({self.status} {self.code})"

    @classmethod
    def from_problem(cls, problem: Mapping[str, Any]) -> Self:
        optional = {name: problem[name] for name in ("errors", "request_id", "columns", "remedies") if name in problem}
        return cls(problem["status"], problem["code"], problem["detail"], **optional)

    @classmethod
    def from_response(cls, response: httpx.Response) -> Self:
        status = response.status_code
        problem = response.json() if "application/problem+json" in response.headers.get("content-type", "") else {}
        if "code" not in problem:  # a proxy's page, or a redirect
            return cls(status, "http_error", f"{response.url.path} answered {response.reason_phrase or status}.")
        return cls.from_problem(problem | {"status": status})


class PCAWarning(UserWarning):
    """One of the service's warnings. Its text starts with its `code`, which a filter can therefore match."""

    def __init__(
        self, code: str, message: str, columns: Sequence[str] = (), remedies: Sequence[Mapping[str, str]] = ()
    ) -> None:
        super().__init__(code, message, columns, remedies)
        self.code, self.message = code, message
        self.columns, self.remedies = list(columns), list(map(Remedy, remedies))

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def warn(notices: Iterable[Mapping[str, Any]]) -> None:
    """Give each warning the line of the first caller outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("pca_client."):
        level, frame = level + 1, frame.f_back
    for notice in notices:
        warning = PCAWarning(notice["code"], notice["message"], notice.get("columns", ()), notice.get("remedies", ()))
        warnings.warn(warning, stacklevel=level)
