"""Jobs in the store, where every replica sees them.

A job's process rewrites its record as a heartbeat. Its outcome is a second blob that is written once: whoever gets
there first decides, be it the process, a client that cancels, or a reader that finds the heartbeat stopped. Deleting
a job puts a tombstone there, so that a late heartbeat cannot bring it back.
"""

import contextlib
import hashlib
import time
from collections.abc import Iterator
from itertools import chain
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from app import errors
from app.errors import Conflict, Damaged, NotFound, Notice, Place, Remedy, ServiceError, Unavailable, quote
from app.logs import log
from app.store.blobs import Blobs, RecordIndex, Snapshot, tombstone

LIFETIME_SECONDS = 30 * 24 * 3600


class Failure(BaseModel):
    kind: str
    code: str
    detail: str
    places: list[Place]
    columns: list[str] = []
    remedies: list[Remedy] = []

    def error(self) -> ServiceError:
        kind: type[ServiceError] = getattr(errors, self.kind, ServiceError)
        return kind(self.code, self.detail, self.places, columns=self.columns, remedies=self.remedies)


class Job(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: str
    kind: Literal["fit", "transform"]
    created_at: str
    source: str
    destination: str | None = None
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"] = "queued"
    progress: float = 0.0
    model_id: str | None = None
    failure: Failure | None = None
    warnings: list[Notice] = []
    alive_until: float = 0.0  # seconds since 1970

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running")

    def failed(self, error: ServiceError) -> Self:
        kind = next(kind for kind in type(error).__mro__ if ServiceError in (kind, *kind.__bases__))
        return self.model_copy(update={"status": "failed", "failure": Failure(kind=kind.__name__, **vars(error))})


class Jobs:
    def __init__(self, blobs: Blobs, timeout_seconds: float) -> None:
        self._blobs, self._timeout_seconds = blobs, timeout_seconds
        self._records, self._outcomes = RecordIndex(blobs, "jobs", "j"), RecordIndex(blobs, "outcomes", "j")

    def add(self, job: Job) -> None:
        """Record a new job. An empty folder is not free if another job is about to fill it."""
        if not job.destination:
            self.beat(job)
            return
        while True:
            claim = self._blobs.snapshot(f"claims/{hashlib.sha256(job.destination.encode()).hexdigest()}")
            if self.is_active(holder := (claim.content or b"").decode(errors="replace")):
                self._blobs.delete(self._records.key(job.id))
                raise Conflict("destination_in_use", f"Job {holder} is writing there. Choose another destination.")
            self.beat(job)  # first, since a claim without a record counts for nothing
            if claim.replace(job.id.encode()):
                return

    def beat(self, job: Job) -> None:
        alive = job.model_copy(update={"alive_until": time.time() + self._timeout_seconds})
        self._blobs.put(self._records.key(job.id), alive.model_dump_json().encode())

    def end(self, job: Job) -> Job:
        """Offer an outcome, and return the one that stands. A job that has been deleted counts as cancelled."""
        if Snapshot(self._blobs, self._outcomes.key(job.id)).replace(job.model_dump_json().encode()):
            return job
        return self._readable(job.id) or job.model_copy(update={"status": "cancelled"})

    def delete(self, job_id: str) -> None:
        with contextlib.suppress(Damaged):
            if not self.get(job_id).has_ended:
                raise Conflict("job_not_ended", f"Job {job_id} has not ended. Cancel it, or wait for it.")
        self._blobs.put(self._outcomes.key(job_id), tombstone())
        self._blobs.delete(self._records.key(job_id))

    def get(self, job_id: str) -> Job:
        outcome = self._outcomes.read(job_id)
        if not (content := (outcome if outcome.version else self._records.read(job_id)).content):
            raise NotFound("job_not_found", f"There is no job {quote(job_id)}.")
        try:
            job = Job.model_validate_json(content)
        except ValidationError:
            raise Damaged("damaged_job", f"The record of job {job_id} is damaged. Start the job again.") from None
        if job.has_ended or time.time() < job.alive_until:
            return job
        return self.end(job.failed(Unavailable("job_lost", "The process that ran this job has died. Start it again.")))

    def is_active(self, job_id: str) -> bool:
        job = self._readable(job_id)
        return bool(job and not job.has_ended)

    def newest_first(self, cursor: str | None) -> Iterator[Job]:
        return filter(None, map(self._readable, self._records.ids(cursor)))

    def remove_old(self) -> None:
        for item in chain.from_iterable(map(self._blobs.listing, ("jobs", "outcomes", "claims"))):
            if item.modified < time.time() - LIFETIME_SECONDS:
                self._blobs.delete(item.key)

    def _readable(self, job_id: str) -> Job | None:
        """A record that was removed or damaged must not stand in the way of other jobs."""
        try:
            return self.get(job_id)
        except NotFound:
            return None
        except Damaged as error:
            log(error.code, "error", job_id=job_id)
            return None
