"""Making models from models, and moving them between services."""

from functools import partial

from fastapi import Response
from pydantic import Field

from app.api import schemas
from app.api.http.answers import respond
from app.api.http.operations import Call, Router
from app.api.routes.models import replay_model, respond_with_model
from app.model.export import MATRICES
from app.model.spec import FitOptions
from app.options import Options
from app.pipeline.opening import FitTableOptions
from app.service import catalog, lineage, portable
from app.service.portable import OnnxOptions, Parameters

router = Router("models")
making_route = partial(router.route, "POST", answer=schemas.Model, statuses=(201,), work="heavy", replay=replay_model)


class AppendOptions(FitTableOptions):
    move_alias: bool = Field(
        default=False,
        description="Move the alias in the path to the new model, in one step. Callers that race all keep their rows. "
        "False if not given.",
    )


class MergeOptions(FitOptions):
    models: list[str] = Field(min_length=1, max_length=10_000, description="The ids or aliases of the models to join.")


@making_route("/v1/models/{model}/append", "appendRows", options=AppendOptions, body="table")
def append_rows(call: Call[AppendOptions]) -> Response:
    """Make a model of the old rows and these.

    An option that is not given is inherited from the old model.
    """
    append = partial(lineage.append_rows, call.service, upload=call.upload, options=call.options)
    child = (
        catalog.advance_alias(call.service, call.path["model"], append)
        if call.options.move_alias
        else append(call.model)
    )
    return respond_with_model(child, 201)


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


@making_route(
    "/v1/models/import",
    "importModel",
    body="document",
    schema=schemas.ModelExport,
    matrices=dict.fromkeys(MATRICES, ""),
    statuses=(201, 200),
)
def import_model(call: Call[Options]) -> Response:
    """Restore an exported model under its own id.

    A 200 if it is here already, and a 409 if that id holds another model.
    """
    model, is_new = portable.import_model(call.service, call.document)
    return respond_with_model(model, 201 if is_new else 200)


@making_route(
    "/v1/models/import/parameters",
    "importParameters",
    options=Parameters,
    body="document",
    matrices={"components": "The components, as orthonormal rows. Their signs are kept."},
)
def import_parameters(call: Call[Parameters]) -> Response:
    """Make a model of a PCA that was fitted elsewhere.

    It gives the scores that it gave there. It has no summary of its rows, so it cannot grow.
    """
    return respond_with_model(portable.import_parameters(call.service, call.options, call.document["components"]), 201)


@router.route(
    "GET",
    "/v1/models/{model}/onnx",
    "getOnnx",
    options=OnnxOptions,
    answer=bytes,
    formats=("onnx",),
    access="read",
    work="heavy",
)
def get_onnx(call: Call[OnnxOptions]) -> Response:
    """Give the transform as an ONNX graph, from `rows` [n, d] to `scores` [n, k], and any `prediction`.

    A 409 if the model does something that a graph cannot.
    """
    graph, warnings = portable.onnx_of(call.model, call.options)
    return respond(graph, "onnx", model=call.model, warnings=warnings)
