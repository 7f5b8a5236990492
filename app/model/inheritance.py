"""What a child model takes from its parents: its options, its columns, its caveats and its limits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from operator import attrgetter

import numpy as np

from app.core.selection import DEFAULT_THRESHOLD
from app.errors import MAX_COLUMNS, InvalidInput, Notice, listing, quote, remedy
from app.model.encoder import Encoder
from app.model.levels import lookalikes
from app.model.markers import Markers
from app.model.model import Draft, Model
from app.model.spec import FitOptions, settle
from app.names import NameIndex

# What these say of a model's rows is true of its children's too.
LASTING_WARNINGS = (
    "not_exact",
    "suspect_row",
    "suspect_column",
    "suspect_value",
    "estimated_deviations",
    "not_converged",
)
_MOST_OF_A_KIND = {"suspect_column": 5, "suspect_value": 5}  # each names other columns or values; of the rest, one


def child_of(parents: Sequence[Model], options: FitOptions) -> Draft:
    """The first parent's columns under the new options. They may be narrowed, but never widened."""
    first = parents[0]
    if options.solver == "truncated":
        detail = "solver=truncated passes over all the rows, and a parent keeps only their summary."
        raise InvalidInput("conflicting_options", detail, remedies=[remedy("Use the summary", solver="exact")])
    spec = settle(options, [parent.spec for parent in parents])
    known = NameIndex([*dict.fromkeys([*first.encoder.inputs, *first.spec.label_columns, spec.vector_column or ""])])
    labels = dict.fromkeys(map(known.spelling, options.label_columns))
    chosen = [name for name in map(known.spelling, options.feature_columns) if name != spec.vector_column]
    if unknown := _without(chosen, first.encoder.inputs):
        detail = f"feature_columns names {listing(unknown)}, which model {first.id} was not fitted on."
        raise InvalidInput("unknown_column", f"{detail} A new model can only leave columns out.", columns=unknown)
    columns = chosen or _without(first.encoder.numeric, labels)
    if len(set(columns)) < len(columns):
        raise InvalidInput("repeated_name", "feature_columns names a column twice. Name it once.")
    numeric = [name for name in columns if name not in first.encoder.levels]
    if not (numeric or spec.categories) or labels.keys() & {*columns, spec.vector_column}:
        detail = "label_columns names a column that must be analysed. Choose one role for each."
        raise InvalidInput("conflicting_options", detail)
    if labels.keys() & (first.encoder.levels.keys() - {*map(known.spelling, options.categorical_columns)}):
        detail = "label_columns names one of the categorical_columns, which no child can change. Fit the rows again."
        raise InvalidInput("conflicting_options", detail)
    if first.encoder.preprocessing.needs_whole_row and len(numeric) < len(first.encoder.numeric):
        detail = f"preprocess={spec.preprocess} used whole rows, so a child cannot leave a column out."
        raise InvalidInput("conflicting_options", f"{detail} Fit the rows again.")

    # A later parent's label may be a column that is analysed here, and a column that is left out is no longer one.
    inherited = [name for parent in parents for name in parent.spec.label_columns]
    update: dict[str, object] = {"label_columns": _without(dict.fromkeys([*inherited, *labels]), numeric)}
    if numeric != first.encoder.numeric and not first.encoder.whole_row:
        update["vector_column"] = None
    if spec.selection == "cross_validation":  # which needs the rows
        update |= {"selection": None, "n_components": first.pca.n_components}
    spec = spec.model_copy(update=update)
    record = first.record.changed(
        parents=[parent.id for parent in parents],
        n_rows_dropped=sum(parent.record.n_rows_dropped for parent in parents),
        n_values_filled=sum(parent.record.n_values_filled for parent in parents),
        count_chosen=options.chooses_count or first.record.count_chosen,
        limits=None,
        warnings=[],
    )
    if options.selection == "cross_validation":
        message = "Cross-validation needs all the rows, so the parent's count stays."
        record = record.warned(Notice("count_chosen", message))
    reads_all = first.encoder.whole_row or first.encoder.preprocessing.needs_order
    encoder = Encoder.of(spec, numeric, first.encoder.all_levels, first.encoder.read if reads_all else None)
    if record.summary_rows and encoder.read != first.encoder.read:  # a row's hash depends on its columns
        message = "With other columns, this model cannot tell the fitted table's rows of totals from its other rows."
        record = record.changed(summary_rows=[]).warned(
            Notice("total_row", f"{message} Leave them out of later tables.")
        )
    return with_count_for_rotation(Draft(record, spec, encoder))


