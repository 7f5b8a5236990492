"""Structured logs: one JSON object a line, on standard output. Callers pass no keys and none of the users' data."""

import contextlib
import logging
import os
import traceback
import warnings
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

LOG_CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"json": {"class": "app.logs.JsonHandler"}},
    "root": {"handlers": ["json"]},
    "loggers": {"uvicorn": {"level": "INFO"}, "python_multipart": {"level": "CRITICAL"}},  # the latter quotes bodies
}

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
trace_id: ContextVar[str | None] = ContextVar("trace_id", default=None)
key_fingerprint: ContextVar[str | None] = ContextVar("key_fingerprint", default=None)  # of the caller's API key
is_logging: ContextVar[bool] = ContextVar("is_logging", default=True)  # not in a command, whose output is its own


def log(event: str, level: str = "info", **fields: object) -> None:
    if not is_logging.get():
        return
    entry = {"time": datetime.now(UTC), "level": level, "event": event, "request_id": request_id.get(), **fields}
    if trace := trace_id.get():
        entry["trace_id"] = trace
    with contextlib.suppress(OSError):  # a full disk or a closed pipe must not fail the request
        os.write(1, orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z))


def log_change(event: str, **fields: object) -> None:
    """An audit line: what changed, and under which key."""
    log(event, "info", key=key_fingerprint.get(), **fields)


def log_failure(event: str, error: BaseException, **fields: object) -> None:
    """Log the error's type and where it arose. Its message may quote a cell, so that is left out."""
    frames = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, OSError) and error.errno:
        fields["cause"] = os.strerror(error.errno)
    log(event, "error", error=type(error).__name__, frames=frames, **fields)


class JsonHandler(logging.Handler):
    """Puts the libraries' own messages and warnings in the same form."""

    def __init__(self) -> None:
        super().__init__()
        warnings.showwarning = _log_warning  # here, since this is what each worker process makes as it starts

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            log_failure(record.name, record.exc_info[1])
        else:
            log(record.name, record.levelname.lower(), message=record.getMessage())


def _log_warning(message: object, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any) -> None:
    log("warning", "warning", error=category.__name__, frames=[f"{filename}:{lineno}"])
