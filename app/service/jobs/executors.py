"""Where a job's parts are worked on: this process's threads, or a Dask cluster."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Protocol, TypeVar

from app.pipeline.threads import Workers
from app.settings import Settings

Item = TypeVar("Item")
T = TypeVar("T")


class Executor(Protocol):
    def reduce(
        self,
        work: Callable[[Item], T],
        items: Sequence[Item],
        merge: Callable[[Iterable[T]], T],
        tick: Callable[[], None],
    ) -> T:
        """`work` on each of one or more items, with the results merged in their order. `tick` counts those done."""


class Threads:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    def reduce(
        self,
        work: Callable[[Item], T],
        items: Sequence[Item],
        merge: Callable[[Iterable[T]], T],
        tick: Callable[[], None],
    ) -> T:
        def counted(item: Item) -> T:
            result = work(item)
            tick()
            return result

        return merge(self._workers.in_order(partial(counted, item) for item in items))


@contextlib.contextmanager
def open_executor(settings: Settings) -> Iterator[Executor]:
    if settings.dask_scheduler:
        from app.service.jobs.cluster import open_cluster  # needs the extra `cluster`

        with open_cluster(settings.dask_scheduler) as cluster:
            yield cluster
    else:
        with Workers(settings.threads) as workers:  # its own, so that uploads' blocks never wait behind whole parts
            yield Threads(workers)
