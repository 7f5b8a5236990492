"""What each component means, in terms of the columns."""

from dataclasses import dataclass, replace
from typing import Literal, cast

import numpy as np
from pydantic import Field

from app.core.loadings import in_order, loadings_of, rotation_of
from app.core.rotation import Rotation
from app.core.selection import Rule, count_by_rule
from app.errors import Notice
from app.model.inheritance import with_count_for_rotation
from app.model.model import Model
from app.service.applying import FirstComponents, first_components
from app.service.arrays import CellRows, Cells, NumberRows, Numbers
from app.service.context import Service
from app.service.diagnostics import constant_columns
from app.tables.writers import to_csv

Layout = Literal["columns", "paper"]


class LoadingsOptions(FirstComponents):
    rotation: Rotation | None = Field(
        default=None, description="Give the loadings under this rotation, and store nothing. The model's if not given."
    )
    layout: Layout = Field(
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

    def as_csv(self, layout: Layout) -> bytes:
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
    warnings += constant_columns(model, "Constant, so without correlations")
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
    variances, dependent = np.square(pca.std / pca.scale)[pca.varies], len(model.encoder.levels)
    count = count_by_rule(
        cast(Rule, settled.spec.selection), pca.eigenvalues, variances, pca.effective_count, dependent
    )
    return min(count, pca.n_components), settled.record.warnings[-1:]
