"""A model as the command prints it."""

from collections.abc import Sequence
from itertools import accumulate

from app.errors import counted
from app.model.model import Model
from app.report.wording import amount, fixed, percent, short
from app.service.context import Service
from app.service.insight import LoadingsOptions, loadings

_COMPONENTS = 15
_COLUMNS = 4  # for each component


def describe(service: Service, model: Model, warnings: Sequence[str]) -> str:
    pca = model.pca
    found = loadings(service, model, LoadingsOptions())
    names, shares = found.component_names[:_COMPONENTS], found.explained_variance_ratio
    rows, columns = counted(model.overview["n_samples"], "row"), counted(len(model.columns), "column")
    kept = f"{counted(pca.n_components, 'component')} with {percent(pca.retained_ratio)} of the variance"
    lines = [f"{rows}, {columns}: {kept}", "", f"{'':5} {'Variance':>10} {'Share':>7} {'Cumulative':>11}"]
    for name, share, total in zip(names, shares, accumulate(shares), strict=False):
        lines.append(f"{name:5} {amount(share * pca.total_variance):>10} {percent(share):>7} {percent(total):>11}")
    if pca.n_components > _COMPONENTS:
        lines.append(f"and {pca.n_components - _COMPONENTS:,} more")
    lines += ["", "What drives each component, with its correlation:"]
    for name, top in zip(names, found.top_columns, strict=False):
        drivers = (f"{short(item.column, 40)} ({fixed(item.correlation)})" for item in top[:_COLUMNS])
        lines.append(f"{name:5} {', '.join(drivers)}")
    if (target := model.encoder.target) and model.regression:
        errors = model.regression.cv_rmse
        error = f", with a cross-validated RMSE of {amount(errors[pca.n_components - 1])}" if len(errors) else ""
        lines += ["", f"It predicts {short(target.name, 40)}{error}."]
    return "\n".join([*lines, "", *warnings, *[""] * bool(warnings), f"Model {model.id}", ""])
