"""Find, save, list and delete models, and move the aliases that name them.

A model that has expired is gone from that moment unless an alias names it, though the sweeper deletes it only later.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from app.core.summary import Summary
from app.errors import Conflict, NotFound, listing
from app.logs import log_change
from app.model.identity import has_passed
from app.model.model import Model
from app.service.context import Service
from app.store import idempotency
from app.store.aliases import check_name
from app.store.models import no_such_model

Found = TypeVar("Found", Model, Model | None)
# Given the id that an alias names now, if any; raises PreconditionFailed to leave the alias as it is.
Precondition = Callable[[str | None], None]


def cached_model(service: Service, name: str) -> Model | None:
    """The model with this id or alias, if it can be had without touching the store."""
    model = service.models.cached(service.aliases.cached(name) or name)
    if model and has_passed(model.record.expires_at) and not service.aliases.was_just_named(model.id):
        return None
    return model


def find_model(service: Service, name: str, *, fresh: bool = False) -> Model:
    """`fresh` trusts no cache. Whatever makes a model or starts a job needs it, or it may build on a replaced model."""
    return (None if fresh else cached_model(service, name)) or _read(service, name, service.models.get)


def find_light_model(service: Service, name: str, *, fresh: bool = False) -> Model | None:
    """As `find_model`, but None if that would load a large model."""
    return (None if fresh else cached_model(service, name)) or _read(service, name, service.models.get_if_light)


def overviews(service: Service, cursor: str | None, tags: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
    """The models that have all of these tags, newest first."""
    named = cache(service.aliases.named)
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
        if service.models.exists(model.id):
            return False
    if is_new := service.models.add(model, summary, reuses_id=imported):
        log_change("model_created", model_id=model.id)
    return is_new


def delete_model(service: Service, name: str) -> None:
    with service.blobs.lock():  # so that no alias is moved onto the model between the look and the deletion
        model_id = service.aliases.find(name) or name
        if names := [alias for alias, target in service.aliases.items() if target == model_id]:
            raise Conflict(
                "model_in_use", f"Model {model_id} is named by {listing(names)}. Move or delete that alias first."
            )
        if service.models.has_expired(model_id):
            raise no_such_model(name)
        service.models.delete(model_id)
    log_change("model_deleted", model_id=model_id, reason="requested")


def set_alias(service: Service, name: str, target: str, precondition: Precondition) -> str:
    """Point the alias at a model, given by id or by another alias, and return the model's id."""
    check_name(name)
    with service.blobs.lock():
        model_id = service.aliases.find(target) or target
        overview = service.models.overview(model_id)
        if overview is None or _is_gone(service, model_id, overview.get("expires_at")):
            raise no_such_model(target)
        precondition(previous := service.aliases.find(name))
        service.aliases.set(name, model_id)
    log_change("alias_moved", alias=name, model_id=model_id, previous_model_id=previous)
    return model_id


def delete_alias(service: Service, name: str, precondition: Precondition) -> None:
    with service.blobs.lock():
        precondition(previous := service.aliases.get(name))
        service.aliases.delete(name)
    log_change("alias_deleted", alias=name, previous_model_id=previous)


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
    return has_passed(expires_at) and not service.aliases.is_named(model_id)
