"""Quick looks at a JSON array that make no Python object for each number. They report no errors.

They use simdjson, which has no wheel for Python 3.14. There orjson gives the same results, more slowly.
"""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import orjson

from app.core.arrays import Matrix

try:
    import simdjson
except ImportError:
    simdjson = None  # type: ignore[assignment, unused-ignore]

T = TypeVar("T")

_TINY_BYTES = 1 << 9  # up to this size orjson is the quicker
_MOST_SPARE_BYTES = 4 << 20
_NULL = b" 7.25e307 "  # stands in for null; the spaces keep it from joining a sign or a digit
_spare_parsers: deque[Any] = deque(maxlen=1)  # a new one spends a third of its time on fresh memory


def matrix_of(text: bytes, *, nulls: bool = True) -> Matrix | None:
    """An array of equally long arrays of numbers, with NaN for null. None if the text is anything else."""
    if ord('"') in text or ord("t") in text or ord("f") in text:  # NumPy would convert a string or a boolean
        return None
    if not nulls and ord("n") in text:
        return None
    if simdjson is None or len(text) <= _TINY_BYTES:
        try:
            matrix = np.array(orjson.loads(text), np.float64)
        except (TypeError, ValueError):
            return None
        return matrix if matrix.ndim == 2 and matrix.size else None
    filled = text.replace(b"null", _NULL) if ord("n") in text else text
    values = _with_simdjson(filled, _as_matrix)
    # simdjson flattens a nested array silently, so every opening bracket must be accounted for.
    if values is None or count_byte(text, "[") != len(values) + 1:
        return None
    if count := (len(filled) - len(text)) // (len(_NULL) - len(b"null")):
        gaps = values == float(_NULL)
        return np.where(gaps, np.nan, values) if np.count_nonzero(gaps) == count else None
    return values


def keys_in(text: bytes) -> tuple[dict[str, None], int] | None:
    """The keys of an array's objects, in order, and the number of objects. None unless the JSON was found valid."""
    return None if simdjson is None else _with_simdjson(text, keys_of if ord("{") in text else lambda _: ({}, 0))


def keys_of(items: Iterable[Any]) -> tuple[dict[str, None], int]:
    kinds = (dict, simdjson.Object) if simdjson else dict
    objects = [item for item in items if isinstance(item, kinds)]
    return dict.fromkeys(chain.from_iterable(objects)), len(objects)


def count_byte(text: bytes, character: str) -> int:
    """NumPy compares many bytes at once, where `bytes.count` takes one at a time."""
    if len(text) < 1 << 12:
        return text.count(ord(character))
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))


def _with_simdjson(text: bytes, extract: Callable[[Any], T]) -> T | None:
    """What `extract` returns must not refer to the parser, which could not be used again otherwise."""
    try:
        parser = _spare_parsers.pop()
    except IndexError:
        parser = simdjson.Parser()
    try:
        result = extract(parser.parse(text))
    except (TypeError, ValueError, RuntimeError):
        return None
    if len(text) <= _MOST_SPARE_BYTES:
        _spare_parsers.append(parser)
    return result


def _as_matrix(rows: Any) -> Matrix | None:
    lengths = set(map(len, rows))
    if len(lengths) != 1 or 0 in lengths:
        return None
    return np.frombuffer(rows.as_buffer(of_type="d")).reshape(len(rows), lengths.pop())
