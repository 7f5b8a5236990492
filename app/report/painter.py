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
import traceback

from app.errors import Unavailable
from app.report.scene import ImageFormat, Scene


class Painter:
    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        atexit.register(self.close)

    def paint(self, kind: str, scene: Scene, answer_format: ImageFormat) -> bytes:
        with self._turn:
            if not self._child or self._child.poll() is not None:
                self.close()
                self._child = _start()
            assert self._child.stdin
            assert self._child.stdout
            try:
                pickle.dump((kind, scene, answer_format), self._child.stdin)
                self._child.stdin.flush()
                picture = pickle.load(self._child.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self.close()
                raise Unavailable("drawing_stopped", "The process that draws plots stopped. Try again.") from None
        if not isinstance(picture, bytes):
            logging.getLogger(__name__).error("Drawing %s failed: %s", kind, picture)
            raise RuntimeError(picture)
        return picture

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


def _serve() -> None:
    logging.disable()  # Matplotlib's remarks on its font cache would break the parent's log of JSON lines
    from app.report.plots import draw

    with contextlib.suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):  # the parent has gone
        while True:
            order = pickle.load(sys.stdin.buffer)
            answer: bytes | str
            try:
                answer = draw(*order)
            except Exception as error:  # its message may quote a name, so only its type and its place go back
                frames = traceback.extract_tb(error.__traceback__)
                answer = f"{type(error).__name__} at {', '.join(f'{f.filename}:{f.lineno}' for f in frames)}"
            pickle.dump(answer, sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
