"""Running jobs in the background of this process, with a heartbeat that carries their progress to the store."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import count
from typing import Any, TypeVar

from app.cancellation import check_cancelled, stop_signal
from app.errors import NotFound, ServiceError, Unavailable
from app.logs import log
from app.memory import Budget
from app.pipeline.threads import Workers
from app.service.failures import explained
from app.settings import Settings
from app.store import idempotency
from app.store.blobs import retry_for_long
from app.store.jobs import Job, Jobs

T = TypeVar("T")

_AT_ONCE = 2


class Run:
    """A job that this process has taken on."""

    executor: Callable[..., Any]  # `_reduce_on_threads` or `Cluster.reduce`, while it runs

    def __init__(self, job: Job) -> None:
        self.job = job
        self.stop = threading.Event()
        self.undo: Callable[[], None] = lambda: None  # for when the work fails, or succeeds just after it was cancelled
        self._lock = threading.Lock()

    def update(self, **changes: Any) -> None:
        with self._lock:
            self.job = self.job.model_copy(update=changes)

    def reduce(
        self, work: Callable[[Any], T], items: Sequence[Any], merge: Callable[[Iterable[T]], T], share: float
    ) -> T:
        """`work` on each item, with the results merged in order. It covers this share of the progress that is left."""
        start, done = self.job.progress, count(1)

        def tick() -> None:
            progress = start + (1 - start) * share * min(next(done) / len(items), 1)
            self.update(progress=max(self.job.progress, round(progress, 4)))

        result: T = self.executor(work, items, merge, tick)
        return result


class Runner:
    def __init__(self, jobs: Jobs, settings: Settings, memory: Budget) -> None:
        self.jobs, self._settings, self._memory = jobs, settings, memory
        self._places = threading.BoundedSemaphore(_AT_ONCE + settings.max_queue)
        self._runs: dict[str, Run] = {}
        self._pool = ThreadPoolExecutor(_AT_ONCE, "job")
        self._closed = threading.Event()
        self._heart = threading.Thread(
            target=self._beat, args=[min(settings.job_timeout_seconds / 5, 0.5)], daemon=True
        )
        self._heart.start()

    def start(self, job: Job, work: Callable[[Run], None]) -> Job:
        if not self._places.acquire(blocking=False):
            raise Unavailable("overloaded", "As many jobs are waiting as PCA_MAX_QUEUE allows. Try again later.")
        try:
            idempotency.bind(job.id)
            self.jobs.add(job)
        except BaseException:
            self._places.release()
            raise
        run = self._runs[job.id] = Run(job)
        self._pool.submit(copy_context().run, self._run, run, work)
        return job

    def cancel(self, job_id: str) -> Job:
        """Another process's job stops when its next heartbeat finds the outcome."""
        job = self.jobs.get(job_id)
        job = job if job.has_ended else self.jobs.end(job.model_copy(update={"status": "cancelled"}))
        if run := self._runs.get(job_id):
            run.stop.set()
        return job

    def close(self) -> None:
        """A job can outlast any grace period, so shutting down fails it at once."""
        for run in list(self._runs.values()):
            with contextlib.suppress(ServiceError, OSError):
                self.jobs.end(
                    run.job.failed(Unavailable("job_lost", "The service was shut down. Start the job again."))
                )
            run.stop.set()
        self._closed.set()
        self._pool.shutdown()

    def _run(self, run: Run, work: Callable[[Run], None]) -> None:
        stop_signal.set(run.stop)
        retry_for_long.set(True)
        try:
            check_cancelled()
            run.update(status="running")
            with self._memory.lease(), _open_executor(self._settings) as run.executor:
                work(run)
            outcome = run.job.model_copy(update={"status": "succeeded", "progress": 1.0})
        except Exception as error:
            outcome = run.job.failed(explained(error))
            _undo(run)  # before the failure shows, so that whoever sees it finds nothing left
        try:
            status = self.jobs.end(outcome).status
            if outcome.status == "succeeded" and status != "succeeded":
                _undo(run)
            log("job", job_id=outcome.id, status=status)
        except Exception as error:  # with no outcome and no heartbeat, the job is soon seen to be lost
            explained(error)
        finally:
            del self._runs[outcome.id]
            self._places.release()

    def _beat(self, seconds: float) -> None:
        while not self._closed.wait(seconds):
            for run in list(self._runs.values()):
                try:
                    self.jobs.beat(run.job)
                    if self.jobs.get(run.job.id).has_ended:
                        run.stop.set()
                except NotFound:  # cancelled and deleted since the last beat
                    run.stop.set()
                except Exception as error:  # the next beat may work, and the other jobs need theirs
                    explained(error)


@contextlib.contextmanager
def _open_executor(settings: Settings) -> Iterator[Callable[..., Any]]:
    if settings.dask_scheduler:
        from app.service.jobs.cluster import open_cluster  # needs the extra `cluster`

        with open_cluster(settings.dask_scheduler) as cluster:
            yield cluster.reduce
    else:
        with Workers(settings.threads) as workers:  # its own, so that uploads' blocks never wait behind whole parts
            yield partial(_reduce_on_threads, workers)


def _reduce_on_threads(
    workers: Workers, work: Callable[[Any], T], items: Sequence[Any], merge: Callable[..., T], tick: Callable[[], None]
) -> T:
    def counted(item: Any) -> T:
        result = work(item)
        tick()
        return result

    return merge(workers.in_order(partial(counted, item) for item in items))


def _undo(run: Run) -> None:
    try:
        run.undo()
    except Exception as error:  # the job must still get its outcome
        explained(error)
