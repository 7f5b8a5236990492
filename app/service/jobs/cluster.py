"""The executor for Dask distributed. Dask schedules and reruns the tasks; this only says what they are."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import TypeVar

from distributed import Client, KilledWorker

from app.cancellation import check_cancelled
from app.errors import Unavailable

Item = TypeVar("Item")
T = TypeVar("T")

_FAN_IN = 8


class Cluster:
    def __init__(self, client: Client) -> None:
        self._client = client

    def reduce(
        self,
        work: Callable[[Item], T],
        items: Sequence[Item],
        merge: Callable[[Iterable[T]], T],
        tick: Callable[[], None],
    ) -> T:
        """Results are merged as a tree on the workers, so only the last comes back."""
        # Not pure: Dask would share the result of an equal call from another job, though the file may have changed.
        level = self._client.map(work, items, pure=False)
        for future in level:
            future.add_done_callback(lambda done: tick() if done.status == "finished" else None)
        while len(level) > 1:  # each level is let go of, so that the workers drop a result once it is merged
            level = [
                self._client.submit(merge, level[start : start + _FAN_IN], pure=False, priority=1)
                for start in range(0, len(level), _FAN_IN)
            ]
        ended = threading.Event()
        level[0].add_done_callback(lambda _: ended.set())
        while not ended.wait(0.25) and self._client.status == "running":
            check_cancelled()
        if not ended.is_set():
            raise CancelledError
        result: T = level[0].result()
        return result


@contextlib.contextmanager
def open_cluster(scheduler: str) -> Iterator[Cluster]:
    """A client for one job. Closing it withdraws the tasks that have not started."""
    away = Unavailable(
        "cluster_away", "The Dask scheduler cannot be reached. Check PCA_DASK_SCHEDULER, and start again."
    )
    try:
        client = Client(scheduler, timeout=5, set_as_default=False)
    except OSError:
        raise away from None
    try:
        yield Cluster(client)
    except CancelledError:
        raise away from None
    except KilledWorker:
        raise Unavailable(
            "worker_died", "One part killed several Dask workers in turn. Give them more memory."
        ) from None
    finally:
        client.close()
