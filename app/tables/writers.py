"""Blocks of results to bytes. An answer is spooled whole before it is sent, so a bad last row is still an error."""

import io
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any, Literal

import numpy as np
import orjson

from app.cancellation import check_cancelled
from app.core.arrays import Matrix
from app.errors import InvalidInput, Notice, listing, remedy
from app.tables.formats import WRITTEN, load
from app.tables.source import Source, Spool
from app.tables.table import Labels

AnswerFormat = str  # a name in `formats.WRITTEN`
Dtype = Literal["float64", "float32", "float16"]

_PIECE_CELLS = 1 << 16  # orjson holds the GIL, for about 3 ms on this many numbers
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[0-9]+\.?[0-9]*([eE][+-]?[0-9]+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_ESCAPED = Notice(
    "labels_escaped",
    "Text that a spreadsheet would run as a formula has a ' in front.",
    remedies=[remedy("Give the text unchanged", exact_labels=True)],
)


@dataclass(frozen=True)
class Heading:
    """The columns of an answer, in the order in which a flat format has them."""

    labels: Sequence[str]
    numbers: Sequence[str]
    extras: dict[str, type] = field(default_factory=dict)  # further columns of bool, str or float
    model_id: str | None = None
    vector: str | None = None  # the name under which the numbers go as one column, in the formats that have vectors
    dtype: Dtype = "float64"  # which the rows' values already have
    exact_labels: bool = False
    label_types: dict[str, Any] = field(default_factory=dict)  # `Column.arrow_type`, of the labels that come typed

    @property
    def names(self) -> list[str]:
        return [*self.labels, *([self.vector] if self.vector else self.numbers), *self.extras]


@dataclass(eq=False)
class Rows:
    """One block of an answer. NaN is written as null, and so is a vector that is all NaN."""

    labels: Labels
    values: Matrix
    typed_labels: dict[str, Any] = field(default_factory=dict, kw_only=True)

    def members(self) -> dict[str, Any]:
        """The block's part of each list in a JSON answer."""
        return {"data": np.ascontiguousarray(self.values)}

    def extras(self) -> list[list[Any]]:
        return []


@dataclass(frozen=True)
class Answer:
    """A finished body: literal bytes, and stretches of a spool."""

    spool: Source
    parts: list[bytes | range]

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))

    def chunks(self) -> Iterator[bytes]:
        for part in self.parts:
            yield from (part,) if isinstance(part, bytes) else self.spool.chunks(part.start, part.stop)


class Writer(ABC):
    is_flat = True  # labels and results are columns of one table, and so need distinct names
    notices: Sequence[Notice] = ()  # complete once every block is appended

    def __init__(self, heading: Heading, spool: Spool) -> None:
        self.heading, self._spool = heading, spool

    @abstractmethod
    def encode(self, rows: Rows) -> Any:
        """The costly half of writing a block. It may run on any thread."""

    def append(self, encoded: Any) -> None:
        """The other half, called in the blocks' order."""
        self._spool.write(encoded)

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        """`head` and `tail` are the members around the rows, for the format that has room for them."""
        return Answer(self._spool, [range(self._spool.size)])


def writer_for(name: AnswerFormat, heading: Heading, spool: Spool) -> Writer:
    kind = WRITTEN[name]
    writer: type[Writer] = load(kind.writer)
    if heading.dtype == "float16" and kind.is_text:
        remedies = [remedy("Answer in single precision", dtype="float32"), remedy("Answer as .npy", format="npy")]
        detail = f"dtype=float16 cannot go with format={name}, which is text."
        raise InvalidInput("conflicting_options", detail, remedies=remedies)
    results = heading.names[len(heading.labels) :]
    if writer.is_flat and (clashes := sorted(set(heading.labels).intersection(results))):
        remedies = [remedy("Answer as JSON, which keeps labels apart", format="json")]
        detail = f"A label and a result would both be named {listing(clashes)}."
        raise InvalidInput("repeated_name", detail, columns=clashes, remedies=remedies)
    return writer(heading, spool)


def to_json(value: Any, members: Callable[[Any], Any] = vars) -> bytes:
    """Arrays may lie anywhere in the value. `members` gives what to write for a dataclass."""
    if type(value) is np.ndarray:
        return b"".join(_pieces(value))
    arrays: list[Any] = []

    def default(item: Any) -> Any:
        if not isinstance(item, np.ndarray | np.generic):
            return members(item)
        arrays.append(item)
        return orjson.Fragment(b"\0")  # holds the array's place: JSON text has no NUL of its own

    *stretches, last = orjson.dumps(value, default, orjson.OPT_PASSTHROUGH_DATACLASS).split(b"\0")
    pieces = [piece for before, array in zip(stretches, arrays, strict=True) for piece in (before, *_pieces(array))]
    return b"".join([*pieces, last])


def to_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    """An array in a row fills as many fields as it has numbers, which is far quicker than one number at a time."""
    writer, lines = CsvWriter(Heading([], []), Spool()), []
    for row in chain([header], rows):
        check_cancelled()
        lines.append(writer.joined(row) + b"\n")
    return b"".join(lines)


