"""Fitting, listing, reading and deleting models."""

from functools import partial
from operator import itemgetter
from typing import Any

from fastapi import Response
from pydantic import Field

from app.api import schemas
from app.api.http.answers import TABLE_FORMATS, respond, respond_with_rows
from app.api.http.operations import Call, Router
from app.api.paging import PageOptions, page
from app.model.model import SHOWN_OPTIONS, Model
from app.options import Options, Text
from app.pipeline.opening import FitTableOptions
from app.service import catalog, fitting
from app.service.fitting import FitTransformOptions

router = Router("models")


class ListOptions(PageOptions):
    tag: list[Text] = Field(default=[], max_length=20, description="List only the models that have all these tags.")


def replay_model(call: Call[Any], model_id: str) -> Response:
    return respond_with_model(catalog.find_model(call.service, model_id), 201)


def _replay_scores(call: Call[FitTransformOptions], model_id: str) -> Response:
    model = catalog.find_model(call.service, model_id)
    result = fitting.fit_transform_again(call.service, model, call.upload, call.options, call.format)
    return respond_with_rows(result, call.format, status=201, model=_described(model))


making_route = partial(router.route, "POST", answer=schemas.Model, statuses=(201,), work="heavy", replay=replay_model)


@making_route("/v1/models", "fitModel", options=FitTableOptions, body="table")
def fit_model(call: Call[FitTableOptions]) -> Response:
    """Fit a model to a table and keep it."""
    return respond_with_model(fitting.fit_model(call.service, call.upload, call.options), 201)


@making_route(
    "/v1/fit-transform",
    "fitTransform",
    options=FitTransformOptions,
    body="table",
    answer=schemas.Table,
    statuses=(201, 200),
    replay=_replay_scores,
    formats=TABLE_FORMATS,
)
def fit_transform(call: Call[FitTransformOptions]) -> Response:
    """Fit a model, keep it, and give the table's scores.

    With `store=false` it keeps nothing, and answers 200.
    """
    result = fitting.fit_transform(call.service, call.upload, call.options, call.format)
    status = 201 if call.options.store else 200
    return respond_with_rows(result, call.format, status=status, model=_described(result.model))


@router.route("GET", "/v1/models", "listModels", options=ListOptions, answer=schemas.ModelList, access="read")
def list_models(call: Call[ListOptions]) -> Response:
    """List the models, newest first."""
    overviews = catalog.overviews(call.service, call.options.cursor, call.options.tag)
    items, cursor = page(overviews, call.options, itemgetter("id"))
    return respond({"items": items, "next_cursor": cursor})


@router.route("GET", "/v1/models/{model}", "getModel", answer=schemas.Model, access="read")
def get_model(call: Call[Options]) -> Response:
    """Read a model."""
    return respond_with_model(call.model, 200)


@router.route("DELETE", "/v1/models/{model}", "deleteModel", statuses=(204,), loads_model=False)
def delete_model(call: Call[Options]) -> Response:
    """Delete a model.

    A 409 while an alias points at it. Models made from it are not affected.
    """
    catalog.delete_model(call.service, call.path["model"])
    return Response(status_code=204)


def respond_with_model(model: Model, status: int) -> Response:
    return respond(_described(model), status=status, model=model, warnings=model.record.warnings)


def _described(model: Model) -> dict[str, Any]:
    """As `schemas.Model` describes it."""
    record, pca = model.record, model.pca
    return model.overview | {
        **{name: getattr(model.spec, name) for name in SHOWN_OPTIONS},
        "parents": record.parents,
        "columns": model.columns,
        "explained_variance": pca.explained_variance,
        "explained_variance_ratio": pca.ratios[: pca.n_components],
        "limits": record.limits and record.limits.model_dump(),
        "warnings": record.warnings,
    }
