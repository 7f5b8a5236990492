"""Making models from models, and moving them between services."""

from functools import partial

from fastapi import Response
from pydantic import Field

from app.api import schemas
from app.api.http.answers import respond
from app.api.http.operations import Call, Router
from app.api.routes.models import respond_with_model
from app.options import Options
from app.service import lineage, portable
from app.service.options import FitOptions, FitTableOptions

router = Router("models")
making_route = partial(router.route, "POST", answer=schemas.Model, statuses=(201,), work="heavy")


class MergeOptions(FitOptions):
    models: list[str] = Field(min_length=1, max_length=10_000, description="The ids or aliases of the models to join.")


@making_route("/v1/models/{model}/append", "appendRows", options=FitTableOptions, body="table")
def append_rows(call: Call[FitTableOptions]) -> Response:
    """Make a model of the old rows and these.

    An option that is not given is inherited from the old model.
    """
    return respond_with_model(lineage.append_rows(call.service, call.model, call.upload, call.options), 201)


@making_route("/v1/models/{model}/derive", "deriveModel", options=FitOptions, body="options")
def derive_model(call: Call[FitOptions]) -> Response:
    """Make a model of the same rows under other options.

    An option that is not given is inherited from the old model.
    """
    return respond_with_model(lineage.derive_model(call.service, call.model, call.options), 201)


@making_route("/v1/models/merge", "mergeModels", options=MergeOptions, body="options")
def merge_models(call: Call[MergeOptions]) -> Response:
    """Make a model of all the rows of several models.

    An option that is not given is inherited from the first.
    """
    return respond_with_model(lineage.merge_models(call.service, call.options.models, call.options), 201)


@router.route("GET", "/v1/models/{model}/export", "exportModel", answer=schemas.ModelExport, work="heavy")
def export_model(call: Call[Options]) -> Response:
    """Give a whole model as a versioned JSON document."""
    return respond(portable.export_model(call.service, call.model, call.scratch.spool()), model=call.model)


@making_route("/v1/models/import", "importModel", body="export", statuses=(201, 200))
def import_model(call: Call[Options]) -> Response:
    """Restore an exported model under its own id.

    A 200 if it is here already, and a 409 if that id holds another model.
    """
    model, is_new = portable.import_model(call.service, call.document)
    return respond_with_model(model, 201 if is_new else 200)