def with_count_for_rotation(draft: Draft) -> Draft:
    """95% of the variance is far too many components to rotate, so where nobody chose, a rule does."""
    spec = draft.spec
    if spec.rotation == "none" or draft.record.count_chosen or spec.variance_threshold != DEFAULT_THRESHOLD:
        return draft
    # Parallel analysis simulates centred, independent columns.
    rule = "parallel" if spec.center and not spec.categories else "broken_stick"
    message = f"No count was chosen for the rotation, so the {rule.replace('_', ' ')} rule chose it."
    spec = spec.model_copy(update={"variance_threshold": None, "selection": rule})
    return replace(draft, spec=spec).warned(Notice("count_chosen", message))


def check_same_columns(parent: Model, merged: Draft, *, narrowed: bool) -> None:
    steps, read = merged.encoder.preprocessing, list(map(NameIndex(parent.encoder.read).spelling, merged.encoder.read))
    is_chosen = merged.encoder.whole_row or parent.encoder.whole_row
    if (is_chosen and steps.needs_whole_row and {*read} != {*parent.encoder.read}) or (
        steps.needs_order and {*read} == {*parent.encoder.read} and read != parent.encoder.read
    ):
        detail = f"Models {merged.record.parents[0]} and {parent.id} put different rows of columns through preprocess."
        raise InvalidInput("different_columns", detail)
    own, needs_all = parent.encoder.numeric, steps.needs_whole_row
    wanted = list(map(NameIndex(own).spelling, merged.encoder.numeric))
    lacking, extra = _without(wanted, own), _without(own, wanted)
    if not needs_all:
        extra = [] if narrowed else _without(extra, merged.spec.label_columns)
    if lacking or extra or len(set(wanted)) < len(wanted):
        found = [f"{verb} {listing(names)}" for verb, names in (("lacks", lacking), ("also has", extra)) if names]
        difference = " and ".join(found) or "has one column for two of its names"
        shared = [] if needs_all or narrowed else _without(merged.encoder.numeric, lacking)
        remedies = [remedy("Use the shared columns", feature_columns=shared)] if 0 < len(shared) <= MAX_COLUMNS else []
        detail = f"Beside model {merged.record.parents[0]}, model {parent.id} {difference}."
        raise InvalidInput("different_columns", detail, columns=[*lacking, *extra], remedies=remedies)


def check_same_percentages(first: Model, other: Model) -> None:
    """34% is 34 in text and 0.34 in a workbook, so a column that only one model read as 34% must be of a like size."""
    one, two = (dict(zip(model.columns, np.hypot(*model.mean_and_std), strict=True)) for model in (first, other))
    differing = {*(first.record.percent_columns or ())} ^ {*(other.record.percent_columns or ())}
    sizes = {name: sorted([one[name], two[name]]) for name in one if name in differing and name in two}
    if wrong := [name for name, (small, large) in sizes.items() if large > 20 * small > 0]:
        detail = f"Of models {first.id} and {other.id}, one has {listing(wrong)} like 34%, and the other like 0.34."
        raise InvalidInput("percent_mismatch", f"{detail} Fit both on tables that write them alike.", columns=wrong)


def places_in(parent: Model, child: Draft) -> list[int | None]:
    """For each column of the child's summary, its place in the parent's; None for a level that the parent lacks."""
    places = {name: place for place, name in enumerate(parent.columns)}
    numeric = list(map(NameIndex(parent.encoder.numeric).spelling, child.encoder.numeric))
    old, new = (model.encoder.target.outputs if model.encoder.target else [] for model in (parent, child))
    outputs = {name: place for place, name in enumerate(old, len(places))}
    return [*map(places.get, (*numeric, *child.columns[len(numeric) :])), *map(outputs.get, new)]


