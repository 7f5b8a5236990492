"""What a model says about its data, in numbers and in pictures."""

from functools import partial

from app.api.http.answers import File
from app.api.http.operations import Call, Router
from app.options import Options
from app.service import associations, insight, pictures, predicting

router, picture_router = Router("models"), Router("pictures")
route = partial(router.route, access="read", work="heavy")
plot_route = partial(picture_router.route, answer=bytes, formats=("svg", "png"), access="read", work="heavy")
report_route = partial(plot_route, formats=("html",))


@route("GET", "/v1/models/{model}/variance", formats=("json", "csv"), work="quick")
def get_variance(call: Call[insight.VarianceOptions]) -> insight.VarianceReport:
    """Report how much of the variance each component holds.

    With `format=csv` in the query string, it answers one row for each component.
    """
    return insight.variance_report(call.model, call.options)


@route("GET", "/v1/models/{model}/components")
def get_components(call: Call[Options]) -> insight.Components:
    """Give the components, with each column's mean and scale."""
    return insight.components(call.service, call.model)


@route("GET", "/v1/models/{model}/loadings", answer=insight.Loadings, formats=("json", "csv"))
def get_loadings(call: Call[insight.LoadingsOptions]) -> insight.Loadings | File:
    """Say what each component means, by its correlations with the columns.

    With `format=csv` in the query string, it answers one row for each column: its correlations and its communality.
    Add `layout=paper` for the table that a paper prints.
    """
    found = insight.loadings(call.service, call.model, call.options)
    return (found.as_csv(call.options.layout), found.warnings) if call.format == "csv" else found


@route("POST", "/v1/models/{model}/associations", body="table", formats=("json", "csv"))
def get_associations(call: Call[associations.AssociationOptions]) -> associations.Associations:
    """Say how much of each component each label column accounts for.

    A label that is constant, or that names the rows, is passed over. As CSV, it answers one row for each label.
    """
    return associations.associations(call.service, call.model, call.upload, call.options)


@route("GET", "/v1/models/{model}/diagnostics")
def get_diagnostics(call: Call[Options]) -> insight.Diagnostics:
    """Say whether PCA suits the data, and how many components each rule would keep."""
    return insight.diagnose(call.service, call.model)


@route("GET", "/v1/models/{model}/regression", work="quick")
def get_regression(call: Call[Options]) -> predicting.Regression:
    """Give the coefficients that predict the target, and the cross-validated errors."""
    return predicting.regression_of(call.model)


@plot_route("GET", "/v1/models/{model}/plots/{kind}")
def get_plot(call: Call[pictures.PlotOptions]) -> pictures.Picture:
    """Draw a plot of the model.

    The kinds are `scree`, `cumulative`, `loadings`, `correlation-circle` and, with a target, `cross-validation`.
    """
    return pictures.plot_model(call.service, call.model, call.path["kind"], call.options, call.format)


@plot_route("POST", "/v1/models/{model}/plots/{kind}", body="table")
def plot_rows(call: Call[pictures.RowPlotOptions]) -> pictures.Picture:
    """Draw a plot of rows.

    The kinds are `scores`, `biplot`, `anomalies`, `t2-q` and `correlation-circle`, which gains an arrow for each label
    column of numbers. Of a long table they show a sample and the most extreme rows. `contributions` draws each
    column's part in the alarm statistics of one `row`.
    """
    return pictures.plot_rows(call.service, call.model, call.upload, call.path["kind"], call.options, call.format)


@report_route("GET", "/v1/models/{model}/report")
def get_report(call: Call[pictures.PlotOptions]) -> pictures.Picture:
    """Explain the model in one self-contained HTML page."""
    return pictures.report_model(call.service, call.model, call.options)


@report_route("POST", "/v1/models/{model}/report", body="table")
def report_rows(call: Call[pictures.RowReportOptions]) -> pictures.Picture:
    """Explain the model and these rows in one self-contained HTML page."""
    return pictures.report_rows(call.service, call.model, call.upload, call.options)
