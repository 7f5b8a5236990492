"""Fitting, listing, reading and deleting models."""

from operator import itemgetter

from fastapi import Response

from app.api import schemas
from app.api.http.answers import TABLE_FORMATS, respond, respond_with_rows
from app.api.http.operations import Call, Router
from app.api.paging import PageOptions, page
from app.model.model import Model
from app.options import Options
from app.service import catalog, fitting
from app.service.options import FitTableOptions

router = Router("models")


@router.route(
    "POST",
    "/v1/models",
    "fitModel",
    options=FitTableOptions,
    body="table",
    answer=schemas.Model,
    statuses=(201,),
    work="heavy",
)
def fit_model(call: Call[FitTableOptions]) -> Response:
    """Fit a model to a table and keep it."""
    return respond_with_model(fitting.fit_model(call.service, call.upload, call.options), 201)


@router.route(
    "POST",
    "/v1/fit-transform",
    "fitTransform",
    options=FitTableOptions,
    body="table",
    answer=schemas.Table,
    statuses=(201,),
    formats=TABLE_FORMATS,
    work="heavy",
)
def fit_transform(call: Call[FitTableOptions]) -> Response:
    """Fit a model, keep it, and give the table's scores."""
    result = fitting.fit_transform(call.service, call.upload, call.options, call.format)
    return respond_with_rows(result, call.format, status=201, model=_described(result.model))


@router.route("GET", "/v1/models", "listModels", options=PageOptions, answer=schemas.ModelList, access="read")
def list_models(call: Call[PageOptions]) -> Response:
    """List the models, newest first."""
    items, cursor = page(call.service.models.overviews(call.options.cursor), call.options, itemgetter("id"))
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
    return respond(_described(model), status=status, model=model, warnings=model.facts.warnings)


def _described(model: Model) -> schemas.Model:
    facts, pca = model.facts, model.pca
    return schemas.Model(
        **model.overview,
        parents=facts.parents,
        columns=facts.columns,
        label_columns=facts.label_columns,
        na_values=facts.na_values,
        explained_variance=pca.explained_variance,
        explained_variance_ratio=pca.ratios[: pca.n_components],
        warnings=facts.warnings,
    )
