"""Plots are drawn by a child process, which starts on first use and ends with its parent.

Matplotlib is not thread-safe and keeps its settings in globals. It is also mostly Python, so on a thread it would
hold the interpreter's lock against every other request.
"""

import atexit
import contextlib
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from app.cancellation import check_cancelled
from app.errors import Unavailable
from app.report.scene import ImageFormat, Scene

_POLL_SECONDS = 0.05


class Painter:
    def __init__(self, timeout_seconds: float = 60) -> None:
        self._timeout_seconds = timeout_seconds
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        atexit.register(self.close)

    def paint(self, kind: str, scene: Scene, answer_format: ImageFormat) -> bytes:
        """One plot at a time. The wait for a turn, and then the drawing, each end at the timeout or a hang-up."""
        self._wait_until(lambda: self._lock.acquire(timeout=_POLL_SECONDS))
        try:
            picture = self._draw(pickle.dumps((kind, scene, answer_format)))
        finally:
            self._lock.release()
        if not isinstance(picture, bytes):
            logging.getLogger(__name__).error("Drawing %s failed: %s", kind, picture)
            raise RuntimeError(picture)
        return picture

    def _draw(self, request: bytes) -> bytes | str:
        if not self._child or self._child.poll() is not None:
            self.close()
            self._child = _start()
        child = self._child
        with ThreadPoolExecutor(1, "painter") as thread:  # a pipe can block both ways, until the child is killed
            answer = thread.submit(_exchange, child, request)
            try:
                self._wait_until(lambda: bool(wait([answer], _POLL_SECONDS).done))
                return answer.result()
            except (OSError, EOFError, pickle.UnpicklingError):
                raise Unavailable("drawing_stopped", "The process that draws plots stopped. Try again.") from None
            finally:
                if not answer.done() or answer.exception():
                    child.kill()
                    child.wait()

    def _wait_until(self, poll: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self._timeout_seconds
        while True:
            check_cancelled()
            if poll():
                return
            if time.monotonic() > deadline:
                detail = f"The plot was not drawn within {self._timeout_seconds:g} seconds. Try again shortly."
                raise Unavailable("drawing_timed_out", detail)

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            with contextlib.suppress(OSError), child:
                child.kill()


def _start() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],  # -P: another `app` in the working directory must not stand in
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is for the parent, which first finishes its requests
    )


def _exchange(child: "subprocess.Popen[bytes]", request: bytes) -> bytes | str:
    assert child.stdin
    assert child.stdout
    child.stdin.write(request)
    child.stdin.flush()
    answer: bytes | str = pickle.load(child.stdout)
    return answer


def _serve() -> None:
    logging.disable()  # Matplotlib's remarks on its font cache would break the parent's log of JSON lines
    from app.report.plots import draw

    with contextlib.suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):  # the parent has gone
        while True:
            request = pickle.load(sys.stdin.buffer)
            answer: bytes | str
            try:
                answer = draw(*request)
            except Exception as error:  # its message may quote a name, so only its type and its place go back
                frames = traceback.extract_tb(error.__traceback__)
                answer = f"{type(error).__name__} at {', '.join(f'{f.filename}:{f.lineno}' for f in frames)}"
            pickle.dump(answer, sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
