"""Making a model or a job only once for each idempotency key."""

import time
from collections.abc import Callable
from typing import TypeVar

from app.errors import InvalidInput, NotFound
from app.service import catalog
from app.service.context import Service
from app.store.idempotency import LIFETIME_SECONDS, Entry, Holder, Key, KeyInUse

T = TypeVar("T")


def once(
    service: Service,
    key: Key,
    request: Callable[[], str],
    make: Callable[[], tuple[T, int]],
    replay: Callable[[str, int | None], T],
    *,
    keeps_id: bool = False,
    is_arriving: bool = False,
) -> T:
    """What `make` gives or, if the key has made something already, what `replay` gives for its id and status.

    `request` gives a digest of the request. `make` gives its answer and that answer's status. With `keeps_id`, as for
    an import, the request names the id itself, so two runs cannot make two models. One that `is_arriving` has no digest
    yet, so it claims the key only as it stores its model: an upload that stalls then blocks no retry.
    """
    last = key.last()
    if not last.is_final and time.time() < last.until:
        raise KeyInUse
    if last.made and time.time() < last.until + LIFETIME_SECONDS and _took_effect(service, last):
        # Its holder failed or fell silent after storing. The holder may yet wake, so settle the key before answering.
        if not last.is_final and not key.create(last.settled(None)):
            raise KeyInUse
        if last.request != request():
            raise InvalidInput(
                "idempotency_key_reused",
                "This Idempotency-Key was used for another request. Use a new key, or the same table and options.",
            )
        return replay(last.made, last.status)

    holder = Holder(key, last.number + 1, request, keeps_id=keeps_id)
    if not is_arriving:
        holder.claim()
    with holder.holding():
        answer, status = make()
        holder.claim()
    if key.create(holder.settled(status)) or key.last().made == holder.made:
        return answer
    # It was silent for so long that another request took the key, so what it made is one too many.
    if holder.made and holder.made.startswith("j_"):
        service.runner.cancel(holder.made)
    elif holder.made and not keeps_id and not holder.alias:
        catalog.delete_model(service, holder.made)
    raise KeyInUse


def _took_effect(service: Service, entry: Entry) -> bool:
    """A request that was cut off between storing its model and moving its alias is finished here."""
    assert entry.made
    if not entry.alias:
        return _still_exists(service, entry.made)
    # Its rows are in the alias's model even if its own has since been deleted, so they must not be added again.
    return entry.is_final or (_still_exists(service, entry.made) and catalog.adopt(service, entry.alias, entry.made))


def _still_exists(service: Service, made: str) -> bool:
    """Whether the model is still there, or the job has not failed and still has the model that it fitted."""
    try:
        if made.startswith("j_"):
            job = service.runner.jobs.get(made)
            return job.status != "failed" and (
                job.kind != "fit" or not job.model_id or _still_exists(service, job.model_id)
            )
        catalog.find_light_model(service, made, fresh=True)
    except NotFound:
        return False
    return True
