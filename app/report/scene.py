"""What the plots are drawn from. It is small enough to hand to another process, whatever the model's size."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from app.core.anomalies import ControlLimits
from app.core.arrays import Matrix, Vector
from app.core.loadings import Loadings, loadings_of
from app.core.pca import PCA
from app.core.selection import count_by_threshold, elbow
from app.report.wording import percent

ImageFormat = Literal["svg", "png"]

MODEL_PLOTS = ("scree", "cumulative", "loadings", "correlation-circle")
ROW_PLOTS = ("scores", "biplot", "anomalies")
PLANE_PLOTS = ("correlation-circle", "scores", "biplot")

MOST_GROUPS = 10  # that colours can tell apart
_DESCRIBED_COMPONENTS = 6


@dataclass(frozen=True, eq=False)
class Plane:
    """Two components, across and up."""

    titles: list[str]
    correlations: Matrix  # (d, 2)
    deviations: Vector  # (2,): the training scores' sds

    @classmethod
    def of(cls, pca: PCA, axes: list[int]) -> Self:
        found = loadings_of(pca, max(axes) + 1)
        titles = [f"{found.names[axis]} ({percent(found.ratios[axis])} of the variance)" for axis in axes]
        return cls(titles, found.correlations[:, axes], np.ones(2) if pca.whiten else np.sqrt(pca.eigenvalues[axes]))


@dataclass(frozen=True, eq=False)
class Cloud:
    """The rows to draw, most extreme first."""

    numbers: NDArray[np.intp]  # (n,): their places in the table, from 1
    values: Matrix  # (n, 2 or more): the first two are the scores, or T² and Q
    labels: dict[str, list[str | None]]
    color_by: str | None
    total: int  # the rows that these stand for


@dataclass(frozen=True, eq=False)
class Alarms:
    """After T² and Q, the cloud's values hold the columns to blame, and then their sds from the mean."""

    cloud: Cloud
    limits: ControlLimits
    flagged: int  # of all the rows


@dataclass(frozen=True, eq=False)
class Scene:
    columns: list[str]
    ratios: Vector  # of every component
    kept: int
    elbow: int
    threshold: float
    needed: int  # to reach the threshold
    loadings: Loadings  # of the first few kept components that have variance
    plane: Plane | None = None
    scores: Cloud | None = None
    alarms: Alarms | None = None

    @classmethod
    def of(cls, pca: PCA, columns: list[str], threshold: float, axes: list[int] | None) -> Self:
        return cls(
            columns,
            pca.ratios,
            pca.n_components,
            elbow(pca.eigenvalues[: pca.varies.sum()]),
            threshold,
            count_by_threshold(pca.eigenvalues, threshold),
            loadings_of(pca, min(int(np.count_nonzero(pca.explained_variance)), _DESCRIBED_COMPONENTS)),
            Plane.of(pca, axes) if axes else None,
        )

    def leading_columns(self, most: int) -> list[int]:
        """Each component's top columns in turn, grouped by the component that they follow most closely."""
        ranked = [self.loadings.top_columns(component, most) for component in range(len(self.loadings.names))]
        in_turn = dict.fromkeys(top[rank] for rank in range(most) for top in ranked if rank < len(top))
        size = np.abs(self.loadings.correlations)
        return sorted(list(in_turn)[:most], key=lambda column: (size[column].argmax(), -size[column].max()))
