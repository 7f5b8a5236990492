"""What a report has to say of a model. The template puts it into words."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from app.core.arrays import Vector
from app.errors import Notice
from app.model.model import Model
from app.report.scene import Scene
from app.report.wording import joined, short

_COLLINEAR = 10  # the VIF from which the other columns nearly determine one
_ALL_LISTED = 100  # columns; of more, the table has the leading ones and those that are named
_NAMED = 4  # columns in one sentence


@dataclass(frozen=True, eq=False)
class Findings:
    model: Model
    scene: Scene
    notices: list[Notice]
    vif: Vector | None = None
    suggested: dict[str, int | None] = field(default_factory=dict)  # the count of components, by each rule

    def names(self, columns: list[int]) -> str:
        """'a', 'kind' being 'b' and 3 more."""
        parts = (self.scene.levels.get(column, [self.scene.columns[column]]) for column in columns[:_NAMED])
        names = [" being ".join(f"'{short(name)}'" for name in part) for part in parts]
        return joined([*names, f"{len(columns) - _NAMED:,} more"] if len(columns) > _NAMED else names)

    def drivers(self, component: int) -> tuple[list[int], list[int], int]:
        """The closest columns that rise with a component, those that fall, and how many others follow it closely."""
        loadings, top = self.scene.loadings.correlations[:, component], self.scene.loadings.strongest(component, _NAMED)
        strongest = abs(loadings[top[0]])
        close = [column for column in top if abs(loadings[column]) >= 0.6 * strongest and strongest >= 0.3]
        more = int(np.count_nonzero(np.abs(np.delete(loadings, close)) >= 0.7))
        return [at for at in close if loadings[at] > 0], [at for at in close if loadings[at] < 0], more

    def follows_mean(self, component: int) -> bool:
        mean, pca = self.model.mean_and_std[0], self.model.pca
        return not pca.center and bool(abs(mean @ pca.components[component]) > 0.9 * np.linalg.norm(mean) > 0)

    def listed_columns(self) -> list[int]:
        """Those of the table of loadings, which gives the full name of each column that a sentence or a plot names."""
        scene = self.scene
        if len(scene.columns) <= _ALL_LISTED:
            return scene.loadings.in_order(range(len(scene.columns)))
        warned = {name for notice in self.notices for name in notice.columns[:10]}
        named = [column for column, name in enumerate(scene.columns) if name in warned]
        named += [*scene.plot_names, *self.missed[:_NAMED], *self.most_collinear]
        return scene.loadings.in_order({*scene.leading_columns(30), *named})

    def kaiser_threshold(self) -> tuple[float, float]:
        """The average eigenvalue, and the eigenvalue nearest to it."""
        pca = self.model.pca
        eigenvalues = pca.eigenvalues[: max(int(pca.varies.sum()) - len(self.model.encoder.levels), 1)]
        return eigenvalues.mean(), eigenvalues[np.abs(eigenvalues - eigenvalues.mean()).argmin()]

    @property
    def is_wide(self) -> bool:
        return bool(self.model.pca.n_samples <= self.model.pca.varies.sum())

    def better_count(self) -> int | None:
        """The rules' median count, if the model's is far from it. In a wide table only parallel analysis is sound."""
        counts = [self.suggested.get("parallel")] if self.is_wide else self.suggested.values()
        if not (known := sorted(filter(None, counts))):
            return None
        low, high = known[(len(known) - 1) // 2], known[len(known) // 2]
        return high if self.scene.kept > high + 1 else low if self.scene.kept < low else None

    @cached_property
    def most_collinear(self) -> list[int]:
        return [int(np.nanargmax(self.vif))] if self.vif is not None and np.nanmax(self.vif) > _COLLINEAR else []

    @cached_property
    def missed(self) -> list[int]:
        """The columns of whose variance the kept components hold under half."""
        pca = self.model.pca
        held = np.einsum("kd,kd,k->d", pca.components, pca.components, pca.explained_variance)
        return [int(column) for column in np.flatnonzero(held < 0.499 * (pca.std / pca.scale) ** 2)]


def is_beyond_chance(flagged: int, total: int, rate: float) -> bool:
    """Over twice as many as expected, and as many as a binomial count reaches once in a thousand times."""
    from scipy.special import bdtrc  # SciPy is slow to load, and most requests never need it

    return bool(flagged > 2 * rate * total and bdtrc(flagged - 1, total, rate) < 0.001)
