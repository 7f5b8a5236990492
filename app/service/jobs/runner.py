"""Running jobs in the background of this process, with a heartbeat that carries their progress to the store."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import count
from typing import Any, Self, TypeVar, cast

from app.cancellation import check_cancelled, stop_signal
from app.errors import Unavailable
from app.logs import log
from app.memory import Budget
from app.pipeline.threads import Workers
from app.service.failures import explained, logging_failures, repeating
from app.settings import Settings
from app.store import idempotency
from app.store.blobs import retry_for_long
from app.store.jobs import Job, Jobs

T = TypeVar("T")

_AT_ONCE = 2


class Run:
    """A job that this process has taken on."""

    def __init__(self, job: Job, threads: int) -> None:
        self.job = job.model_copy()  # its progress and its result are noted here
        self.stop, self._threads = threading.Event(), threads
        self.cluster: Callable[..., Any] | None = None  # reduces on Dask
        self.undo: Callable[[], None] = lambda: None  # for when the work fails, or succeeds just after it was cancelled

    def reduce(
        self, work: Callable[[Any], T], items: Sequence[Any], merge: Callable[[Iterable[T]], T], share: float
    ) -> T:
        """`work` on each item, with the results merged in order. It covers this share of the progress that is left."""
        start, done = self.job.progress, count(1)

        def tick() -> None:
            progress = start + (1 - start) * share * min(next(done) / len(items), 1)
            self.job.progress = max(self.job.progress, round(progress, 4))

        def counted(item: Any) -> T:
            result = work(item)
            tick()
            return result

        if self.cluster:
            return cast(T, self.cluster(work, items, merge, tick))
        with Workers(self._threads) as workers:  # its own, so that uploads' blocks never wait behind whole parts
            return merge(workers.in_order(partial(counted, item) for item in items))


class Runner:
    def __init__(self, jobs: Jobs, settings: Settings, memory: Budget) -> None:
        self.jobs, self._settings, self._memory = jobs, settings, memory
        self._places = threading.BoundedSemaphore(_AT_ONCE + settings.max_queue)
        self._runs: dict[str, Run] = {}
        self._pool = ThreadPoolExecutor(_AT_ONCE, "job")

    @contextlib.contextmanager
    def running(self) -> Iterator[Self]:
        """A job can outlast any grace period, so shutting down fails it at once."""
        with self._pool, repeating(min(self._settings.job_timeout_seconds / 5, 0.5), self._beat):
            try:
                yield self
            finally:
                lost = Unavailable("job_lost", "The service was shut down. Start the job again.")
                for run in list(self._runs.values()):
                    with logging_failures():
                        self.jobs.end(run.job.failed(lost))
                    run.stop.set()

    def start(self, job: Job, work: Callable[[Run], None]) -> Job:
        if not self._places.acquire(blocking=False):
            raise Unavailable("overloaded", "As many jobs are waiting as PCA_MAX_QUEUE allows. Try again later.")
        try:
            idempotency.bind(job.id)
            self.jobs.add(job)
        except BaseException:
            self._places.release()
            raise
        run = self._runs[job.id] = Run(job, self._settings.threads)
        self._pool.submit(copy_context().run, self._run, run, work)
        return job

    def cancel(self, job_id: str) -> Job:
        """Another process's job stops when its next heartbeat finds the outcome."""
        job = self.jobs.get(job_id)
        job = job if job.has_ended else self.jobs.end(job.model_copy(update={"status": "cancelled"}))
        if run := self._runs.get(job_id):
            run.stop.set()
        return job

    def _run(self, run: Run, work: Callable[[Run], None]) -> None:
        stop_signal.set(run.stop)
        retry_for_long.set(True)
        try:
            check_cancelled()
            run.job.status = "running"
            with self._memory.lease(), contextlib.ExitStack() as stack:
                if self._settings.dask_scheduler:
                    from app.service.jobs.cluster import open_cluster  # needs the extra `cluster`

                    run.cluster = stack.enter_context(open_cluster(self._settings.dask_scheduler))
                work(run)
            outcome = run.job.model_copy(update={"status": "succeeded", "progress": 1.0})
        except Exception as error:
            outcome = run.job.failed(explained(error))
        stop_signal.set(None)  # so that a job which was told to stop can still clean up
        if outcome.failure:
            with logging_failures():
                run.undo()  # before the failure shows, so that whoever sees it finds nothing left
        with logging_failures():  # with no outcome and no heartbeat, the job is soon seen to be lost
            status = self.jobs.end(outcome).status
            if not outcome.failure and status != "succeeded":
                run.undo()
            log("job", job_id=outcome.id, status=status)
        del self._runs[outcome.id]
        self._places.release()

    def _beat(self) -> None:
        for run in list(self._runs.values()):
            with logging_failures():  # the other jobs need their beats too
                self.jobs.beat(run.job)
                if not self.jobs.is_active(run.job.id):
                    run.stop.set()
