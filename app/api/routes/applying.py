"""Applying a model to rows."""

from functools import partial

from fastapi import Response

from app.api import schemas
from app.api.http.answers import TABLE_FORMATS, respond, respond_with_rows
from app.api.http.operations import Call, Router
from app.options import Options
from app.service import applying, predicting
from app.service.applying import ReconstructOptions, RowOptions, TransformOptions
from app.service.shortcut import plain_predictions, plain_scores

router = Router("models")
rows_route = partial(
    router.route, "POST", body="table", answer=schemas.Table, formats=TABLE_FORMATS, access="read", work="by_size"
)


@rows_route("/v1/models/{model}/transform", "transform", options=TransformOptions, shortcut=plain_scores)
def transform(call: Call[TransformOptions]) -> Response:
    """Give the scores of rows."""
    result = applying.transform(call.service, call.model, call.upload, call.options, call.format)
    return respond_with_rows(result, call.format)


@rows_route("/v1/models/{model}/inverse-transform", "inverseTransform", options=RowOptions)
def inverse_transform(call: Call[RowOptions]) -> Response:
    """Turn scores back into rows.

    It takes the first few scores or all of them, and answers in the original units. A 409 if the table's `model_id`
    is another model's.
    """
    result = applying.inverse_transform(call.service, call.model, call.upload, call.options, call.format)
    return respond_with_rows(result, call.format)


@rows_route("/v1/models/{model}/reconstruct", "reconstruct", options=ReconstructOptions)
def reconstruct(call: Call[ReconstructOptions]) -> Response:
    """Denoise rows, by transforming them and turning them back."""
    result = applying.reconstruct(call.service, call.model, call.upload, call.options, call.format)
    return respond_with_rows(result, call.format)


@rows_route("/v1/models/{model}/impute", "impute", options=RowOptions, work="heavy")
def impute(call: Call[RowOptions]) -> Response:
    """Fill the gaps in rows, each with an estimate from the row's other columns.

    It answers the model's columns in their own units. Values that were sent are not changed.
    """
    result = applying.impute(call.service, call.model, call.upload, call.options, call.format)
    return respond_with_rows(result, call.format)


@rows_route("/v1/models/{model}/predict", "predict", options=RowOptions, shortcut=plain_predictions)
def predict(call: Call[RowOptions]) -> Response:
    """Predict the target of rows.

    For numbers the one column is `prediction`. For classes the columns are their probabilities, and the likeliest is
    the label `prediction`. A 409 if the model has no `target_column`.
    """
    result = predicting.predict(call.service, call.model, call.upload, call.options, call.format)
    return respond_with_rows(result, call.format)


@router.route("GET", "/v1/models/{model}/regression", "getRegression", answer=predicting.Regression, access="read")
def get_regression(call: Call[Options]) -> Response:
    """Give the coefficients that predict the target, and the cross-validated errors."""
    return respond(predicting.regression_of(call.model), model=call.model)
