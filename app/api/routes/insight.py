"""What a model says about its data, in numbers."""

from functools import partial

from fastapi import Response

from app.api.http.answers import respond
from app.api.http.operations import Call, Router
from app.options import Options
from app.service import associations, insight
from app.service.associations import AssociationOptions
from app.service.insight import LoadingsOptions, VarianceOptions

router = Router("models")
read_route = partial(router.route, access="read")


@read_route(
    "GET",
    "/v1/models/{model}/variance",
    "getVariance",
    options=VarianceOptions,
    answer=insight.VarianceReport,
    formats=("json", "csv"),
)
def get_variance(call: Call[VarianceOptions]) -> Response:
    """Report how much of the variance each component holds.

    With `format=csv` in the query string, it answers one row for each component.
    """
    report = insight.variance_report(call.model, call.options)
    content = report.as_csv() if call.format == "csv" else report
    return respond(content, call.format, model=call.model, warnings=report.warnings)


@read_route("GET", "/v1/models/{model}/components", "getComponents", answer=insight.Components, work="heavy")
def get_components(call: Call[Options]) -> Response:
    """Give the components, with each column's mean and scale."""
    return respond(insight.components(call.service, call.model), model=call.model)


@read_route(
    "GET",
    "/v1/models/{model}/loadings",
    "getLoadings",
    options=LoadingsOptions,
    answer=insight.Loadings,
    formats=("json", "csv"),
    work="heavy",
)
def get_loadings(call: Call[LoadingsOptions]) -> Response:
    """Say what each component means, by its correlations with the columns.

    With `format=csv` in the query string, it answers one row for each column: its correlations and its communality.
    Add `layout=paper` for the table that a paper prints.
    """
    found = insight.loadings(call.service, call.model, call.options)
    content = found.as_csv(call.options.layout) if call.format == "csv" else found
    return respond(content, call.format, model=call.model, warnings=found.warnings)


@read_route(
    "POST",
    "/v1/models/{model}/associations",
    "getAssociations",
    options=AssociationOptions,
    body="table",
    answer=associations.Associations,
    formats=("json", "csv"),
    work="heavy",
)
def get_associations(call: Call[AssociationOptions]) -> Response:
    """Say how much of each component each label column accounts for.

    A label that is constant, or that names the rows, is passed over. As CSV, it answers one row for each label.
    """
    found = associations.associations(call.service, call.model, call.upload, call.options)
    content = found.as_csv() if call.format == "csv" else found
    return respond(content, call.format, model=call.model, warnings=found.warnings)


@read_route("GET", "/v1/models/{model}/diagnostics", "getDiagnostics", answer=insight.Diagnostics, work="heavy")
def get_diagnostics(call: Call[Options]) -> Response:
    """Say whether PCA suits the data, and how many components each rule would keep."""
    found = insight.diagnose(call.service, call.model)
    return respond(found, model=call.model, warnings=found.warnings)
