"""Every error as a problem document (RFC 9457)."""

import asyncio
import contextlib
from dataclasses import asdict
from http import HTTPStatus

from fastapi import Request, Response
from starlette.exceptions import HTTPException
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from app import errors
from app.api.messages import with_remedies, worded
from app.api.schemas import Problem
from app.logs import request_id
from app.service.failures import explained
from app.tables.writers import to_json

_STATUSES: dict[type[errors.ServiceError], int] = {
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Stalled: 408,
    errors.Conflict: 409,
    errors.PreconditionFailed: 412,
    errors.TooLarge: 413,
    errors.UnsupportedFormat: 415,
    errors.InvalidInput: 422,
    errors.Cancelled: 499,  # for the log: nobody is left to read it
    errors.Unavailable: 503,
    errors.OutOfSpace: 507,
}
# What to try next, where that is another request and not another option.
_PLOT_HINT = "GET draws a plot of the model, and POST with a table draws one of rows."
_HINTS = {
    "model_not_found": "GET /v1/models lists the models.",
    "alias_not_found": "GET /v1/aliases lists the aliases.",
    "job_not_found": "GET /v1/jobs lists the jobs.",
    "unknown_plot": _PLOT_HINT,
    "wrong_method": _PLOT_HINT,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
_LINGER_SECONDS = 30


def problem_of(error: errors.ServiceError, status: int | None = None) -> Problem:
    status = status or next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    places = [{name: value for name, value in asdict(place).items() if value is not None} for place in error.places]
    title = "Client Closed Request" if status == 499 else HTTPStatus(status).phrase
    cause = f"{error.detail} {_HINTS[error.code]}" if error.code in _HINTS else error.detail
    return Problem(
        type="about:blank",
        title=title,
        status=status,
        code=error.code,
        detail=with_remedies(cause, error.remedies),
        request_id=request_id.get() or "",
        errors=places,  # type: ignore[arg-type]
        cause=error.detail,
        columns=error.columns,
        remedies=error.remedies,
    )


def answer_errors(app: ASGIApp) -> ASGIApp:
    """Middleware that answers any exception. If an answer has begun, the server can only close the connection."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except Exception as error:
            if scope["type"] != "http":
                raise
            problem = problem_of(explained(error))
            if "status" not in scope["state"]:  # which telemetry notes as an answer begins
                await _Refusal(problem)(scope, receive, send)

    return answer


async def no_route(request: Request, error: Exception) -> Response:
    """The router's own 404 and 405."""
    assert isinstance(error, HTTPException)
    code = "method_not_allowed" if error.status_code == 405 else "route_not_found"
    path, root = errors.quote(request.scope["path"]), request.scope.get("root_path", "")
    detail = f"There is no route {request.method} {path}. The routes are listed at {root}/docs."
    response = _Refusal(problem_of(errors.ServiceError(code, detail), error.status_code))
    if error.status_code == 405:
        routes = (route for route in request.app.routes if isinstance(route, Route))
        matching = [route for route in routes if route.matches(request.scope)[0] != Match.NONE]
        methods = {method for route in matching for method in route.methods or ()} or {"GET", "HEAD"}  # a file
        response.headers["Allow"] = ", ".join(sorted(methods))
    return response


class _Refusal(Response):
    """Drains the body before closing. Otherwise a client that is still uploading gets a reset, and never sees why."""

    def __init__(self, problem: Problem) -> None:
        headers = _HEADERS.get(503 if problem.code == "request_in_progress" else problem.status)
        super().__init__(to_json(problem, worded), problem.status, headers, "application/problem+json")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Request(scope).headers
        closes = "close" in headers.get("connection", "").lower() or scope["http_version"] == "1.0"
        if "expect" in headers:  # the client may never send its body, and its next request would be read as that
            self.headers["Connection"], closes = "close", True
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": closes})
        if closes:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while (await asyncio.wait_for(receive(), 1)).get("more_body"):
                        pass
            await send({"type": "http.response.body"})
