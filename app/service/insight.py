"""What a model says about its data, in numbers: the variance, the loadings and the diagnostics."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, cast, get_args

import numpy as np
from pydantic import Field

from app.core.adequacy import Bartlett, adequacy_of, rank_of
from app.core.fitting import Recipe, fit
from app.core.loadings import Rotation, axis_uncertainty, in_order, loadings_of, rotation_of
from app.core.pca import PCA, component_names
from app.core.selection import DEFAULT_THRESHOLD, Rule, count_by_rule
from app.errors import InvalidInput, Notice, listing
from app.model.inheritance import with_count_for_rotation
from app.model.model import Model
from app.options import Options
from app.service.applying import FirstComponents, first_components
from app.service.arrays import CellRows, Cells, NumberRows, Numbers, described_as
from app.service.context import Service
from app.tables.writers import to_csv

_ByColumn = Annotated[Any, described_as(list[float | None] | None)]


class VarianceOptions(Options):
    variance_threshold: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="The share of the variance to reach. The model's if not given, or else 0.95.",
    )


@dataclass
class VarianceReport:
    """The lists cover every component, kept or not; in a model that has no summary, only the kept ones.

    They are of the principal components, before any rotation. `axis_uncertainty_degrees` covers those that are kept:
    about how far another sample would turn each. From 20°, a component should not be read alone.
    """

    model_id: str
    n_components: int
    total_variance: float
    retained_variance_ratio: float
    explained_variance: Numbers
    explained_variance_ratio: Numbers
    cumulative_variance_ratio: Numbers
    singular_values: Numbers
    variance_threshold: float
    n_components_for_threshold: int | None
    elbow: int | None
    axis_uncertainty_degrees: Numbers
    warnings: list[Notice]

    def as_csv(self) -> bytes:
        names = component_names(len(self.explained_variance))
        lists = "explained_variance", "explained_variance_ratio", "cumulative_variance_ratio", "singular_values"
        return to_csv(["component", *lists], zip(names, *(getattr(self, name) for name in lists), strict=True))


def variance_report(model: Model, options: VarianceOptions) -> VarianceReport:
    pca, threshold = model.pca, options.variance_threshold or model.spec.variance_threshold or DEFAULT_THRESHOLD
    warnings = []
    if not model.growable:
        message = "The model has no summary, so only its own components are known: not the elbow, nor those after them."
        warnings.append(Notice("no_summary", message))
    if not pca.center:
        message = "The model is not centred, so these are shares of the rows' squared length, the mean's part included."
        warnings.append(Notice("uncentered", message))
    lists = pca.eigenvalues, pca.ratios, pca.cumulative_ratios, pca.singular_values
    shares = pca.total_variance, pca.retained_ratio
    counts = model.components_for(threshold), model.elbow
    angles = axis_uncertainty(pca)
    return VarianceReport(model.id, pca.n_components, *shares, *lists, threshold, *counts, angles, warnings)


class LoadingsOptions(FirstComponents):
    rotation: Rotation | None = Field(
        default=None, description="Give the loadings under this rotation, and store nothing. The model's if not given."
    )
    layout: Literal["columns", "paper"] = Field(
        default="columns",
        description="Of a CSV. columns: each column's correlations, in the model's order. paper: the pattern, sorted "
        "by component, then each component's share of the variance and their correlations. columns if not given.",
    )


@dataclass
class Components:
    """Scores are (rows − mean) ÷ scale times the transposed components, which are [component][column].

    These are the principal components, before any whitening or rotation.
    """

    model_id: str
    columns: list[str]
    components: NumberRows
    mean: Numbers
    scale: Numbers


@dataclass
class TopColumn:
    column: str
    correlation: float


@dataclass
class Loadings:
    """Matrices are [column][component]. A constant column has null correlations, and a warning says so.

    `pattern` regresses each standardised column on the scores. It is `correlations`, unless the components correlate.
    """

    model_id: str
    columns: list[str]
    component_names: list[str]
    rotation: str
    explained_variance_ratio: Numbers
    correlations: CellRows
    pattern: CellRows
    component_correlations: NumberRows
    contributions: NumberRows
    cos2: CellRows
    communalities: Cells
    top_columns: list[list[TopColumn]]
    warnings: list[Notice]

    def as_csv(self, layout: str) -> bytes:
        names = self.component_names
        header = ["column", *names, "communality"]
        if layout == "columns":
            return to_csv(header, zip(self.columns, self.correlations, self.communalities, strict=True))
        order = in_order(self.pattern, range(len(self.columns)))
        rows = [(self.columns[column], self.pattern[column], self.communalities[column]) for column in order]
        rows.append(("Share of variance", self.explained_variance_ratio, self.explained_variance_ratio.sum()))
        if self.rotation in ("promax", "oblimin"):
            pairs = zip(names, self.component_correlations, strict=True)
            rows += [(f"Correlation with {name}", values, None) for name, values in pairs]
        return to_csv(header, rows)


def components(service: Service, model: Model) -> Components:
    pca = model.pca
    service.settings.check("max_upload_bytes", pca.components.nbytes, "The answer", "Derive a smaller model")
    return Components(model.id, model.columns, pca.components, pca.mean, pca.scale)


def loadings(service: Service, model: Model, options: LoadingsOptions) -> Loadings:
    pca, columns, method = model.pca, model.columns, options.rotation or model.spec.rotation
    count = first_components(model, options.n_components)
    warnings: list[Notice] = []
    if method != model.spec.rotation and not options.n_components:
        count, warnings = _count_to_rotate(model, method)
    service.settings.check("max_upload_bytes", 4 * 8 * count * len(columns), "The answer", "Ask for fewer components")
    rotation = pca.rotation if not options.rotation else None if method == "none" else rotation_of(pca, method, count)
    found = loadings_of(pca, count, rotation)
    top = [
        [TopColumn(columns[index], found.correlations[index, component]) for index in found.top_columns(component)]
        for component in range(count)
    ]
    warnings += _constant_columns(model, "Constant, so without correlations")
    warnings += [notice for notice in model.record.warnings if notice.code == "estimated_deviations"]
    if not model.spec.center:
        message = "The model is not centred, so each correlation is taken about 0: the cosine of a column and a score."
        warnings.append(Notice("uncentered", message))
    return Loadings(
        model_id=model.id,
        columns=columns,
        component_names=found.names,
        rotation=method,
        explained_variance_ratio=found.ratios,
        correlations=found.correlations,
        pattern=found.pattern,
        component_correlations=found.component_correlations,
        contributions=found.contributions,
        cos2=found.correlations**2,
        communalities=found.communalities,
        top_columns=top,
        warnings=warnings,
    )


def _count_to_rotate(model: Model, method: Rotation) -> tuple[int, list[Notice]]:
    """The count that a fit with this rotation would have kept, and what it would have said of that."""
    pca, asked = model.pca, replace(model, spec=model.spec.model_copy(update={"rotation": method}))
    settled = with_count_for_rotation(asked)
    if settled is asked or pca.is_partial:
        return pca.n_components, []
    count = _count_by(cast(Rule, settled.spec.selection), pca, model)
    return min(count, pca.n_components), settled.record.warnings[-1:]


@dataclass
class SuggestedComponents:
    kaiser: int | None
    elbow: int | None
    broken_stick: int | None
    parallel: int | None
    mle: int | None


@dataclass
class Diagnostics:
    """What is undefined or too costly is null, and a warning says why. The lists follow the model's columns."""

    model_id: str
    rank: int
    kmo: float | None
    kmo_by_column: _ByColumn
    vif: _ByColumn
    bartlett: Bartlett | None
    suitable: bool | None
    suggested_components: SuggestedComponents
    warnings: list[Notice]


