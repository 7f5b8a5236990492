"""What a fit chooses from its rows before it decomposes them: the most variable columns, and the count for a target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.core.fitting import check_usable
from app.core.regression import cross_validate
from app.core.summary import ColumnStats, Summary
from app.errors import InvalidInput, quote, remedy
from app.model.model import Draft
from app.model.roles import Target
from app.pipeline.dataset import Dataset
from app.pipeline.refusals import check_enough
from app.pipeline.summarise import Summariser, Totals, merged
from app.pipeline.training import summarise_rows


def most_variable(dataset: Dataset, draft: Draft, summariser: Summariser) -> tuple[list[str], list[float]]:
    """The columns of greatest variance, by a pass that needs no cross-products and so takes any width.

    If there are folds, also the cross-validated errors, for which each fold has the columns that its own rows choose.
    """
    encoder, names, summariser = summariser.encoder, draft.encoder.numeric, replace(summariser, draws_sample=False)

    def choose(columns: ColumnStats) -> list[str]:
        places = np.argsort(-columns.squares[: len(names)], kind="stable")[: draft.spec.most_variable]
        return [names[place] for place in np.sort(places)]

    filling = replace(encoder, missing="mean") if encoder.missing == "estimate" else encoder
    totals, _ = summarise_rows(
        dataset.selecting(sparse=encoder.keeps_zeros),
        replace(draft, spec=draft.spec.model_copy(update={"outliers": "keep"})),
        replace(summariser, encoder=filling, cross_products=False),
    )
    check_enough(totals, draft)
    chosen = choose(totals.summary)
    if summariser.n_folds == 1 or not totals.folds:
        return chosen, []
    folds = totals.folds.summaries()
    by_fold = [choose(merged([other for other in folds if other is not fold] or folds)) for fold in folds]
    used = set(chosen).union(*by_fold)
    encoder = encoder.analysing([name for name in names if name in used])
    totals, _ = summarise_rows(dataset, draft, replace(summariser, encoder=encoder))
    return chosen, errors_by_count(totals, replace(draft, encoder=encoder), by_fold)


def errors_by_count(totals: Totals, draft: Draft, by_fold: Sequence[list[str]] = ()) -> list[float]:
    """`by_fold` has the numeric columns that each fold may use, if not all."""
    encoder, folds = draft.encoder, totals.folds.summaries() if totals.folds else []
    places = {name: place for place, name in enumerate(encoder.numeric)}
    columns = [[*map(places.__getitem__, names), *range(len(places), encoder.joint_width)] for names in by_fold]
    errors: list[float] = []
    if encoder.target and len(folds) > 1:
        with np.errstate(all="ignore"):
            check_target(encoder.target, totals.joint)
            check_usable(totals.summary if draft.spec.center else totals.summary.about_zero())
            errors = cross_validate(folds, draft.recipe, len(encoder.target.outputs), columns).tolist()
    if not errors:
        detail = "Too few rows differ to choose the count by cross-validation, which leaves some out."
        raise InvalidInput("too_few_rows", detail, remedies=[remedy("Keep one component", n_components=1)])
    return errors


def check_target(target: Target, joint: Summary) -> None:
    outputs, name = slice(-len(target.outputs), None), quote(target.name)
    if not np.isfinite(joint.squares[outputs]).all():
        code, detail = "overflow", f"The values of {name} are so large that their squares overflow. Use larger units."
    elif not joint.varies[outputs].any():
        code, detail = "no_variance", f"Every row has the same {name}, so there is nothing to predict."
    elif len(target.outputs) >= joint.count:
        code, detail = "too_few_rows", f"Every row has its own {name}, so the classes have no spread to learn from."
    elif not joint.varies[outputs].all():
        lost = quote(target.outputs[int(joint.varies[outputs].argmin())])
        code, detail = "too_few_rows", f"Every row of the class {lost} was left out, so it cannot be predicted."
    else:
        return
    raise InvalidInput(code, detail, columns=[target.name])
