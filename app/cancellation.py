"""Stopping work that nobody waits for. Every long loop calls `check_cancelled` on each turn."""

import threading
from contextvars import ContextVar

from app.errors import Cancelled

stop_signal: ContextVar[threading.Event | None] = ContextVar("stop_signal", default=None)


def check_cancelled() -> None:
    if (signal := stop_signal.get()) and signal.is_set():
        raise Cancelled("cancelled", "The work was stopped before it finished.")
