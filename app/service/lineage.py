"""New models from old ones, without the old rows: append, derive and merge."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from app.cancellation import check_cancelled
from app.core.imputation import imputer_of_summary
from app.core.outliers import screen_of
from app.core.summary import Summary, merge
from app.errors import Damaged, InvalidInput, NotFound, Notice, listing
from app.model import inheritance
from app.model.levels import joined
from app.model.model import Draft, Model
from app.model.spec import FitOptions
from app.pipeline.checks import Reading, check_levels, checked
from app.pipeline.dataset import Dataset, Uploaded, analysed_only
from app.pipeline.fitting import Fitted, fit_summary, with_imputation_scatter
from app.pipeline.limits import with_inherited_limits
from app.pipeline.opening import FitTableOptions, open_for_model
from app.pipeline.scan import Scan
from app.pipeline.summarise import Summariser, Totals, check_shape
from app.pipeline.training import adding_levels, training_encoder, with_levels, with_totals
from app.service.catalog import find_model
from app.service.context import Service
from app.service.fitting import save
from app.tables.roles import unused_numbers
from app.tables.upload import Upload

_MOST_ROWS = 2**53 - 1  # beyond this, JSON readers lose count


def append_rows(service: Service, parent: Model, upload: Upload, options: FitTableOptions) -> Model:
    joint, limits = service.models.joint_summary(parent.id), service.settings
    draft = _child_of(service, [parent], options)
    scan = _scan_new_rows(service, upload, parent, draft, options)

    def summarise(dataset: Dataset, draft: Draft) -> tuple[Draft, Summary, Totals]:
        dataset, draft = with_levels(dataset, draft, limits)
        aligned = _aligned(joint, parent, draft)
        old, encoder, screen = draft.analysed_part(aligned), training_encoder(draft), None
        check_shape(old.count + (0 if draft.spec.missing == "drop" else dataset.row_count or 0), old.width, limits)
        if draft.spec.missing in ("mean", "estimate"):
            encoder = replace(encoder, fill=old.mean if draft.spec.missing == "mean" else imputer_of_summary(old))
        if draft.spec.outliers == "drop" and encoder.numeric:
            screen = screen_of(old.select(range(len(encoder.numeric))))
        totals = Summariser(encoder, limits, screen, single=draft.spec.precision == "single").run(dataset)
        return with_totals(draft, totals, "the parent's mean"), aligned, totals

    dataset = Uploaded(scan, service.workers, upload.scratch)
    (draft, old, totals), notices = checked(dataset, draft.warned(*scan.notices), Reading.of(scan), summarise)
    summaries = [old, totals.joint] if totals.summary else [old]
    check_shape(sum(summary.count for summary in summaries), old.width, limits)
    return _fit_merged(service, [parent], summaries, draft.warned(*notices, *check_levels(draft)), totals)


def derive_model(service: Service, parent: Model, options: FitOptions) -> Model:
    summary = service.models.joint_summary(parent.id)
    draft = _with_unread_options(_child_of(service, [parent], options), [parent], options)
    return _fit_merged(service, [parent], [_aligned(summary, parent, draft)], draft)


def merge_models(service: Service, names: Sequence[str], options: FitOptions) -> Model:
    found = {name: find_model(service, name, fresh=True) for name in dict.fromkeys(names)}
    parents = [found[name] for name in names]
    for parent in parents:
        if not parent.growable:
            service.models.summary(parent.id)  # which refuses it
    draft = _with_unread_options(_child_of(service, parents, options), parents, options)
    for parent in parents[1:]:
        inheritance.check_same_columns(parent, draft, narrowed=bool(options.feature_columns))
        inheritance.check_same_percentages(parents[0], parent)
    draft = adding_levels(draft, reduce(joined, (parent.encoder.all_levels for parent in parents)), service.settings)
    check_shape(sum(parent.pca.n_samples for parent in parents), len(draft.columns), service.settings)
    summaries = (_aligned(service.models.joint_summary(parent.id), parent, draft) for parent in parents)
    return _fit_merged(service, parents, summaries, draft)


def _child_of(service: Service, parents: Sequence[Model], options: FitOptions) -> Draft:
    """Every model holds all the rows of its roots, so two models share rows exactly when they share a root."""
    holders: dict[str, str] = {}
    for parent in parents:
        for root in _roots_of(service, parent):
            if root in holders:
                detail = (
                    f"Models {holders[root]} and {parent.id} both hold the rows of {root}, which would count twice."
                )
                raise InvalidInput("overlapping_models", f"{detail} Fit each set of rows by itself, and merge those.")
            holders[root] = parent.id
    draft = inheritance.child_of(parents, options)
    return replace(draft, record=draft.record.changed(roots=list(holders)))


def _roots_of(service: Service, model: Model) -> list[str]:
    """Where a model does not list them, they are traced through its parents. One that was deleted ends the trace."""
    roots, seen, pending = set[str](), set[str](), [model.record]
    while pending:
        record = pending.pop()
        if record.roots or not record.parents:
            roots.update(record.roots or [record.id])
            continue
        for parent in {*record.parents} - seen:
            seen.add(parent)
            try:
                pending.append(service.models.get(parent).record)
            except (NotFound, Damaged):
                roots.add(parent)
    return sorted(roots)


def _scan_new_rows(service: Service, upload: Upload, parent: Model, draft: Draft, options: FitTableOptions) -> Scan:
    """Nameless rows of the parent's width are still its rows, even when the new model takes fewer of its columns."""
    try:
        scan = open_for_model(upload.open, parent, options, service.settings, every_row=False)
    except InvalidInput as error:
        if draft.columns == parent.columns or error.code not in ("missing_column", "wrong_column_count"):
            raise
        scan = open_for_model(upload.open, draft, options, service.settings, every_row=False)
    if unused := unused_numbers(scan.table.columns, scan.selected):
        message = f"Left out {listing(unused)}, which the parent was not fitted on. A new model cannot add a column."
        scan = replace(scan, notices=[*scan.notices, Notice("unused_columns", message, unused)])
    if not scan.selected.vector:
        scan = scan.selecting(features={name: scan.selected.features[name] for name in draft.encoder.read})
    elif draft.encoder.read != parent.encoder.read:
        detail = "Vectors are read whole, so feature_columns cannot choose among their elements. Append, then derive."
        raise InvalidInput("conflicting_options", detail)
    return analysed_only(scan, draft.spec.categorical_columns)