def caveats(parents: Sequence[Model], child: Draft, *, grown: bool) -> list[Notice]:
    """Why the child may not be exact, and the first of the parents' lasting warnings that it has not made itself."""
    left_out = {*parents[0].encoder.numeric} - {*child.encoder.numeric}
    found = [*child.record.warnings, *_inexactness(parents, child, grown=grown), *_split_levels(parents[0], child)]
    for notice in (notice for parent in parents for notice in parent.record.warnings):
        has_room = sum(notice.code == other.code for other in found) < _MOST_OF_A_KIND.get(notice.code, 1)
        columns = _without(notice.columns, left_out)
        if notice.code in LASTING_WARNINGS and has_room and (columns or not notice.columns):
            # How the parent's rows were read is final, so only a remedy that leaves out columns still works.
            remedies = [each for each in notice.remedies if {name for name, _ in each.options} == {"label_columns"}]
            if all(notice.message != other.message for other in found):
                found.append(replace(notice, columns=columns, remedies=remedies))
    return found[len(child.record.warnings) :]


def _split_levels(parent: Model, child: Draft) -> Iterator[Notice]:
    for name, new, old in islice(lookalikes(parent.encoder.all_levels, child.encoder.all_levels), 1):
        message = f"{quote(new)} became a new level of {quote(name)}, beside {quote(old)}."
        yield Notice("similar_levels", f"{message} If they mean the same, spell them alike in every table.", [name])


def _inexactness(parents: Sequence[Model], child: Draft, *, grown: bool) -> list[Notice]:
    """How old rows were read is final, so a model can differ from one fit of all its rows under its options."""
    spec, filled = child.spec, child.record.n_values_filled
    marked = set(Markers(spec.na_values).numbers)
    dropping = [parent for parent in parents if _dropped_gaps(parent)]
    screened = any(parent.spec.outliers == "drop" for parent in parents)
    is_narrowed = any(len(parent.encoder.numeric) > len(child.encoder.numeric) for parent in parents)
    if grown and filled:
        reason = "Missing values were filled from only some of the rows"
    elif filled and (spec.missing == "drop" or {spec.missing, parents[0].spec.missing} == {"mean", "estimate"}):
        reason = "Values that were filled stay as they were filled"
    elif filled and is_narrowed and parents[0].spec.missing == "estimate":
        reason = "Missing values were estimated from columns that are now left out"
    elif spec.missing in ("mean", "estimate") and dropping:
        reason = "Rows that were dropped stay dropped"
    elif any(len(parent.encoder.numeric) > len(child.encoder.numeric) for parent in dropping):
        reason = "Rows that were dropped stay dropped, even if their gaps were in columns that are now left out"
    elif (screened or spec.outliers == "drop") and (grown or is_narrowed or screened != (spec.outliers == "drop")):
        reason = "Outliers were not sought among all the rows at once"
    elif any(marked - set(parent.encoder.markers.numbers) for parent in parents):
        reason = "Numbers that na_values now marks as missing stay numbers in the rows fitted before"
    elif any(map(child.encoder.markers.asked.is_missing, chain(*child.encoder.levels.values()))):
        reason = "Levels that na_values now marks as missing stay levels in the rows fitted before"
    else:
        return []
    return [Notice("not_exact", f"{reason}, so this model may differ from one fit of all the rows.")]


def with_parents_findings(child: Model, parents: Sequence[Model]) -> Model:
    """Cross-validated errors and calibrated limits hold only for the very components that they were found for."""
    first = parents[0]
    rows_and_axes = attrgetter("pca.n_samples", "columns", "spec.center", "spec.scaling")
    is_same = rows_and_axes(first) == rows_and_axes(child)
    if is_same and first.regression and child.regression:
        child = replace(child, regression=replace(child.regression, cv_rmse=first.regression.cv_rmse))
    if is_same and first.pca.n_components == child.pca.n_components:
        return replace(child, record=child.record.changed(limits=first.record.limits))
    message = "The components have changed, so the parent's calibrated limits do not carry over. Calibrate this model."
    return child.warned(Notice("limits_dropped", message)) if any(parent.record.limits for parent in parents) else child


def _dropped_gaps(model: Model) -> bool:
    """Whether it may have dropped rows for their gaps, and not only for other reasons."""
    spec = model.spec
    other_reasons = spec.weight_column or spec.target_column or spec.outliers == "drop" or spec.missing == "estimate"
    return bool(model.record.n_rows_dropped) and (spec.missing == "drop" or not other_reasons)


def _without(names: Iterable[str], others: Iterable[str]) -> list[str]:
    excluded = set(others)
    return [name for name in names if name not in excluded]
