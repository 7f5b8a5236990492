"""The report: one HTML page that needs nothing else, and runs nothing. Its templates put the findings into words."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from app.core.arrays import Vector
from app.core.loadings import axis_uncertainty, in_order
from app.errors import Notice, remedy
from app.model.model import Model
from app.report.scene import Scene
from app.report.wording import amount, apart, counted, fixed, joined, percent, short, showable

_COLLINEAR = 10  # the VIF from which the other columns nearly determine one
_ALL_LISTED = 100  # columns; of more, the table has the leading ones and those that are named
_UNCERTAIN = 20  # degrees, from which an axis is not to be read alone
_COEFFICIENTS = 20
_NAMED = 4  # columns in one sentence

_FOLDER = Path(__file__).parent / "templates"
_STYLE = (_FOLDER / "report.css").read_text("utf-8")

STYLE_HASH = f"'sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}'"
POLICY = f"default-src 'none'; img-src data:; style-src {STYLE_HASH}; base-uri 'none'; form-action 'none'"

_TEMPLATES = Environment(
    loader=FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: showable(value) if type(value) is str else value,
)
_TEMPLATES.globals |= {"style": _STYLE, "remedy": remedy}
_TEMPLATES.filters |= {each.__name__: each for each in (amount, apart, counted, fixed, percent, short)}


@dataclass(frozen=True, eq=False)
class Findings:
    model: Model
    scene: Scene
    notices: list[Notice]
    vif: Vector | None
    suggested: dict[str, int | None]  # the count of components, by each rule

    def as_html(self, plots: dict[str, bytes], **context: object) -> bytes:
        """`plots` holds an SVG for each kind that was drawn, and `context` what else the template names."""
        images = {kind: base64.b64encode(svg).decode() for kind, svg in plots.items()}
        context |= {"found": self, "scene": self.scene, "model": self.model, "pca": self.model.pca, "plots": images}
        return _TEMPLATES.get_template("report.html").render(context).encode()

    def names(self, columns: list[int]) -> str:
        """'a', 'kind' being 'b' and 3 more."""
        parts = (self.scene.levels.get(column, [self.scene.columns[column]]) for column in columns[:_NAMED])
        names = [" being ".join(f"'{short(name)}'" for name in part) for part in parts]
        return joined([*names, f"{len(columns) - _NAMED:,} more"] if len(columns) > _NAMED else names)

    def drivers(self, component: int) -> tuple[list[int], list[int], int]:
        """The closest columns that rise with a component, those that fall, and how many others follow it closely."""
        loadings, top = self.scene.loadings.pattern[:, component], self.scene.loadings.strongest(component, _NAMED)
        strongest = abs(loadings[top[0]])
        close = [column for column in top if abs(loadings[column]) >= 0.6 * strongest and strongest >= 0.3]
        more = int(np.count_nonzero(np.abs(np.delete(loadings, close)) >= 0.7))
        return [at for at in close if loadings[at] > 0], [at for at in close if loadings[at] < 0], more

    @cached_property
    def uncertainty(self) -> Vector:
        """In degrees. A rotation mixes the kept axes anyway, so then only turns out of their span count."""
        return axis_uncertainty(self.model.pca, out_of_model=self.model.pca.rotation is not None)

    def tied_with(self, component: int) -> int | None:
        """For a principal axis too uncertain to read alone, the one whose variance is nearest to its own."""
        if self.uncertainty[component] < _UNCERTAIN:
            return None
        if self.model.pca.rotation is not None or component == 0:
            return component + 1
        before, own, after = np.append(self.model.pca.ratios, 0)[component - 1 : component + 2]
        return component + 1 if own**2 < before * after else component - 1

    def in_plane(self, one: int, other: int) -> list[int]:
        """The columns that two components together carry most of, which no turn within their plane changes."""
        loadings = self.scene.loadings
        if max(one, other) >= len(loadings.names):
            return []
        carried = (loadings.pattern[:, [one, other]] ** 2).sum(axis=1)
        return [column for column in loadings.largest(carried, _NAMED) if carried[column] >= 0.25]

    def strong_associations(self) -> list[tuple[float, str, str]]:
        """The share, the label and the component, wherever a label clearly accounts for much of one; largest first."""
        found = (
            (share, label, component)
            for label, each in self.scene.associations.items()
            for component, share, p_value in zip(self.scene.loadings.names, each.r_squared, each.p_value, strict=False)
            if share >= 0.25 and p_value < 0.01
        )
        return sorted(found, reverse=True)

    def coefficients(self) -> list[tuple[str, Vector, Vector]]:
        """The columns that move the prediction most, each with its coefficients per unit and per sd."""
        assert self.model.regression
        per_unit = self.model.regression.in_columns(self.model.pca)[0].T
        per_sd = per_unit * self.model.mean_and_std[1][:, np.newaxis]
        order = np.argsort(-np.abs(per_sd).max(axis=1), kind="stable")[:_COEFFICIENTS]
        return [(self.scene.columns[column], per_unit[column], per_sd[column]) for column in order]

    def follows_mean(self, component: int) -> bool:
        mean, pca = self.model.mean_and_std[0], self.model.pca
        is_along = abs(mean @ pca.components[component]) > 0.9 * np.linalg.norm(mean) > 0
        return bool(is_along and not pca.center and pca.rotation is None)

    def listed_columns(self) -> list[int]:
        """Those of the table of loadings, which gives the full name of each column that a sentence or a plot names."""
        scene = self.scene
        if len(scene.columns) <= _ALL_LISTED:
            return in_order(scene.loadings.pattern, range(len(scene.columns)))
        warned = {name for notice in self.notices for name in notice.columns[:10]}
        named = [column for column, name in enumerate(scene.columns) if name in warned]
        named += [*scene.plot_names, *self.missed[:_NAMED], *self.most_collinear]
        for component in range(len(scene.loadings.names)):
            tied = self.tied_with(component) if self.model.pca.rotation is None else None
            named += scene.loadings.strongest(component, _NAMED) if tied is None else self.in_plane(component, tied)
        return in_order(scene.loadings.pattern, {*scene.leading_columns(30), *named})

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
        is_for_reading = not (self.scene.target or self.scene.vector)  # and not for predicting or searching
        if not (is_for_reading and (known := sorted(filter(None, counts)))):
            return None
        low, high = known[(len(known) - 1) // 2], known[len(known) // 2]
        return high if self.scene.kept > high + 1 else low if self.scene.kept < low else None

    @cached_property
    def most_collinear(self) -> list[int]:
        return [int(np.nanargmax(self.vif))] if self.vif is not None and np.nanmax(self.vif) > _COLLINEAR else []

    @cached_property
    def communalities(self) -> Vector:
        """Over all the kept components, described or not."""
        pca = self.model.pca
        held = np.einsum("kd,kd,k->d", pca.components, pca.components, pca.explained_variance)
        return np.asarray(held / np.where(pca.varies, pca.std / pca.scale, np.nan) ** 2)

    @property
    def missed(self) -> list[int]:
        """The columns of whose variance the kept components hold under half, the least first."""
        return sorted(np.flatnonzero(self.communalities < 0.495).tolist(), key=self.communalities.__getitem__)

    def is_beyond_chance(self, flagged: int, total: int, rate: float) -> bool:
        """Over twice as many as expected, and as many as a binomial count reaches once in a thousand times."""
        from scipy.special import bdtrc  # SciPy is slow to load, and most requests never need it

        return bool(flagged > 2 * rate * total and bdtrc(flagged - 1, total, rate) < 0.001)
