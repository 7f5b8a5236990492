"""New models from old ones, without the old rows: append, derive and merge."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from app.cancellation import check_cancelled
from app.core.summary import Summary, merge
from app.errors import InvalidInput, Notice, listing
from app.model.markers import Markers
from app.model.model import Facts, Model
from app.pipeline.scan import Scan, scan_for_model
from app.pipeline.summarise import Pass, check_shape, tally
from app.service.catalog import find_model
from app.service.context import Service
from app.service.fitting import fit_summary, keep, with_gaps, with_options
from app.service.options import FitOptions, FitTableOptions
from app.tables.names import Names
from app.tables.readers.formats import Upload
from app.tables.table import Column

_NOT_EXACT = "not_exact"
_MOST_ROWS = 2**53 - 1  # beyond this, JSON readers lose count


def append_rows(service: Service, parent: Model, upload: Upload, options: FitTableOptions) -> Model:
    facts = _inherit([parent.facts], options)
    scan = _scan_new_rows(service, upload, parent.facts, facts, options)
    old = _summary_of(service, parent.facts, facts.columns)
    found = tally(scan, Pass(facts.missing, fill=old.mean if facts.missing == "mean" else None), service.workers)
    facts = with_gaps(facts.model_copy(update={"warnings": scan.notices}), found, "the parent's mean")
    new = [found.summary] if found.summary else []
    check_shape(old.count + sum(summary.count for summary in new), old.width, service.settings)
    return _fit_merged(service, [old, *new], facts, _inexactness([parent.facts], facts, grown=True))


def derive_model(service: Service, parent: Model, options: FitOptions) -> Model:
    facts = _inherit([parent.facts], options)
    summary = _summary_of(service, parent.facts, facts.columns)
    return _fit_merged(service, [summary], facts, _inexactness([parent.facts], facts, grown=False))


def merge_models(service: Service, names: Sequence[str], options: FitOptions) -> Model:
    parents = [find_model(service, name).facts for name in names]
    facts = _inherit(parents, options)
    check_shape(sum(parent.n_samples for parent in parents), len(facts.columns), service.settings)
    for parent in parents[1:]:
        _check_same_columns(parent, facts, narrowed=bool(options.feature_columns))
    if len(set(facts.parents)) < len(parents):
        twice = Notice("repeated_model", "A model is listed more than once, so its rows count more than once.")
        facts = facts.model_copy(update={"warnings": [twice]})
    summaries = (_summary_of(service, parent, facts.columns) for parent in parents)
    return _fit_merged(service, summaries, facts, _inexactness(parents, facts, grown=len(parents) > 1))


def _scan_new_rows(service: Service, upload: Upload, parent: Facts, facts: Facts, options: FitTableOptions) -> Scan:
    """Nameless rows of the parent's width are still its rows, even when the new model takes fewer of its columns."""
    try:
        scan = scan_for_model(upload.open, parent, options, service.settings, every_row=False)
    except InvalidInput as error:
        if facts.columns == parent.columns or error.code not in ("missing_column", "wrong_column_count"):
            raise
        return scan_for_model(upload.open, facts, options, service.settings, every_row=False)
    features = {name: scan.selected.features[name] for name in facts.columns}
    return replace(scan, selected=replace(scan.selected, features=features))


def _inherit(parents: Sequence[Facts], options: FitOptions) -> Facts:
    """The first parent's facts under the new options. Its columns may be narrowed, but never widened."""
    first = parents[0]
    names = _names_of(first)
    labels = [
        first.columns[index] if (index := names.find(name)) is not None else name
        for name in options.label_columns or ()
    ]
    if options.feature_columns:
        if unknown := [name for name in options.feature_columns if names.find(name) is None]:
            detail = f"feature_columns names {listing(unknown)}, which model {first.id} was not fitted on."
            raise InvalidInput("unknown_column", f"{detail} A new model can only leave columns out.")
        columns = list(names.require(options.feature_columns, "feature_columns"))
    else:
        columns = [name for name in first.columns if name not in labels]
    if not columns or set(columns) & set(labels):
        raise InvalidInput(
            "conflicting_options", "label_columns names a column that must be analysed. Choose one role for each."
        )
    inherited = {
        "parents": [parent.id for parent in parents],
        "n_rows_dropped": sum(parent.n_rows_dropped for parent in parents),
        "n_values_filled": sum(parent.n_values_filled for parent in parents),
        "columns": columns,
        "label_columns": list(dict.fromkeys([*first.label_columns, *labels])),
        "warnings": [],
    }
    return with_options(first.model_copy(update=inherited), options)


def _check_same_columns(parent: Facts, merged: Facts, *, narrowed: bool) -> None:
    names = _names_of(parent)
    found = {name: names.find(name) for name in merged.columns}
    used = set(found.values())
    lacking = [name for name, index in found.items() if index is None]
    extra = [
        name for index, name in enumerate(parent.columns) if index not in used and name not in merged.label_columns
    ]
    differences = [f"lacks {listing(lacking)}"] if lacking else []
    differences += [f"also has {listing(extra)}"] if extra and not narrowed else []
    if differences or len(used) < len(found):
        difference = " and ".join(differences) or "has one column for two of its names"
        raise InvalidInput(
            "different_columns",
            f"Beside model {merged.parents[0]}, model {parent.id} {difference}. "
            "Name the columns that they share in feature_columns.",
        )


def _names_of(facts: Facts) -> Names:
    return Names([Column(name, "number", is_label=True) for name in facts.columns])


def _summary_of(service: Service, parent: Facts, columns: list[str]) -> Summary:
    check_cancelled()
    summary = service.models.summary(parent.id)
    if columns == parent.columns:
        return summary
    return summary.select(list(_names_of(parent).require(columns, "The model").values()))


def _inexactness(parents: Sequence[Facts], facts: Facts, *, grown: bool) -> list[Notice]:
    """How old rows were read is final, so a model can differ from one fit of all its rows under its options."""
    marked = set(Markers(facts.na_values).numbers)
    if grown and facts.n_values_filled:
        reason = "Missing values were filled with the mean of only some rows"
    elif facts.missing == "drop" and facts.n_values_filled:
        reason = "Values that were filled stay filled"
    elif facts.missing == "mean" and facts.n_rows_dropped:
        reason = "Rows that were dropped stay dropped"
    elif any(parent.n_rows_dropped and len(parent.columns) > len(facts.columns) for parent in parents):
        reason = "Rows that were dropped stay dropped, even if their gaps were in columns that are now left out"
    elif any(marked - set(Markers(parent.na_values).numbers) for parent in parents):
        reason = "Numbers that na_values now marks as missing stay numbers in the rows fitted before"
    else:
        return [notice for parent in parents for notice in parent.warnings if notice.code == _NOT_EXACT][:1]
    return [Notice(_NOT_EXACT, f"{reason}, so this model may differ from one fit of all the rows.")]


def _fit_merged(service: Service, summaries: Iterable[Summary], facts: Facts, notices: list[Notice]) -> Model:
    with np.errstate(all="ignore"):  # an overflow is refused by the fit
        summary = merge(summaries)
    if max(summary.count, facts.n_rows_dropped, facts.n_values_filled) > _MOST_ROWS:
        raise InvalidInput("too_many_rows", f"A model can count at most {_MOST_ROWS:,} rows. Join fewer.")
    facts = facts.model_copy(update={"warnings": [*facts.warnings, *notices]})
    return keep(service, fit_summary(summary, facts, service.settings))
