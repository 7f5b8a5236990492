"""Plots are drawn by a process pool, which starts on first use and ends with its parent, even a killed one.

Matplotlib is not thread-safe and keeps its settings in globals. It is also mostly Python, so on a thread it would
hold the GIL against every other request.
"""

import logging
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import suppress

from app.cancellation import check_cancelled
from app.errors import Unavailable
from app.logs import log_failure
from app.report.scene import ImageFormat, Scene

Drawings = dict[str, Future[bytes]]  # by the kind of plot


class Painter:
    def __init__(self, workers: int = 1, timeout_seconds: float = 60) -> None:
        self._workers, self._timeout_seconds = workers, timeout_seconds
        self._lock = threading.Lock()
        self._pool: ProcessPoolExecutor | None = None

    def paint(self, kind: str, scene: Scene, image: ImageFormat) -> bytes:
        return self.finish({kind: self.start(kind, scene, image)})[kind]

    def start(self, kind: str, scene: Scene, image: ImageFormat) -> Future[bytes]:
        with self._lock:
            with suppress(BrokenExecutor):
                if self._pool:
                    return self._pool.submit(_draw, kind, scene, image, self._timeout_seconds)
            self._pool = ProcessPoolExecutor(self._workers, multiprocessing.get_context("spawn"), _start_worker)
            return self._pool.submit(_draw, kind, scene, image, self._timeout_seconds)

    def finish(self, drawings: Drawings) -> dict[str, bytes]:
        deadline = time.monotonic() + self._timeout_seconds
        try:
            while wait(drawings.values(), 0.05).not_done:
                check_cancelled()
                if time.monotonic() > deadline:
                    detail = f"The plot was not drawn within {self._timeout_seconds:g} seconds. Try again shortly."
                    raise Unavailable("drawing_timed_out", detail)
            return {kind: drawing.result() for kind, drawing in drawings.items()}
        except BrokenExecutor:
            raise Unavailable("drawing_stopped", "The process that draws plots stopped. Try again.") from None
        finally:
            for drawing in drawings.values():
                drawing.cancel()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which first finishes its requests
    logging.disable()  # Matplotlib's remarks on its font cache would break the parent's log of JSON lines


def _draw(kind: str, scene: Scene, image: ImageFormat, timeout_seconds: float) -> bytes:
    from app.report.plots import draw

    signal.setitimer(signal.ITIMER_REAL, timeout_seconds)  # SIGALRM ends a stuck worker, and the pool is replaced
    try:
        return draw(kind, scene, image)
    except Exception as error:
        log_failure("drawing_failed", error)  # its frames do not reach the parent
        raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
