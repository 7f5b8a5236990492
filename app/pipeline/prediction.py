"""The part of a fit that concerns its target: the count by cross-validation, and the regression."""

import numpy as np

from app.core.fitting import Recipe
from app.core.regression import cross_validate
from app.core.summary import Summary
from app.errors import InvalidInput, quote, remedy
from app.model.encoder import Encoder
from app.model.target import Target


def errors_by_count(folds: list[Summary], encoder: Encoder, recipe: Recipe, numeric: list[list[str]]) -> list[float]:
    """`numeric` holds the columns that each fold may use, if not all."""
    n_targets = folds[0].width - len(encoder.columns)
    columns = [joint_places(encoder, names) for names in numeric]
    with np.errstate(all="ignore"):  # an overflow is refused by the fit
        is_usable = len(folds) > 1 and all(np.isfinite(fold.squares.sum()) for fold in folds)
        errors = cross_validate(folds, recipe, n_targets, columns) if is_usable else np.empty(0)
    if not len(errors):
        detail = "Too few rows differ to choose the count by cross-validation, which leaves some out."
        raise InvalidInput("too_few_rows", detail, remedies=[remedy("Keep one component", n_components=1)])
    return list(map(float, errors))


def joint_places(encoder: Encoder, numeric: list[str]) -> list[int]:
    """Where a joint summary has these of its numeric columns, and then all its indicators and targets."""
    places = {name: place for place, name in enumerate(encoder.numeric)}
    return [*map(places.__getitem__, numeric), *range(len(encoder.numeric), encoder.joint_width)]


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
