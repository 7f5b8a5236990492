"""What a model says about its data, in pictures."""

from functools import partial
from typing import Any

from fastapi import Response

from app.api.http.answers import respond
from app.api.http.operations import Call, Router
from app.report.document import POLICY
from app.service import pictures
from app.service.pictures import Picture, PlotOptions, RowPlotOptions, RowReportOptions

router = Router("pictures")
route = partial(router.route, answer=bytes, access="read", work="heavy")
plot_route = partial(route, formats=("svg", "png"))
report_route = partial(route, formats=("html",))

_PLOT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; sandbox"


@plot_route("GET", "/v1/models/{model}/plots/{kind}", "getPlot", options=PlotOptions)
def get_plot(call: Call[PlotOptions]) -> Response:
    """Draw a plot of the model.

    The kinds are `scree`, `cumulative`, `loadings`, `correlation-circle` and, with a target, `cross-validation`.
    """
    return _show(call, pictures.plot_model(call.service, call.model, call.path["kind"], call.options, call.format))


@plot_route("POST", "/v1/models/{model}/plots/{kind}", "plotRows", options=RowPlotOptions, body="table")
def plot_rows(call: Call[RowPlotOptions]) -> Response:
    """Draw a plot of rows.

    The kinds are `scores`, `biplot`, `anomalies`, `t2-q` and `correlation-circle`, which gains an arrow for each label
    column of numbers. Of a long table they show a sample and the most extreme rows. `contributions` draws each
    column's part in the alarm statistics of one `row`.
    """
    kind = call.path["kind"]
    return _show(call, pictures.plot_rows(call.service, call.model, call.upload, kind, call.options, call.format))


@report_route("GET", "/v1/models/{model}/report", "getReport", options=PlotOptions)
def get_report(call: Call[PlotOptions]) -> Response:
    """Explain the model in one self-contained HTML page."""
    return _show(call, pictures.report_model(call.service, call.model, call.options))


@report_route("POST", "/v1/models/{model}/report", "reportRows", options=RowReportOptions, body="table")
def report_rows(call: Call[RowReportOptions]) -> Response:
    """Explain the model and these rows in one self-contained HTML page."""
    return _show(call, pictures.report_rows(call.service, call.model, call.upload, call.options))


def _show(call: Call[Any], picture: Picture) -> Response:
    policy = POLICY if call.format == "html" else _PLOT_POLICY
    headers = {"Content-Security-Policy": policy}
    return respond(picture.content, call.format, model=call.model, warnings=picture.warnings, headers=headers)