class JsonWriter(Writer):
    is_flat = False

    def __init__(self, heading: Heading, spool: Spool) -> None:
        super().__init__(heading, spool)
        self._members: dict[str, list[bytes | range]] = defaultdict(list)  # each list's items, after a comma each
        self._labels: dict[str, list[bytes | range]] = defaultdict(list)

    def encode(self, rows: Rows) -> list[dict[str, bytes]]:
        return [{name: to_json(items) for name, items in lists.items()} for lists in (rows.members(), rows.labels)]

    def append(self, encoded: list[dict[str, bytes]]) -> None:
        for lists, arrays in zip((self._members, self._labels), encoded, strict=True):
            for name, array in arrays.items():
                start = self._spool.size
                lists[name] += b",", range(start, start + self._spool.write(memoryview(array)[1:-1]))

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        members, labels = (
            [part for name, items in lists.items() for part in (b",", to_json(name) + b":[", *items[1:], b"]")]
            for lists in (self._members, self._labels)
        )
        opening, closing = to_json(head)[:-1], b"}," + to_json(tail)[1:]
        return Answer(self._spool, [opening, *members, b',"labels":{', *labels[1:], closing])


class JsonLinesWriter(Writer):
    def __init__(self, heading: Heading, spool: Spool) -> None:
        super().__init__(heading, spool)
        self._line = b"{%s}\n" % b",".join(to_json(name).replace(b"%", b"%%") + b":%s" for name in heading.names)

    def encode(self, rows: Rows) -> bytes:
        if self.heading.vector:
            numbers = [_vector_cells(rows.values, b"[%s]", null=b"null")]
        else:
            numbers = [column.split(b",") for column in _number_rows(rows.values.T)]
        labels = [map(orjson.dumps, cells) for cells in rows.labels.values()]
        extras = [map(to_json, cells) for cells in rows.extras()]
        return b"".join(self._line % fields for fields in zip(*labels, *numbers, *extras, strict=True))


class CsvWriter(Writer):
    def __init__(self, heading: Heading, spool: Spool) -> None:
        super().__init__(heading, spool)
        self.append(self.joined(heading.names) + b"\n")

    def encode(self, rows: Rows) -> bytes:
        if self.heading.vector:
            numbers = _vector_cells(rows.values, b'"[%s]"', null=b"")
        else:
            numbers = _number_rows(rows.values)
            if np.isnan(rows.values).any():
                numbers = [row.replace(b"null", b"") for row in numbers]
        labels = [map(self._field, cells) for cells in rows.labels.values()]
        joined = cache(self.joined)  # most rows have the same extras
        extras = [map(joined, zip(*columns, strict=True))] if (columns := rows.extras()) else []
        return b"".join((b",".join(fields) or b'""') + b"\n" for fields in zip(*labels, numbers, *extras, strict=True))

    def joined(self, cells: Iterable[Any]) -> bytes:
        return b",".join(map(self._field, cells))

    def _field(self, cell: Any) -> bytes:
        """Text that starts like a formula gets a ', so that a spreadsheet only shows it."""
        if not isinstance(cell, str):
            return to_json(cell).strip(b"[]").replace(b"null", b"")
        text = cell
        if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) and not self.heading.exact_labels:
            text, self.notices = "'" + cell, [_ESCAPED]
        return ('"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text).encode()


class NpyWriter(Writer):
    is_flat = False

    def encode(self, rows: Rows) -> memoryview:
        return np.ascontiguousarray(rows.values, self.heading.dtype).reshape(-1).view(np.uint8).data

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        dtype, width, header = np.dtype(self.heading.dtype), len(self.heading.numbers), io.BytesIO()
        shape = self._spool.size // (dtype.itemsize * width), width
        np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        return Answer(self._spool, [header.getvalue(), range(self._spool.size)])


def _pieces(array: Any) -> list[bytes]:
    """An array as JSON. A large one is written in pieces, between which other threads can run."""
    if array.size <= _PIECE_CELLS:
        return [_dump(array)]
    pieces, step = [], max(_PIECE_CELLS * len(array) // array.size, 1)
    for start in range(0, len(array), step):
        check_cancelled()
        pieces += [b"," if start else b"[", _dump(array[start : start + step])[1:-1]]
    return [*pieces, b"]"]


def _dump(array: Any) -> bytes:
    def default(other: Any) -> Any:  # orjson takes only contiguous arrays of numbers itself
        return other.tolist() if other.flags.c_contiguous else np.ascontiguousarray(other)

    return orjson.dumps(array, default, orjson.OPT_SERIALIZE_NUMPY)


def _number_rows(values: Matrix) -> list[bytes]:
    """Each row as `1.0,null,2.5`, in the shortest digits that read back exactly in the values' own type."""
    return to_json(values)[2:-2].split(b"],[")


def _vector_cells(values: Matrix, template: bytes, *, null: bytes) -> list[bytes]:
    absent = np.asarray(np.isnan(values).all(axis=1))
    return [null if is_absent else template % row for row, is_absent in zip(_number_rows(values), absent, strict=True)]
