"""What text files and sheets share: people lay them out in lines, with titles above the table and notes below."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from app.core.arrays import Matrix
from app.errors import Notice, Place, Remedy, RowError, clip, listing, remedy
from app.model.levels import Coded
from app.model.markers import TOTAL
from app.tables.readers.cells import Locate, check_still_empty, read_cells, read_vectors
from app.tables.readers.text.header import Header
from app.tables.readers.text.numbers import is_number, is_numeric, notations_of
from app.tables.readers.text.sample import Sample, padded
from app.tables.table import Block, Column, ColumnSelection, Labels, ReadContext, Table

Texts = Callable[[int], Sequence[str]]  # the cells of the column at a place

_LONGEST_FOOTER = 10_000  # lines of notes, or of a second table
_TOTAL_KEPT = Notice("total_row", "The last row is labelled Total, but was read as a row.")
_TOTAL_LEFT_OUT = Notice("total_row", "Left out the last row, because it is labelled Total.")


class LineTable(Table):
    """Every guess about its layout is made here, from a sample of its first lines."""

    has_lines = True

    def __init__(self, sample: Sample, context: ReadContext) -> None:
        narrowest = min((len(row.cells) for row in sample.rows[-2:]), default=0)
        context.limits.check("max_columns", narrowest - 1, "The number of columns", "Use fewer")
        header = Header(sample, context)
        self.context, self.delimiter, self.notices = context, sample.delimiter, header.notices
        # Bare separators before the first row are rows too, unless they part it from a title.
        rows = header.rows if header.top is None and header.first_row else sample.rows
        last_above = header.rows[header.first_row - 1].line if header.first_row else -1
        self.lines_above = next((row.line for row in rows if row.line > last_above), sample.n_lines)
        self.lines_below = context.options.skip_footer or 0

        width, below = len(header.names), header.rows[header.first_row :]
        body = [padded(row.evidence or row.cells, width) for row in below if len(row.cells) >= width - 1]
        # Where several rows are labelled Total, it is a category like any other.
        self._may_end_in_total = not any(map(_is_total, body[: -1 if sample.is_whole else None]))
        if self._may_end_in_total and sample.is_whole and len(body) > 1 and _is_total(body[-1]):
            body.pop()
        judged = notations_of(list(zip(*body or [[""] * width], strict=True)), sample.delimiter, context)
        columns = [replace(column, name=name or None) for name, (column, _) in zip(header.names, judged, strict=True)]
        self.columns = columns if context.expected else _with_second_table(columns, body)
        self.notations = [notation for _, notation in judged]
        used = (place for place, column in enumerate(columns, 1) if column.name or column.kind != "empty")
        self._fewest_fields = max(used, default=1)
        self.end_remedies = header.without_first_row(), self._without_last(1)
        self._longer_header = header.longer_header()

    @abstractmethod
    def rows(self) -> Iterator[list[Any]]:
        """The cells of each row, as many as there are columns."""

    @abstractmethod
    def _last_lines(self) -> Iterator[tuple[int, list[str]]]:
        """The number and the cells of each line that is not blank, from the last row up to the first."""

    def fits(self, cells: list[str]) -> bool:
        """A row may stop short of the columns at the end that have neither a name nor values."""
        return len(cells) >= self._fewest_fields and not "".join(cells[len(self.columns) :]).strip()

    def place(self, row: int, name: str, column: int, line: int, cells: list[Any]) -> Place:
        """Of a cell in a block's row. A flipped row has no line."""
        value = text_of(cells[column]).strip() if column < len(cells) else ""
        return Place(row + 1, None if self.context.options.transpose else line, clip(name), clip(value))

    def read_rows(self, rows: Sequence[list[Any]], selected: ColumnSelection, locate: Locate) -> Block:
        values = self.numbers(rows, selected.features, locate)
        check_still_empty(rows, selected, is_number, locate)
        block = self.block(values, lambda index: [text_of(row[index]) for row in rows], selected, locate)
        return replace(block, bare=np.array(bare)) if any(bare := list(map(is_blank, rows))) else block

    def numbers(self, rows: Sequence[Any], columns: dict[str, int], locate: Locate) -> Matrix:
        readers = [partial(self.notations[index].read, markers=self.context.markers) for index in columns.values()]
        return read_cells(rows, columns, readers, locate)

    def block(self, values: Matrix, texts: Texts, selected: ColumnSelection, locate: Locate) -> Block:
        """The features' values, with the vectors and the labels added."""
        if vector := selected.vector:
            elements = read_vectors(texts(vector.index), vector, self.context.markers, locate)
            values = np.hstack([elements, values]) if selected.features else elements
        labels: Labels = {}
        for name, index in selected.labels.items():
            is_final = isinstance(cells := texts(index), Coded) or self.context.options.exact_labels
            labels[name] = cells if is_final else list(map(str.strip, cells))
        return Block(values, labels, locate)

    def explain(self, error: RowError) -> RowError:
        """A fault among lines at either end that are no rows of this table is first told how to leave those out."""
        if (line := error.places[0].line or 0) in self._longer_header:
            return error.changed(remedies=[self._longer_header[line], *error.remedies])
        if count := line and self._count_footer(line):
            return error.changed(remedies=[self._without_last(count), *error.remedies])
        return error

    def _drops_total(self, last_row: list[str]) -> bool:
        """Whether the last row is left out for being labelled Total. Either way a warning names such a row."""
        if not (self._may_end_in_total and _is_total(last_row)):
            return False
        is_kept = self.context.every_row or getattr(self.context.options, "checks", None) == "warn"
        self.notices = [*self.notices, _TOTAL_KEPT if is_kept else _TOTAL_LEFT_OUT]
        self.lines_below += not is_kept
        self.end_remedies = self.end_remedies[0], self._without_last(1)
        return not is_kept

    def _count_footer(self, fault: int) -> int:
        """The lines of notes, or of a second table, that take in the line at fault and run to the end; or 0."""
        footer: list[tuple[int, list[str]]] = []
        for line, cells in self._last_lines():
            if abs(line - fault) > _LONGEST_FOOTER:
                return 0
            if line < fault and self._could_be_row(cells):
                break
            footer.append((line, cells))
        else:
            return 0
        notes = list(takewhile(lambda cells: not self._could_be_row(cells), (c for _, c in reversed(footer))))
        is_apart = bool(footer) and footer[-1][0] > line + 1
        headers = [cells for cells in notes if self._could_be_header(cells)]
        own = [column.name or "" for column in self.columns]  # repeated where files were joined end to end
        return len(footer) * (len(notes) == len(footer) or any(is_apart or cells != own for cells in headers))

    def _could_be_row(self, cells: list[str]) -> bool:
        pairs = zip(self.columns, cells, strict=False)
        return self.fits(cells) and any(column.kind != "text" and is_numeric(cell) for column, cell in pairs)

    def _could_be_header(self, cells: list[str]) -> bool:
        """It has several different words where the rows have numbers."""
        words = [cell for column, cell in zip(self.columns, cells, strict=False) if column.kind == "number" and cell]
        return len(set(words)) == len(words) > 1 and all(word.lstrip()[:1].isalpha() for word in words)

    def _without_last(self, count: int) -> Remedy:
        lines = "line" if count == 1 else f"{count} lines"
        return remedy(f"Leave out the last {lines}, as no part of the table", skip_footer=self.lines_below + count)


