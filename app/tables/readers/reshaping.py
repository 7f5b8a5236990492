"""Tables that are made from other tables: flipped, pivoted, or joined with a sample sheet."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app import memory
from app.cancellation import check_cancelled
from app.core.arrays import Matrix
from app.errors import MAX_PLACES, InvalidInput, Notice, Place, RowError, ServiceError, clip, counted, listing, quote
from app.model.levels import Coded
from app.tables.names import Names
from app.tables.options import ReadOptions
from app.tables.readers.matrix import FILL_ZERO, MatrixTable, SparseTable
from app.tables.table import Block, Column, ColumnSelection, ReadContext, Section, Table, Wrapper, taken

InOrder = Callable[[Iterator[Callable[[], Block]]], Iterator[Block]]  # reads blocks, perhaps on several threads
in_turn: InOrder = partial(map, operator.call)

_PIVOT_OPTIONS = "pivot_index", "pivot_columns", "pivot_values"
_LINE_BYTES, _NAME_BYTES = 48, 200  # held for a line while it is sorted into its row, and for a row's or column's name
_KEY = "\0row name"  # which no column is called
_SHEET_OPTIONS = ReadOptions(header=True)
_CELL_BYTES = 80


def flipped(table: Table, context: ReadContext) -> Table:
    """A typed table with its rows as columns. Its first label column names them, and its own names become `index`."""
    old = Names(table.columns)
    marked = [index for index, column in enumerate(table.columns) if column.is_label or index in old.saved_indexes]
    texts = [index for index, column in enumerate(table.columns) if column.kind in ("text", "vector")]
    labels = list(dict.fromkeys([0, *marked, *texts] if 0 in texts else [*marked, *texts]))
    features = old.require([name for index, name in enumerate(old.all) if index not in labels], "The table")
    if not (width := len(features)):
        raise InvalidInput("no_rows", "The table has only labels, so once flipped it has no rows.")

    def check_rows(rows: int) -> None:
        context.limits.check("max_cells", rows * width, "A table to transpose")
        context.limits.check("max_columns", rows, "The number of rows to transpose")
        memory.reserve(16 * rows * width, "A table to transpose")

    check_rows(table.row_count or 0)
    values, names = _read_whole(table, ColumnSelection(features, {"name": labels[0]} if labels else {}), check_rows)
    columns = [Column(name or None, "number") for name in (names[0] if names else [None] * len(values))]
    index = [] if old.unnamed else [list(features)]
    columns += [Column("index", "text", is_label=True) for _ in index]
    result = MatrixTable(columns, width, values.T.__getitem__, index)
    result.notices = table.notices
    if annotations := [old.all[place] for place in labels[1:] if place not in old.saved_indexes]:
        message = f"Left out {listing(annotations)} before flipping the table, as annotations: they hold text."
        result.notices = [*table.notices, Notice("annotation_columns", message, annotations)]
    return result


def _read_whole(
    table: Table, selected: ColumnSelection, check_rows: Callable[[int], None]
) -> tuple[Matrix, list[list[str | None]]]:
    """All the values, and the cells of each label. `check_rows` may refuse the number of rows so far."""
    parts: list[Matrix] = [np.empty((0, selected.width), np.float32)]
    labels: list[list[str | None]] = [[] for _ in selected.labels]
    count = 0
    try:
        for read in table.blocks(selected):
            check_cancelled()
            block = read()
            parts.append(block.values)
            for name, cells in zip(selected.labels, labels, strict=True):
                cells += block.labels[name]
            check_rows(count := count + len(block.values))
    except RowError as error:
        raise error.after(count) from None
    return np.concatenate(parts), labels


class Pivot:
    """Gathers long tables, which have a line for each cell. Rows and columns come in order of first appearance."""

    def __init__(self, context: ReadContext, in_order: InOrder = in_turn) -> None:
        self._context, self._in_order = context, in_order
        self._rows: dict[str | None, int] = {}
        self._columns: dict[str | None, int] = {name: n for n, name in enumerate(context.expected) if context.for_model}
        self._typed_rows: Any = []  # the rows' names in their own type, or None once they can only be text
        self._lines: list[tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]] = []
        self._count = 0
        self._notices: list[Notice] = []

    def add(self, open_table: Callable[[ReadContext], Table]) -> None:
        wanted = {option: getattr(self._context.options, option) for option in _PIVOT_OPTIONS}
        context = replace(self._context, expected=list(wanted.values()), for_model=False, every_row=False)
        table = open_table(context.changed(exact_labels=None, pivot_index=None))
        names = Names(table.columns)
        rows, columns, values = (names.require([name], option) for option, name in wanted.items())
        if len(rows | columns | values) < len(wanted):
            raise InvalidInput("conflicting_options", f"{', '.join(wanted)} must name three different columns.")
        [(name, place)] = rows.items()
        if not self._count:
            self._index = replace(table.columns[place], name=name, kind="text", is_label=True, is_carried=True)
            self._value = table.columns[next(iter(values.values()))]
            self._long = table
        if str(table.columns[place].arrow_type) != str(self._index.arrow_type):  # a Field cannot be compared with None
            self._typed_rows = None
        self._notices += table.notices
        selected = ColumnSelection(values, rows | columns, exact_labels=True, coded_labels=True)
        before = self._count
        try:
            for block in self._in_order(table.blocks(selected)):
                check_cancelled()
                self._add_block(block, selected)
        except RowError as error:
            raise table.explain(error.after(self._count - before)) from None

    def table(self) -> Table:
        from scipy.sparse import csr_array  # slow to load

        if not self._count:
            raise InvalidInput("no_rows", "The table has no rows.")
        rows, columns, values = map(np.concatenate, zip(*self._lines, strict=True))
        self._lines.clear()
        matrix = csr_array((values, (rows, columns)), (len(self._rows), len(self._columns)))
        if matrix.nnz < len(values):
            raise self._repeated_cell(rows, columns)
        if (absent := np.isnan(values) | np.isin(values, self._context.markers.numbers)).any():
            matrix = csr_array((values[~absent], (rows[~absent], columns[~absent])), matrix.shape)
        wide = partial(Column, kind="number", is_feature=True, guess=self._value.guess, percent=self._value.percent)
        index = self._index if self._typed_rows else replace(self._index, arrow_type=None)
        fill = np.nan if self._context.options.pivot_fill is None else self._context.options.pivot_fill
        table = _WideTable(matrix, self._context.limits, [*map(wide, self._columns), index], [list(self._rows)], fill)
        table.typed_labels = {len(self._columns): self._typed_rows} if self._typed_rows else {}
        table.notices, table.sheet, table.sheets = self._notices, self._long.sheet, self._long.sheets
        if self._context.for_model and (unknown := list(map(str, self._columns))[len(self._context.expected) :]):
            message = f"Left out {counted(len(unknown), 'column')} that the model lacks: {listing(unknown)}."
            table.notices = [*table.notices, Notice("unknown_columns", message, unknown)]
        return table

    def _add_block(self, block: Block, selected: ColumnSelection) -> None:
        known, (index, _) = len(self._rows), selected.labels
        rows, columns = map(_numbered, block.labels.values(), (self._rows, self._columns))
        for (name, place), numbers in zip(selected.labels.items(), (self._rows, self._columns), strict=True):
            if None in numbers or "" in numbers:
                row = next(row for row, cell in enumerate(block.labels[name]) if not cell)
                complaint = f"has no value in {quote(name)}, so its cell has no place in the pivot"
                raise RowError("missing_value", [block.locate(row, name, place)], complaint)
        if (kind := self._index.arrow_type) and self._typed_rows is not None:
            from app.tables.arrow_writers import joined  # pyarrow is slow to load

            firsts = np.flatnonzero(np.diff(np.maximum.accumulate(np.append(known - 1, rows))))
            self._typed_rows = joined(kind, self._typed_rows, taken(block.typed_labels[index], firsts))
        self._lines.append((rows, columns, block.values[:, 0].astype(np.float64)))
        self._count += len(rows)
        limits, names = self._context.limits, len(self._rows) + len(self._columns)
        what = f"A pivot of {self._count:,} or more lines and {len(self._columns):,} columns"
        limits.check("max_columns", len(self._columns), what, "Leave out the rarest columns")
        limits.check("max_cells", self._count, what)
        memory.reserve(_LINE_BYTES * self._count + _NAME_BYTES * names, what)

    def _repeated_cell(self, rows: NDArray[np.int32], columns: NDArray[np.int32]) -> InvalidInput:
        cells = rows.astype(np.int64) * len(self._columns) + columns
        repeats = np.delete(np.arange(len(cells)), np.unique(cells, return_index=True)[1])
        first, second = np.flatnonzero(cells == cells[repeats[0]])[:2]
        row, column = str(list(self._rows)[rows[second]]), str(list(self._columns)[columns[second]])
        detail = (
            f"Rows {first + 1} and {second + 1} both give the cell of {quote(row)} and {quote(column)}. "
            f"Keep one line for each cell: there are {len(repeats):,} too many."
        )
        return InvalidInput("repeated_cell", detail, columns=[column])


class _WideTable(SparseTable):
    def explain(self, error: RowError) -> RowError:
        """The file's lines are not the pivot's rows, so a row is named."""
        remedies = error.remedies
        if error.code == "missing_value" and np.isnan(self.fill):
            is_mostly_absent = 2 * self.matrix.nnz < np.prod(self.matrix.shape)
            remedies = [FILL_ZERO, *remedies] if is_mostly_absent else [*remedies, FILL_ZERO]
        complaint = f"of the pivot, {quote(self.labels[0][(error.places[0].row or 1) - 1])}, {error.complaint}"
        return RowError(error.code, error.places, complaint, columns=error.columns, remedies=remedies)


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


class WithSamples(Wrapper):
    """A table with more labels, which a sample sheet gives for each row's name. They follow the table's own columns."""

    def __init__(self, table: Table, open_sheet: Callable[[ReadContext], Table], context: ReadContext) -> None:
        super().__init__(table)
        try:
            self._sheet = open_sheet(ReadContext(_SHEET_OPTIONS, context.limits, context.markers, every_row=True))
            names = Names(self._sheet.columns)
            places = [place for place in range(1, len(names.all)) if not names.is_ignored(place)]
            _, (row_names, *cells) = self._read(ColumnSelection({}, {str(place): place for place in [0, *places]}))
            self._rows = _rows_by_name(row_names)
        except ServiceError as error:
            raise error.in_file("samples") from None
        self._key = _row_names(Names(table.columns), names.all[0])
        self._places = dict(enumerate(places, len(table.columns)))  # in the sheet, of each added column
        self._cells = dict(enumerate(cells, len(table.columns)))
        as_label = partial(replace, is_label=True, is_carried=True, arrow_type=None)
        self.columns = [*table.columns, *(as_label(names.columns[at], name=names.all[at]) for at in places)]

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        width = len(self.inner.columns)
        features, labels, empty = (
            {name: place for name, place in group.items() if place < width}
            for group in (selected.features, selected.labels, selected.empty)
        )
        wanted = {name: self._places[place] for name, place in selected.features.items() if place >= width}
        try:
            numbers = self._read(ColumnSelection(wanted))[0] if wanted else None
        except ServiceError as error:
            raise error.in_file("samples") from None
        inner = replace(selected, features=features, labels=labels | {_KEY: self._key}, empty=empty)
        reads = self.inner.blocks(replace(inner, sparse=selected.sparse and not wanted), section)
        return (partial(self._joined, read, selected, numbers) for read in reads)

    def _joined(self, read: Callable[[], Block], selected: ColumnSelection, numbers: Matrix | None) -> Block:
        block, width = read(), len(self.inner.columns)
        names = [(name or "").strip() for name in block.labels[_KEY]]
        if absent := [row for row, name in enumerate(names) if name not in self._rows][:MAX_PLACES]:
            places = [Place(row + 1, value=clip(names[row])) for row in absent]
            complaint = f"is named {quote(names[absent[0]])}, which the sample sheet lacks"
            raise RowError("unknown_sample", places, complaint)
        rows = [self._rows[name] for name in names]
        labels = {
            name: block.labels[name] if place < width else [self._cells[place][row] for row in rows]
            for name, place in selected.labels.items()
        }
        values = block.values
        if numbers is not None:  # each goes where the selection has it, after the vector's elements
            is_added = np.array([place >= width for _, place in selected.value_columns])
            values = np.empty((len(rows), len(is_added)))
            values[:, ~is_added], values[:, is_added] = block.values, numbers[rows]

        def locate(row: int, name: str, place: int) -> Place:
            if place < width:
                return block.locate(row, name, place)
            return Place(row + 1, column=clip(name), value=clip(self._cells[place][rows[row]] or "null"))

        return replace(block, values=values, labels=labels, locate=locate)

    def _read(self, selected: ColumnSelection) -> tuple[Matrix, list[list[str | None]]]:
        row_bytes = _CELL_BYTES * len(self._sheet.columns)
        return _read_whole(self._sheet, selected, lambda rows: memory.reserve(rows * row_bytes, "The sample sheet"))


def _rows_by_name(names: list[str | None]) -> dict[str, int]:
    if not names:
        raise InvalidInput("no_rows", "It has no rows below its header.")
    rows: dict[str, int] = {}
    for row, name in enumerate(names):
        if name and rows.setdefault(name.strip(), row) != row:
            raise RowError("repeated_name", [Place(row + 1, value=clip(name))], f"names {quote(name)} a second time")
    return rows


def _row_names(names: Names, as_in_sheet: str) -> int:
    """The column that has the name of the sheet's first, or else the first that is a label."""
    labels = (place for place, column in enumerate(names.columns) if column.is_label or names.why_label(place))
    usable = [place for place in labels if names.columns[place].kind in ("text", "number")]
    texts = [place for place in usable if names.columns[place].kind == "text"]
    if not (places := names.places(as_in_sheet) or texts or usable):
        detail = f"The table has no row names to match with the sample sheet. Give it a column {quote(as_in_sheet)}."
        raise InvalidInput("missing_column", detail, columns=[as_in_sheet])
    return places[0]
