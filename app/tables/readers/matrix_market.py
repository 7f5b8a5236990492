"""MatrixMarket files, read by SciPy once they are known to be safe for it.

SciPy reads a number as far as it can and skips the rest of the line, so it takes 2,5 for 2. It ends the process if the
last line has no line end after a blank, or if its file is closed too soon.
"""

import re
from typing import Any

import numpy as np
import scipy.io

from app.cancellation import check_cancelled
from app.errors import quote
from app.tables.readers.damage import reading_errors
from app.tables.readers.npy import check_real
from app.tables.readers.sparse import check_size, table_of
from app.tables.source import CHUNK_BYTES, Source
from app.tables.table import ReadContext, Table
from app.tables.upload import Upload

_INDEX = rb"[0-9]++"
_INTEGER = rb"-?+[0-9]++"
_REAL = rb"-?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+|(?i:nan|inf(?:inity)?+))"


def open_table(upload: Upload, context: ReadContext) -> Table:
    with reading_errors("MatrixMarket"):
        matrix = _read(_Tidied(upload.source), context)
    return table_of(matrix, context)


def _read(source: Source, context: ReadContext) -> Any:
    """A COO array, or a dense one for the array layout."""
    rows, columns, entries, layout, field, symmetry = scipy.io.mminfo(source.open())
    if field == "complex":
        check_real(np.dtype(complex))
    is_dense, is_mirrored = layout == "array", symmetry != "general"
    check_size([rows, columns], rows * columns if is_dense else entries * (1 + is_mirrored), context)
    if entries > (4 if is_dense else 1) * source.size:
        raise ValueError(f"it is too short to hold its {entries:,} entries")
    if is_mirrored and rows != columns:
        raise ValueError(f"it is {symmetry} but not square")
    value = [] if field == "pattern" else [_INTEGER if "integer" in field else _REAL]
    numbers = _check_lines(source, value if is_dense else [_INDEX, _INDEX, *value], count=is_dense and is_mirrored)
    if is_dense and is_mirrored and numbers != rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2:
        raise ValueError(f"its {numbers:,} values are not one triangle of {rows:,} rows")
    matrix = scipy.io.mmread(source.open(), spmatrix=False)
    if is_mirrored and not is_dense:
        sides = matrix.row[:entries] - matrix.col[:entries]  # the file's own entries come before their mirror images
        if (sides > 0).any() and (sides < 0).any():
            raise ValueError(f"it is {symmetry}, so it must list one triangle, but it has entries in both")
    return matrix


class _Tidied(Source):
    """From the banner on, without a byte order mark or blank lines before it, and with a last line end."""

    def __init__(self, whole: Source) -> None:
        self._whole, self._start = whole, max(whole.read(0, 1 << 16).find(b"%"), 0)
        self.size = whole.size - self._start + 1

    def read(self, offset: int, length: int) -> bytes:
        return self._whole.read(self._start + offset, length) + b"\n" * (offset < self.size <= offset + length)


def _check_lines(source: Source, fields: list[bytes], *, count: bool) -> int:
    """Each line after the header must be blank or match the fields. With `count`, give the number of numbers."""
    lines = re.compile(rb"(?:[ \t]*+(?:%s)?+[ \t\r]*+\n)*+" % rb"[ \t]++".join(fields))
    numbers, line_number = 0, 2
    with source.open() as file:
        while (line := file.readline()) and line.strip()[:1] in b"%":  # the banner and comments, then the sizes
            check_cancelled()
            line_number += 1
        while chunk := file.read(CHUNK_BYTES) + file.readline():
            check_cancelled()
            sound = match.end() if (match := lines.match(chunk)) else 0
            line_number += chunk.count(b"\n", 0, sound)
            if sound < len(chunk):
                text = chunk[sound : sound + 200].partition(b"\n")[0].strip().decode(errors="replace")
                raise ValueError(
                    f"line {line_number}, {quote(text)}, is not the kind of entry that the first line names"
                )
            numbers += len(chunk.split()) if count else 0
    return numbers
