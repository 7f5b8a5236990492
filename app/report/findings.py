"""What a report says in words."""

from dataclasses import dataclass

import numpy as np

from app.core.adequacy import Adequacy
from app.core.pca import PCA
from app.errors import Notice, listing
from app.report.scene import Scene
from app.report.wording import count, fixed, joined, percent, short


@dataclass(frozen=True, eq=False)
class Findings:
    model_id: str
    description: str | None
    scaling: str
    pca: PCA
    scene: Scene
    rank: int
    adequacy: Adequacy | None
    suggested: dict[str, int | None]
    notices: list[Notice]

    def kept(self) -> str:
        pca, kept = self.pca, self.pca.n_components
        words = (
            f"The model keeps {kept:,} of {count(len(pca.ratios), 'component')}, with {percent(pca.retained_ratio)} "
            f"of the variance in {count(pca.n_samples, 'row')} and {count(len(pca.mean), 'column')}."
        )
        return f"{words} The first two hold {percent(pca.cumulative_ratios[1])}." if kept > 2 else words

    def drivers(self, component: int) -> str:
        """What follows the component's name in a sentence."""
        found = self.scene.loadings
        correlations, top = found.correlations[:, component], found.top_columns(component, 4)
        strongest = np.abs(correlations[top]).max(initial=0)
        if strongest < 0.3:
            return "follows no single column closely."
        close = [column for column in top if abs(correlations[column]) >= 0.6 * strongest]
        clauses = [
            f"{verb} with {joined(names)}"
            for verb, sign in (("rises", 1), ("falls", -1))
            if (names := [self._name(column) for column in close if correlations[column] * sign > 0])
        ]
        more = int(np.count_nonzero(np.abs(np.delete(correlations, close)) >= 0.7))
        rest = f" It also follows {count(more, 'other column')} closely." if more else ""
        return f"{', and '.join(clauses)}.{rest}"

    def odd_rows(self) -> str | None:
        if not (alarms := self.scene.alarms):
            return None
        total = alarms.cloud.total
        if not alarms.flagged:
            return f"No row is past a limit for anomalies, of {total:,} checked."
        return (
            f"{alarms.flagged:,} of {count(total, 'row')} ({percent(alarms.flagged / total)}) "
            f"{'is' if alarms.flagged == 1 else 'are'} past a limit for anomalies. A few can be by chance; "
            f"row {alarms.cloud.numbers[0]:,} is the furthest."
        )

    def cautions(self) -> list[str]:
        own = self._unsuitable(), self._dominated(), self._count(), self._empty(), self._few_rows(), self._missed()
        return list(dict.fromkeys([*filter(None, own), *(notice.message for notice in self.notices)]))

    def _unsuitable(self) -> str | None:
        if not self.adequacy or self.adequacy.suitable:
            return None
        if self.adequacy.bartlett.p_value > 0.05:
            return "PCA may not help: by Bartlett's test, the columns are no more correlated than by chance."
        return f"PCA may not help: the columns have little in common as a group (KMO {fixed(self.adequacy.kmo)})."

    def _dominated(self) -> str | None:
        variances = (self.pca.deviation / self.pca.scale) ** 2
        share = variances.max() / variances.sum()
        if share < max(0.5, min(3 / self.pca.varies.sum(), 0.9)) or self.pca.varies.sum() < 2:
            return None
        return (
            f"{self._name(int(variances.argmax()))} alone has {percent(share)} of the variance, so it steers the "
            "result. If the columns' units differ, use standard scaling."
        )

    def _count(self) -> str | None:
        counts, kept = sorted(filter(None, self.suggested.values())), self.pca.n_components
        low, high = counts[(len(counts) - 1) // 2], counts[len(counts) // 2]
        if kept > high + 1:
            return f"Most rules would keep at most {count(high, 'component')}, so the later ones may be mostly noise."
        if kept < low:
            return f"Most rules would keep at least {count(low, 'component')}, so real structure may be left out."
        return None

    def _empty(self) -> str | None:
        real = int(np.count_nonzero(self.pca.explained_variance))
        return f"Components after PC{real} have no variance, and mean nothing." if real < self.scene.kept else None

    def _few_rows(self) -> str | None:
        if self.pca.n_samples > self.pca.varies.sum():
            return None
        return "There are no more rows than columns, so the components will hold less of new rows' variance."

    def _missed(self) -> str | None:
        pca = self.pca
        held = np.einsum("kd,kd,k->d", pca.components, pca.components, pca.explained_variance)
        names = [self.scene.columns[i] for i in np.flatnonzero(held < 0.499 * (pca.deviation / pca.scale) ** 2)]
        return f"The kept components miss over half the variance of {listing(names, 4)}." if names else None

    def _name(self, column: int) -> str:
        return f"'{short(self.scene.columns[column], 60)}'"
