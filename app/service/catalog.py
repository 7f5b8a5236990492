"""Find, save, list and delete models, and move the aliases that name them.

A model that has expired is gone from that moment unless an alias names it, though the sweeper deletes it only later.

No alias is left naming a deleted model, yet nothing is locked. A move reads the alias, pins the model's record, and
swaps the alias. A deletion reads the record, rewrites each pinned alias as it is, and swaps the record for a tombstone.
So whichever comes second finds its version gone, and starts again.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from app.cancellation import check_cancelled
from app.core.summary import Summary
from app.errors import Conflict, InvalidInput, NotFound, listing
from app.logs import log_change
from app.model.identity import has_passed
from app.model.model import Model
from app.service.context import Service
from app.store import idempotency
from app.store.aliases import Alias
from app.store.models import no_such_model

Found = TypeVar("Found", Model, Model | None)
# Given the id that an alias names now, if any; raises PreconditionFailed to leave the alias as it is.
Precondition = Callable[[str | None], None]


def cached_model(service: Service, name: str) -> Model | None:
    """The model with this id or alias, if it can be had without touching the store."""
    target = service.aliases.cached(name)
    model = service.models.cached(target or name)
    return model if model and (target or not has_passed(model.record.expires_at)) else None


def find_model(service: Service, name: str, *, fresh: bool = False) -> Model:
    """`fresh` trusts no cache. Whatever makes a model or starts a job needs it, or it may build on a replaced model."""
    return (None if fresh else cached_model(service, name)) or _read(service, name, service.models.get)


def find_light_model(service: Service, name: str, *, fresh: bool = False) -> Model | None:
    """As `find_model`, but None if that would load a large model."""
    return (None if fresh else cached_model(service, name)) or _read(service, name, service.models.get_if_light)


def overviews(service: Service, cursor: str | None, tags: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
    """The models that have all of these tags, newest first."""
    named = cache(lambda: set(service.aliases.named()))
    return (
        overview
        for overview in service.models.overviews(cursor, tags)
        if not has_passed(overview["expires_at"]) or overview["id"] in named()
    )


def save_model(service: Service, model: Model, summary: Summary | None, *, imported: bool = False) -> bool:
    """Store a model, unless its id is taken. Only one that is `imported` can have an id that was used before."""
    idempotency.bind(model.id)
    if imported and service.models.exists(model.id):
        service.sweeper.remove_expired([model.id])
    if is_new := service.models.add(model, summary, reuses_id=imported):
        log_change("model_created", model_id=model.id)
    return is_new


def delete_model(service: Service, name: str) -> None:
    model_id = service.aliases.find(name) or name

    def check(pins: Sequence[str], expires_at: str | None) -> None:
        names = [alias for alias, target in service.aliases.items() if target == model_id]
        if names := names or service.aliases.naming(model_id, pins):
            raise Conflict(
                "model_in_use", f"Model {model_id} is named by {listing(names)}. Move or delete that alias first."
            )
        if has_passed(expires_at):
            raise no_such_model(name)

    service.models.delete(model_id, check)
    log_change("model_deleted", model_id=model_id, reason="requested")


def set_alias(service: Service, name: str, target: str, precondition: Precondition) -> str:
    """Point the alias at a model, given by id or by another alias, and return the model's id."""
    while True:
        alias, model_id = service.aliases.read(name), service.aliases.find(target) or target
        overview = service.models.overview(model_id)
        if overview is None or _is_gone(service, model_id, overview.get("expires_at")):
            raise no_such_model(target)
        precondition(alias.model_id)
        if _move(service, alias, model_id):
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
        idempotency.rebind(name)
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


def adopt(service: Service, name: str, child_id: str) -> bool:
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


def _move_from(service: Service, name: str, parent_id: str, child_id: str) -> bool:
    while (alias := service.aliases.read(name)).model_id == parent_id:
        if _move(service, alias, child_id):
            return True
    return False


def _move(service: Service, alias: Alias, model_id: str) -> bool:
    service.models.pin(model_id, alias.name)
    if is_moved := service.aliases.move(alias, model_id):
        log_change("alias_moved", alias=alias.name, model_id=model_id, previous_model_id=alias.model_id)
    return is_moved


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
