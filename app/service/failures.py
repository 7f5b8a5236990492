"""Any exception as an error that a caller can be told or, in the background, as a line of the log."""

import contextlib
import errno
import threading
from collections.abc import Callable, Iterator

from app.cancellation import stop_signal
from app.errors import Damaged, OutOfSpace, ServiceError, Unavailable
from app.logs import log, log_failure


def explained(error: Exception) -> ServiceError:
    if isinstance(error, Damaged):
        log(error.code, "error", detail=error.detail)
    if isinstance(error, ServiceError):
        return error
    log_failure("failure", error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        detail = "The disk is full, and nothing was stored. Delete models or make room, then try again."
        return OutOfSpace("disk_full", detail)
    if isinstance(error, MemoryError):
        return Unavailable("out_of_memory", "The service ran out of memory. Try again shortly, or with less at a time.")
    detail = "The service failed, through no fault of the request. Its log has this request id."
    return ServiceError("internal_error", detail)


@contextlib.contextmanager
def logging_failures() -> Iterator[None]:
    """For work that has no caller to tell, and whose failure must not stop what follows."""
    try:
        yield
    except Exception as error:
        explained(error)


@contextlib.contextmanager
def repeating(seconds: float, *actions: Callable[[], None]) -> Iterator[None]:
    """Meanwhile, a thread runs the actions at this interval, the first time after one has passed."""

    def repeat() -> None:
        stop_signal.set(stop)
        while not stop.wait(seconds):
            for action in actions:
                with logging_failures():
                    action()

    stop, thread = threading.Event(), threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
