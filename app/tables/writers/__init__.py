"""Blocks of results to bytes. An answer is spooled whole before it is sent, so a bad last row is still an error."""

import importlib
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import orjson
from numpy.lib import format as npy

from app.core.arrays import Matrix
from app.errors import InvalidInput, Notice, listing
from app.tables.source import Source, Spool
from app.tables.table import Labels

AnswerFormat = Literal["json", "csv", "parquet", "arrow", "npy"]
Dtype = Literal["float64", "float32", "float16"]

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[0-9]+\.?[0-9]*([eE][+-]?[0-9]+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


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
    label_types: dict[str, Any] = field(default_factory=dict)  # Arrow types, of the labels that come typed

    @property
    def names(self) -> list[str]:
        return [*self.labels, *self.numbers, *self.extras]


@dataclass(eq=False)
class Rows:
    """One block of an answer. NaN is written as null."""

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
    def __init__(self, heading: Heading, spool: Spool) -> None:
        self.heading = heading
        self.notices: list[Notice] = []  # complete once every block is appended
        self._spool = spool

    @abstractmethod
    def encode(self, rows: Rows) -> Any:
        """The costly half of writing a block. It may run on any thread."""

    def append(self, encoded: Any) -> None:
        """The other half, called in the blocks' order."""
        self._spool.write(encoded)

    @abstractmethod
    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        """`head` and `tail` are the members around the rows, for the format that has room for them."""


def writer_for(kind: AnswerFormat, heading: Heading, spool: Spool) -> Writer:
    if kind in _WRITERS and kind != "csv":
        return _WRITERS[kind](heading, spool)
    if clashes := set(heading.labels) & {*heading.numbers, *heading.extras}:
        detail = f"A label and a result would both be named {listing(sorted(clashes))}. Rename it, or send format=json."
        raise InvalidInput("repeated_name", detail)
    writer: type[Writer] = _WRITERS.get(kind) or importlib.import_module("app.tables.writers.arrow").WRITERS[kind]
    return writer(heading, spool)


def to_json(value: Any) -> bytes:
    return orjson.dumps(value, default=_listed, option=orjson.OPT_SERIALIZE_NUMPY)


def to_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    return "".join(",".join(map(_csv_field, row)) + "\n" for row in (header, *rows)).encode()


class _JsonWriter(Writer):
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


class _CsvWriter(Writer):
    def encode(self, rows: Rows) -> bytes:
        # orjson writes the shortest digits that read back exactly, far faster than any loop over the numbers.
        numbers = to_json(np.ascontiguousarray(rows.values))[2:-2].replace(b"null", b"").split(b"],[")
        before, after = (
            [[_csv_field(cell).encode() for cell in cells] for cells in side]
            for side in (rows.labels.values(), rows.extras())
        )
        return b"".join((b",".join(fields) or b'""') + b"\n" for fields in zip(*before, numbers, *after, strict=True))

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        return Answer(self._spool, [to_csv(self.heading.names, []), range(self._spool.size)])


class _NpyWriter(Writer):
    def encode(self, rows: Rows) -> memoryview:
        return np.ascontiguousarray(rows.values, dtype="<f8").data.cast("B")

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        width, header = len(self.heading.numbers), io.BytesIO()
        shape = self._spool.size // (8 * width), width
        npy.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
        return Answer(self._spool, [header.getvalue(), range(self._spool.size)])


_WRITERS: dict[str, type[Writer]] = {"json": _JsonWriter, "csv": _CsvWriter, "npy": _NpyWriter}


def _listed(array: Any) -> Any:
    """orjson takes only contiguous arrays itself."""
    return np.ascontiguousarray(array) if array.dtype == np.float64 else array.tolist()


def _csv_field(cell: Any) -> str:
    if not isinstance(cell, str):
        return to_json(cell).decode().removesuffix("null")
    is_formula = _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    text = "'" + cell if is_formula else cell  # so that a spreadsheet shows it and does not run it
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
