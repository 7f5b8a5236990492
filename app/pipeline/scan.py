"""One pass over a table: each block is read and worked on by a thread, and the results come back in order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from app.cancellation import check_cancelled
from app.errors import InvalidInput, Notice, RowError
from app.model.markers import Markers
from app.model.model import Facts
from app.pipeline.threads import Workers
from app.service.options import ApplyOptions, FitTableOptions
from app.settings import Limits
from app.tables.matching import Schema, match_features
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table

T = TypeVar("T")

Opener = Callable[[ReadContext], Table]


@dataclass(frozen=True)
class Scan:
    """An open table, and the columns to read from it."""

    table: Table
    selected: ColumnSelection
    context: ReadContext
    notices: list[Notice]
    section: Section | None = None

    def map(self, work: Callable[[Block], T], workers: Workers | None) -> Iterator[T]:
        """`work` done on each block that has rows; on this thread alone if there are no workers."""
        tasks = (partial(_work_on, read, work) for read in self.table.blocks(self.selected, self.section))
        first_row, done = self.section.first_row if self.section else 0, 0
        try:
            for rows, results in workers.in_order(tasks) if workers else (task() for task in tasks):
                yield from results
                done += rows
        except RowError as error:
            raise error.after(None if first_row is None else first_row + done) from None
        if not done and not self.section:
            raise no_rows()

    def features_only(self) -> "Scan":
        return replace(self, selected=replace(self.selected, labels={}))


def scan_for_model(
    open_table: Opener,
    facts: Facts,
    options: ApplyOptions | FitTableOptions,
    limits: Limits,
    *,
    every_row: bool = True,
) -> Scan:
    """Open a table and find a model's columns in it."""
    markers = Markers([*facts.na_values, *(options.na_values or ())])
    context = ReadContext(options, limits, markers, facts.columns, for_model=True, every_row=every_row)
    table = open_table(context)
    schema = Schema(facts.columns, facts.label_columns, facts.unnamed_width)
    selected, notices = match_features(table.columns, schema, options.label_columns)
    return Scan(table, selected, context, [*table.notices, *notices])


def no_rows() -> InvalidInput:
    return InvalidInput("no_rows", "The table has no rows. Send at least one, below the header.")


def _work_on(read: Callable[[], Block], work: Callable[[Block], T]) -> tuple[int, list[T]]:
    check_cancelled()
    with np.errstate(all="ignore"):  # an overflow is found in the result, where its row is known
        block = read()
        return len(block.values), [work(block)] if len(block.values) else []