def _with_unread_options(draft: Draft, parents: Sequence[Model], options: FitOptions) -> Draft:
    """Without rows, some options can only be kept for later tables. Say so, in case that is not what was meant."""
    known = {name for parent in parents for name in (*parent.encoder.needed, *parent.spec.label_columns)}
    if unknown := [name for name in draft.spec.label_columns if name not in known]:
        message = f"label_columns names {listing(unknown)}, which no parent has, so no column was left out."
        draft = draft.warned(Notice("unknown_labels", f"{message} Such a label is only sought later on.", unknown))
    if options.outliers == "drop":
        message = "The rows are gone, so none was screened. outliers=drop applies to rows that are appended later."
        draft = draft.warned(Notice("not_screened", message))
    return draft


def _aligned(summary: Summary, parent: Model, draft: Draft) -> Summary:
    """The parent's summary in the child's columns. Its rows are 0 in the indicators of levels that it never saw."""
    check_cancelled()
    if draft.columns == parent.columns and draft.encoder.target == parent.encoder.target:
        return summary
    places = inheritance.places_in(parent, draft)
    known = [place for place, old in enumerate(places) if old is not None]
    summary = summary.select([old for old in places if old is not None])
    return summary if len(known) == len(places) else summary.embed(known, len(places))


def _fit_merged(
    service: Service, parents: Sequence[Model], summaries: Iterable[Summary], draft: Draft, new: Totals | None = None
) -> Model:
    with np.errstate(all="ignore"):  # an overflow is refused by the fit
        summary = merge(summaries)
    if max(summary.count, draft.record.n_rows_dropped, draft.record.n_values_filled) > _MOST_ROWS:
        raise InvalidInput("too_many_rows", f"A model can count at most {_MOST_ROWS:,} rows. Join fewer.")
    draft = draft.warned(*inheritance.caveats(parents, draft, grown=bool(new) or len(parents) > 1))
    fitted = fit_summary(with_imputation_scatter(new, summary) if new else summary, draft, service.settings)
    model = with_inherited_limits(fitted.model, parents, new.sample if new else None, summary.total_weight)
    return save(service, Fitted(inheritance.with_parents_findings(model, parents), fitted.summary))
