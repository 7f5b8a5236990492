"""Vectors written as text: pgvector's [1,2.5], Python's [1.0, 2.5], NumPy's [1.  2.5] and PostgreSQL's {1,2.5}."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from app.core.arrays import Matrix
from app.errors import MAX_PLACES, RowError, quote
from app.model.markers import Markers
from app.tables.readers.cells import Locate, wrong_length
from app.tables.table import VectorColumn

_NUMBER = r"[+-]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+|(?i:nan|inf(?:inity)?+))"
_ELEMENT = rf"(?:{_NUMBER}|null|NULL|None|\.\.\.|np\.float[0-9]++\({_NUMBER}\))"
_ELEMENTS = rf"\s*+{_ELEMENT}(?:(?:\s*+,\s*+{_ELEMENT})++|(?:\s++{_ELEMENT})*+)\s*+"
_VECTOR = re.compile(rf"\s*+(?:\[{_ELEMENTS}\]|\{{{_ELEMENTS}\}})\s*+", re.ASCII)
_ELIDED_LENGTH = 1001  # the least for which NumPy prints "..."
_PROBED_CELLS = 20


def is_vector(cell: str) -> bool:
    return bool(_VECTOR.fullmatch(cell))


def vector_length(cells: Sequence[str]) -> int:
    """The usual length of a column's vectors, from its first cells that are not missing; 0 unless half have it."""
    probed = cells[:_PROBED_CELLS]
    lengths = Counter(
        _ELIDED_LENGTH if "..." in cell else cell.count(",") + 1 if "," in cell else len(cell.strip()[1:-1].split())
        for cell in filter(is_vector, probed)
    )
    return next((length for length, count in lengths.most_common(1) if 2 * count >= len(probed)), 0)


def read_vectors(cells: Sequence[str | None], vector: VectorColumn, markers: Markers, locate: Locate) -> Matrix:
    """(cells, length), with a row of NaN for a missing cell."""
    texts = {
        row: text
        for row, cell in enumerate(cells)
        if cell and ((text := cell.strip()).startswith(("[", "{")) or not markers.is_missing(text))
    }
    if (found := _parse(list(texts.values()), vector.length)) is None:
        # The rarer spellings need a look at each cell, which also finds the one at fault.
        if faults := [row for row, text in texts.items() if "..." in text or vector_length([text]) != vector.length]:
            _refuse(faults, texts[faults[0]], vector, locate)
        plain = (re.sub(r"np\.float[0-9]+\(|\)", "", re.sub("null|NULL|None", "nan", text)) for text in texts.values())
        found = _parse([text.replace(",", " ") for text in plain], vector.length)
    assert found is not None
    if len(texts) == len(cells):
        return found
    values = np.full((len(cells), vector.length), np.nan)
    values[list(texts)] = found
    return values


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


def _refuse(rows: list[int], first: str, vector: VectorColumn, locate: Locate) -> NoReturn:
    places = [locate(row, vector.name, vector.index) for row in rows[:MAX_PLACES]]
    name = quote(vector.name)
    if not is_vector(first):
        complaint = (
            f"has {quote(first)} in {name}, which is not a vector such as [1,2.5]. Correct it, or list it in na_values"
        )
        raise RowError("not_a_number", places, complaint)
    if "..." in first:
        complaint = (
            f"has '...' in {name} where numbers were left out, as NumPy does in a long array. Save the vectors as "
            "lists or in Parquet, or put the column in label_columns"
        )
        raise RowError("not_a_number", places, complaint)
    raise wrong_length(vector_length([first]), vector, places)
