"""Cells to numbers, and errors that point at the cells that fail.

A cell is text, or a Python value from JSON or a binary format. Either can be a vector: a list, pgvector's [1,2.5],
NumPy's [1.  2.5] or PostgreSQL's {1,2.5}.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import orjson

from app import memory
from app.core.arrays import Matrix
from app.errors import MAX_PLACES, Place, Remedy, RowError, counted, listing, quote, remedy
from app.model.markers import Markers
from app.tables.roles import as_labels
from app.tables.table import ColumnSelection, VectorColumn

Locate = Callable[[int, str, int], Place]
CellReader = Callable[[Any], float]

NUMBERS_OR_NULL = frozenset([int, float, type(None)])  # by exact type, since a bool is an int
_NUMBER = r"[+-]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+|(?i:nan|inf(?:inity)?+))"
_ELEMENT = rf"(?:{_NUMBER}|null|NULL|None|\.\.\.|np\.float[0-9]++\({_NUMBER}\))"
_ELEMENTS = rf"\s*+{_ELEMENT}(?:(?:\s*+,\s*+{_ELEMENT})++|(?:\s++{_ELEMENT})*+)\s*+"
_VECTOR = re.compile(rf"\s*+(?:\[{_ELEMENTS}\]|\{{{_ELEMENTS}\}})\s*+", re.ASCII)
_ELIDED_LENGTH = 1001  # the least for which NumPy prints "..."
_PROBED_CELLS = 20


@dataclass(eq=False)
class BadCell(Exception):
    """Raised by a cell reader, which knows what is wrong but not where."""

    code: str = "not_a_number"
    reason: str = "which is not a number"
    remedies: Sequence[Remedy] = ()


def read_cells(rows: Sequence[Any], columns: dict[str, int], readers: Sequence[CellReader], locate: Locate) -> Matrix:
    """(rows, columns), each column by its own reader."""
    pairs = list(zip(columns.values(), readers, strict=True))
    try:
        return np.array([[read(row[index]) for index, read in pairs] for row in rows]).reshape(len(rows), len(pairs))
    except BadCell as first:
        failures = list(islice(_failures(rows, dict(zip(columns, pairs, strict=True)), first.code), MAX_PLACES))
        places = [locate(row, name, columns[name]) for row, name in failures]
        names, cells = [name for _, name in failures], [rows[row][columns[name]] for row, name in failures]
        remedies = [*first.remedies, as_labels(names)]
        words = list(dict.fromkeys(cell.strip() for cell in cells if isinstance(cell, str) and len(cell) < 100))
        if words and first.code == "not_a_number":
            as_category = remedy(f"Analyse {quote(names[0])} as a category", categorical_columns=names[0])
            as_missing = remedy(f"Count {listing(words, 3)} as missing", na_values=words)
            # Markers come in ones and twos, or in several columns. A column of words fails from its first row.
            is_text = len({*names}) == 1 and (
                len(words) > 2 or [row for row, _ in failures] == [*range(max(min(len(rows), MAX_PLACES), 2))]
            )
            remedies = [as_category, *remedies, as_missing] if is_text else [as_missing, *remedies, as_category]
        complaint = f"has {quote(places[0].value or '')} in {quote(names[0])}, {first.reason}"
        raise RowError(first.code, places, complaint, columns=names, remedies=remedies) from None


def _failures(rows: Sequence[Any], columns: dict[str, tuple[int, CellReader]], code: str) -> Iterator[tuple[int, str]]:
    for number, row in enumerate(rows):
        for name, (index, read) in columns.items():
            try:
                read(row[index])
            except BadCell as bad:
                if bad.code == code:
                    yield number, name


def is_number(cell: object) -> bool:
    return type(cell) in (int, float)


def as_text(cell: object) -> str | None:
    """A value as a label."""
    if cell is None or isinstance(cell, str):
        return cell and cell.strip()
    if isinstance(cell, bool | list | dict):
        try:
            return orjson.dumps(cell, default=str).decode()
        except orjson.JSONEncodeError:  # nested too deeply
            return "[…]"
    return str(cell)


def value_reader(markers: Markers) -> Callable[[Any], float]:
    def read(cell: Any) -> float:
        if is_number(cell):
            return float(cell)
        if cell is None or (isinstance(cell, str) and markers.is_missing(cell)):
            return math.nan
        raise BadCell(reason="which is text") if isinstance(cell, str) else BadCell

    return read


def length_of(cell: object) -> int:
    """Of a vector; 0 for any other value."""
    if isinstance(cell, list):
        return len(cell) if set(map(type, cell)) <= NUMBERS_OR_NULL else 0
    if not isinstance(cell, str) or not _VECTOR.fullmatch(cell):
        return 0
    return _ELIDED_LENGTH if "..." in cell else cell.count(",") + 1 if "," in cell else len(cell.strip()[1:-1].split())


def vector_length(cells: Sequence[object]) -> int:
    """The usual length of a column's vectors, from its first cells that are not missing; 0 unless half have it."""
    probed = cells[:_PROBED_CELLS]
    lengths = Counter(filter(None, map(length_of, probed)))
    return next((length for length, count in lengths.most_common(1) if 2 * count >= len(probed)), 0)


