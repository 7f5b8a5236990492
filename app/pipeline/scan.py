"""One pass over a table: each block is read and worked on by a thread, and the results come back in order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from app.cancellation import check_cancelled
from app.errors import BadCells, InvalidInput, Notice, Place, Remedy, RowError, clip, quote
from app.pipeline.threads import Workers
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table

T = TypeVar("T")


@dataclass(frozen=True)
class Scan:
    """An open table, and the columns to read from it."""

    table: Table
    selected: ColumnSelection
    context: ReadContext
    notices: list[Notice]
    section: Section | None = None
    may_be_empty: bool = False
    constants: dict[str, str | None] = field(default_factory=dict)  # more labels, the same in every row

    def map(self, work: Callable[[Block], T], workers: Workers | None) -> Iterator[T]:
        """`work` done on each block that has rows; on this thread alone if there are no workers."""
        reads = self.table.blocks(self.selected.for_reader, self.section)
        tasks = (partial(self._work_on, read, work) for read in reads)
        first_row, done = self.section.first_row if self.section else 0, 0
        try:
            for rows, results in workers.in_order(tasks) if workers else (task() for task in tasks):
                yield from results
                done += rows
        except RowError as error:
            error = self.table.explain(error.after(None if first_row is None else first_row + done))
            raise error.changed(remedies=list(filter(self._may_apply, error.remedies))) from None
        if not done and not self.may_be_empty:
            raise no_rows()

    def selecting(self, **changes: Any) -> "Scan":
        return replace(self, selected=replace(self.selected, **changes))

    def _may_apply(self, remedy: Remedy) -> bool:
        """A reader cannot know that the columns' roles were settled, by the request or by a model."""
        settled = {"label_columns": self.context.expected, "categorical_columns": self.context.for_model}
        return not any(settled.get(name) for name, _ in remedy.options)

    def _work_on(self, read: Callable[[], Block], work: Callable[[Block], T]) -> tuple[int, list[T]]:
        check_cancelled()
        with np.errstate(all="ignore"):  # an overflow is found in the result, where its row is known
            block = read()
            if not (count := block.values.shape[0]):
                return 0, []
            block.labels.update({name: [value] * count for name, value in self.constants.items()})
            block = block if self.table.has_lines else replace(block, has_nulls=True)
            if names := self.selected.supplementary:
                values, others = np.hsplit(block.values, [-len(names)])
                block = replace(
                    block, values=values, supplementary=dict(zip(names, others.T.astype(np.float64), strict=True))
                )
            try:
                return count, [work(block)]
            except BadCells as bad:
                raise self._located(bad, block) from None

    def _located(self, bad: BadCells, block: Block) -> RowError:
        columns, vector = self.selected.labels | dict(self.selected.for_reader.value_columns), self.selected.vector

        def locate(row: int, name: str) -> Place:
            index = columns.get(name, vector.index if vector else 0)  # a model's vector may go by another name here
            if name in block.labels and self.table.columns[index].is_label:  # it stands apart from the rows
                return Place(row + 1, column=clip(name), value=clip(block.labels[name][row] or "null"))
            return block.locate(row, name, index)

        places = [locate(*cell) for cell in bad.cells]
        column, value = quote(clip(bad.cells[0][1])), quote(places[0].value or "")
        complaint, concerned = bad.complaint.format(column=column, value=value), [name for _, name in bad.cells]
        return RowError(bad.code, places, complaint, columns=concerned, remedies=bad.remedies)


def nowhere(row: int, name: str, column: int) -> Place:
    return Place()


def no_rows() -> InvalidInput:
    return InvalidInput("no_rows", "The table has no rows. It needs at least one, below the header.")
