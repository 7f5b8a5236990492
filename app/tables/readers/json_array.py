"""A large JSON array left where it lies: NumPy finds where its items start, and they are parsed a piece at a time.

A transform of 10,000 × 100 is over twice as fast as with one call to orjson, which also holds the GIL throughout.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from app.cancellation import check_cancelled
from app.core.arrays import Matrix
from app.errors import InvalidInput
from app.tables.readers.json_numbers import count_byte, matrix_of
from app.tables.readers.json_syntax import loads, position, syntax_error
from app.tables.source import CHUNK_BYTES, Source

PIECE_BYTES = 1 << 18
MOST_VALUES = 1_000_000  # that one call may turn into Python objects

_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


class JsonArray:
    """The array that opens at `start`. It has a length and can be sliced, like the list that it stands for."""

    def __init__(self, source: Source, start: int) -> None:
        self._source = source
        self.object_count = 0  # the items that are objects, once `check` has run
        self.keys: dict[str, None] = {}  # and their keys
        kind = np.min_scalar_type(source.size)
        bounds = bytearray(np.array([start], kind))  # grows in place, where concatenating would hold two copies
        for offsets in separators(source, start + 1):
            bounds += offsets.astype(kind).data
        self._bounds = np.frombuffer(bounds, kind)  # item i lies between offsets i and i + 1
        self.end = int(self._bounds[-1])

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, span: slice) -> list[Any]:
        return list(chain.from_iterable(map(self._parse, self.pieces(span))))

    def pieces(self, span: slice = slice(None), size: int = 0, most: int = MOST_VALUES) -> Iterator[slice]:
        """Runs of up to `most` items and `size` bytes. A longer item makes a piece by itself."""
        start, stop, _ = span.indices(len(self))
        while start < stop:
            check_cancelled()
            reach = self._bounds.dtype.type(min(int(self._bounds[start]) + (size or PIECE_BYTES), self.end))
            end = min(max(int(self._bounds.searchsorted(reach, "right")) - 1, start + 1), start + most, stop)
            yield slice(start, end)
            start = end

    def as_lines(self, span: slice) -> bytes:
        """The items with a line end after each, in place of the comma."""
        ends = self._bounds[span.start + 1 : span.stop + 1] - (start := int(self._bounds[span.start]) + 1)
        codes = np.frombuffer(self._source.read(start, int(ends[-1]) + 1), np.uint8).copy()
        codes[ends] = ord("\n")
        return codes.tobytes()

    def check(self) -> None:
        """Refuse invalid JSON, and gather the keys."""
        for piece in self.pieces():
            objects = [item for item in self._parse(piece) if type(item) is dict]
            self.object_count += len(objects)
            if len(self.keys) < MOST_VALUES:
                self.keys |= dict.fromkeys(chain.from_iterable(objects))

    def matrix(self, *, nulls: bool) -> Matrix | None:
        """None unless the items are equally long arrays of numbers."""
        numbers, widths = bytearray(), set()
        for piece in self.pieces():
            if (values := matrix_of(self._text(piece), nulls=nulls)) is None:
                return None
            numbers += values.data
            widths.add(values.shape[1])
        return np.frombuffer(numbers).reshape(-1, *widths) if len(widths) == 1 else None

    def _parse(self, piece: slice) -> list[Any]:
        items: list[Any] = loads(self._text(piece), self._source, int(self._bounds[piece.start]))
        return items

    def _text(self, piece: slice) -> bytes:
        start, stop = int(self._bounds[piece.start]) + 1, int(self._bounds[piece.stop])
        if stop - start > MOST_VALUES:
            count_values(self._source, start, stop)
        if (text := self._source.read(start, stop - start)).isspace() or not text:
            raise syntax_error(self._source, stop, "expected a value")
        return b"[%b]" % text


def separators(source: Source, start: int) -> Iterator[NDArray[np.intp]]:
    """The offsets of the commas at the depth of `start`, and last of the bracket that ends it, or of the source's end.

    Only quotes and brackets are followed. The parser judges the rest.
    """
    depth, in_string, size = 0, False, min(1 << 12, PIECE_BYTES)
    while text := source.read(start, size):
        check_cancelled()
        if ord("\\") in text:
            text = text.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
        codes = np.frombuffer(text, np.uint8)
        is_mark = (codes & 0b11011001) == 0b01011001  # the bits that []{} share; a few other bytes match harmlessly
        if ord('"') in text:
            is_mark |= codes == ord('"')
        marks = np.flatnonzero(is_mark)
        # The state of each stretch between two marks, the first being the state that the chunk starts in.
        found = codes.take(marks)
        quoted = np.logical_xor.accumulate(np.concatenate([[in_string], found == ord('"')]))
        depths = np.cumsum(np.concatenate([[depth], _DEPTH_CHANGE.take(found) * ~quoted[1:]]))
        edges, level = np.concatenate([[-1], marks, [len(text)]]), np.flatnonzero((depths == 0) & ~quoted)
        lengths = edges[level + 1] - edges[level] - 1
        places = np.repeat(edges[level + 1] - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
        commas = places[codes.take(places) == ord(",")]
        if depths.min() < 0:
            end = edges[np.argmax(depths < 0)]
            yield start + np.append(commas[commas < end], end)
            return
        if len(commas):
            yield start + commas
        depth, in_string = depths[-1], quoted[-1]
        start, size = start + len(text) + text.endswith(b"\\"), min(8 * size, PIECE_BYTES)
    yield np.array([source.size])


def count_values(source: Source, start: int, stop: int) -> int:
    """About how many values a stretch holds. It is refused if that is too many to parse in one call."""
    count = 0
    for chunk in source.chunks(start, stop):
        if (count := count + sum(count_byte(chunk, mark) for mark in ",[{")) > MOST_VALUES:
            head = source.read(start, CHUNK_BYTES)
            try:  # a stray quote or bracket near the start also makes the rest look like one value
                orjson.loads(head.decode(errors="ignore"))
            except orjson.JSONDecodeError as error:
                if error.pos < len(error.doc) // 2 and "end of data" not in error.msg:
                    raise syntax_error(source, start + len(error.doc[: error.pos].encode()), error.msg) from None
            raise too_many_values(source, start)
    return count


def too_many_values(source: Source, offset: int) -> InvalidInput:
    return InvalidInput(
        "not_a_table",
        f"The JSON at {position(source, offset)} has too many values for one row or for options: over "
        f'{MOST_VALUES:,}. The rows go as an array in data: {{"data": [[1, 2], [3, 4]]}}.',
    )
