"""Answers as JSON and as JSON Lines."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from app.cancellation import check_cancelled
from app.core.arrays import Matrix
from app.tables.source import Spool
from app.tables.writers.writer import Answer, Heading, Rows, Writer

_PIECE_CELLS = 1 << 16  # orjson holds the GIL, for about 3 ms on this many numbers


def to_json(value: Any, members: Callable[[Any], Any] = vars) -> bytes:
    """Arrays may lie anywhere in the value. Large ones are written in pieces, between which other threads can run.

    `members` gives what to write for a dataclass.
    """
    if type(value) is np.ndarray and value.size <= _PIECE_CELLS:
        return _dump(value)
    large: list[NDArray[Any]] = []

    def default(array: Any) -> Any:
        if not isinstance(array, np.ndarray | np.generic):
            return members(array)
        if array.size <= _PIECE_CELLS:
            return orjson.Fragment(_dump(array))
        large.append(np.asarray(array))
        return orjson.Fragment(b"\0")  # holds the array's place: JSON text has no NUL of its own

    text = orjson.dumps(value, default, orjson.OPT_PASSTHROUGH_DATACLASS)
    if not large:
        return text
    first, *rest = text.split(b"\0")
    pieces = [first]
    for array, after in zip(large, rest, strict=True):
        pieces += [*_pieces(array), after]
    return b"".join(pieces)


def number_rows(values: Matrix) -> list[bytes]:
    """Each row as `1.0,null,2.5`, in the shortest digits that read back exactly in the values' own type."""
    return to_json(values)[2:-2].split(b"],[")


def vector_cells(values: Matrix, template: bytes, *, null: bytes) -> list[bytes]:
    absent = np.asarray(np.isnan(values).all(axis=1))
    return [null if is_absent else template % row for row, is_absent in zip(number_rows(values), absent, strict=True)]


class JsonWriter(Writer):
    is_flat = False

    def __init__(self, heading: Heading, spool: Spool) -> None:
        super().__init__(heading, spool)
        self._lists: dict[str, list[bytes | range]] = {}
        self._labels: dict[str, list[bytes | range]] = {}

    def encode(self, rows: Rows) -> tuple[dict[str, bytes], dict[str, bytes]]:
        members = {name: to_json(items) for name, items in rows.members().items()}
        return members, {name: to_json(items) for name, items in rows.labels.items()}

    def append(self, encoded: tuple[dict[str, bytes], dict[str, bytes]]) -> None:
        for lists, arrays in zip((self._lists, self._labels), encoded, strict=True):
            for name, array in arrays.items():
                start = self._spool.size
                self._spool.write(memoryview(array)[1:-1])
                lists.setdefault(name, []).extend((b",", range(start, self._spool.size)))

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        parts: list[bytes | range] = [to_json(head)[:-1]]
        for name, items in self._lists.items():
            parts += [b',"%s":[' % name.encode(), *items[1:], b"]"]
        parts.append(b',"labels":{')
        for number, (name, items) in enumerate(self._labels.items()):
            parts += [b"," * bool(number) + to_json(name) + b":[", *items[1:], b"]"]
        return Answer(self._spool, [*parts, b"}," + to_json(tail)[1:]])


class JsonLinesWriter(Writer):
    def __init__(self, heading: Heading, spool: Spool) -> None:
        super().__init__(heading, spool)
        self._line = b"{%s}\n" % b",".join(to_json(name).replace(b"%", b"%%") + b":%s" for name in heading.names)

    def encode(self, rows: Rows) -> bytes:
        if self.heading.vector:
            numbers = [vector_cells(rows.values, b"[%s]", null=b"null")]
        else:
            numbers = [column.split(b",") for column in number_rows(rows.values.T)]
        labels = [map(orjson.dumps, cells) for cells in rows.labels.values()]
        extras = [map(to_json, cells) for cells in rows.extras()]
        return b"".join(self._line % fields for fields in zip(*labels, *numbers, *extras, strict=True))

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        return Answer(self._spool, [range(self._spool.size)])


def _dump(array: Any) -> bytes:
    return orjson.dumps(array, default=_in_a_form_for_orjson, option=orjson.OPT_SERIALIZE_NUMPY)


def _in_a_form_for_orjson(array: Any) -> Any:
    """orjson takes only contiguous arrays of numbers itself."""
    return array.tolist() if array.flags.c_contiguous else np.ascontiguousarray(array)


def _pieces(array: NDArray[Any]) -> Iterator[bytes]:
    step = max(_PIECE_CELLS * len(array) // array.size, 1)
    for start in range(0, len(array), step):
        check_cancelled()
        yield b"," if start else b"["
        yield _dump(array[start : start + step])[1:-1]
    yield b"]"
