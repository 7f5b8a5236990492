"""Find, save and delete models, and move the aliases that name them."""

from app.core.summary import Summary
from app.errors import Conflict, NotFound, listing
from app.logs import log_change
from app.model.model import Model
from app.service.context import Service
from app.store import idempotency
from app.store.aliases import check_name
from app.store.models import no_such_model


def cached_model(service: Service, name: str) -> Model | None:
    """The model with this id or alias, if it can be had without touching the store."""
    return service.models.cached(service.aliases.cached(name) or name)


def find_model(service: Service, name: str, *, fresh: bool = False) -> Model:
    """`fresh` trusts no cache. Whatever makes a model or starts a job needs it, or it may build on a replaced model."""
    if not fresh and (model := cached_model(service, name)):
        return model
    while True:
        target = service.aliases.find(name)
        try:
            return service.models.get(target or name)
        except NotFound:
            # Between the two reads the alias may have been moved on, and its old model deleted.
            if not target or service.aliases.find(name) == target:
                raise


def save_model(service: Service, model: Model, summary: Summary | None, *, imported: bool = False) -> bool:
    """Store a model, unless its id is taken. Only one that is `imported` can have an id that was used before."""
    idempotency.bind(model.id)
    if is_new := service.models.add(model, summary):
        log_change("model_created", model_id=model.id)
    return is_new


def delete_model(service: Service, name: str) -> None:
    with service.blobs.lock():  # so that no alias is moved onto the model between the look and the deletion
        model_id = service.aliases.find(name) or name
        if names := [alias for alias, target in service.aliases.items() if target == model_id]:
            raise Conflict(
                "model_in_use", f"Model {model_id} is named by {listing(names)}. Move or delete that alias first."
            )
        service.models.delete(model_id)


def set_alias(service: Service, name: str, target: str) -> str:
    """Point the alias at a model, given by id or by another alias, and return the model's id."""
    check_name(name)
    with service.blobs.lock():
        model_id = service.aliases.find(target) or target
        if not service.models.exists(model_id):
            raise no_such_model(target)
        service.aliases.set(name, model_id)
    return model_id
