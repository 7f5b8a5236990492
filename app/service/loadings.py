"""What each component means, in terms of the columns."""

from dataclasses import dataclass

from pydantic import Field

from app.core.loadings import loadings_of, rotation_of
from app.core.rotation import Rotation
from app.errors import Notice
from app.model.model import Model
from app.service.applying import FirstComponents, first_components
from app.service.arrays import CellRows, Cells, NumberRows, Numbers
from app.service.context import Service
from app.service.diagnostics import constant_columns
from app.tables.writers import to_csv


class LoadingsOptions(FirstComponents):
    rotation: Rotation = Field(
        default="none",
        description="varimax turns the components so that each follows fewer columns. none if not given.",
    )


@dataclass
class Components:
    """Scores are (rows − mean) ÷ scale times the transposed components, which are [component][column]."""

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
    """Matrices are [column][component]. A constant column has null correlations, and a warning says so."""

    model_id: str
    columns: list[str]
    component_names: list[str]
    rotation: str
    explained_variance_ratio: Numbers
    correlations: CellRows
    contributions: NumberRows
    cos2: CellRows
    communalities: Cells
    top_columns: list[list[TopColumn]]
    warnings: list[Notice]

    def as_csv(self) -> bytes:
        rows = zip(self.columns, self.correlations, self.communalities, strict=True)
        return to_csv(["column", *self.component_names, "communality"], rows)


def components(service: Service, model: Model) -> Components:
    pca = model.pca
    service.settings.check("max_upload_bytes", pca.components.nbytes, "The answer", "Derive a smaller model")
    return Components(model.id, model.columns, pca.components, pca.mean, pca.scale)


def loadings(service: Service, model: Model, options: LoadingsOptions) -> Loadings:
    count, columns = first_components(model, options.n_components), model.columns
    service.settings.check("max_upload_bytes", 3 * 8 * count * len(columns), "The answer", "Ask for fewer components")
    found = loadings_of(
        model.pca, count, None if options.rotation == "none" else rotation_of(model.pca, options.rotation, count)
    )
    top = [
        [TopColumn(columns[index], found.correlations[index, component]) for index in found.top_columns(component)]
        for component in range(count)
    ]
    warnings = constant_columns(model, "Constant, so without correlations")
    warnings += [notice for notice in model.record.warnings if notice.code == "estimated_deviations"]
    if not model.spec.center:
        message = "The model is not centred, so each correlation is taken about 0: the cosine of a column and a score."
        warnings.append(Notice("uncentered", message))
    matrices = found.correlations, found.contributions, found.correlations**2, found.communalities
    return Loadings(model.id, columns, found.names, options.rotation, found.ratios, *matrices, top, warnings)
