"""Names for models."""

from fastapi import Response
from pydantic import Field

from app.api import schemas
from app.api.http.answers import respond
from app.api.http.operations import Call, Router
from app.api.paging import PageOptions, page
from app.options import Options
from app.service import catalog

router = Router("aliases")


class AliasOptions(Options):
    model_id: str = Field(description="The model to point at.")


@router.route("PUT", "/v1/aliases/{name}", "setAlias", options=AliasOptions, body="options", answer=schemas.Alias)
def set_alias(call: Call[AliasOptions]) -> Response:
    """Point an alias at a model, in one atomic move."""
    name = call.path["name"]
    return respond(schemas.Alias(name, catalog.set_alias(call.service, name, call.options.model_id)))


@router.route("GET", "/v1/aliases/{name}", "getAlias", answer=schemas.Alias, access="read")
def get_alias(call: Call[Options]) -> Response:
    """Say which model an alias points at."""
    name = call.path["name"]
    return respond(schemas.Alias(name, call.service.aliases.get(name)))


@router.route("DELETE", "/v1/aliases/{name}", "deleteAlias", statuses=(204,))
def delete_alias(call: Call[Options]) -> Response:
    """Delete an alias, and leave its model."""
    call.service.aliases.delete(call.path["name"])
    return Response(status_code=204)


@router.route("GET", "/v1/aliases", "listAliases", options=PageOptions, answer=schemas.AliasList, access="read")
def list_aliases(call: Call[PageOptions]) -> Response:
    """List the aliases, in the order of their names."""
    aliases = (schemas.Alias(*item) for item in call.service.aliases.items(call.options.cursor))
    return respond(schemas.AliasList(*page(aliases, call.options, lambda alias: alias.name)))