def _with_second_table(columns: list[Column], rows: list[list[str]]) -> list[Column]:
    """Past an empty column, numbers with row names of their own, or fewer or more rows, or the same names again."""
    first = next((place for place, column in enumerate(columns) if column.kind == "number"), len(columns))
    for gap in range(first, len(columns)):
        if columns[gap].kind != "empty" or columns[gap].name:
            continue
        right = {place: columns[place] for place in range(gap, len(columns)) if columns[place].kind != "empty"}
        if all(column.kind != "number" for column in right.values()):
            break
        is_uneven = any(rows[-1][:gap]) != any(rows[-1][gap:])
        shared = {column.name for column in columns[:gap]} & {column.name for column in right.values()} - {None}
        if right[min(right)].kind == "text" or is_uneven or shared:
            names = [column.name or f"x{place + 1}" for place, column in right.items()]
            without = remedy("Leave out the table on the right", ignore_columns=[f"x{place + 1}" for place in right])
            message = f"A second table seems to stand beside the first: {listing(names)}."
            doubt = Notice("second_table", message, names, [without])
            return [replace(column, doubt=doubt) if place in right else column for place, column in enumerate(columns)]
    return columns


def _is_total(cells: list[str]) -> bool:
    return any(map(TOTAL.fullmatch, [*cells[:4], cells[-1]]))


def text_of(cell: str | float) -> str:
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def is_blank(row: Sequence[str | float]) -> bool:
    return not any(not isinstance(cell, str) or cell.strip() for cell in row)
