"""JSON arrays of numbers as matrices. Nothing here reports an error."""

import contextlib
import struct
from collections import deque
from itertools import chain, starmap
from typing import Any

import numpy as np
import orjson

from app.core.arrays import Matrix

try:
    import simdjson
except ImportError:  # it has no wheel for Python 3.14
    simdjson = None  # type: ignore[assignment, unused-ignore]

_MOST_SPARE_BYTES = 4 << 20
_NULL = b" 7.25e307 "  # stands in for null; the spaces keep it from joining a sign or a digit
_spare_parsers: deque[Any] = deque(maxlen=1)  # a new one spends a third of its time on fresh memory


def as_matrix(rows: Any, text: bytes = b"true") -> Matrix | None:
    """Equally long lists of numbers, with NaN for None, or else None. Their JSON `text` saves a search for booleans."""
    if type(rows) is not list or set(map(type, rows)) != {list} or len(set(map(len, rows))) != 1 or not rows[0]:
        return None
    has_words = (ord("r") in text and b"true" in text) or (ord("f") in text and b"false" in text)
    with contextlib.suppress(struct.error):  # struct converts a list in a third of NumPy's time, but takes true for 1
        packed = bytearray().join(starmap(struct.Struct(f"{len(rows[0])}d").pack, rows))
        values = np.frombuffer(packed).reshape(len(rows), -1)
        doubtful = np.flatnonzero(((values == 0) | (values == 1)).any(axis=1)) if has_words else ()
        return None if any(bool in map(type, rows[row]) for row in doubtful) else values
    return np.array(rows, np.float64) if set(map(type, chain(*rows))) <= {int, float, type(None)} else None


def matrix_of(text: bytes, *, nulls: bool = True) -> Matrix | None:
    """As `as_matrix`, from the text of an array.

    simdjson makes no Python object for a number. A transform of 10,000 × 100 is 1.4 to 1.9 times as fast with it.
    """
    if ord('"') in text or ord("t") in text or ord("f") in text or (not nulls and ord("n") in text):
        return None
    filled = text.replace(b"null", _NULL) if ord("n") in text else text
    try:
        values = _with_simdjson(filled) if simdjson else as_matrix(orjson.loads(filled), b"")
    except (TypeError, ValueError, RuntimeError):
        return None
    if values is not None and (count := (len(filled) - len(text)) // (len(_NULL) - len(b"null"))):
        gaps = values == float(_NULL)
        return np.where(gaps, np.nan, values) if np.count_nonzero(gaps) == count else None
    return values


def _with_simdjson(text: bytes) -> Matrix | None:
    try:
        parser = _spare_parsers.pop()
    except IndexError:
        parser = simdjson.Parser()
    rows: Any = parser.parse(text)
    # simdjson flattens a nested array silently, so every opening bracket must be accounted for.
    is_flat = np.count_nonzero(np.frombuffer(text, np.uint8) == ord("[")) == len(rows) + 1
    is_matrix = is_flat and len(set(map(len, rows))) == 1 and len(rows[0])
    values = np.frombuffer(rows.as_buffer(of_type="d")).reshape(len(rows), -1) if is_matrix else None
    del rows  # the parser cannot be used again while anything refers to its document
    if len(text) <= _MOST_SPARE_BYTES:
        _spare_parsers.append(parser)
    return values
