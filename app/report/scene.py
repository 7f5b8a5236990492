"""What the plots are drawn from. It is small enough to hand to another process, whatever the model's size."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple, Self

import numpy as np

from app.core.anomalies import ControlLimits, leaves_variance_out
from app.core.arrays import Indexes, Matrix, Vector
from app.core.associations import Association
from app.core.loadings import Loadings, in_order, loadings_of
from app.core.pca import PCA
from app.core.selection import DEFAULT_THRESHOLD
from app.model.model import Model
from app.report.wording import percent, short, shortened

ImageFormat = Literal["svg", "png"]
Measures = dict[str, np.ndarray]  # each has an entry for each row

MODEL_PLOTS = ("scree", "cumulative", "loadings", "correlation-circle", "cross-validation")
ROW_PLOTS = ("correlation-circle", "scores", "biplot", "anomalies", "t2-q", "contributions")
PLANE_PLOTS = ("correlation-circle", "scores", "biplot")
ALARM_PLOTS = ("anomalies", "t2-q", "contributions")

MOST_GROUPS = 10  # that colours can tell apart
GRID_ROWS = 20  # of the loadings plot
NAME_LETTERS = 18  # of a name in a plot
_ARROWS = 15
_DESCRIBED_COMPONENTS = 6
_DESCRIBED_ROTATED = 12  # a later one matters as much as the first
_SUPPLEMENTARY = 12


@dataclass(frozen=True, eq=False)
class Plane:
    """Two components, across and up; or the only one that has variance."""

    axes: list[int]  # from 0
    titles: list[str]
    correlations: Matrix  # (d, axes)
    std: Vector  # (axes,): of the training scores
    between: float  # the correlation of the two

    @classmethod
    def of(cls, pca: PCA, axes: list[int], variance: str) -> Self:
        found = loadings_of(pca, max(axes) + 1, pca.rotation)
        titles = [f"{found.names[axis]} ({percent(found.ratios[axis])} of the {variance})" for axis in axes]
        std = np.ones(len(axes)) if pca.whiten or pca.rotation is not None else np.sqrt(pca.eigenvalues[axes])
        return cls(axes, titles, found.correlations[:, axes], std, found.component_correlations[axes[0], axes[-1]])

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


class Cloud(NamedTuple):
    """The rows to draw, most extreme first."""

    numbers: Indexes  # (n,): their places in the table, from 1
    measures: Measures  # what is drawn or said of them
    labels: dict[str, list[str | None]]
    color_by: str | None
    names: list[str] | None  # from a label column that tells the rows apart
    total: int  # the rows that these stand for
    flagged: int  # those of them that are past a limit


class Group(NamedTuple):
    """The scores of all the rows that share a label."""

    size: float  # the effective sample size, if they are weighted
    centre: Vector  # (axes,)
    covariance: Matrix  # (axes, axes)


class Scores(NamedTuple):
    cloud: Cloud  # of "place" in the plane and, with a target of numbers, "measured" and "predicted"
    groups: dict[str, Group]  # by the value of `color_by`
    weighted: bool
    errors: Matrix | None  # of the predictions: a confusion matrix, or Σw and Σw × error²


class Alarms(NamedTuple):
    cloud: Cloud  # of "t2", "q" and "blame"
    limits: ControlLimits
    false_alarm_rate: float | None  # unknown for a caller's own limits, and for the textbook's
    held_out: bool  # the rows are the fit's own, and each was judged by a model without it


@dataclass(frozen=True, eq=False)
class Scene:
    columns: list[str]
    levels: dict[int, tuple[str, str]]  # for each indicator among the columns, its categorical column and its level
    vector: str | None  # the column that the others are the elements of
    centred: bool
    variance: str  # the word for what the eigenvalues share out
    ratios: Vector  # of every component or, without a summary, of the kept ones
    possible: int  # the components that there are, known or not
    kept: int
    elbow: int | None  # unknown without a summary
    threshold: float
    needed: int | None  # to reach the threshold; None if the known components do not
    has_residual: bool  # whether the kept components leave any variance out
    loadings: Loadings  # of the first few kept components that have variance
    target: str | None
    cv_rmse: list[float]
    plane: Plane
    scores: Scores | None = None
    associations: dict[str, Association] = field(default_factory=dict)  # of each label with the first components
    alarms: Alarms | None = None
    contributions: tuple[int, Vector] | None = None  # a row's number, and each column's part in its T² and Q
    recall: dict[int, float] = field(default_factory=dict)  # by the count of components

    @classmethod
    def of(cls, model: Model, axes: list[int]) -> Self:
        pca, encoder, threshold = model.pca, model.encoder, model.spec.variance_threshold or DEFAULT_THRESHOLD
        levels = [(name, level) for name, levels in encoder.levels.items() for level in levels]
        described = _DESCRIBED_COMPONENTS if pca.rotation is None else _DESCRIBED_ROTATED
        variance = "variance" if pca.center else "sum of squares"
        return cls(
            columns=model.columns,
            levels=dict(enumerate(levels, len(encoder.numeric))),
            vector=model.spec.vector_column,
            centred=pca.center,
            variance=variance,
            ratios=pca.ratios[: model.most_components],
            possible=model.most_components,
            kept=pca.n_components,
            elbow=model.elbow,
            threshold=threshold,
            needed=model.components_for(threshold),
            has_residual=leaves_variance_out(pca),
            loadings=loadings_of(pca, min(int(np.count_nonzero(pca.explained_variance)), described), pca.rotation),
            target=model.spec.target_column,
            cv_rmse=list(model.regression.cv_rmse) if model.regression else [],
            plane=Plane.of(pca, axes, variance),
        )

    @property
    def correlations(self) -> str:
        """What the loadings are: a correlation that is taken about 0 is a cosine."""
        if self.loadings.is_oblique:
            return "pattern coefficients"
        return "correlations" if self.centred else "cosines"

    @property
    def supplementary(self) -> dict[str, Vector]:
        """The first labels of numbers, each with its correlations."""
        found = ((name, each.correlations) for name, each in self.associations.items() if each.correlations is not None)
        return dict(islice(found, _SUPPLEMENTARY))

    @cached_property
    def plot_names(self) -> dict[int, str]:
        """The columns that the plots name, each with its short name."""
        named = sorted({*self.leading_columns(GRID_ROWS), *self.plane.arrows})
        return dict(zip(named, shortened(map(self._plot_name, named), NAME_LETTERS), strict=True))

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
        return in_order(self.loadings.pattern, list(in_turn)[:most])

    def report_plots(self) -> list[str]:
        """The kinds that have something to show. A vector's elements mean nothing singly, so none draws those."""
        has_arrows = len(self.plane.axes) == 2 and not self.vector
        shown = {
            "scree": True,
            "cumulative": True,
            "cross-validation": self.cv_rmse,
            "loadings": not self.vector,
            "correlation-circle": has_arrows,
            "recall": self.recall,
            "scores": self.scores,
            "biplot": self.scores and has_arrows,
            "predictions": self.scores and self.scores.errors is not None and self.scores.errors.ndim == 1,
            "anomalies": self.alarms,
            "t2-q": self.alarms and self.has_residual,
        }
        return [kind for kind, is_shown in shown.items() if is_shown]

    def letters(self) -> set[str]:
        """All those in users' text that a plot may show."""
        labels = (rows.cloud.labels for rows in (self.scores, self.alarms) if rows)
        cells = (cell or "" for label in labels for name, cells in label.items() for cell in (name, *cells))
        return set("".join([*self.columns, self.target or "", *cells, *self.supplementary]))
