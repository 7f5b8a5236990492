"""The parts that every use case works with."""

import contextlib
import importlib.util
import os
from collections.abc import Iterator
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from app.errors import Unavailable
from app.memory import Budget
from app.pipeline.threads import Capacity, Workers
from app.report.painter import Painter
from app.service.jobs.roots import Roots
from app.service.jobs.runner import Runner
from app.service.sweeper import Sweeper
from app.settings import Settings
from app.store.aliases import Aliases
from app.store.blobs import Blobs
from app.store.jobs import Jobs
from app.store.local import LocalBlobs
from app.store.models import Models


@dataclass(frozen=True)
class Service:
    settings: Settings
    blobs: Blobs
    models: Models
    aliases: Aliases
    workers: Workers
    capacity: Capacity
    memory: Budget
    roots: Roots
    runner: Runner
    painter: Painter
    sweeper: Sweeper


@contextlib.contextmanager
def open_service(settings: Settings) -> Iterator[Service]:
    _check_extras(settings)
    roots, blobs = Roots(settings), _open_blobs(settings)
    models, aliases = Models(blobs, settings.cache_bytes), Aliases(blobs)
    sweeper = Sweeper(blobs, models, aliases)
    memory = Budget(settings.memory_budget)
    _keep_freed_memory()
    # Blocks are the unit of parallel work. BLAS threads on top of ours would only fight them for the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for SciPy's own BLAS, which is loaded after the limit is set
    with (
        threadpool_limits(1, "blas"),
        Workers(settings.threads) as workers,
        Capacity(settings.max_active, settings.max_queue) as capacity,
        contextlib.closing(Runner(Jobs(blobs, settings.job_timeout_seconds), settings, memory)) as runner,
        contextlib.closing(Painter(min(settings.threads, 2))) as painter,
        sweeper.running(settings.sweep_seconds),
    ):
        yield Service(settings, blobs, models, aliases, workers, capacity, memory, roots, runner, painter, sweeper)


def _keep_freed_memory() -> None:
    """Spare each block the page faults of fresh memory, a sixth of a CSV fit's time.

    glibc keeps up to twice the largest allocation that it has seen freed: see M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(12 << 20)


def _open_blobs(settings: Settings) -> Blobs:
    if not settings.store_url:
        return LocalBlobs(settings.data_dir)
    from app.store.s3 import S3Blobs  # needs the extra `s3`

    blobs = S3Blobs(settings.store_url, instance_role=settings.s3_instance_role)
    blobs.check_at_start()
    return blobs


def _check_extras(settings: Settings) -> None:
    uses_s3 = settings.store_url or any(root.startswith("s3://") for root in settings.job_roots)
    for needed, module, extra in (uses_s3, "obstore", "s3"), (settings.dask_scheduler, "distributed", "cluster"):
        if needed and not importlib.util.find_spec(module):
            raise Unavailable(
                "bad_setting", f'These settings need the extra "{extra}". Install it: pip install ".[{extra}]"'
            )