def diagnose(service: Service, model: Model) -> Diagnostics:
    """All of it is of the centred rows, whatever `center` says."""
    pca, summary, dependent = model.pca, service.models.summary(model.id), len(model.encoder.levels)
    warnings = _constant_columns(model, "Left out for being constant")
    with np.errstate(all="ignore"):
        centred = pca if pca.center else fit(summary, Recipe(n_components=1, scaling="none")).pca
    try:
        adequacy, rank = adequacy_of(summary, dependent), int(summary.varies.sum())
        if lone := [model.columns[i] for i in np.flatnonzero(np.isnan(adequacy.kmo_by_column) & summary.varies)]:
            warnings.append(Notice("undefined", "KMO is undefined for a column that correlates with no other.", lone))
    except InvalidInput as reason:
        adequacy, rank = None, rank_of(summary, centred.eigenvalues, dependent)
        warnings.append(Notice(reason.code, reason.detail))
    counts: dict[str, int | None] = dict.fromkeys(get_args(Rule))
    for rule in get_args(Rule):
        try:
            counts[rule] = _count_by(rule, centred, model)
        except InvalidInput as reason:
            warnings.append(Notice(reason.code, reason.detail))
    if not pca.center:
        warnings.append(Notice("uncentered", "The diagnostics are of the centred rows, though the model is not."))
    figures: tuple[Any, Any, Any, Any, Any] = adequacy or (None, None, None, None, None)
    return Diagnostics(model.id, rank, *figures, SuggestedComponents(**counts), warnings)


def _count_by(rule: Rule, pca: PCA, model: Model) -> int:
    variances = np.square(pca.std / pca.scale)[pca.varies]
    return count_by_rule(rule, pca.eigenvalues, variances, model.pca.effective_count, len(model.encoder.levels))


def _constant_columns(model: Model, consequence: str) -> list[Notice]:
    names = [model.columns[index] for index in np.flatnonzero(~model.pca.varies)]
    return [Notice("constant_columns", f"{consequence}: {listing(names)}.", names)] if names else []
