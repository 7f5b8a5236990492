"""The executor for Dask distributed. Dask schedules and reruns the tasks; this only says what they are."""

import contextlib
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from distributed import Client, KilledWorker
from distributed.comm.core import CommClosedError
from distributed.protocol.pickle import dumps

from app import __version__
from app.cancellation import check_cancelled
from app.errors import ServiceError, Unavailable
from app.logs import request_id
from app.service.failures import explained
from app.store.blobs import retry_for_long

T = TypeVar("T")

_FAN_IN = 8
_SHARED_BYTES = 1 << 18  # a larger function goes to each worker once, and not with each task


def _reduce(
    client: Client, work: Callable[[Any], T], items: Sequence[Any], merge: Callable[..., T], tick: Callable[[], None]
) -> T:
    """Results are merged as a tree on the workers, so only the last comes back."""
    task = partial(_entry_point(), __version__, request_id.get())
    working, merging = dumps(work), dumps(merge)
    if len(working) > _SHARED_BYTES:
        working = client.submit(bytes, working, pure=False)  # unlike scattered data, it can be made again
    # Not pure: Dask would share the result of an equal call from another job, though the file may have changed.
    level = client.map(task, list(map(dumps, items)), function=working, pure=False)
    for future in level:
        future.add_done_callback(lambda done: tick() if done.status == "finished" else None)
    while len(level) > 1:  # each level is let go of, so that the workers drop a result once it is merged
        level = [
            client.submit(task, level[start : start + _FAN_IN], merging, pure=False, priority=1)
            for start in range(0, len(level), _FAN_IN)
        ]
    ended = threading.Event()
    level[0].add_done_callback(lambda _: ended.set())
    while not ended.wait(0.25) and client.status == "running":
        check_cancelled()
    if not ended.is_set():
        raise CancelledError
    match error := level[0].exception():
        case ImportError():
            remedy = f"Install pca-service[s3,cluster] {__version__} on every worker, and restart them."
            raise Unavailable("cluster_mismatch", f"A Dask worker cannot run this job: {error}. {remedy}")
        case _TaskFailed():
            raise error.reason
    result: T = pickle.loads(level[0].result())
    return result


@contextlib.contextmanager
def open_cluster(scheduler: str) -> Iterator[Callable[..., Any]]:
    """A client for one job. Closing it withdraws the tasks that have not started."""
    away = Unavailable("cluster_away", "The Dask scheduler cannot be reached. Check PCA_DASK_SCHEDULER, and try again.")
    try:
        client = Client(scheduler, timeout=5, set_as_default=False)
    except OSError:
        raise away from None
    try:
        yield partial(_reduce, client)
    except (CancelledError, CommClosedError):
        raise away from None
    except KilledWorker:
        raise Unavailable("worker_died", "One part killed several Dask workers. Give them more memory.") from None
    finally:
        client.close()


def _entry_point() -> Callable[..., bytes]:
    """A nested function is pickled by value, and it is given only bytes, so no task refers to this package.

    Dask could not unpickle one that did where the package is missing: a worker then exits, and the job waits for ever.
    """

    def task(version: str, request: str | None, argument: bytes | list[bytes], function: bytes) -> bytes:
        try:
            from app import __version__ as installed
        except ImportError:
            raise ImportError("it does not have the package pca-service") from None
        if installed != version:
            raise ImportError(f"it has version {installed} of pca-service")
        from app.service.jobs.cluster import run_task

        return copy_context().run(run_task, request, argument, function)

    return task


class _TaskFailed(Exception):
    """Dask logs a failed task's exception. The real one may quote cells and column names, so it travels inside this."""

    reason: ServiceError


def run_task(request: str | None, argument: bytes | list[bytes], function: bytes) -> bytes:
    """On a worker: the pickled result of a pickled function, for an item or for a list of earlier results."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in the service: tasks are the unit of parallel work
    retry_for_long.set(True)
    request_id.set(request)
    failed = _TaskFailed()
    try:
        given = pickle.loads(argument) if isinstance(argument, bytes) else map(pickle.loads, argument)
        return pickle.dumps(pickle.loads(function)(given), pickle.HIGHEST_PROTOCOL)
    except ImportError:
        raise
    except Exception as error:
        failed.reason = explained(error)
    raise failed  # out here it has no __context__
