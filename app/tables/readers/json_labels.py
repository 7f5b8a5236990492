"""`exact_labels` for JSON: a label whose first values are all numbers, or all booleans, comes back in that type."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import orjson
import pyarrow as pa

from app.errors import Place, RowError, clip, quote, remedy
from app.tables.readers.values import as_text
from app.tables.table import Block, Column, ColumnSelection, Section, Table, Wrapper

_AS_TEXT = remedy("Give labels back as text", exact_labels=False)
_FLOAT = pa.float64()
_ARROW_TYPES = {
    frozenset([int]): pa.int64(),
    frozenset([float]): _FLOAT,
    frozenset([int, float]): _FLOAT,
    frozenset([bool]): pa.bool_(),
}


class TypedLabels(Wrapper):
    """A JSON table, given the first values of each column."""

    def __init__(self, table: Table, samples: Sequence[Sequence[Any]]) -> None:
        super().__init__(table)
        self.columns = [_typed(column, sample) for column, sample in zip(table.columns, samples, strict=True)]

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        for read in self.inner.blocks(selected, section):
            yield partial(_with_typed_labels, read, self.columns, selected) if selected.exact_labels else read


def _typed(column: Column, sample: Sequence[Any]) -> Column:
    kind = _ARROW_TYPES.get(frozenset(map(type, sample)) - {type(None)})
    if kind is None or not all(_fits(cell, kind) for cell in sample if type(cell) is int):
        return column
    return replace(column, arrow_type=pa.field("", kind))


def _with_typed_labels(read: Callable[[], Block], columns: Sequence[Column], selected: ColumnSelection) -> Block:
    block = read()
    typed = {}
    for name, index in selected.labels.items():
        if (field := columns[index].arrow_type) is None:
            continue
        texts, kind = block.labels[name], field.type
        values = [_value(text, kind) for text in texts]
        for row, (text, value) in enumerate(zip(texts, values, strict=True)):
            if value is None and text is not None:
                complaint = f"has {quote(text)} in {quote(name)}, which does not fit {kind}, the type of those above"
                place = Place(row + 1, column=clip(name), value=clip(text))
                raise RowError("mixed_label", [place], complaint, remedies=[_AS_TEXT])
        typed[name] = pa.array(values, kind)
    return replace(block, typed_labels=typed)


def _value(text: str | None, kind: pa.DataType) -> Any:
    """The label as a value of that type, or None if that would change it."""
    try:
        value = orjson.loads(text or "null")
    except orjson.JSONDecodeError:
        return None
    return value if _fits(value, kind) and as_text(value) == text else None


def _fits(value: Any, kind: pa.DataType) -> bool:
    if type(value) is int and kind == _FLOAT:
        return abs(value) <= 2**53
    return _ARROW_TYPES.get(frozenset([type(value)])) == kind and not (type(value) is int and value >= 2**63)
