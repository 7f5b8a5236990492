"""The quick reader of a piece, on two strict parsers. It gives up on anything unusual, and words no error."""

import re
from collections.abc import Set

import numpy as np
import pyarrow as pa
import pyarrow.csv as pacsv

from app.errors import RowError
from app.tables.readers.batches import as_matrix
from app.tables.readers.cells import read_cells
from app.tables.readers.text.grid import Parsed, parse_grid
from app.tables.readers.text.lines import BLANKS
from app.tables.readers.text.piece import Piece, text_places
from app.tables.table import Block, ColumnSelection

_WIDE = 10_000  # with more columns, pyarrow's cost for each makes its CSV parser slower than the careful reader


def read_quickly(piece: Piece, selected: ColumnSelection) -> Block | None:
    """The same block as `piece.read` gives, or None to leave the piece to that."""
    if not piece.data.isascii() or b"\0" in piece.data:
        piece.text()  # refuses what is not UTF-8
    data, delimiter = piece.data, piece.layout.delimiter.encode()
    if piece.layout.delimiter == BLANKS and b'"' not in data:
        data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
    elif _has_blanks_that_matter(data, piece.layout.delimiter):
        return None
    try:
        block = _read(piece, data, delimiter, selected)
    except (pa.ArrowInvalid, RowError):
        return None
    if block and _may_have_bare_row(block) and _has_row_unlike_pyarrow(piece):
        return None
    return block


def _read(piece: Piece, data: bytes, delimiter: bytes, selected: ColumnSelection) -> Block | None:
    notations = piece.layout.notations
    decimal = notations[next(iter(selected.features.values()), 0)].decimal
    texts = {*text_places(selected), *selected.empty.values()}
    texts |= {
        index
        for index in selected.features.values()
        if not notations[index].is_plain or notations[index].decimal != decimal
    }
    unsure = {index for index in selected.features.values() if not notations[index].decimal_is_sure}
    if unsure and re.search(rf"[{decimal}][0-9]{{3}}(?![0-9])".encode(), data):
        texts |= unsure
    numbers = [index for index in selected.features.values() if index not in texts]
    missing = {form for word in piece.context.markers.spellings for form in (word, word.lower(), word.upper())}
    task = data, delimiter, len(notations), numbers, sorted(texts), decimal, missing
    if not (parsed := parse_grid(*task, coded=set(selected.labels.values() if selected.coded_labels else ()))):
        if _has_blank_before_quote(data, piece.layout.delimiter) or not (parsed := _parse_as_csv(*task)):
            return None
        piece.check_quotes()
    values, cells = parsed
    if any(not all(map(piece.context.markers.is_missing, set(cells[index]))) for index in selected.empty.values()):
        return None
    if formatted := {name: index for name, index in selected.features.items() if index in texts}:
        rows = list(zip(*(cells[index] for index in formatted.values()), strict=True))
        readers = list(map(piece.reader, formatted.values()))
        more = read_cells(rows, dict(zip(formatted, range(len(formatted)), strict=True)), readers, piece.locate)
        order = {index: place for place, index in enumerate([*numbers, *formatted.values()])}
        values = np.hstack([values, more])[:, [order[index] for index in selected.features.values()]]
    return piece.block(values, cells, selected)


def _parse_as_csv(
    data: bytes, delimiter: bytes, width: int, numbers: list[int], texts: list[int], decimal: str, missing: Set[str]
) -> Parsed | None:
    """As `parse_grid`, but slower, and fields may hold delimiters, line ends and quotes."""
    if width > _WIDE or not (numbers or texts):
        return None
    types = {str(index): pa.float64() for index in numbers} | {str(index): pa.string() for index in texts}
    table = pacsv.read_csv(
        pa.BufferReader(data),
        pacsv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=list(map(str, range(width)))),
        pacsv.ParseOptions(delimiter=delimiter.decode(), newlines_in_values=True),
        pacsv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=list(missing),
            decimal_point=decimal,
            check_utf8=False,
        ),
    )
    if not table.num_rows:
        return np.empty((0, len(numbers))), {index: [] for index in texts}
    (batch,) = table.combine_chunks().to_batches()
    values = as_matrix(batch.select(range(len(numbers)))) if numbers else np.empty((len(batch), 0))
    return values, {index: batch.column(str(index)).to_pylist() for index in texts}


def _has_blanks_that_matter(data: bytes, delimiter: str) -> bool:
    """Neither parser joins a run of blanks, and pyarrow drops a byte order mark."""
    if data.startswith(b"\xef\xbb\xbf"):
        return True
    if delimiter == BLANKS:
        runs = b"  ", b"\t", b" \n", b" \r", b"\n ", b"\r "
        return data.startswith(b" ") or data.endswith(b" ") or any(run in data for run in runs)
    return False


def _has_blank_before_quote(data: bytes, delimiter: str) -> bool:
    """pyarrow opens no quote after a blank."""
    return (
        delimiter != BLANKS
        and b' "' in data
        and bool(re.search(rf'(?<![^{re.escape(delimiter)}\r\n]) +"'.encode(), data))
    )


def _may_have_bare_row(block: Block) -> bool:
    if block.values.shape[1]:
        return bool(np.isnan(block.values[:, 0]).any())
    return all("" in cells for cells in block.labels.values())


def _has_row_unlike_pyarrow(piece: Piece) -> bool:
    """pyarrow reads a line of bare separators as a row of gaps, which it is only when a model is applied."""
    if piece.context.every_row and len(piece.layout.columns) > 1:
        return False
    bare = re.compile(rf'[\s"{re.escape(piece.layout.delimiter)}]+')
    return any(bare.fullmatch(line.decode()) for line in piece.data.splitlines())