def read_vectors(cells: Sequence[Any], vector: VectorColumn, markers: Markers, locate: Locate) -> Matrix:
    """(cells, length), with a row of NaN for a missing cell."""
    lists = {row: cell for row, cell in enumerate(cells) if not (cell is None or isinstance(cell, str))}
    stripped = ((row, cell.strip()) for row, cell in enumerate(cells) if isinstance(cell, str))
    texts = {row: text for row, text in stripped if text.startswith(("[", "{")) or not markers.is_missing(text)}
    found = _parse(list(texts.values()), vector.length)
    unchecked = lists if found is not None else lists | texts
    is_elided = {row for row, text in texts.items() if found is None and "..." in text}
    if faults := sorted(is_elided | {row for row, cell in unchecked.items() if length_of(cell) != vector.length}):
        places = [locate(row, vector.name, vector.index) for row in faults[:MAX_PLACES]]
        raise _refusal(cells[faults[0]], vector, places)
    if found is None:  # the rarer spellings
        plain = (re.sub(r"np\.float[0-9]+\(|\)", "", re.sub("null|NULL|None", "nan", text)) for text in texts.values())
        found = _parse([text.replace(",", " ") for text in plain], vector.length)
    if found is not None and len(texts) == len(cells):
        return found
    memory.reserve(8 * len(cells) * vector.length, f"A block of the vectors in {quote(vector.name)}")
    values = np.full((len(cells), vector.length), np.nan)
    values[list(texts)] = found
    values[list(lists)] = list(lists.values()) or np.nan
    return values


def check_still_empty(
    rows: Sequence[Sequence[Any]], selected: ColumnSelection, is_number: Callable[[Any], bool], locate: Locate
) -> None:
    """A column that was set aside for being empty at the top must not turn out to hold numbers or long vectors."""
    reason = "a column left out for having no values near the top. To analyse it, put the rows that have {} first"

    def read(cell: Any) -> float:
        if is_number(cell) or length_of(cell) > len(selected.features):
            raise BadCell("late_values", reason.format("values" if is_number(cell) else "vectors"))
        return 0.0

    if selected.empty:
        read_cells(rows, selected.empty, [read] * len(selected.empty), locate)


def _parse(texts: list[str], length: int) -> Matrix | None:
    """None unless each text is `length` plain numbers in brackets."""
    import pyarrow as pa  # slow to load
    import pyarrow.compute as pc

    if not texts:
        return np.empty((0, length))
    if not all(text[:1] + text[-1:] in ("[]", "{}") for text in texts):
        return None
    inner = pa.array([text[1:-1].strip() for text in texts], pa.large_string())
    lists = pc.split_pattern(inner, ",") if "," in texts[0] else pc.ascii_split_whitespace(inner)
    if (np.diff(np.from_dlpack(lists.offsets)) != length).any():
        return None
    try:
        numbers = pc.ascii_trim_whitespace(lists.values).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.frombuffer(numbers.buffers()[1], count=len(numbers)).reshape(-1, length)


def _refusal(cell: object, vector: VectorColumn, places: list[Place]) -> RowError:
    name, remedies = quote(vector.name), [as_labels([vector.name])]
    if not length_of(cell):
        complaint = f"has {quote(places[0].value or '')} in {name}, which is not an array of numbers such as [1,2.5]"
        if isinstance(cell, str) and len(cell) < 100:
            remedies.insert(0, remedy(f"Count {quote(cell)} as missing", na_values=cell))
    elif isinstance(cell, str) and "..." in cell:
        complaint = f"has '...' in {name} where NumPy left out numbers. Save the vectors as lists or in Parquet"
    else:
        return wrong_length(length_of(cell), vector, places)
    return RowError("not_a_number", places, complaint, remedies=remedies)


def wrong_length(found: int, vector: VectorColumn, places: list[Place]) -> RowError:
    complaint = f"has {counted(found, 'number')} in {quote(vector.name)}, whose vectors have {vector.length}"
    return RowError("ragged_row", places, complaint, remedies=[as_labels([vector.name])])
