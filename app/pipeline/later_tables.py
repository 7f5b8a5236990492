"""Reading a later table as the fitted one was read, or saying what differs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise

import numpy as np

from app.errors import InvalidInput, Notice, Remedy, ServiceError, listing, quote, remedy
from app.model.model import Draft, Model
from app.model.spec import FitOptions
from app.pipeline.checks.review import Cut, refuse_doubts, rows_of
from app.pipeline.scan import Scan
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table, Wrapper

_MOST_SHEETS_TRIED = 12
_MOST_CELLS_FLIPPED = 10_000_000
_SCORED = Notice("total_row", "A row of totals or other statistics has scores, but is not drawn and raises no alarm.")


def percent_columns(scan: Scan) -> list[str]:
    return [name for name, index in scan.selected.features.items() if scan.table.columns[index].percent]


def as_fitted(
    open_table: Callable[[ReadContext], Table], match: Callable[[Table], Scan], context: ReadContext, model: Draft
) -> Scan:
    """`match` finds the model's columns in a table."""
    table = open_table(context)
    try:
        scan = match(table)
    except InvalidInput as error:
        if error.code not in ("missing_column", "wrong_column_count"):
            raise
        cures = []
        for cure, other in _other_readings(table, context, len(model.encoder.read)):
            with suppress(ServiceError):
                match(open_table(other))
                cures.append(cure)
        raise error.changed(remedies=[*cures, *error.remedies]) from None
    refuse_doubts(scan.notices, model)
    _check_percentages(scan, model)
    if context.every_row and model.spec.checks != "warn" and any(notice.code == "total_row" for notice in scan.notices):
        notices = [_SCORED if notice.code == "total_row" else notice for notice in scan.notices]
        scan = replace(scan, table=_EndingInTotal(table), notices=notices)
    if model.record.summary_rows and not isinstance(context.options, FitOptions):
        cut = Cut(context.markers.numbers, hashes=model.record.summary_rows)
        return replace(scan, table=_WithoutTotals(scan, cut))
    return scan


def _other_readings(table: Table, context: ReadContext, width: int) -> Iterator[tuple[Remedy, ReadContext]]:
    for name in [name for name in table.sheets if name != table.sheet][:_MOST_SHEETS_TRIED]:
        yield remedy(f"Read the sheet {quote(name)}", sheet=name), context.changed(sheet=name)
    if not context.options.transpose:  # a long table is not flipped just to find that it is no use
        most = {"max_columns": min(2 * width + 1000, context.limits.max_columns), "max_cells": _MOST_CELLS_FLIPPED}
        flipped = replace(context.changed(transpose=True), limits=context.limits.model_copy(update=most))
        yield remedy("Read each row as a variable", transpose=True), flipped


def _check_percentages(scan: Scan, model: Draft) -> None:
    """34% is 34 in text, but a workbook, and many a program, holds it as 0.34. Only the sizes tell those from 34."""
    fitted, here = model.record.percent_columns, percent_columns(scan)
    if not (differing := {*here} ^ {*(fitted or ())} & {*scan.selected.features}):
        return
    names = [name for name in scan.selected.features if name in differing]
    first = next(scan.selecting(labels={}).map(lambda block: block.values, workers=None))
    places = [list(scan.selected.features).index(name) for name in names]
    size = np.sqrt(np.mean(np.nan_to_num(first[:, places]) ** 2, axis=0))
    is_percent = [name in here for name in names]
    usual = np.where(is_percent, 0.0, np.inf)  # without the model's sizes, any doubt refuses
    encoder = model.encoder
    if isinstance(model, Model) and not encoder.preprocessing.steps and encoder.numeric == encoder.read:
        usual = np.hypot(*model.mean_and_std)[[model.columns.index(name) for name in names]]
    elif fitted is None:
        return
    is_judged = bool(scan.table.sheet) or len(first) >= 5
    is_too_large = (size > 20 * usual) | ((usual <= 1) & (fitted is not None))
    is_too_small = is_judged & (size > 0) & (size < usual / 20) & (size < 3)
    is_other = np.where(is_percent, is_too_large, is_too_small)
    if wrong := [name for name, is_wrong in zip(names, is_other, strict=True) if is_wrong]:
        ways = "like 34%", "as fractions, like 0.34"
        written, trained = ways if wrong[0] in here else ways[::-1]
        detail = f"The percentages in {listing(wrong)} are written {written}, but the model was fitted on them "
        detail += f"{trained}. Write them as the fitted table did."
        raise InvalidInput("percent_mismatch", detail, columns=wrong)


class _EndingInTotal(Wrapper):
    """A table whose last row is labelled Total, with that row marked as the blank ones are."""

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        reads = chain(self.inner.blocks(selected, section), [None])
        return (read if later or section else partial(self._marked, read) for read, later in pairwise(reads) if read)

    def _marked(self, read: Callable[[], Block]) -> Block:
        block = read()
        bare = np.zeros(len(block.values), bool) if block.bare is None else block.bare.copy()
        bare[np.flatnonzero(~bare)[-1:]] = True
        return replace(block, bare=bare)


class _WithoutTotals(Wrapper):
    """The fitted table without the rows that the fit left out; or, where every row gets a result, with a warning."""

    def __init__(self, scan: Scan, cut: Cut) -> None:
        super().__init__(scan.table)
        self._scan, self._cut = scan, cut
        self.row_count = self.row_count if scan.context.every_row else None

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        return (partial(self._block, read) for read in self.inner.blocks(selected, section))

    def _block(self, read: Callable[[], Block]) -> Block:
        block = read()
        if (kept := self._cut.kept(block.values[:, : self._scan.selected.width])) is None:
            return block
        if not self._scan.context.every_row:
            return rows_of(block, kept)
        if _SCORED not in self._scan.notices:
            self._scan.notices.append(_SCORED)
        return replace(block, bare=~kept if block.bare is None else block.bare | ~kept)  # a total may lack a cell
