"""A JSON body as its members, with errors that say where. A matrix of numbers becomes an array.

A large array stays in its source, where NumPy finds the start of each item, and is parsed in pieces. A transform of
10,000 × 100 is then over twice as fast as with one call to orjson, which also holds the GIL throughout.
"""

import json
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from app import memory
from app.cancellation import check_cancelled
from app.core.arrays import Matrix
from app.errors import InvalidInput, Place, quote, remedy
from app.tables.readers.json_numbers import as_matrix, matrix_of
from app.tables.source import Source, Spool

SMALL_BYTES = 1 << 19  # a body up to this size is parsed in one call
PIECE_BYTES = 1 << 18
_MOST_VALUES = 1_000_000  # that one call may turn into Python objects

_UP_TO_AN_ARRAY = re.compile(rb'(?:[^"\[]++|"(?:[^"\\]++|\\.)*+")*+\[(\s*+\])?')
_MOST_ARRAYS, _MOST_OUTLINE_BYTES, _MOST_DEPTH = 20_000, 16 << 20, 100
_ADVICE = {  # by how the text begins where the parser stopped
    rb"(?i)-?(nan|inf)": "A missing value is null: JSON has no NaN or Infinity",
    rb"//|/\*|#": "JSON has no comments, so remove this one",
    rb"```": "Remove the lines of backticks around the JSON",
    rb",\s*([\]}]|$)": "Remove the last comma",
    rb"": "A missing value is null, and JSON Lines need the type application/x-ndjson and an LF after each row",
}
_SPACED_COLON = re.compile(rb":(?<=\s:)")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # of UTF-8, so they start no character
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


@dataclass(frozen=True, eq=False)
class JsonMatrix:
    """An array of equally long arrays of numbers. In a table it may hold null, as NaN."""

    values: Matrix
    cells: "list[Any] | JsonArray"  # the numbers as they were typed, integers apart from floats


def parse_object(body: Source | bytes, matrices: Collection[str] = (), bare: str | None = None) -> dict[str, Any]:
    """The members of an object. Those in `matrices` become a JsonMatrix if they can.

    With `bare` the body is a table: an array alone is the member of that name. In a large table, rows that are no
    matrix and the labels are each a JsonArray, which reads from the source.
    """
    source = Spool(body) if isinstance(body, bytes) else body
    start = len(BOM_UTF8) * (source.read(0, len(BOM_UTF8)) == BOM_UTF8)
    if is_small := source.size <= SMALL_BYTES:
        root = loads(text := source.read(start, source.size), source, start.__add__)
    else:
        root, arrays = _outline(source, start)
    if type(root := {bare: root} if bare and type(root) is list else root) is not dict:
        detail = "The body must be a JSON object" + (" or an array of rows." if bare else ".")
        raise InvalidInput("invalid_json", detail)
    if "\0" in "".join(root):
        raise InvalidInput("invalid_json", "A member's name holds a NUL character. Remove it.")
    if not is_small:
        return _filled(root, arrays, source, matrices, is_table=bool(bare))
    for key in root.keys() & matrices:
        if (values := as_matrix(root[key], text)) is not None and (bare or not np.isnan(values).any()):
            root[key] = JsonMatrix(values, root[key])
    return root


def loads(text: bytes, source: Source, offset_of: Callable[[int], int]) -> Any:
    """`offset_of` leads from a place in the text to that place in the source."""
    if len(text) > _MOST_VALUES and sum(map(text.count, b",[{")) > _MOST_VALUES:
        raise _too_many_values(source, offset_of(0))
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "utf-8" in error.msg.lower():
            remedies = [remedy("Read Windows-1252", encoding="cp1252"), remedy("Read UTF-16", encoding="utf-16")]
            raise InvalidInput("wrong_encoding", "The JSON is not UTF-8.", remedies=remedies) from None
        raise _syntax_error(source, offset_of(len(error.doc[: error.pos].encode())), error.msg) from None
    if text.find(b":", text.find(b":") + 1) > 0 and (key := _repeated_key(text, value)) is not None:
        complaint = f"holds an object that has two members named {quote(key)}"
        raise _refusal("repeated_name", source, offset_of(0), complaint).changed(columns=[key])
    return value


class JsonArray:
    """The array that opens at `start`. It has a length and can be sliced, like the list that it stands for."""

    def __init__(self, source: Source, start: int) -> None:
        self._source = source
        kind = np.min_scalar_type(source.size)
        bounds = bytearray(np.array([start], kind))  # grows in place, where concatenating would hold two copies
        for offsets in _separators(source, start + 1):
            bounds += offsets.astype(kind).data
        self._bounds = np.frombuffer(bounds, kind)  # item i lies between offsets i and i + 1
        self.start, self.end = start, int(self._bounds[-1])
        self.keys: dict[str, None] = {}  # of the items that are objects, once `check` has run

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, span: slice) -> list[Any]:
        return list(chain.from_iterable(map(self._parse, self.pieces(span))))

    def pieces(self, span: slice = slice(None), size: int = 0, most: int = _MOST_VALUES) -> Iterator[slice]:
        """Runs of up to `most` items and `size` bytes. A longer item makes a piece by itself."""
        start, stop, _ = span.indices(len(self))
        while start < stop:
            check_cancelled()
            reach = self._bounds.dtype.type(min(int(self._bounds[start]) + (size or PIECE_BYTES), self.end))
            end = min(max(int(self._bounds.searchsorted(reach, "right")) - 1, start + 1), start + most, stop)
            yield slice(start, end)
            start = end

    def check(self) -> None:
        """Refuse invalid JSON, and gather the keys."""
        for piece in self.pieces():
            objects = [item for item in self._parse(piece) if type(item) is dict]
            if len(self.keys) < _MOST_VALUES and not set().union(*objects) <= self.keys.keys():
                self.keys |= dict.fromkeys(chain.from_iterable(objects))

    def matrix(self, *, nulls: bool) -> Matrix | None:
        """None unless the items are equally long arrays of numbers."""
        numbers, widths = bytearray(), set()
        for text in map(self._text, self.pieces()):
            memory.reserve(25 * len(text), "One row of the JSON")
            if (values := matrix_of(text, nulls=nulls)) is None:
                return None
            numbers += values.data
            widths.add(values.shape[1])
        return np.frombuffer(numbers).reshape(-1, *widths) if len(widths) == 1 else None

    def _parse(self, piece: slice) -> list[Any]:
        items: list[Any] = loads(self._text(piece), self._source, int(self._bounds[piece.start]).__add__)
        if not items:
            raise _syntax_error(self._source, int(self._bounds[piece.stop]), "expected a value")
        return items

    def _text(self, piece: slice) -> bytes:
        start, stop = int(self._bounds[piece.start]) + 1, int(self._bounds[piece.stop])
        return b"[%b]" % self._source.read(start, stop - start)


