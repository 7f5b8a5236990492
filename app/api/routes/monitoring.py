"""Watching new rows with a model: anomalies, their limits, and drift."""

from functools import partial

from fastapi import Response

from app.api import schemas
from app.api.http.answers import TABLE_FORMATS, respond, respond_with_rows
from app.api.http.operations import Call, Router
from app.api.routes.models import replay_model, respond_with_model
from app.pipeline.opening import ApplyOptions
from app.service import anomalies, monitoring
from app.service.anomalies import DetectOptions
from app.service.monitoring import CalibrateOptions

router = Router("models")
rows_route = partial(router.route, "POST", body="table", work="heavy")


@rows_route(
    "/v1/models/{model}/anomalies",
    "detectAnomalies",
    options=DetectOptions,
    answer=anomalies.Anomalies,
    formats=("json", "csv", "parquet", "arrow", "jsonl"),
    access="read",
)
def detect_anomalies(call: Call[DetectOptions]) -> Response:
    """Find the anomalous rows, and the columns to blame.

    A missing value is filled only if the request itself asks for that, because a filled value can hide the fault.
    """
    result = anomalies.detect_anomalies(call.service, call.model, call.upload, call.options, call.format)
    return respond_with_rows(result, call.format)


@rows_route(
    "/v1/models/{model}/contributions",
    "getContributions",
    options=DetectOptions,
    answer=schemas.Table,
    formats=TABLE_FORMATS,
    access="read",
)
def get_contributions(call: Call[DetectOptions]) -> Response:
    """Give each column's signed part in every row's alarm statistics.

    A row's parts sum to T² over its limit plus Q over its limit. A level or a change that the fit never saw adds more.
    """
    result = anomalies.get_contributions(call.service, call.model, call.upload, call.options, call.format)
    return respond_with_rows(result, call.format)


@rows_route(
    "/v1/models/{model}/calibrate",
    "calibrate",
    options=CalibrateOptions,
    answer=schemas.Model,
    statuses=(201,),
    replay=replay_model,
)
def calibrate(call: Call[CalibrateOptions]) -> Response:
    """Make a model with the same components, and with limits for anomalies set from these rows.

    The rows must be normal ones that the fit did not see.
    """
    return respond_with_model(monitoring.calibrate(call.service, call.model, call.upload, call.options), 201)


@rows_route("/v1/models/{model}/drift", "measureDrift", options=ApplyOptions, answer=monitoring.Drift, access="read")
def measure_drift(call: Call[ApplyOptions]) -> Response:
    """Compare these rows, as a whole, with those that the model was fitted to."""
    drift = monitoring.measure_drift(call.service, call.model, call.upload, call.options)
    return respond(drift, model=call.model, warnings=drift.warnings)
