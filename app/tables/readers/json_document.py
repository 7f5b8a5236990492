"""A JSON body as its members. A matrix of numbers becomes an array, and a large body is parsed in pieces."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.core.arrays import Matrix
from app.errors import InvalidInput
from app.tables.readers.json_array import MOST_VALUES, JsonArray, loads, too_many_values
from app.tables.readers.json_numbers import as_matrix
from app.tables.source import Source, Spool

SMALL_BYTES = 1 << 19  # a body up to this size is parsed in one call

_UP_TO_AN_ARRAY = re.compile(rb'(?:[^"\[]++|"(?:[^"\\]++|\\.)*+")*+\[(\s*+\])?')
_MOST_ARRAYS, _MOST_OUTLINE_BYTES, _MOST_DEPTH = 20_000, 16 << 20, 100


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
            raise too_many_values(source, start)
    if len(text) + source.size - start > _MOST_OUTLINE_BYTES:
        raise too_many_values(source, start)

    def offset_of(place: int) -> int:
        return next(origin + place - cut for cut, origin in reversed(cuts) if cut <= place)

    return loads(bytes(text) + source.read(start, source.size), source, offset_of), arrays


def _filled(
    outline: dict[str, Any], arrays: list[JsonArray], source: Source, matrices: Collection[str], *, is_table: bool
) -> dict[str, Any]:
    allowance = 2 * MOST_VALUES  # for all the arrays that become Python objects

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
            raise too_many_values(source, array.start)
        return loads(text, source, array.start.__add__)

    return {key: filled(member, (key,)) for key, member in outline.items()}
