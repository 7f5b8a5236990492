"""What a report says in words."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from app.core.adequacy import Adequacy
from app.errors import Notice, remedy
from app.model.model import Model
from app.report.odd_rows import OddRows
from app.report.scene import Scene
from app.report.wording import amount, apart, count, fixed, joined, percent, short

_SUSPECT = ("suspect_value", "suspect_row", "suspect_column")
_LEADING = (*_SUSPECT, "dominant_column")
# Warnings that are shown in the section that they concern, and not among the cautions.
_SECTIONS = {
    "rules": ("rule_undefined", "rule_too_costly"),
    "adequacy": ("undefined", "too_costly"),
}
_RESTATED = ("uncentered", "uncalibrated_limits", "no_q_limit")  # the report says these in its own words
_COLLINEAR = 10  # the VIF from which the other columns nearly determine one
_ALL_LISTED = 100  # columns; of more, the table has the leading ones and those that are named
_NAMED = 4  # columns in one sentence
_SCALINGS = {
    "standard": "columns standardised",
    "standard_sample": "columns standardised (n − 1)",
    "pareto": "Pareto scaling",
    "none": "columns not scaled",
}


@dataclass(frozen=True, eq=False)
class Findings:
    """The last three are unknown for a model without a summary."""

    model: Model
    scene: Scene
    notices: list[Notice]
    odd_rows: OddRows | None = None
    table_name: str | None = None
    rank: int | None = None
    adequacy: Adequacy | None = None
    suggested: dict[str, int | None] = field(default_factory=dict)

    @property
    def is_suspect(self) -> bool:
        return any(notice.code in _SUSPECT for notice in self.notices)

    def method(self) -> list[str]:
        """What was done to the rows, in its order."""
        spec, pca = self.model.spec, self.model.pca
        weights = f"rows weighted by '{short(spec.weight_column or '', 60)}', as {pca.effective_count:,.0f} equal ones"
        steps = [
            self.model.encoder.preprocessing.description,
            spec.weight_column and weights,
            not pca.center and "not centred",
            self.model.encoder.numeric and _SCALINGS[spec.scaling],
            self.scene.levels and "each level of a category as a 0/1 column",
            pca.whiten and "scores whitened",
        ]
        return [step for step in steps if isinstance(step, str) and step]

    def kept(self) -> str:
        pca, scene, encoder = self.model.pca, self.scene, self.model.encoder
        columns = count(len(encoder.inputs), "column")
        if scene.vector:
            columns = f"the {len(scene.columns):,} elements of '{short(scene.vector, 60)}'"
        elif scene.levels:
            columns += f" ({len(encoder.levels):,} categorical, with {count(len(scene.levels), 'level')})"
        words = (
            f"The model keeps {scene.kept:,} of {count(scene.possible, 'component')}, with "
            f"{percent(pca.retained_ratio)} of the {scene.variance} in {count(pca.n_samples, 'row')} and {columns}."
        )
        return f"{words} The first two hold {percent(pca.cumulative_ratios[1])}." if scene.kept > 2 else words

    def drivers(self, component: int) -> str:
        """What follows the component's name in a sentence."""
        scene, found = self.scene, self.scene.loadings
        if not scene.centred:
            mean, axis = self.model.mean_and_std[0], self.model.pca.components[component]
            if abs(mean @ axis) > 0.9 * np.linalg.norm(mean) > 0:
                return "points along the mean row, so it holds what the rows share as well as how they differ."
        if scene.vector:
            shares = np.sort(found.contributions[:, component])[::-1].cumsum()
            return f"takes half its weight from {count(int(shares.searchsorted(0.5)) + 1, 'element')}."
        correlations, top = found.correlations[:, component], found.strongest(component, _NAMED)
        strongest = np.abs(correlations[top]).max(initial=0)
        if strongest < 0.3 and scene.centred:
            return "follows no single column closely."
        close = [column for column in top if abs(correlations[column]) >= 0.6 * strongest]
        verbs = ("rises with", "falls with") if scene.centred else ("adds", "subtracts")
        clauses = [
            f"{verb} {joined(names)}"
            for verb, sign in zip(verbs, (1, -1), strict=True)
            if (names := [self._name(column) for column in close if correlations[column] * sign > 0])
        ]
        more = int(np.count_nonzero(np.abs(np.delete(correlations, close)) >= 0.7))
        rest = f" It also follows {count(more, 'other column')} closely." if more and scene.centred else ""
        return f"{', and '.join(clauses)}.{rest}"

    def listed_columns(self) -> list[int]:
        """Those of the table of loadings, which gives the full name of each column that a sentence or a plot names."""
        scene, width = self.scene, len(self.scene.columns)
        if width <= _ALL_LISTED:
            return scene.loadings.in_order(range(width))
        warned = {name for notice in self.notices for name in notice.columns[:10]}
        named = [column for column, name in enumerate(scene.columns) if name in warned]
        named += [*scene.plot_names, *self._missed_columns[:_NAMED], *self._most_collinear]
        return scene.loadings.in_order({*scene.leading_columns(30), *named})

    def kaiser_threshold(self) -> str:
        """The average eigenvalue, in enough digits to tell it from the first one that Kaiser's rule drops."""
        pca = self.model.pca
        if not pca.center:
            return "the average"
        eigenvalues = pca.eigenvalues[: max(int(pca.varies.sum()) - len(self.model.encoder.levels), self.rank or 1)]
        average = float(eigenvalues.mean())
        words = f"the average, {apart(average, eigenvalues[np.abs(eigenvalues - average).argmin()])[0]}"
        if self.model.spec.scaling == "standard" and abs(average * (1 - 1 / pca.effective_count) - 1) < 1e-9:
            words += " (not 1, since standard scaling divides by n and a variance by n − 1)"
        return words

    def verdict(self) -> str | None:
        """Whether PCA suits the data. KMO is low for nearly dependent columns too, and those have much in common."""
        if not (adequacy := self.adequacy):
            return None
        if adequacy.suitable:
            return "It does: the columns are correlated enough."
        if adequacy.bartlett.p_value > 0.05:
            return "PCA may not help: by Bartlett's test, the columns are no more correlated than by chance."
        for column in self._most_collinear:
            return (
                f"KMO is low, but the columns are far from unrelated: the others nearly determine {self._name(column)} "
                f"(VIF {amount(adequacy.vif[column])}). If it is computed from them, it counts the same thing twice."
            )
        return f"PCA may not help: the columns correlate in pairs more than as a group (KMO {fixed(adequacy.kmo)})."

    def cautions(self) -> list[Notice]:
        """Signs that the table was misread come first, since they put all else in doubt."""
        elsewhere = {*_LEADING, *_RESTATED, *(code for codes in _SECTIONS.values() for code in codes)}
        unsuitable = self.verdict() if self.adequacy and not self.adequacy.suitable else None
        caveats = self._uncentred(), unsuitable, self._empty(), self._few_rows(), self._missed()
        own = [*self._count(), *(Notice("caveat", message) for message in caveats if message)]
        leading = [notice for code in _LEADING for notice in self.notices if notice.code == code]
        return [*leading, *own, *(notice for notice in self.notices if notice.code not in elsewhere)]

    def notes(self, section: str) -> list[Notice]:
        return [notice for notice in self.notices if notice.code in _SECTIONS[section]]

    def _uncentred(self) -> str | None:
        if self.scene.centred:
            return None
        return (
            "The rows were not centred. So shares are of their sum of squares about 0, which counts the mean; loadings "
            "are cosines, not correlations; and T² and Q are measured from 0."
            + " The rules for how many to keep, and the tests, are of the centred rows."
            * self.model.growable
        )

    @cached_property
    def _most_collinear(self) -> list[int]:
        vif = self.adequacy.vif if self.adequacy else np.zeros(1)
        return [int(np.nanargmax(vif))] if np.nanmax(vif) > _COLLINEAR else []

    def _count(self) -> list[Notice]:
        pca, kept, suggested = self.model.pca, self.scene.kept, self.suggested
        is_wide = pca.n_samples <= pca.varies.sum()  # Kaiser's rule then keeps half of pure noise
        if not (counts := sorted(n for rule, n in suggested.items() if n and not (is_wide and rule == "kaiser"))):
            return []
        low, high = counts[(len(counts) - 1) // 2], counts[len(counts) // 2]
        if is_wide and (best := suggested["parallel"]) and kept > best + 1:
            message = f"By parallel analysis, at most {count(best, 'component')} can be told from noise, "
            message += f"so the other {kept - best:,} may be mostly noise."
        elif kept > (best := high) + 1:
            message = f"Most rules would keep at most {count(best, 'component')}, so later ones may be mostly noise."
        elif kept < (best := low):
            message = f"Most rules would keep at least {count(best, 'component')}, so real structure may be left out."
        else:
            return []
        return [Notice("count", message, (), [remedy(f"Keep {count(best, 'component')}", n_components=best)])]

    def _empty(self) -> str | None:
        real = int(np.count_nonzero(self.model.pca.explained_variance))
        return f"Components after PC{real} have no variance, and mean nothing." if real < self.scene.kept else None

    def _few_rows(self) -> str | None:
        if self.model.pca.n_samples > self.model.pca.varies.sum():
            return None
        return "There are no more rows than columns, so the components will hold less of new rows' variance."

    @cached_property
    def _missed_columns(self) -> list[int]:
        pca = self.model.pca
        held = np.einsum("kd,kd,k->d", pca.components, pca.components, pca.explained_variance)
        return [int(column) for column in np.flatnonzero(held < 0.499 * (pca.std / pca.scale) ** 2)]

    def _missed(self) -> str | None:
        if not (missed := self._missed_columns) or self.scene.vector:
            return None
        names = [*map(self._name, missed[:_NAMED]), *[f"{len(missed) - _NAMED:,} more"] * (len(missed) > _NAMED)]
        return f"The kept components miss over half the {self.scene.variance} of {joined(names)}."

    def _name(self, column: int) -> str:
        names = self.scene.levels.get(column, [self.scene.columns[column]])
        return " being ".join(f"'{short(name)}'" for name in names)
