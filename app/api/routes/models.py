"""Making models, from tables or from other models. Listing, reading, exporting and deleting them."""

from functools import partial
from operator import itemgetter
from typing import Any

from pydantic import Field

from app.api import schemas
from app.api.http.answers import TABLE_FORMATS, File
from app.api.http.operations import Call, Router
from app.model.export import MATRICES
from app.model.model import Model
from app.model.spec import FitOptions
from app.options import Options, Text
from app.pipeline.opening import FitTableOptions
from app.service import catalog, fitting, lineage, monitoring, portable
from app.service.applying import Result
from app.service.preview import Preview, preview
from app.tables.writers import Answer

_EXPORTED = dict.fromkeys(MATRICES, "")
_COMPONENTS = "The components, as orthonormal rows. Their signs are kept."


class ListOptions(schemas.PageOptions):
    tag: list[Text] = Field(default=[], max_length=20, description="List only the models that have all these tags.")


class AppendOptions(FitTableOptions):
    move_alias: bool = Field(
        default=False,
        description="Move the alias in the path to the new model, in one step. Callers that race all keep their rows. "
        "False if not given.",
    )


class MergeOptions(FitOptions):
    models: list[str] = Field(min_length=1, max_length=10_000, description="The ids or aliases of the models to join.")


def _replay_model(call: Call[Any], model_id: str) -> Model:
    return catalog.find_model(call.service, model_id)


def _replay_scores(call: Call[fitting.FitTransformOptions], model_id: str) -> Result:
    model = catalog.find_model(call.service, model_id)
    return fitting.fit_transform_again(call.service, model, call.upload, call.options, call.format)


router = Router("models")
making_route = partial(router.route, "POST", answer=schemas.Model, statuses=(201,), work="heavy", replay=_replay_model)
scoring_route = partial(making_route, answer=schemas.Table, formats=TABLE_FORMATS, replay=_replay_scores)
import_route = partial(making_route, body="document")
export_route = partial(router.route, "GET", work="heavy")


@making_route("/v1/models", body="table")
def fit_model(call: Call[FitTableOptions]) -> Model:
    """Fit a model to a table and keep it."""
    return fitting.fit_model(call.service, call.upload, call.options)


@scoring_route("/v1/fit-transform", body="table", statuses=(201, 200))
def fit_transform(call: Call[fitting.FitTransformOptions]) -> Result:
    """Fit a model, keep it, and give the table's scores.

    With `store=false` it keeps nothing, and answers 200.
    """
    call.status = 201 if call.options.store else 200
    return fitting.fit_transform(call.service, call.upload, call.options, call.format)


@router.route("POST", "/v1/tables/preview", body="table", access="read", work="heavy")
def preview_table(call: Call[FitTableOptions]) -> Preview:
    """Show how a fit with these options would read a table. Nothing is stored."""
    return preview(call.service, call.upload, call.options)


@router.route("GET", "/v1/models", answer=schemas.ModelList, access="read")
def list_models(call: Call[ListOptions]) -> dict[str, Any]:
    """List the models, newest first."""
    overviews = catalog.overviews(call.service, call.options.cursor, call.options.tag)
    return schemas.page(overviews, call.options, itemgetter("id"))


@router.route("GET", "/v1/models/{model}", answer=schemas.Model, access="read")
def get_model(call: Call[Options]) -> Model:
    """Read a model."""
    return call.model


@router.route("DELETE", "/v1/models/{model}", statuses=(204,), loads_model=False)
def delete_model(call: Call[Options]) -> None:
    """Delete a model.

    A 409 while an alias points at it. Models made from it are not affected.
    """
    catalog.delete_model(call.service, call.path["model"])


@making_route("/v1/models/{model}/append", body="table")
def append_rows(call: Call[AppendOptions]) -> Model:
    """Make a model of the old rows and these.

    An option that is not given is inherited from the old model.
    """
    append = partial(lineage.append_rows, call.service, upload=call.upload, options=call.options)
    if call.options.move_alias:
        return catalog.advance_alias(call.service, call.path["model"], append)
    return append(call.model)


@making_route("/v1/models/{model}/derive", body="options")
def derive_model(call: Call[FitOptions]) -> Model:
    """Make a model of the same rows under other options.

    An option that is not given is inherited from the old model.
    """
    return lineage.derive_model(call.service, call.model, call.options)


@making_route("/v1/models/merge", body="options")
def merge_models(call: Call[MergeOptions]) -> Model:
    """Make a model of all the rows of several models.

    An option that is not given is inherited from the first.
    """
    return lineage.merge_models(call.service, call.options.models, call.options)


@making_route("/v1/models/{model}/calibrate", body="table")
def calibrate(call: Call[monitoring.CalibrateOptions]) -> Model:
    """Make a model with the same components, and with limits for anomalies set from these rows.

    The rows must be normal ones that the fit did not see.
    """
    return monitoring.calibrate(call.service, call.model, call.upload, call.options)


@export_route("/v1/models/{model}/export", answer=schemas.ModelExport)
def export_model(call: Call[Options]) -> Answer:
    """Give a whole model as a versioned JSON document."""
    return portable.export_model(call.service, call.model, call.scratch.spool())


@export_route("/v1/models/{model}/onnx", answer=bytes, formats=("onnx",), access="read")
def get_onnx(call: Call[portable.OnnxOptions]) -> File:
    """Give the transform as an ONNX graph, from `rows` [n, d] to `scores` [n, k], and any `prediction`.

    A 409 if the model does something that a graph cannot.
    """
    return portable.onnx_of(call.model, call.options)


@import_route("/v1/models/import", schema=schemas.ModelExport, matrices=_EXPORTED, statuses=(201, 200))
def import_model(call: Call[Options]) -> Model:
    """Restore an exported model under its own id.

    A 200 if it is here already, and a 409 if that id holds another model.
    """
    model, is_new = portable.import_model(call.service, call.document)
    call.status = 201 if is_new else 200
    return model


@import_route("/v1/models/import/parameters", matrices={"components": _COMPONENTS})
def import_parameters(call: Call[portable.Parameters]) -> Model:
    """Make a model of a PCA that was fitted elsewhere.

    It gives the scores that it gave there. It has no summary of its rows, so it cannot grow.
    """
    return portable.import_parameters(call.service, call.options, call.document["components"])
