"""A sheet as a table. Its layout is found as a text file's is, but a numeric cell is only ever its own value."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from app.errors import Place, clip
from app.tables.readers.cells import BadCell, read_cells
from app.tables.readers.text.layout import detect_layout
from app.tables.readers.text.line_table import LineTable
from app.tables.readers.text.lines import TextRow
from app.tables.readers.text.numbers import is_number
from app.tables.readers.text.piece import block_of, text_places
from app.tables.readers.text.sample import SAMPLE_LINES, Sample
from app.tables.readers.text.vectors import check_still_empty
from app.tables.table import Block, ColumnSelection, ReadContext, Section

Cell = float | str
Cells = list[list[Cell]]  # every row of a sheet from its first, all equally long

_SAMPLE_CELLS = 1 << 17


class SheetTable(LineTable):
    def __init__(self, cells: Cells, context: ReadContext) -> None:
        sample = sample_of(cells, context)
        super().__init__(detect_layout(sample, context), context)
        lines = _lines(cells, context)[self._layout.lines_above :]
        filled = [line for line in lines if not _is_blank(cells[line])]
        if len(filled) > 1 and self._drops_total(list(map(as_text, cells[filled[-1]]))):
            filled.pop()
        self._cells = cells
        self.lines: Sequence[int] = range(lines.start, filled[-1] + 1) if context.every_row and filled else filled
        self.row_count = len(self.lines)

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        step = selected.block_rows(len(self.columns))
        return (partial(self._read, self.lines[at : at + step], selected) for at in range(0, len(self.lines), step))

    def rows(self) -> Iterator[list[Cell]]:
        return (self._cells[line] for line in self.lines)

    def _last_lines(self) -> Iterator[tuple[int, list[str]]]:
        filled = (line for line in reversed(self.lines) if not _is_blank(self._cells[line]))
        return ((line + 1, list(map(as_text, self._cells[line]))) for line in filled)

    def _read(self, lines: Sequence[int], selected: ColumnSelection) -> Block:
        def locate(row: int, name: str, column: int) -> Place:
            line = None if self._context.options.transpose else lines[row] + 1
            return Place(row + 1, line, clip(name), clip(as_text(rows[row][column]).strip()))

        rows = [self._cells[line] for line in lines]
        readers = [partial(self._number, column) for column in selected.features.values()]
        values = read_cells(rows, selected.features, readers, locate)
        check_still_empty(rows, selected, lambda cell: isinstance(cell, float) or is_number(cell), locate)
        texts = {column: [as_text(row[column]) for row in rows] for column in text_places(selected)}
        return block_of(values, texts, selected, self._context, locate, list(map(_is_blank, rows)))

    def _number(self, column: int, cell: Cell) -> float:
        notation = self._layout.notations[column]
        if isinstance(cell, str):
            return notation.read(cell, self._context.markers)
        if notation.sign == "%" and cell:  # the text 34% is 34, where a numeric cell shown so is 0.34
            raise BadCell("mixed_signs", "but the other percentages there are text. Write them all alike")
        return cell


def sample_of(cells: Cells, context: ReadContext) -> Sample:
    """A numeric cell says nothing of how the cells of text write their numbers, so as evidence it is a plain 1."""
    lines = _lines(cells, context)
    first = lines[: min(SAMPLE_LINES, max(_SAMPLE_CELLS // len(cells[0]), 20))]
    rows = [
        TextRow(number, number, list(map(as_text, row)), evidence=[c if isinstance(c, str) else "1" for c in row])
        for number, row in enumerate(cells[line] for line in first)
    ]
    return Sample(rows, "\t", lines.start + 1, len(first), first == lines)


def flip_sheet(cells: Cells, rows: Iterable[list[Cell]], context: ReadContext) -> SheetTable:
    """The header comes as text, so its numeric cells are found again among the sheet's first rows."""
    header, *below = rows
    numbers = {as_text(cell): cell for row in cells[:SAMPLE_LINES] for cell in row if isinstance(cell, float)}
    typed = [numbers.get(as_text(name), name) for name in header]
    return SheetTable(list(map(list, zip(typed, *below, strict=True))), context)


def as_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def _lines(cells: Cells, context: ReadContext) -> range:
    """The rows that `skip_rows` and `skip_footer` leave in, without the blank ones at either end unless told."""
    filled = [line for line, row in enumerate(cells) if not _is_blank(row)]
    kept = filled[: max(len(filled) - (context.options.skip_footer or 0), 0)]
    skipped = context.options.skip_rows
    return range(filled[0] if skipped is None and filled else skipped or 0, kept[-1] + 1 if kept else 0)


def _is_blank(row: list[Cell]) -> bool:
    return not any(isinstance(cell, float) or cell.strip() for cell in row)
