"""What the plots are drawn from. It is small enough to hand to another process, whatever the model's size."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np

from app.core.anomalies import ControlLimits, leaves_variance_out
from app.core.arrays import Indexes, Matrix, Vector
from app.core.loadings import Loadings, loadings_of
from app.core.pca import PCA
from app.core.selection import DEFAULT_THRESHOLD
from app.model.model import Model
from app.report.wording import percent, short, shortened

ImageFormat = Literal["svg", "png"]

MODEL_PLOTS = ("scree", "cumulative", "loadings", "correlation-circle")
ROW_PLOTS = ("correlation-circle", "scores", "biplot", "anomalies", "t2-q")
PLANE_PLOTS = ("correlation-circle", "scores", "biplot")
ALARM_PLOTS = ("anomalies", "t2-q")

MOST_GROUPS = 10  # that colours can tell apart
GRID_ROWS = 20  # of the loadings plot
NAME_LETTERS = 18  # of a name in a plot
_ARROWS = 15
_DESCRIBED_COMPONENTS = 6


@dataclass(frozen=True, eq=False)
class Plane:
    """Two components, across and up; or the only one that has variance."""

    axes: list[int]  # from 0
    titles: list[str]
    correlations: Matrix  # (d, axes)
    deviations: Vector  # (axes,): the training scores' sds

    @classmethod
    def of(cls, pca: PCA, axes: list[int]) -> Self:
        found = loadings_of(pca, max(axes) + 1)
        titles = [
            f"{found.names[axis]} ({percent(found.ratios[axis])} of the {_variance(pca.center)})" for axis in axes
        ]
        deviations = np.ones(len(axes)) if pca.whiten else np.sqrt(pca.eigenvalues[axes])
        return cls(axes, titles, found.correlations[:, axes], deviations)

    @cached_property
    def arrows(self) -> list[int]:
        """The columns with the longest arrows. Where not all fit, one stands for those that end near it."""
        tips, length = self.correlations, np.linalg.norm(self.correlations, axis=1)
        left = np.argsort(-length, kind="stable")[: np.count_nonzero(~np.isnan(length))]
        if len(left) <= _ARROWS:
            return [int(column) for column in left]
        chosen: list[int] = []
        while len(left) and len(chosen) < _ARROWS - 3:
            chosen.append(int(left[0]))
            left = left[np.linalg.norm(tips[left] - tips[left[0]], axis=1) > 0.2 * length[chosen[0]]]
        return chosen


@dataclass(frozen=True, eq=False)
class Cloud:
    """The rows to draw, most extreme first."""

    numbers: Indexes  # (n,): their places in the table, from 1
    values: Matrix  # (n, j): what is drawn or said of them
    labels: dict[str, list[str | None]]
    color_by: str | None
    names: list[str] | None  # from a label column that tells the rows apart
    total: int  # the rows that these stand for
    flagged: int  # those of them that are past a limit


@dataclass(frozen=True, eq=False)
class Group:
    """The scores of all the rows that share a label."""

    count: float  # the effective count, if they are weighted
    centre: Vector  # (axes,)
    covariance: Matrix  # (axes, axes)


@dataclass(frozen=True, eq=False)
class Scores:
    cloud: Cloud
    groups: dict[str, Group] = field(default_factory=dict)  # by the value of `color_by`
    # The correlations of each label column of numbers with the first components, over all the rows.
    supplementary: dict[str, Vector] = field(default_factory=dict)
    weighted: bool = False


@dataclass(frozen=True, eq=False)
class Scene:
    columns: list[str]
    levels: dict[int, tuple[str, str]]  # for each indicator among the columns, its categorical column and its level
    vector: str | None  # the column that the others are the elements of
    centred: bool
    ratios: Vector  # of every component or, without a summary, of the kept ones
    possible: int  # the components that there are, known or not
    kept: int
    elbow: int | None  # unknown without a summary
    threshold: float
    needed: int | None  # to reach the threshold; None if the known components do not
    has_residual: bool  # whether the kept components leave any variance out
    loadings: Loadings  # of the first few kept components that have variance
    plane: Plane | None = None
    scores: Scores | None = None
    alarms: Cloud | None = None  # of T² and Q; then the blamed columns, their cells, and the cells that were expected
    outliers: Cloud | None = None  # of each row's distance over the robust screen's cut-off
    limits: ControlLimits | None = None
    limits_note: str = ""

    @classmethod
    def of(cls, model: Model, axes: list[int] | None) -> Self:
        pca, encoder, threshold = model.pca, model.encoder, model.spec.variance_threshold or DEFAULT_THRESHOLD
        levels = [(name, level) for name, levels in encoder.levels.items() for level in levels]
        possible = model.most_components
        return cls(
            columns=model.columns,
            levels=dict(enumerate(levels, len(encoder.numeric))),
            vector=model.spec.vector_column,
            centred=pca.center,
            ratios=pca.ratios[:possible],
            possible=possible,
            kept=pca.n_components,
            elbow=model.elbow,
            threshold=threshold,
            needed=model.components_for(threshold),
            has_residual=leaves_variance_out(pca),
            loadings=loadings_of(pca, min(int(np.count_nonzero(pca.explained_variance)), _DESCRIBED_COMPONENTS)),
            plane=Plane.of(pca, axes) if axes else None,
        )

    @property
    def variance(self) -> str:
        """What the eigenvalues share out."""
        return _variance(self.centred)

    @property
    def correlations(self) -> str:
        """What the loadings are: a correlation that is taken about 0 is a cosine."""
        return "correlations" if self.centred else "cosines"

    @cached_property
    def plot_names(self) -> dict[int, str]:
        """The columns that the plots name, each with its short name."""
        named = sorted({*self.leading_columns(GRID_ROWS), *(self.plane.arrows if self.plane else ())})
        names = shortened(map(self._plot_name, named), NAME_LETTERS)
        return dict(zip(named, names, strict=True))

    def _plot_name(self, column: int) -> str:
        """A category's name gives way to its level."""
        if column in self.levels and len(self.columns[column]) > NAME_LETTERS:
            category, level = self.levels[column]
            return f"{short(category, max(NAME_LETTERS - 1 - len(level), 6))}={level}"
        return f"[{column}]" if self.vector else self.columns[column]

    def leading_columns(self, most: int) -> list[int]:
        """Each component's top columns in turn, grouped by the component that they follow most closely."""
        ranked = [self.loadings.strongest(component, most) for component in range(len(self.loadings.names))]
        in_turn = dict.fromkeys(top[rank] for rank in range(most) for top in ranked if rank < len(top))
        return self.loadings.in_order(list(in_turn)[:most])

    def letters(self) -> set[str]:
        """All those in users' text that a plot may show."""
        clouds = filter(None, (self.scores.cloud if self.scores else None, self.alarms))
        cells = (cell or "" for cloud in clouds for name, cells in cloud.labels.items() for cell in (name, *cells))
        return set("".join([*self.columns, *cells, *(self.scores.supplementary if self.scores else ())]))


def _variance(centred: bool) -> str:
    return "variance" if centred else "sum of squares"
