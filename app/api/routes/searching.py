"""Models for search and for recommending."""

from functools import partial

from fastapi import Response

from app.api.http.answers import TABLE_FORMATS, respond, respond_with_rows
from app.api.http.operations import Call, Router
from app.pipeline.opening import ApplyOptions
from app.service import recall, recommending
from app.service.recommending import Recommendations, RecommendOptions

router = Router("models")
rows_route = partial(router.route, "POST", body="table", access="read", work="heavy")


@rows_route("/v1/models/{model}/recall", "measureRecall", options=ApplyOptions, answer=recall.Recall)
def measure_recall(call: Call[ApplyOptions]) -> Response:
    """Measure how much of a search by cosine the scores keep, at several counts of components."""
    found = recall.measure_recall(call.service, call.model, call.upload, call.options)
    return respond(found, model=call.model, warnings=found.warnings)


@rows_route(
    "/v1/models/{model}/recommend",
    "recommend",
    options=RecommendOptions,
    answer=Recommendations,
    formats=tuple(name for name in TABLE_FORMATS if name != "npy"),
)
def recommend(call: Call[RecommendOptions]) -> Response:
    """Give each row the columns that it lacks and that the model reconstructs highest.

    In a format other than JSON there is a line for each, with its row's labels, its `score` and its `column`.
    """
    result = recommending.recommend(call.service, call.model, call.upload, call.options, call.format)
    return respond_with_rows(result, call.format)