def _outline(source: Source, start: int) -> tuple[Any, list[JsonArray]]:
    """The value of a large body in which each outermost array is replaced by [n], and those arrays."""
    view, text, arrays = source.view(), bytearray(), list[JsonArray]()
    cuts = [(0, start)]  # where each stretch of the text starts, and where it came from
    while before := _UP_TO_AN_ARRAY.match(view, start, start + _MOST_OUTLINE_BYTES - len(text)):
        text += before[0]
        if before[1] is None:  # the array has items
            arrays.append(JsonArray(source, before.end() - 1))
            if source.read(arrays[-1].end, 1) != b"]":
                arrays[-1].check()  # which finds the first fault, where the outline would show only its effect
            text += b"%d" % (len(arrays) - 1)
        start = before.end() if before[1] else arrays[-1].end
        cuts.append((len(text), start))
        if len(cuts) > _MOST_ARRAYS:
            raise _too_many_values(source, start)
    if len(text) + source.size - start > _MOST_OUTLINE_BYTES:
        raise _too_many_values(source, start)

    def offset_of(place: int) -> int:
        return next(origin + place - cut for cut, origin in reversed(cuts) if cut <= place)

    return loads(bytes(text) + source.read(start, source.size), source, offset_of), arrays


def _filled(
    outline: dict[str, Any], arrays: list[JsonArray], source: Source, matrices: Collection[str], *, is_table: bool
) -> dict[str, Any]:
    allowance = 2 * _MOST_VALUES  # for all the arrays that become Python objects

    def filled(value: Any, path: tuple[str, ...]) -> Any:
        nonlocal allowance
        if len(path) > _MOST_DEPTH:
            raise InvalidInput("invalid_json", "The JSON is nested too deeply.")
        if type(value) is dict:
            return {key: filled(member, (*path, key)) for key, member in value.items()}
        if type(value) is not list or not value:
            return value
        array, is_rows = arrays[value[0]], len(path) == 1 and path[0] in matrices
        if is_rows and (values := array.matrix(nulls=is_table)) is not None:
            return JsonMatrix(values, array)
        if is_table and (is_rows or path == ("index",) or path[:-1] == ("labels",)):
            array.check()
            return array
        text = source.read(array.start, array.end + 1 - array.start)
        if (allowance := allowance - sum(map(text.count, b",[{"))) < 0:
            raise _too_many_values(source, array.start)
        return loads(text, source, array.start.__add__)

    return {key: filled(member, (key,)) for key, member in outline.items()}


def _separators(source: Source, start: int) -> Iterator[NDArray[np.intp]]:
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


def _repeated_key(text: bytes, value: Any) -> str | None:
    """A key that some object has twice, of which orjson silently keeps the last."""
    kept, items = (len(value), value.get("data")) if type(value) is dict else (0, value)
    kept += sum(len(item) for item in items if type(item) is dict) if type(items) is list else 0
    repeated: list[str] = []

    def note(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            repeated.append(Counter(key for key, _ in pairs).most_common(1)[0][0])

    # Both counts are at least the number of keys in the text, so if either is the number kept, none was lost.
    if text.count(b":") > kept and text.count(b'":') + len(_SPACED_COLON.findall(text)) > kept:
        try:
            json.loads(text, object_pairs_hook=note)
        except RecursionError:
            raise InvalidInput("invalid_json", "The JSON is nested too deeply. Rows must be flat.") from None
    return next(iter(repeated), None)


def _syntax_error(source: Source, offset: int, fault: str) -> InvalidInput:
    advice = next(advice for pattern, advice in _ADVICE.items() if re.match(pattern, source.read(offset, 100)))
    return _refusal("invalid_json", source, offset, f"is not valid: {fault}. {advice}")


def _too_many_values(source: Source, offset: int) -> InvalidInput:
    complaint = f"has a stray quote or bracket, or over {_MOST_VALUES:,} values in one row or in options"
    return _refusal("not_a_table", source, offset, f'{complaint}. Rows go as an array in data: {{"data": [[1, 2]]}}')


def _refusal(code: str, source: Source, offset: int, complaint: str) -> InvalidInput:
    line, column = 1, 1
    for chunk in source.chunks(0, offset):
        _, ended, rest = chunk.rpartition(b"\n")
        line += chunk.count(b"\n")
        column = (1 if ended else column) + len(rest.translate(None, _CONTINUATION_BYTES))
    return InvalidInput(code, f"The JSON at line {line}, column {column} {complaint}.", [Place(line=line)])
