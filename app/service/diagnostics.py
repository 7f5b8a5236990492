"""Whether PCA suits a model's data, and how many components each rule would keep."""

from dataclasses import dataclass
from typing import Annotated, Any, get_args

import numpy as np

from app.core.adequacy import Bartlett, adequacy_of, rank_of
from app.core.fitting import Recipe, fit
from app.core.selection import Rule, count_by_rule
from app.errors import InvalidInput, Notice, listing
from app.model.model import Model
from app.service.arrays import described_as
from app.service.context import Service

_ByColumn = Annotated[Any, described_as(list[float | None] | None)]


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
    kmo_by_column: _ByColumn
    vif: _ByColumn
    bartlett: Bartlett | None
    suitable: bool | None
    suggested_components: SuggestedComponents
    warnings: list[Notice]


def diagnose(service: Service, model: Model) -> Diagnostics:
    """All of it is of the centred rows, whatever `center` says."""
    pca, summary, dependent = model.pca, service.models.summary(model.id), len(model.encoder.levels)
    warnings = constant_columns(model, "Left out for being constant")
    with np.errstate(all="ignore"):
        centred = pca if pca.center else fit(summary, Recipe(n_components=1, scaling="none")).pca
    try:
        adequacy, rank = adequacy_of(summary, dependent), int(summary.varies.sum())
        if lone := [model.columns[i] for i in np.flatnonzero(np.isnan(adequacy.kmo_by_column) & summary.varies)]:
            warnings.append(Notice("undefined", "KMO is undefined for a column that correlates with no other.", lone))
    except InvalidInput as reason:
        adequacy, rank = None, rank_of(summary, centred.eigenvalues, dependent)
        warnings.append(Notice(reason.code, reason.detail))

    def count_by(rule: Rule) -> int | None:
        variances = (centred.std / centred.scale)[centred.varies] ** 2
        try:
            return count_by_rule(rule, centred.eigenvalues, variances, pca.effective_count, dependent)
        except InvalidInput as reason:
            warnings.append(Notice(reason.code, reason.detail))
            return None

    suggested = SuggestedComponents(**{rule: count_by(rule) for rule in get_args(Rule)})
    if not pca.center:
        warnings.append(Notice("uncentered", "The diagnostics are of the centred rows, though the model is not."))
    figures: tuple[Any, Any, Any, Any, Any] = adequacy or (None, None, None, None, None)
    return Diagnostics(model.id, rank, *figures, suggested, warnings)


def constant_columns(model: Model, consequence: str) -> list[Notice]:
    names = [model.columns[index] for index in np.flatnonzero(~model.pca.varies)]
    return [Notice("constant_columns", f"{consequence}: {listing(names)}.", names)] if names else []
