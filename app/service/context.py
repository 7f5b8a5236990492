"""The parts that every use case works with, and the sweeper, which removes what nothing can use any more."""

import contextlib
import importlib.util
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from threadpoolctl import threadpool_limits

from app.errors import Unavailable
from app.memory import Budget
from app.pipeline.threads import Capacity, Workers
from app.report.painter import Painter
from app.service.failures import repeating
from app.service.jobs.locations import Roots
from app.service.jobs.runner import Runner
from app.settings import Settings
from app.store.aliases import Aliases
from app.store.blobs import Blobs, LocalBlobs
from app.store.idempotency import sweep_keys
from app.store.jobs import Jobs
from app.store.models import Models

_ABANDONED_SECONDS = 3600  # until then, a file without a record may belong to a model that is being written
_SWEEPS_PER_SEARCH = 60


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


@contextlib.contextmanager
def open_service(settings: Settings) -> Iterator[Service]:
    _check_extras(settings)
    roots, blobs = Roots(settings), _open_blobs(settings)
    models, jobs = Models(blobs, settings.cache_bytes), Jobs(blobs, settings.job_timeout_seconds)
    memory = Budget(settings.memory_budget)
    search = partial(_search, blobs, models, jobs, settings.sweep_seconds * _SWEEPS_PER_SEARCH)
    # glibc keeps up to twice the largest allocation that it has seen freed: see M_MMAP_THRESHOLD in mallopt(3).
    # That spares each block the page faults of fresh memory, a sixth of a CSV fit's time.
    bytes(12 << 20)
    # Blocks are the unit of parallel work. BLAS threads on top of ours would only fight them for the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for SciPy's own BLAS, which is loaded after the limit is set
    with (
        threadpool_limits(1, "blas"),
        Workers(settings.threads) as workers,
        Capacity(settings.max_active, settings.max_queue) as capacity,
        Runner(jobs, settings, memory).running() as runner,
        contextlib.closing(Painter(min(settings.threads, 2))) as painter,
        repeating(settings.sweep_seconds, lambda: models.remove_expired(models.due()), search),
    ):
        yield Service(settings, blobs, models, models.aliases, workers, capacity, memory, roots, runner, painter)


def _search(blobs: Blobs, models: Models, jobs: Jobs, seconds: float) -> None:
    """Remove old keys and jobs, and what a kill left. This lists the whole store, so one replica does it for all."""
    if time.time() - float(blobs.get("swept") or 0) >= seconds:
        blobs.put("swept", b"%f" % time.time())
        models.remove_leftovers(before=time.time() - _ABANDONED_SECONDS)
        sweep_keys(blobs)
        jobs.remove_old()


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
            detail = f'These settings need the extra "{extra}". Install it: pip install ".[{extra}]"'
            raise Unavailable("bad_setting", detail)
