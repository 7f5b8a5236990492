"""JSON Lines: one row a line, an array or an object. A line end always ends a row, since a string cannot hold one."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from app.core.arrays import Matrix
from app.errors import Place, RowError, clip, quote, remedy
from app.tables.readers.cells import is_number, length_of
from app.tables.readers.json_document import loads
from app.tables.readers.json_numbers import matrix_of
from app.tables.readers.json_rows import BLOCK_BYTES, CELLS_PER_BYTE, LineOf, RowTable
from app.tables.readers.text.lines import line_at
from app.tables.table import Block, ColumnSelection, Labels, ReadContext, Section, check_cells_sent
from app.tables.upload import Upload

_SAMPLE_BYTES = 2 << 20
_FEWEST_QUICK_BYTES, _MOST_QUICK_BYTES = 1 << 15, 8 << 20
_MOST_QUICK_KEYS = 2000  # since pyarrow pays for each column of each block
_LENIENT = {b"N": rb"NaN", b"I": rb"Inf(inity)?\b", b"\0": rb"\0"}  # what pyarrow lets pass though it is not JSON

Found = tuple[Matrix, dict[str, list[Any]]] | None  # the values, and the labels as they were typed
QuickRead = Callable[[bytes, int], Found]  # from some lines and their number


class JsonLinesTable(RowTable):
    def __init__(self, upload: Upload, context: ReadContext) -> None:
        self._source, self.context = upload.source, context
        _, rows = self._parse(0, self._source.read(0, self._line_end(_SAMPLE_BYTES)))
        super().__init__(rows, context, [], [])

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        read = self._object_reader(selected, self.keys) if self.keys else partial(self._read_arrays, selected)
        width, count = max(len(self.columns), selected.width), 0
        most = selected.block_rows(width)  # a short line can stand for many nulls
        size = BLOCK_BYTES * (4 if read and self.keys else 1)
        for start, stop in pairwise(self._cuts(section or Section(0, self._source.size), size)):
            text = self._source.read(start, stop - start)
            ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
            check_cells_sent((count := count + len(ends)) * width, stop, CELLS_PER_BYTE)
            for first, last in pairwise([0, *(ends[most - 1 : -1 : most] + 1).tolist(), len(text)]):
                yield partial(self._block, selected, read, start + first, text[first:last])

    def sections(self, size: int) -> list[Section]:
        cuts = self._cuts(Section(0, self._source.size), size)
        return [Section(start, stop, None if start else 0) for start, stop in pairwise(cuts)]

    def _cuts(self, section: Section, size: int) -> Iterator[int]:
        yield (offset := section.start)
        while offset < section.stop:
            yield (offset := min(self._line_end(offset + size), section.stop))

    def _line_end(self, offset: int) -> int:
        """The first offset from this one on at which a line starts, or the end of the file."""
        with self._source.open() as file:
            file.seek(offset - 1)
            rest = len(file.readline(self.context.limits.max_json_bytes + 1))
        self.context.limits.check("max_json_bytes", rest, "One line of JSON")
        return min(offset - 1 + rest, self._source.size)

    def _block(self, selected: ColumnSelection, read: QuickRead | None, start: int, text: bytes) -> Block:
        fallback = cache(partial(self._read_each_line, selected, start, text))
        is_exact = selected.labels and self.context.options.exact_labels
        count = read and not is_exact and _count_enclosed(text, b"{}" if self.keys else b"[]")
        found = read(text, count) if read and count else None
        if not found:
            return fallback()
        values, cells = found
        labels: Labels = {name: self.texts_of(column) for name, column in cells.items()}
        return Block(values, labels, lambda *cell: fallback().locate(*cell), cells)

    def _read_arrays(self, selected: ColumnSelection, text: bytes, count: int) -> Found:
        """Lines of plain numbers in one call, which makes a fit 1.7 times as fast."""
        rows = None if selected.labels or selected.vector else matrix_of(b"[%b]" % text.rstrip().replace(b"\n", b","))
        if rows is None or rows.shape != (count, self.width) or selected.empty:
            return None
        return rows[:, list(selected.features.values())], {}

    def _object_reader(self, selected: ColumnSelection, keys: list[str]) -> QuickRead | None:
        """pyarrow, with which a fit of 100 columns is 2.1 times as fast as with orjson, which holds the GIL.

        Each key must keep the type that its first values have. None if that would not give the selection exactly.
        """
        if self.width > _MOST_QUICK_KEYS or self._source.size <= _FEWEST_QUICK_BYTES:
            return None
        import pyarrow as pa  # slow to load

        features = set(selected.features.values())
        try:
            types = [pa.float64() if at in features else pa.infer_type(cells) for at, cells in enumerate(self.sample)]
        except (pa.ArrowException, OverflowError):
            return None
        if selected.vector:
            types[selected.vector.index] = pa.list_(pa.float64())
        for index in selected.empty.values():
            types[index] = pa.null()
        exact_types = pa.string(), pa.int64(), pa.bool_(), pa.null()  # whose values read back as they were typed
        is_exact = all(types[index] in exact_types for index in selected.labels.values())
        return partial(_read_objects, pa.schema(zip(keys, types, strict=True)), selected) if is_exact else None

    def _read_each_line(self, selected: ColumnSelection, start: int, text: bytes) -> Block:
        numbers, rows = self._parse(start, text)
        first_line = cache(partial(line_at, self._source, start))  # it reads all that lies before

        def line_of(row: int) -> int:
            return first_line() + numbers[row]

        cells = self.as_lists(rows, line_of)
        if self.keys and not self.context.expected and (late := set().union(*rows).difference(self.keys)):
            self._check_late_keys(rows, late, selected.width, line_of)
        return self.block_of(cells, selected, line_of)

    def _parse(self, start: int, text: bytes) -> tuple[list[int], list[Any]]:
        """The places among the lines of those that are not blank, and their values."""
        numbers, rows = [], []
        for number, line in enumerate(text.split(b"\n")):
            self.context.limits.check("max_json_bytes", len(line), "One line of JSON")
            if content := line.removeprefix(BOM_UTF8).rstrip():
                numbers.append(number)
                rows.append(loads(content, self._source, start.__add__))
            start += len(line) + 1
        return numbers, rows

    def _check_late_keys(self, rows: list[dict[str, Any]], late: set[str], width: int, line_of: LineOf) -> None:
        """A key that the first rows lack must not hold what would have been analysed."""
        for row, members in enumerate(rows):
            for key, cell in members.items():
                if key in late and (is_number(cell) or length_of(cell) > width):
                    names = [column.name for column in self.columns if column.kind == "number"]
                    remedies = [remedy("Analyse only the first rows' columns", feature_columns=names)] if names else []
                    place = Place(row + 1, line_of(row), clip(key))
                    complaint = f"has {quote(key)}, which the first rows lack"
                    raise RowError("late_values", [place], complaint, remedies=remedies)


def _read_objects(schema: Any, selected: ColumnSelection, text: bytes, count: int) -> Found:
    """The values and labels of `count` objects, or None if anything is unusual."""
    import pyarrow.json

    from app.tables.readers.arrow_cells import vector_values

    if any(letter in text and re.search(word, text) for letter, word in _LENIENT.items()):
        return None
    try:
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
        [batch] = pyarrow.json.read_json(pyarrow.BufferReader(text), whole, options).to_batches()
        batch.validate(full=True)  # for UTF-8, and since an escape can be half a character
        vector = selected.vector
        parts = [vector_values(batch.column(vector.index), vector, lambda *_: Place())] if vector else []
    except (pyarrow.ArrowException, ValueError, RowError):
        return None
    if batch.num_rows != count:
        return None
    if selected.features:
        parts.append(batch.select(list(selected.features.values())).to_tensor(null_to_nan=True).to_numpy())
    labels = {name: batch.column(at).to_pylist() for name, at in selected.labels.items()}
    return parts[0] if len(parts) == 1 else np.hstack([np.empty((count, 0)), *parts]), labels


def _count_enclosed(text: bytes, brackets: bytes) -> int:
    """The number of lines, or 0 unless each starts and ends with the brackets. Then no row can span two lines."""
    if len(text) > _MOST_QUICK_BYTES:
        return 0
    codes = np.frombuffer((text.replace(b"\r\n", b"\n") if b"\r" in text else text).rstrip() + b"\n", np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    firsts = codes.take(ends + 1, mode="wrap")  # the last wraps round to the first line
    return len(ends) if (firsts == brackets[0]).all() and (codes[ends - 1] == brackets[1]).all() else 0
