"""What a model says about its data, in numbers."""

from functools import partial

from fastapi import Response
from pydantic import Field

from app.api import schemas
from app.api.http.answers import respond, respond_with_rows
from app.api.http.operations import Call, Router
from app.core.loadings import Rotation, loadings_of
from app.core.pca import component_names
from app.core.selection import DEFAULT_THRESHOLD, count_by_threshold, elbow
from app.options import Options
from app.service import anomalies, diagnostics
from app.service.applying import first_components
from app.service.options import AnomalyOptions, FirstComponents
from app.tables.writers import to_csv

router = Router("models")
read_route = partial(router.route, access="read")


class VarianceOptions(Options):
    variance_threshold: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="The share of the variance to reach. The model's if not given, or else 0.95.",
    )


class LoadingsOptions(FirstComponents):
    rotation: Rotation | None = Field(
        default=None, description="varimax turns the components so that each follows fewer columns. none if not given."
    )


@read_route(
    "GET",
    "/v1/models/{model}/variance",
    "getVariance",
    options=VarianceOptions,
    answer=schemas.VarianceReport,
    formats=("json", "csv"),
)
def get_variance(call: Call[VarianceOptions]) -> Response:
    """Report how much of the variance each component holds.

    With `format=csv` in the query string, it answers one row for each component.
    """
    model, pca = call.model, call.model.pca
    threshold = call.options.variance_threshold or model.facts.variance_threshold or DEFAULT_THRESHOLD
    lists = {
        "explained_variance": pca.eigenvalues,
        "explained_variance_ratio": pca.ratios,
        "cumulative_variance_ratio": pca.cumulative_ratios,
        "singular_values": pca.singular_values,
    }
    if call.format == "csv":
        rows = zip(component_names(len(pca.eigenvalues)), *lists.values(), strict=True)
        return respond(to_csv(["component", *lists], rows), "csv", model=model)
    report = schemas.VarianceReport(
        model_id=model.id,
        n_components=pca.n_components,
        total_variance=pca.total_variance,
        retained_variance_ratio=pca.retained_ratio,
        variance_threshold=threshold,
        n_components_for_threshold=count_by_threshold(pca.eigenvalues, threshold),
        elbow=elbow(pca.eigenvalues[: pca.varies.sum()]),
        **lists,
    )
    return respond(report, model=model)


@read_route("GET", "/v1/models/{model}/components", "getComponents", answer=schemas.Components, work="heavy")
def get_components(call: Call[Options]) -> Response:
    """Give the components, with each column's mean and scale."""
    model, pca = call.model, call.model.pca
    call.service.settings.check("max_upload_bytes", pca.components.nbytes, "The answer", "Derive a smaller model")
    return respond(schemas.Components(model.id, model.facts.columns, pca.components, pca.mean, pca.scale), model=model)


@read_route(
    "GET",
    "/v1/models/{model}/loadings",
    "getLoadings",
    options=LoadingsOptions,
    answer=schemas.Loadings,
    formats=("json", "csv"),
    work="heavy",
)
def get_loadings(call: Call[LoadingsOptions]) -> Response:
    """Say what each component means, by its correlations with the columns.

    With `format=csv` in the query string, it answers one row for each column: its correlations and its communality.
    """
    model, columns, rotation = call.model, call.model.facts.columns, call.options.rotation or "none"
    count = first_components(model, call.options.n_components)
    call.service.settings.check("max_upload_bytes", 3 * 8 * count * len(columns), "The answer", "Send n_components")
    found = loadings_of(model.pca, count, rotation)
    warnings = diagnostics.constant_columns(model, "Constant, so without correlations")
    if call.format == "csv":
        rows = (
            [name, *row, share]
            for name, row, share in zip(columns, found.correlations, found.communalities, strict=True)
        )
        return respond(to_csv(["column", *found.names, "communality"], rows), "csv", model=model, warnings=warnings)
    top = [
        [
            schemas.TopColumn(columns[index], found.correlations[index, component])
            for index in found.top_columns(component)
        ]
        for component in range(count)
    ]
    loadings = schemas.Loadings(
        model.id,
        columns,
        found.names,
        rotation,
        found.ratios,
        found.correlations,
        found.contributions,
        found.cos2,
        found.communalities,
        top,
        warnings,
    )
    return respond(loadings, model=model, warnings=warnings)


@read_route("GET", "/v1/models/{model}/diagnostics", "getDiagnostics", answer=schemas.Diagnostics, work="heavy")
def get_diagnostics(call: Call[Options]) -> Response:
    """Say whether PCA suits the data, and how many components each rule would keep."""
    found = diagnostics.diagnose(call.service, call.model)
    adequacy = found.adequacy
    answer = schemas.Diagnostics(
        model_id=call.model.id,
        rank=found.rank,
        kmo=adequacy.kmo if adequacy else None,
        kmo_by_column=adequacy.kmo_by_column if adequacy else None,
        vif=adequacy.vif if adequacy else None,
        bartlett=schemas.Bartlett(**vars(adequacy.bartlett)) if adequacy else None,
        suitable=adequacy.suitable if adequacy else None,
        suggested_components=schemas.SuggestedComponents(**found.suggested_components),
        warnings=found.warnings,
    )
    return respond(answer, model=call.model, warnings=found.warnings)


@read_route(
    "POST",
    "/v1/models/{model}/anomalies",
    "detectAnomalies",
    options=AnomalyOptions,
    body="table",
    answer=schemas.Anomalies,
    formats=("json", "csv", "parquet", "arrow"),
    work="heavy",
)
def detect_anomalies(call: Call[AnomalyOptions]) -> Response:
    """Find the odd rows, and the columns to blame.

    A missing value is filled only if the request itself says `missing=mean`, because a filled gap can hide the fault.
    """
    result = anomalies.detect_anomalies(call.service, call.model, call.upload, call.options, call.format)
    return respond_with_rows(result, call.format)
