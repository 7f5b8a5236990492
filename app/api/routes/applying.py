"""Applying a model to rows: scores and predictions, monitoring, and search."""

from functools import partial

from app.api import schemas
from app.api.http.answers import TABLE_FORMATS
from app.api.http.operations import Call, Router
from app.pipeline.opening import ApplyOptions
from app.service import anomalies, applying, monitoring, predicting, recall, recommending
from app.service.applying import Result, RowOptions
from app.service.shortcut import plain_predictions, plain_scores

_LABELLED_FORMATS = tuple(name for name in TABLE_FORMATS if name != "npy")
_ANOMALY_FORMATS = "json", "csv", "parquet", "arrow", "jsonl"

router = Router("models")
rows_route = partial(router.route, "POST", body="table", access="read", work="heavy")
table_route = partial(rows_route, answer=schemas.Table, formats=TABLE_FORMATS)


@table_route("/v1/models/{model}/transform", work="by_size", shortcut=plain_scores)
def transform(call: Call[applying.TransformOptions]) -> Result:
    """Give the scores of rows."""
    return applying.transform(call.service, call.model, call.upload, call.options, call.format)


@table_route("/v1/models/{model}/inverse-transform", work="by_size")
def inverse_transform(call: Call[RowOptions]) -> Result:
    """Turn scores back into rows.

    It takes the first few scores or all of them, and answers in the original units. A 409 if the table's `model_id`
    is another model's.
    """
    return applying.inverse_transform(call.service, call.model, call.upload, call.options, call.format)


@table_route("/v1/models/{model}/reconstruct", work="by_size")
def reconstruct(call: Call[applying.ReconstructOptions]) -> Result:
    """Denoise rows, by transforming them and turning them back."""
    return applying.reconstruct(call.service, call.model, call.upload, call.options, call.format)


@table_route("/v1/models/{model}/impute")
def impute(call: Call[RowOptions]) -> Result:
    """Fill the gaps in rows, each with an estimate from the row's other columns.

    It answers the model's columns in their own units. Values that were sent are not changed.
    """
    return applying.impute(call.service, call.model, call.upload, call.options, call.format)


@table_route("/v1/models/{model}/predict", work="by_size", shortcut=plain_predictions)
def predict(call: Call[RowOptions]) -> Result:
    """Predict the target of rows.

    For numbers the one column is `prediction`. For classes the columns are their probabilities, and the likeliest is
    the label `prediction`. A 409 if the model has no `target_column`.
    """
    return predicting.predict(call.service, call.model, call.upload, call.options, call.format)


@rows_route("/v1/models/{model}/anomalies", answer=anomalies.Anomalies, formats=_ANOMALY_FORMATS)
def detect_anomalies(call: Call[anomalies.DetectOptions]) -> Result:
    """Find the anomalous rows, and the columns to blame.

    A missing value is filled only if the request itself asks for that, because a filled value can hide the fault.
    """
    return anomalies.detect_anomalies(call.service, call.model, call.upload, call.options, call.format)


@table_route("/v1/models/{model}/contributions")
def get_contributions(call: Call[anomalies.DetectOptions]) -> Result:
    """Give each column's signed part in every row's alarm statistics.

    A row's parts sum to T² over its limit plus Q over its limit. A level or a change that the fit never saw adds more.
    """
    return anomalies.get_contributions(call.service, call.model, call.upload, call.options, call.format)


@rows_route("/v1/models/{model}/drift")
def measure_drift(call: Call[ApplyOptions]) -> monitoring.Drift:
    """Compare these rows, as a whole, with those that the model was fitted to."""
    return monitoring.measure_drift(call.service, call.model, call.upload, call.options)


@rows_route("/v1/models/{model}/recall")
def measure_recall(call: Call[ApplyOptions]) -> recall.Recall:
    """Measure how much of a search by cosine the scores keep, at several counts of components."""
    return recall.measure_recall(call.service, call.model, call.upload, call.options)


@rows_route("/v1/models/{model}/recommend", answer=recommending.Recommendations, formats=_LABELLED_FORMATS)
def recommend(call: Call[recommending.RecommendOptions]) -> Result:
    """Give each row the columns that it lacks and that the model reconstructs highest.

    In a format other than JSON there is a line for each, with its row's labels, its `score` and its `column`.
    """
    return recommending.recommend(call.service, call.model, call.upload, call.options, call.format)
