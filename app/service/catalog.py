"""Find, save, list and delete models, move the aliases that name them, and make only one for an idempotency key.

A model that has expired is gone from that moment unless an alias names it, though the sweeper deletes it only later.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, TypeVar

from app.cancellation import check_cancelled
from app.core.summary import Summary
from app.errors import Conflict, InvalidInput, NotFound
from app.logs import log_change
from app.model.identity import has_passed
from app.model.model import Model
from app.service.context import Service
from app.service.failures import logging_failures, repeating
from app.store import idempotency
from app.store.idempotency import Entry, Holder, Key, KeyInUse, bind, current_holder, rebind
from app.store.models import no_such_model

T = TypeVar("T")
Found = TypeVar("Found", Model, Model | None)
# Given the id that an alias names now, if any; raises PreconditionFailed to leave the alias as it is.
Precondition = Callable[[str | None], None]


def cached_model(service: Service, name: str) -> Model | None:
    """The model with this id or alias, if it can be had without touching the store."""
    target = service.aliases.cache.fresh(name)
    model, _ = service.models.cache.fresh(target or name) or (None, None)
    return model if model and (target or not has_passed(model.record.expires_at)) else None


def find_model(service: Service, name: str, *, fresh: bool = False) -> Model:
    """`fresh` trusts no cache. Whatever makes a model or starts a job needs it, or it may build on a replaced model."""
    return (None if fresh else cached_model(service, name)) or _read(service, name, service.models.get)


def find_light_model(service: Service, name: str, *, fresh: bool = False) -> Model | None:
    """As `find_model`, but None if that would load a large model."""
    return (None if fresh else cached_model(service, name)) or _read(service, name, service.models.get_if_light)


def overviews(service: Service, cursor: str | None, tags: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
    """The models that have all of these tags, newest first."""
    named = cache(service.aliases.named)
    for overview in service.models.overviews(cursor, tags):
        if not has_passed(overview["expires_at"]) or overview["id"] in named():
            yield overview


def save_model(service: Service, model: Model, summary: Summary | None, *, imported: bool = False) -> bool:
    """Store a model, unless its id is taken. Only one that is `imported` can have an id that was used before."""
    bind(model.id)
    return service.models.add(model, summary, reuses_id=imported)


def delete_model(service: Service, name: str) -> None:
    service.models.delete(service.aliases.find(name) or name)


def set_alias(service: Service, name: str, target: str, precondition: Precondition) -> str:
    """Point the alias at a model, given by id or by another alias, and return the model's id."""
    while True:
        alias, model_id = service.aliases.read(name), service.aliases.find(target) or target
        overview = service.models.overview(model_id)
        if overview is None or _is_gone(service, model_id, overview.get("expires_at")):
            raise no_such_model(target)
        precondition(alias.model_id)
        if service.models.move_alias(alias, model_id):
            return model_id


def delete_alias(service: Service, name: str, precondition: Precondition) -> None:
    while True:
        previous = service.aliases.get(name)
        precondition(previous)
        if (alias := service.aliases.read(name)).model_id == previous and service.aliases.move(alias, None):
            log_change("alias_deleted", alias=name, previous_model_id=previous)
            return


def advance_alias(service: Service, name: str, make_child: Callable[[Model], Model]) -> Model:
    """Move an alias to a child of its model. If another caller moves it first, the child is made again from theirs."""
    while True:
        if (parent := find_model(service, name, fresh=True)).id == name:
            raise InvalidInput("invalid_option", f"move_alias needs an alias, and {name} is a model's id.")
        rebind(name)
        try:
            child = make_child(parent)
        except NotFound:  # the other caller may have deleted the parent too
            if service.aliases.find(name) == parent.id:
                raise
        else:
            if _move_from(service, name, parent.id, child.id):
                return child
            with contextlib.suppress(NotFound, Conflict):
                delete_model(service, child.id)
        check_cancelled()


def _move_from(service: Service, name: str, parent_id: str, child_id: str) -> bool:
    while (alias := service.aliases.read(name)).model_id == parent_id:
        if service.models.move_alias(alias, child_id):
            return True
    return False


def _read(service: Service, name: str, get: Callable[[str], Found]) -> Found:
    while True:
        target = service.aliases.find(name)
        try:
            model = get(target or name)
        except NotFound:
            # Between the two reads the alias may have been moved on, and its old model deleted.
            if not target or service.aliases.find(name) == target:
                raise
        else:
            if model and not target and _is_gone(service, model.id, model.record.expires_at):
                raise no_such_model(name)
            return model


def _is_gone(service: Service, model_id: str, expires_at: str | None) -> bool:
    return has_passed(expires_at) and model_id not in service.aliases.named()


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
    holder = Holder(key, request, keeps_id=keeps_id)
    last = holder.found
    if not last.is_final and time.time() < last.until:
        raise KeyInUse
    if last.made and time.time() < last.until + idempotency.LIFETIME_SECONDS and _took_effect(service, last.made, last):
        # Its holder failed or fell silent after storing. The holder may yet wake, so settle the key before answering.
        if not last.is_final:
            holder.write(**last.model_dump() | {"is_final": True})
        if last.request != request():
            detail = "This Idempotency-Key was used for another request. Use a new key, or the same table and options."
            raise InvalidInput("idempotency_key_reused", detail)
        return replay(last.made, last.status)

    if not is_arriving:
        holder.write()
    token = current_holder.set(holder)
    try:
        with repeating(idempotency.LEASE_SECONDS / 4, holder.renew):
            answer, status = make()
        holder.finish(status)
        return answer
    except KeyInUse:  # it was silent for so long that another request took the key, so what it made is one too many
        if holder.made and not keeps_id and not holder.alias:
            withdraw = service.runner.cancel if holder.made.startswith("j_") else partial(delete_model, service)
            with contextlib.suppress(NotFound):
                withdraw(holder.made)
        raise
    except BaseException:
        with logging_failures():  # then the lease runs out by itself
            holder.renew(0)
        raise
    finally:
        current_holder.reset(token)


def _took_effect(service: Service, made: str, entry: Entry) -> bool:
    """A request that was cut off between storing its model and moving its alias is finished here."""
    if not entry.alias:
        return _still_exists(service, made)
    # Its rows are in the alias's model even if its own has since been deleted, so they must not be added again.
    return entry.is_final or (_still_exists(service, made) and _adopt(service, entry.alias, made))


def _adopt(service: Service, name: str, child_id: str) -> bool:
    """Finish an `advance_alias` that was cut off, and say whether the alias's model now holds the child's rows."""
    if _move_from(service, name, find_model(service, child_id).record.parents[0], child_id):
        return True
    model_id = service.aliases.find(name) or ""
    while model_id > child_id:  # ids sort by time, so an older model cannot descend from the child
        if not service.models.exists(model_id):
            detail = f"An earlier attempt may have moved the alias, and {model_id}, which would show it, is deleted."
            raise Conflict("outcome_unknown", f"{detail} Check the count of rows before trying with a new key.")
        model_id = max(service.models.get(model_id).record.parents, default="")
    if model_id != child_id:
        with contextlib.suppress(NotFound, Conflict):
            delete_model(service, child_id)
    return model_id == child_id


def _still_exists(service: Service, made: str) -> bool:
    """Whether the model is still there, or the job has not failed and still has the model that it fitted."""
    try:
        if not made.startswith("j_"):
            find_light_model(service, made, fresh=True)
            return True
        job = service.runner.jobs.get(made)
    except NotFound:
        return False
    fitted = job.kind == "fit" and job.model_id
    return job.status != "failed" and (not fitted or _still_exists(service, fitted))
