"""The passes that settle a fit's encoder before its rows are summarised: for levels, gaps and outliers."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from app.core.imputation import fit_imputer, sample_size
from app.core.outliers import fit_screen
from app.errors import BadCells, InvalidInput, Notice, TooLarge, counted, listing, quote, remedy
from app.model.encoder import Encoder
from app.model.levels import Levels, differing_in_case, joined
from app.model.model import Draft
from app.model.spec import MISSING_REMEDIES
from app.pipeline.dataset import Dataset
from app.pipeline.sample import draw_sample
from app.pipeline.summarise import Summariser, Totals
from app.settings import Limits
from app.tables.table import Block

_TOLERATED_GROWTH = 4  # of a block by its indicators, before blocks are made smaller
_MANY_GAPS = 0.05  # the share of cells from which filling with the mean visibly flattens the eigenvalues


def training_encoder(draft: Draft) -> Encoder:
    return replace(draft.encoder, for_fit=True, weight_column=draft.spec.weight_column)


def with_levels(dataset: Dataset, draft: Draft, limits: Limits) -> tuple[Dataset, Draft]:
    """The draft with the rows' levels added to its own, and the rows in blocks that leave room for the indicators."""
    if not draft.encoder.all_levels:
        return dataset, draft
    work = partial(_levels_in, training_encoder(draft), limits)
    return _widened(
        dataset, draft, dataset.reduce(work, partial(_all_levels, draft.encoder.all_levels, limits)), limits
    )


def with_first_levels(dataset: Dataset, draft: Draft, limits: Limits) -> tuple[Dataset, Draft] | None:
    """As `with_levels`, but going by the first block alone, which as a rule shows them all."""
    if not draft.encoder.all_levels:
        return None
    dataset, block = dataset.peek()
    try:
        levels = block and _levels_in(training_encoder(draft), limits, block)
    except BadCells:  # the full pass says where they are
        return None
    return _widened(dataset, draft, levels, limits) if levels and all(levels.values()) else None


def _widened(dataset: Dataset, draft: Draft, levels: Levels, limits: Limits) -> tuple[Dataset, Draft]:
    draft = adding_levels(draft, levels, limits)
    growth = draft.encoder.growth
    return dataset.selecting(growth=growth) if growth > _TOLERATED_GROWTH else dataset, draft


def adding_levels(draft: Draft, levels: Levels, limits: Limits) -> Draft:
    encoder = draft.encoder.with_levels(_all_levels(draft.encoder.all_levels, limits, [levels]))
    if draft.spec.match_case is None:
        for name, spellings in differing_in_case(draft.encoder.all_levels, encoder.all_levels):
            detail = f"{quote(name)} has levels that differ only in case: {listing(spellings)}."
            remedies = [remedy("Count them as one", match_case=False), remedy("Keep them apart", match_case=True)]
            raise InvalidInput(
                "ambiguous_levels", detail, columns=[name], remedies=remedies[bool(draft.record.parents) :]
            )
    limits.check("max_columns", len(encoder.columns), "The number of columns and levels", "Use fewer categories")
    if empty := [name for name, levels in encoder.all_levels.items() if not levels]:
        detail = f"No row that is kept has a value in {listing(empty)}. Leave it out of categorical_columns."
        raise InvalidInput("missing_value", detail, columns=empty)
    names = [*encoder.columns, *draft.spec.label_columns]
    if len(set(names)) < len(names):
        detail = "A level's indicator, named column=level, would have the name of another column. Rename that column."
        raise InvalidInput("repeated_name", detail)
    return replace(draft, encoder=encoder)


def summarise_rows(dataset: Dataset, draft: Draft, summariser: Summariser) -> tuple[Totals, Summariser]:
    """The rows' totals, and what gave them. Without gaps to fill or outliers to drop, it takes one pass."""
    encoder, totals = summariser.encoder, None
    if encoder.missing in ("mean", "estimate") or draft.spec.outliers == "drop":
        dataset = dataset.for_many_passes()
    size = sample_size(len(encoder.columns))
    if encoder.missing == "mean":
        if (first := summariser.run(dataset)).gaps.rows:
            encoder = replace(encoder, fill=np.asarray(first.means))
        else:
            totals = first
    elif encoder.missing == "estimate" and (sample := draw_sample(dataset, encoder, size)):
        weights, mean = sample.weights if encoder.weight_column else None, None
        if np.isnan(sample.rows).all(axis=0).any():  # a column's values are too rare to be in the sample
            mean = np.asarray(replace(summariser, encoder=replace(encoder, missing="mean")).run(dataset).means)
        encoder = replace(encoder, fill=fit_imputer(sample.rows, weights, n_rows=sample.total, mean=mean))
    summariser = replace(summariser, encoder=encoder)
    if draft.spec.outliers == "drop":
        if not encoder.numeric:
            detail = "outliers=drop screens columns of numbers, and categorical_columns leaves none."
            raise InvalidInput("conflicting_options", detail, remedies=[remedy("Keep every row", outliers="keep")])
        if sample := draw_sample(dataset, encoder, size):
            summariser, totals = replace(summariser, screen=fit_screen(sample.rows[:, : len(encoder.numeric)])), None
    return totals or summariser.run(dataset), summariser


def with_totals(draft: Draft, totals: Totals, mean: str = "the column's mean") -> Draft:
    """The draft with the counts and the warnings of the rows that were dropped, and of the gaps that were filled."""
    record, gaps, names = draft.record, totals.gaps, draft.encoder.needed
    dropped, filled = gaps.outcome(draft.encoder)
    dropped += totals.weightless + totals.untargeted + totals.outliers
    notices = gaps.notices(training_encoder(draft), "Dropped", mean)
    if draft.spec.missing == "mean" and filled >= _MANY_GAPS * totals.rows * len(names) and len(names) > 1:
        message = (
            f"{filled / totals.rows / len(names):.0%} of the cells were filled with a mean, which weakens the "
            "correlations, so the first components' shares of the variance are understated."
        )
        notices.append(Notice("shares_understated", message, gaps.columns(names), [MISSING_REMEDIES["estimate"]]))
    if totals.weightless:
        notices.append(Notice("rows_dropped", f"Dropped {counted(totals.weightless, 'row')} with no weight."))
    if totals.untargeted:
        message = f"Dropped {counted(totals.untargeted, 'row')} with no value in the target_column."
        notices.append(Notice("rows_dropped", message, [draft.spec.target_column or ""]))
    if totals.outliers:
        first = ", ".join(f"{row}" for row in totals.first_outliers)
        message = f"Dropped {counted(totals.outliers, 'row')} far from the rest, starting with row {first}."
        notices.append(Notice("outliers_dropped", message))
    counts = {"n_rows_dropped": record.n_rows_dropped + dropped, "n_values_filled": record.n_values_filled + filled}
    return replace(draft, record=record.changed(**counts).warned(*notices))


def _levels_in(encoder: Encoder, limits: Limits, block: Block) -> Levels:
    return _checked(encoder.levels_in(block), limits)


def _all_levels(known: Levels, limits: Limits, found: Iterable[Levels]) -> Levels:
    for levels in found:
        known = _checked(joined(known, levels), limits)
    return known


def _checked(levels: Levels, limits: Limits) -> Levels:
    for name, values in levels.items():
        advice = "Group its rarer levels, leave it out of categorical_columns"
        try:
            limits.check("max_levels", len(values), f"The number of levels in {quote(name)}", advice)
        except TooLarge as error:
            raise error.changed(columns=[name]) from None
    return levels
