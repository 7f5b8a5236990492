"""The JSON answers. Arrays go from NumPy straight to bytes; the annotations only describe them to the document."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import GetPydanticSchema

from app.errors import Notice, Place
from app.model.model import Facts


def _described_as(kind: Any) -> GetPydanticSchema:
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(kind))


Numbers = Annotated[Any, _described_as(list[float])]
NumberRows = Annotated[Any, _described_as(list[list[float]])]
Cells = Annotated[Any, _described_as(list[float | None])]
CellRows = Annotated[Any, _described_as(list[list[float | None]])]


@dataclass
class Problem:
    """An error (RFC 9457). `code` is stable, `detail` gives the cause and the remedy, `errors` up to 20 places."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    request_id: str
    errors: list[Place]


@dataclass
class Health:
    status: str


@dataclass
class ModelSummary:
    """A model without its lists."""

    id: str
    created_at: str
    description: str | None
    n_samples: int
    n_rows_dropped: int
    n_features: int
    n_components: int
    variance_threshold: float | None
    selection: str | None
    scaling: str
    whiten: bool
    missing: str
    retained_variance_ratio: float


@dataclass
class Model(ModelSummary):
    """A fitted model. It never changes."""

    parents: list[str]
    columns: list[str]
    label_columns: list[str]
    na_values: list[str]
    explained_variance: Numbers
    explained_variance_ratio: Numbers
    warnings: list[Notice]


@dataclass
class ModelList:
    items: list[ModelSummary]
    next_cursor: str | None


@dataclass
class Table:
    """One row for each row sent, in order. It can be posted back as it is. Only fit-transform gives `model`."""

    model_id: str
    columns: list[str]
    data: CellRows
    labels: dict[str, list[str | None]]
    warnings: list[Notice]
    model: Model | None = None


@dataclass
class VarianceReport:
    """The lists cover all min(rows − 1, columns) components, kept or not."""

    model_id: str
    n_components: int
    total_variance: float
    retained_variance_ratio: float
    explained_variance: Numbers
    explained_variance_ratio: Numbers
    cumulative_variance_ratio: Numbers
    singular_values: Numbers
    variance_threshold: float
    n_components_for_threshold: int
    elbow: int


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


@dataclass
class Bartlett:
    statistic: float
    df: int
    p_value: float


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
    kmo_by_column: Annotated[Any, _described_as(list[float | None] | None)]
    vif: Annotated[Any, _described_as(list[float | None] | None)]
    bartlett: Bartlett | None
    suitable: bool | None
    suggested_components: SuggestedComponents
    warnings: list[Notice]


@dataclass
class BlamedColumn:
    """A column's share of the statistic further over its limit, and its signed sds from the mean."""

    column: str
    contribution: float
    deviation: float | None


@dataclass
class Anomalies:
    """A row is an anomaly when either statistic is over its limit. A row that was not scored has nulls."""

    model_id: str
    alpha: float
    t2_limit: float
    q_limit: float | None
    t2: Cells
    q: Cells
    is_anomaly: list[bool | None]
    top_columns: list[list[BlamedColumn]]
    labels: dict[str, list[str | None]]
    warnings: list[Notice]


@dataclass
class Alias:
    name: str
    model_id: str


@dataclass
class AliasList:
    items: list[Alias]
    next_cursor: str | None


@dataclass
class ModelExport:
    """A whole model. `spread` is the rows' scatter or, with no more rows than columns, a factor of it."""

    format: str
    format_version: int
    model: Facts
    mean: Numbers
    mean_remainder: Numbers
    scale: Numbers
    deviation: Numbers
    eigenvalues: Numbers
    components: NumberRows
    origin: Numbers
    offset: Numbers
    spread: NumberRows


@dataclass
class Job:
    """`kind` is fit or transform. `status` is queued, running, succeeded, failed or cancelled. `progress` is 0 to 1."""

    id: str
    kind: str
    created_at: str
    source: str
    destination: str | None
    status: str
    progress: float
    model_id: str | None
    error: Problem | None
    warnings: list[Notice]


@dataclass
class JobList:
    items: list[Job]
    next_cursor: str | None
