"""A JSON body as its members. A matrix of numbers becomes an array, and a large body is parsed in pieces."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.core.arrays import Matrix
from app.errors import InvalidInput
from app.tables.readers.json_array import MOST_VALUES, JsonArray, count_values, separators, too_many_values
from app.tables.readers.json_numbers import as_matrix
from app.tables.readers.json_syntax import loads, repeated_member, syntax_error
from app.tables.source import Source, Spool

SMALL_BYTES = 1 << 19  # a body up to this size is parsed in one call

_BOM = b"\xef\xbb\xbf"
_KEY = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
_MEMBER_COST = 100  # finding a member takes as long as parsing this many values


@dataclass(frozen=True, eq=False)
class JsonMatrix:
    """An array of equally long arrays of numbers. In a table it may hold null, as NaN."""

    values: Matrix
    cells: list[Any] | JsonArray  # the numbers as they were typed, integers apart from floats


def parse_object(body: Source | bytes, matrices: Collection[str] = (), bare: str | None = None) -> dict[str, Any]:
    """The members of an object. Those in `matrices` become a JsonMatrix if they can.

    With `bare` the body is a table: an array alone is the member of that name. In a large table, rows that are no
    matrix and the labels are each a JsonArray, which reads from the source.
    """
    is_table = bare is not None
    if (len(body) if isinstance(body, bytes) else body.size) <= SMALL_BYTES:
        root = _parse_small(body if isinstance(body, bytes) else body.read(0, body.size), matrices, is_table)
    else:
        root = _Walk(Spool(body) if isinstance(body, bytes) else body, matrices, is_table).root()
    if type(root) is not dict:
        if bare and isinstance(root, JsonMatrix | JsonArray | list):
            return {bare: root}
        raise InvalidInput(
            "invalid_json", "The body must be a JSON object" + (" or an array of rows." if bare else ".")
        )
    if "\0" in "".join(root):
        raise InvalidInput("invalid_json", "A member's name holds a NUL character. Remove it.")
    return root


def _parse_small(body: bytes, matrices: Collection[str], is_table: bool) -> Any:
    def converted(rows: Any) -> Any:
        values = as_matrix(rows, body)
        return rows if values is None or (not is_table and np.isnan(values).any()) else JsonMatrix(values, rows)

    if type(root := loads(body.removeprefix(_BOM))) is dict:
        return root | {key: converted(root[key]) for key in matrices if key in root}
    return converted(root)


class _Walk:
    """One pass over a large body, from member to member."""

    def __init__(self, source: Source, matrices: Collection[str], is_table: bool) -> None:
        self._source, self._matrices, self._is_table = source, matrices, is_table
        self._at = len(_BOM) if source.read(0, len(_BOM)) == _BOM else 0
        self._allowance = 2 * MOST_VALUES  # for all the members that become Python objects

    def root(self) -> Any:
        first = self._peek()
        if first == b"{":
            root: Any = self._object(self._member)
        else:
            root = self._array(may_be_matrix=True) if first == b"[" else self._plain()
        if self._peek():
            raise syntax_error(self._source, self._at, "unexpected content after document")
        return root

    def _member(self, key: str) -> Any:
        first = self._peek()
        if first == b"[" and key in self._matrices:
            return self._array(may_be_matrix=True)
        if self._is_table and key == "labels" and first == b"{":
            return self._object(self._label)
        return self._label(key) if self._is_table and key == "index" else self._plain()

    def _label(self, name: str) -> Any:
        return self._array(may_be_matrix=False) if self._peek() == b"[" else self._plain()

    def _object(self, read_value: Callable[[str], Any]) -> dict[str, Any]:
        self._take(b"{")
        members: dict[str, Any] = {}
        while self._peek() != b"}":
            if members:
                self._take(b",")
            self._spend(_MEMBER_COST)
            if (key := self._key()) in members:
                raise repeated_member(key)
            self._take(b":")
            members[key] = read_value(key)
        self._take(b"}")
        return members

    def _key(self) -> str:
        self._peek()
        if not (found := _KEY.match(self._source.read(self._at, 1 << 16))):
            raise syntax_error(self._source, self._at, "expected a name in double quotes")
        key: str = loads(found[0], self._source, self._at)
        self._at += found.end()
        return key

    def _array(self, *, may_be_matrix: bool) -> Any:
        start = self._at
        self._take(b"[")
        if self._peek() == b"]":
            self._take(b"]")
            return []
        array = JsonArray(self._source, start)
        values = array.matrix(nulls=self._is_table) if may_be_matrix else None
        if values is None and not self._is_table:
            self._at = start
            return self._plain()
        if values is None:
            array.check()
        self._at = array.end
        self._take(b"]")
        return array if values is None else JsonMatrix(values, array)

    def _plain(self) -> Any:
        start, self._at = self._at, int(next(separators(self._source, self._at))[0])
        self._spend(count_values(self._source, start, self._at))
        return loads(self._source.read(start, self._at - start), self._source, start)

    def _spend(self, values: int) -> None:
        self._allowance -= values
        if self._allowance < 0:
            raise too_many_values(self._source, self._at)

    def _take(self, mark: bytes) -> None:
        if (found := self._peek()) != mark:
            fault = f"expected '{mark.decode()}'" if found else "unexpected end of data"
            raise syntax_error(self._source, self._at, fault)
        self._at += 1

    def _peek(self) -> bytes:
        """Skip white space, and give the next byte, or none at the end."""
        while chunk := self._source.read(self._at, 1 << 10):
            rest = chunk.lstrip(b" \t\r\n")
            self._at += len(chunk) - len(rest)
            if rest:
                return rest[:1]
        return b""
