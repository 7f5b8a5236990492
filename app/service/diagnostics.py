"""Whether PCA suits a model's data, and how many components each rule would keep."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from app.core.adequacy import Adequacy, adequacy_of, rank_of
from app.core.fitting import Recipe, fit
from app.core.selection import Rule, count_by_rule
from app.errors import InvalidInput, Notice, listing
from app.model.model import Model
from app.service.context import Service


@dataclass(frozen=True)
class Diagnosis:
    """What is undefined or too costly is None, and a warning says why."""

    rank: int
    adequacy: Adequacy | None
    suggested_components: dict[str, int | None]
    warnings: list[Notice]


def diagnose(service: Service, model: Model) -> Diagnosis:
    """All of it is of the centred rows, whatever `center` says."""
    pca, summary, dependent = model.pca, service.models.summary(model.id), len(model.encoder.levels)
    warnings = constant_columns(model, "Left out for being constant")
    adequacy = None
    try:
        adequacy = adequacy_of(summary, dependent=dependent)
        if lone := [model.columns[i] for i in np.flatnonzero(np.isnan(adequacy.kmo_by_column) & summary.varies)]:
            warnings.append(Notice("undefined", "KMO is undefined for a column that correlates with no other.", lone))
    except InvalidInput as reason:
        warnings.append(Notice(reason.code, reason.detail))

    with np.errstate(all="ignore"):
        centred = pca if pca.center else fit(summary, Recipe(n_components=1, scaling="none")).pca
    variances = (centred.std / centred.scale)[centred.varies] ** 2
    suggested: dict[str, int | None] = dict.fromkeys(get_args(Rule))
    for rule in get_args(Rule):
        try:
            suggested[rule] = count_by_rule(
                rule, centred.eigenvalues, variances, pca.effective_count, dependent=dependent
            )
        except InvalidInput as reason:
            warnings.append(Notice(reason.code, reason.detail))
    if not pca.center:
        warnings.append(
            Notice("uncentered", "The diagnostics are of the centred rows, though the model is not centred.")
        )
    rank = int(summary.varies.sum()) if adequacy else rank_of(summary, centred.eigenvalues, dependent)
    return Diagnosis(rank, adequacy, suggested, warnings)


def constant_columns(model: Model, consequence: str) -> list[Notice]:
    names = [model.columns[index] for index in np.flatnonzero(~model.pca.varies)]
    return [Notice("constant_columns", f"{consequence}: {listing(names)}.", names)] if names else []
