"""What the command shows: how far the work has come, until it ends or Ctrl-C stops it, and then the model."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import accumulate
from typing import IO, TypeVar

from app.cancellation import stop_signal
from app.errors import counted
from app.model.model import Model
from app.report.wording import amount, fixed, percent, short
from app.service.context import Service
from app.service.insight import LoadingsOptions, loadings
from app.tables.source import FileSource

T = TypeVar("T")

_TICK_SECONDS = 0.25
_STOP_SECONDS = 2  # a decomposition cannot be interrupted, and is not waited for
_COMPONENTS = 15
_COLUMNS = 4  # for each component


class Progress:
    def __init__(self) -> None:
        self.stage = "Reading"
        self.share = 0.0  # of the file, in the pass that is under way

    def run(self, work: Callable[[], T]) -> T:
        """On a thread, since Python handles no signal while its main thread is in a library."""
        stop, started, thread = threading.Event(), time.monotonic(), ThreadPoolExecutor(1)
        stop_signal.set(stop)
        for number in signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) is signal.SIG_DFL:  # and not ignored, as under nohup
                signal.signal(number, signal.default_int_handler)
        future = thread.submit(copy_context().run, work)
        try:
            while not wait([future], _TICK_SECONDS).done:
                bar = "#" * int(20 * self.share)
                _show(f"{self.stage} [{bar:20}] {self.share:.0%}, {time.monotonic() - started:.0f} s")
            return future.result()
        finally:
            stop.set()
            wait([future], _STOP_SECONDS)
            _show("")


class WatchedFile(FileSource):
    def __init__(self, file: IO[bytes], progress: Progress) -> None:
        super().__init__(file)
        self._progress = progress

    def read(self, offset: int, length: int) -> bytes:
        self._progress.share = min(offset / max(self.size, 1), 1)
        return super().read(offset, length)


def _show(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)


def describe(service: Service, model: Model, warnings: Sequence[str]) -> str:
    pca = model.pca
    found = loadings(service, model, LoadingsOptions())
    names, shares = found.component_names[:_COMPONENTS], found.explained_variance_ratio
    rows, columns = counted(model.overview["n_samples"], "row"), counted(len(model.columns), "column")
    kept = f"{counted(pca.n_components, 'component')} with {percent(pca.retained_ratio)} of the variance"
    lines = [f"{rows}, {columns}: {kept}", "", f"{'':5} {'Variance':>10} {'Share':>7} {'Cumulative':>11}"]
    for name, share, total in zip(names, shares, accumulate(shares), strict=False):
        lines.append(f"{name:5} {amount(share * pca.total_variance):>10} {percent(share):>7} {percent(total):>11}")
    if pca.n_components > _COMPONENTS:
        lines.append(f"and {pca.n_components - _COMPONENTS:,} more")
    lines += ["", "What drives each component, with its correlation:"]
    for name, top in zip(names, found.top_columns, strict=False):
        drivers = (f"{short(item.column, 40)} ({fixed(item.correlation)})" for item in top[:_COLUMNS])
        lines.append(f"{name:5} {', '.join(drivers)}")
    if (target := model.encoder.target) and model.regression:
        errors = model.regression.cv_rmse
        error = f", with a cross-validated RMSE of {amount(errors[pca.n_components - 1])}" if len(errors) else ""
        lines += ["", f"It predicts {short(target.name, 40)}{error}."]
    return "\n".join([*lines, "", *warnings, *[""] * bool(warnings), f"Model {model.id}", ""])
