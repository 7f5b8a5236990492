"""Parsing JSON so that a matrix of numbers becomes an array without ever being Python objects."""

from collections import Counter, deque
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson
import simdjson

from app.core.arrays import Matrix
from app.errors import InvalidInput, quote
from app.tables.source import Source

_spare_parsers: deque[simdjson.Parser] = deque(maxlen=1)  # a new one spends a third of its time on fresh memory
_MOST_SPARE_BYTES = 16 << 20


@dataclass(frozen=True, eq=False)
class JsonMatrix:
    """An array of equally long arrays of numbers."""

    values: Matrix
    _body: bytes
    _key: str

    @cached_property
    def cells(self) -> list[Any]:
        """The numbers as they were typed, integers apart from floats."""
        root: Any = simdjson.Parser().parse(self._body)
        return list((root if isinstance(root, simdjson.Array) else root[self._key]).as_list())


def parse_object(body: Source | bytes, matrices: Collection[str] = (), bare: str | None = None) -> dict[str, Any]:
    """The members of an object. Those in `matrices` become a JsonMatrix if they can; an array is member `bare`."""
    body = body if isinstance(body, bytes) else body.read(0, body.size)
    try:
        parser = _spare_parsers.pop()
    except IndexError:
        parser = simdjson.Parser()
    members = _members(parser, body, matrices, bare)
    if len(body) <= _MOST_SPARE_BYTES:
        _spare_parsers.append(parser)
    return members


def _members(parser: simdjson.Parser, body: bytes, matrices: Collection[str], bare: str | None) -> dict[str, Any]:
    """Nothing that it returns refers to the parser, which could not be used again otherwise."""
    try:
        root: Any = parser.parse(body)
    except (ValueError, RuntimeError):
        root = _parse_slowly(body)  # which says where the fault is, and reads integers past 64 bits
    if bare and isinstance(root, simdjson.Array | list):
        root = {bare: root}
    if not isinstance(root, simdjson.Object | dict):
        raise InvalidInput(
            "invalid_json", "The body must be a JSON object" + (" or an array of rows." if bare else ".")
        )
    keys = _distinct_keys(root)
    if "\0" in "".join(keys):  # simdjson would look such a key up by its first half
        raise InvalidInput("invalid_json", "A member's name holds a NUL character. Remove it.")
    lazy = {key: value for key in keys if key in matrices and isinstance(value := root[key], simdjson.Array)}
    members = {key: _plain(root[key]) for key in keys if key not in lazy}
    arrays = {key: _as_matrix(value) for key, value in lazy.items()}
    found = {key: JsonMatrix(values, body, key) for key, values in arrays.items() if values is not None}
    members |= {key: _plain(value) for key, value in lazy.items() if key not in found}
    # simdjson flattens a nested array without a word, so every opening bracket in the body must be accounted for.
    if found and _count_brackets(body) != _brackets_in(members) + sum(len(m.values) + 1 for m in found.values()):
        return members | {key: lazy[key].as_list() for key in found}
    return members | found


def _parse_slowly(body: bytes) -> Any:
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        if "utf-8" in error.msg.lower():
            raise InvalidInput("wrong_encoding", "The JSON is not UTF-8. Save it so, or send encoding.") from None
        raise InvalidInput(
            "invalid_json",
            f"The body is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. A missing value "
            "is null, not NaN, and JSON Lines need the type application/x-ndjson.",
        ) from None


def _distinct_keys(members: Any) -> list[str]:
    keys = list(members.keys())
    if len(set(keys)) < len(keys):
        repeated = Counter(keys).most_common(1)[0][0]
        raise InvalidInput("repeated_name", f"A JSON object has two members named {quote(repeated)}. Give it once.")
    return keys


def _plain(value: Any) -> Any:
    if isinstance(value, simdjson.Object):
        _distinct_keys(value)
        return value.as_dict()
    if isinstance(value, simdjson.Array):
        items = value.as_list()
        for item, parsed in zip(items, value, strict=True) if items and isinstance(items[0], dict) else ():
            if isinstance(item, dict) and len(item) < len(parsed):  # type: ignore[arg-type]
                _distinct_keys(parsed)
        return items
    return value


def _as_matrix(rows: Any) -> Matrix | None:
    try:
        lengths = [len(row) for row in rows]
        values = np.frombuffer(rows.as_buffer(of_type="d"))
    except (TypeError, ValueError):
        return None
    if len(set(lengths)) != 1 or not 0 < values.size == len(lengths) * lengths[0]:
        return None
    return values.reshape(len(lengths), -1)


def _brackets_in(members: dict[str, Any]) -> int:
    try:
        return orjson.dumps(members).count(b"[") if members else 0
    except orjson.JSONEncodeError:  # nested too deeply to write
        return -1


def _count_brackets(body: bytes) -> int:
    """Those in strings too, where one may be escaped."""
    escaped = body.count(b"\\u005b") + body.count(b"\\u005B") if b"\\" in body else 0
    if len(body) < 1 << 14:
        return escaped + body.count(b"[")
    codes, step = np.frombuffer(body, np.uint8), 1 << 18  # NumPy compares many bytes at once; `count` takes one
    return escaped + sum(
        int(np.count_nonzero(codes[start : start + step] == ord("["))) for start in range(0, len(codes), step)
    )
