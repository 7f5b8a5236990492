"""The parts that every use case works with."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from app.service.capacity import Capacity, Workers
from app.settings import Settings
from app.store.aliases import Aliases
from app.store.blobs import Blobs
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


@contextlib.contextmanager
def open_service(settings: Settings) -> Iterator[Service]:
    blobs = LocalBlobs(settings.data_dir)
    # Blocks are the unit of parallel work. BLAS threads on top of ours would only fight them for the cores.
    with (
        threadpool_limits(1, "blas"),
        Workers(settings.threads) as workers,
        Capacity(settings.max_active, settings.max_queue) as capacity,
    ):
        yield Service(settings, blobs, Models(blobs, settings.cache_bytes), Aliases(blobs), workers, capacity)
