"""A long table, which has a line for each cell, as the wide table that it stands for."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from app import memory
from app.cancellation import check_cancelled
from app.core.arrays import Matrix
from app.errors import InvalidInput, Notice, RowError, counted, listing, quote, remedy
from app.model.levels import Coded
from app.tables.names import Names
from app.tables.readers.sparse import SparseTable
from app.tables.table import Block, Column, ColumnSelection, ReadContext, Table

_OPTIONS = "pivot_index", "pivot_columns", "pivot_values"
_FILL_ZERO = remedy("Count an absent cell as 0", pivot_fill=0)
_LINE_BYTES, _NAME_BYTES = 48, 200  # held for a line while it is sorted into its row, and for a row's or column's name


class Pivot:
    """Gathers the lines of one or more long tables. Rows and columns are numbered in order of first appearance."""

    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._rows: dict[str | None, int] = {}
        self._columns: dict[str | None, int] = {name: n for n, name in enumerate(context.expected) if context.for_model}
        self._typed_rows: list[Any] = []  # unless the names are codes into a dictionary, which stay text
        self._lines: list[tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]] = []
        self._count = 0
        self._notices: list[Notice] = []

    def add(self, open_table: Callable[[ReadContext], Table]) -> None:
        wanted = {option: getattr(self._context.options, option) for option in _OPTIONS}
        context = replace(self._context, expected=list(wanted.values()), for_model=False, every_row=False)
        table = open_table(context.changed(exact_labels=None, pivot_index=None))
        names = Names(table.columns)
        rows, columns, values = (names.require([name], option) for option, name in wanted.items())
        if len(rows | columns | values) < len(_OPTIONS):
            raise InvalidInput("conflicting_options", f"{', '.join(_OPTIONS)} must name three different columns.")
        if not self._count:
            [(name, place)] = rows.items()
            self._index = replace(table.columns[place], name=name, kind="text", is_label=True, is_carried=True)
            self._value = table.columns[next(iter(values.values()))]
            self._long = table
        self._notices += table.notices
        selected = ColumnSelection(values, rows | columns, exact_labels=True, coded_labels=True)
        before = self._count
        try:
            for block in _read_ahead(table.blocks(selected)):
                self._add_block(block, selected)
        except RowError as error:
            raise table.explain(error.after(self._count - before)) from None

    def table(self) -> Table:
        if not self._count:
            raise InvalidInput("no_rows", "The table has no rows.")
        rows, columns, values = map(np.concatenate, zip(*self._lines, strict=True))
        self._lines.clear()
        matrix = scipy.sparse.csr_array((values, (rows, columns)), (len(self._rows), len(self._columns)))
        if matrix.nnz < len(values):
            raise self._repeated_cell(rows, columns)
        if (absent := np.isnan(values) | np.isin(values, self._context.markers.numbers)).any():
            matrix = scipy.sparse.csr_array((values[~absent], (rows[~absent], columns[~absent])), matrix.shape)
        wide = partial(Column, kind="number", is_feature=True, guess=self._value.guess, percent=self._value.percent)
        described = [*map(wide, self._columns), self._index]
        table = _WideTable(matrix, described, list(self._rows), self._typed_rows, self._context)
        table.notices, table.sheet, table.sheets = self._notices, self._long.sheet, self._long.sheets
        if self._context.for_model and (unknown := list(map(str, self._columns))[len(self._context.expected) :]):
            message = f"Left out {counted(len(unknown), 'column')} that the model lacks: {listing(unknown)}."
            table.notices = [*table.notices, Notice("unknown_columns", message, unknown)]
        return table

    def _add_block(self, block: Block, selected: ColumnSelection) -> None:
        known, (index, _) = len(self._rows), selected.labels
        rows, columns = map(_numbered, block.labels.values(), (self._rows, self._columns))
        for (name, place), numbers, cells in zip(
            selected.labels.items(), (self._rows, self._columns), block.labels.values(), strict=True
        ):
            if None in numbers or "" in numbers:
                row = next(row for row in range(len(cells)) if not cells[row])
                complaint = f"has no value in {quote(name)}, so its cell has no place in the pivot"
                raise RowError("missing_value", [block.locate(row, name, place)], complaint)
        if self._index.arrow_type and (typed := block.typed_labels.get(index)) is not None:
            firsts = np.flatnonzero(np.diff(np.maximum.accumulate(np.append(known - 1, rows))))
            self._typed_rows += [] if hasattr(typed, "dictionary") else [typed[row] for row in firsts.tolist()]
        self._lines.append((rows, columns, block.values[:, 0].astype(np.float64)))
        self._count += len(rows)
        limits, names = self._context.limits, len(self._rows) + len(self._columns)
        what = f"A pivot of {self._count:,} or more lines and {len(self._columns):,} columns"
        limits.check("max_columns", len(self._columns), what, "Leave out the rarest columns")
        limits.check("max_cells", self._count, what)
        memory.reserve(_LINE_BYTES * self._count + _NAME_BYTES * names, what)

    def _repeated_cell(self, rows: NDArray[np.int32], columns: NDArray[np.int32]) -> InvalidInput:
        cells = rows.astype(np.int64) * len(self._columns) + columns
        is_repeat = np.ones(len(cells), bool)
        is_repeat[np.unique(cells, return_index=True)[1]] = False
        second = int(is_repeat.argmax())
        first = int((cells == cells[second]).argmax())
        row, column = str(list(self._rows)[rows[second]]), str(list(self._columns)[columns[second]])
        detail = (
            f"Rows {first + 1} and {second + 1} both give the cell of {quote(row)} and {quote(column)}. "
            f"Keep one line for each cell: there are {int(is_repeat.sum()):,} too many."
        )
        return InvalidInput("repeated_cell", detail, columns=[column])


class _WideTable(SparseTable):
    def __init__(
        self, matrix: Any, columns: list[Column], names: list[Any], typed_names: list[Any], context: ReadContext
    ) -> None:
        super().__init__(matrix, context.limits, columns, [names])
        self._names, self._fill = names, context.options.pivot_fill
        self.is_sparse = self.is_sparse and self._fill == 0
        self.to_stay_sparse = [_FILL_ZERO] if self._fill is None else []
        if len(typed_names) == len(names):
            self.typed_labels = {len(columns) - 1: typed_names}
        else:
            columns[-1] = replace(columns[-1], arrow_type=None)

    def filled_out(self, start: int, stop: int) -> Matrix:
        entries = self.matrix[start:stop].tocoo()
        rows = np.full(entries.shape, np.nan if self._fill is None else self._fill)
        rows[entries.row, entries.col] = entries.data
        return rows

    def explain(self, error: RowError) -> RowError:
        """The file's lines are not the pivot's rows, so a row is named."""
        remedies = error.remedies
        if error.code == "missing_value" and self._fill is None:
            is_mostly_absent = 2 * self.matrix.nnz < np.prod(self.matrix.shape)
            remedies = [_FILL_ZERO, *remedies] if is_mostly_absent else [*remedies, _FILL_ZERO]
        complaint = f"of the pivot, {quote(self._names[(error.places[0].row or 1) - 1])}, {error.complaint}"
        return RowError(error.code, error.places, complaint, columns=error.columns, remedies=remedies)


def _read_ahead(reads: Iterable[Callable[[], Block]]) -> Iterator[Block]:
    """The blocks in order, two being parsed at a time. A table is opened before it has the service's threads."""
    with ThreadPoolExecutor(2) as pool:
        running: deque[Future[Block]] = deque()
        for read in reads:
            check_cancelled()
            running.append(pool.submit(copy_context().run, read))
            if len(running) > 2:
                yield running.popleft().result()
        yield from map(Future.result, running)


def _numbered(cells: Sequence[str | None], numbers: dict[str | None, int]) -> NDArray[np.int32]:
    """Each cell's number. A cell that `numbers` lacks gets the next."""
    if not isinstance(cells, Coded):
        return np.fromiter((numbers.setdefault(cell, len(numbers)) for cell in cells), np.int32, len(cells))
    firsts = np.full(len(cells.distinct), len(cells))
    np.minimum.at(firsts, cells.places, np.arange(len(cells)))
    used = np.argsort(firsts)[: np.count_nonzero(firsts < len(cells))]
    lookup = np.zeros(len(firsts), np.int32)
    lookup[used] = _numbered([cells.distinct[place] for place in used.tolist()], numbers)
    return lookup[cells.places]
