"""Names for models."""

from functools import partial
from typing import Any

from pydantic import Field

from app.api import schemas
from app.api.http.operations import Call, Router
from app.errors import PreconditionFailed
from app.options import Options
from app.service import catalog

router = Router("aliases")


class AliasOptions(Options):
    model_id: str = Field(description="The model to point at.")


@router.route("PUT", "/v1/aliases/{name}", body="options", headers=("If-Match", "If-None-Match"))
def set_alias(call: Call[AliasOptions]) -> schemas.Alias:
    """Point an alias at a model, in one atomic move.

    With If-Match it moves only from the model of that ETag, and with `If-None-Match: *` only if it is new. Otherwise
    the answer is a 412.
    """
    model_id = catalog.set_alias(call.service, call.path["name"], call.options.model_id, partial(_check, call))
    return _alias(call, model_id)


@router.route("GET", "/v1/aliases/{name}", access="read")
def get_alias(call: Call[Options]) -> schemas.Alias:
    """Say which model an alias points at."""
    return _alias(call, call.service.aliases.get(call.path["name"]))


@router.route("DELETE", "/v1/aliases/{name}", statuses=(204,), headers=("If-Match",))
def delete_alias(call: Call[Options]) -> None:
    """Delete an alias, and leave its model.

    With If-Match it is deleted only if it has that ETag. Otherwise the answer is a 412.
    """
    catalog.delete_alias(call.service, call.path["name"], partial(_check, call))


@router.route("GET", "/v1/aliases", answer=schemas.AliasList, access="read")
def list_aliases(call: Call[schemas.PageOptions]) -> dict[str, Any]:
    """List the aliases, in the order of their names."""
    aliases = (schemas.Alias(*item) for item in call.service.aliases.items(call.options.cursor))
    return schemas.page(aliases, call.options, lambda alias: alias.name)


def _alias(call: Call[Any], model_id: str) -> schemas.Alias:
    call.response_headers["ETag"] = f'"{model_id}"'
    return schemas.Alias(call.path["name"], model_id)


def _check(call: Call[Any], model_id: str | None) -> None:
    """RFC 9110, 13.1.1 and 13.1.2, but an id also matches without its quotes, which a shell is apt to take."""
    etags = {"*", f'"{model_id}"', model_id} if model_id else set()
    weak_etags = etags | {f'W/"{model_id}"'}
    for header, matching, must_match in ("If-Match", etags, True), ("If-None-Match", weak_etags, False):
        lines = call.request.headers.getlist(header)
        if lines and any(etag.strip() in matching for etag in ",".join(lines).split(",")) != must_match:
            state = f"points at {model_id}" if model_id else "does not exist"
            cause = f"The alias {state}, which {header} rules out, so nothing was changed."
            raise PreconditionFailed("precondition_failed", f"{cause} Read it again, and redo the update from there.")
