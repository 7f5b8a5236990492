"""Fit a model to a table and keep it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from app.cancellation import check_cancelled
from app.core import fitting as core
from app.core.arrays import Matrix, Vector
from app.core.selection import DEFAULT_THRESHOLD
from app.core.summary import Summary
from app.errors import InvalidInput, Notice, listing
from app.model.markers import Markers
from app.model.model import Facts, Model
from app.pipeline.scan import Opener, Scan, no_rows
from app.pipeline.summarise import Pass, Totals, check_shape, tally
from app.service.applying import Result, write_scores
from app.service.context import Service
from app.service.options import FitOptions, FitTableOptions, TransformOptions
from app.settings import Limits
from app.store.ids import new_id, now
from app.tables.readers.formats import Upload
from app.tables.roles import assign_roles
from app.tables.table import ReadContext
from app.tables.writers import AnswerFormat


@dataclass(frozen=True)
class Fitted:
    """A model that is not stored yet."""

    model: Model
    summary: Summary


def fit_model(service: Service, upload: Upload, options: FitTableOptions) -> Model:
    scan, facts = open_for_fit(upload.open, options, service.settings)
    return keep(service, fit_rows(partial(tally, scan, workers=service.workers), facts, service.settings))


def fit_transform(service: Service, upload: Upload, options: FitTableOptions, answer_format: AnswerFormat) -> Result:
    """The model is stored last, so that an answer that cannot be given leaves nothing behind."""
    scan, facts = open_for_fit(upload.open, options, service.settings)
    fitted = fit_rows(partial(tally, scan, workers=service.workers), facts, service.settings)
    context = replace(scan.context, every_row=True)
    again = replace(scan, table=upload.open(context), context=context, selected=replace(scan.selected, empty={}))
    # The fit refused any gap that it could not take; those that remain are in rows that it left out, such as a Total.
    lenient = TransformOptions(missing="drop" if facts.missing == "error" else None)
    result = write_scores(service, fitted.model, again, upload, answer_format, lenient)
    keep(service, fitted)
    return replace(result, warnings=fitted.model.facts.warnings)


def open_for_fit(open_table: Opener, options: FitTableOptions, limits: Limits) -> tuple[Scan, Facts]:
    """Open a training table, and settle all that is known of its model before the rows are read."""
    context = ReadContext(options, limits, Markers(options.na_values or ()), expected=options.feature_columns or ())
    table = open_table(context)
    roles = assign_roles(table.columns, options.feature_columns, options.label_columns)
    scan = Scan(table, roles.selected, context, [*table.notices, *roles.notices])
    defaults = Facts(
        id=new_id("m"),
        created_at=now(),
        parents=[],
        n_samples=0,
        n_rows_dropped=0,
        n_values_filled=0,
        columns=list(roles.selected.features),
        label_columns=list(roles.selected.labels),
        unnamed_width=roles.unnamed_width,
        variance_threshold=DEFAULT_THRESHOLD,
        scaling="standard",
        whiten=False,
        missing="error",
        na_values=[],
        warnings=scan.notices,
    )
    return scan, with_options(defaults, options)


def with_options(facts: Facts, options: FitOptions) -> Facts:
    """The facts, with each option that was given in place of the inherited one."""
    given: dict[str, Any] = options.model_dump(
        include={"scaling", "whiten", "missing", "description"}, exclude_none=True
    )
    if options.n_components or options.variance_threshold or options.selection:
        given |= options.model_dump(include={"variance_threshold", "selection"})
        given["requested_components"] = options.n_components
    given["na_values"] = list(dict.fromkeys([*facts.na_values, *(options.na_values or ())]))
    return facts.model_copy(update=given)


def fit_rows(read: Callable[[Pass], Totals], facts: Facts, limits: Limits) -> Fitted:
    """Fit to whatever `read` passes over: one pass as a rule, another to fill gaps, another for tiny eigenvalues."""
    how = Pass(facts.missing)
    found = read(how)
    if facts.missing == "mean" and found.gaps.rows:
        if blank := np.array(facts.columns)[found.gaps.by_column == found.rows].tolist():
            detail = (
                f"Every value of {listing(blank)} is missing, so there is no mean to fill in. Send feature_columns."
            )
            raise InvalidInput("missing_value", detail)
        how = replace(how, fill=np.asarray(found.means))
        found = read(how)
    if found.gaps.rows and (not found.summary or found.summary.count < 2):
        raise InvalidInput(
            "too_few_rows",
            f"Fewer than 2 rows have no missing value. Most gaps: {found.gaps.worst(facts.columns)}. Leave those "
            "columns out with feature_columns, or send missing=mean.",
        )
    if not found.summary:
        raise no_rows()

    def rescan(centre: Vector, rotation: Matrix) -> Summary:
        summary = read(replace(how, rotation=(centre, rotation))).summary
        assert summary
        return summary

    return fit_summary(found.summary, with_gaps(facts, found, "the column's mean"), limits, rescan)


def with_gaps(facts: Facts, found: Totals, fill_source: str) -> Facts:
    update: dict[str, Any]
    if facts.missing == "mean":
        update = {"n_values_filled": facts.n_values_filled + found.gaps.cells}
        notices = found.gaps.filled(facts.columns, fill_source)
    else:
        update = {"n_rows_dropped": facts.n_rows_dropped + found.gaps.rows}
        notices = found.gaps.dropped(facts.columns)
    return facts.model_copy(update=update | {"warnings": [*facts.warnings, *notices]})


def fit_summary(
    summary: Summary, facts: Facts, limits: Limits, rescan: Callable[[Vector, Matrix], Summary] | None = None
) -> Fitted:
    check_shape(summary.count, summary.width, limits)
    with np.errstate(over="ignore", invalid="ignore"):
        fit = core.fit(summary, facts.recipe, rescan)
    update = {"id": new_id("m"), "created_at": now(), "n_samples": summary.count}
    update["warnings"] = [*facts.warnings, *_caveats(fit, facts.columns)]
    return Fitted(Model(facts.model_copy(update=update), fit.pca), summary)


def keep(service: Service, fitted: Fitted) -> Model:
    summary = fitted.summary.rotated()
    check_cancelled()
    service.models.add(fitted.model, summary)
    return fitted.model


def _caveats(fit: core.Fit, columns: list[str]) -> list[Notice]:
    notices = []
    if constant := [columns[index] for index in np.flatnonzero(~fit.pca.varies)]:
        notices.append(Notice("constant_columns", f"Constant, so left unscaled and of no weight: {listing(constant)}."))
    if fit.doubtful:
        message = (
            "The smallest kept eigenvalues are under 1e-7 of the first, and without the rows they may have lost digits."
        )
        notices.append(Notice("tiny_eigenvalues", f"{message} For full accuracy, fit all the rows at once."))
    return notices
