"""JSON Lines of objects, read by pyarrow, which gives way to the fallback reader on anything unusual.

A fit of 100 columns is 2.1 times as fast this way as by orjson, which holds the GIL.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from app.errors import Place, RowError
from app.tables.readers.arrow_cells import vector_values
from app.tables.readers.json_lines import Found
from app.tables.table import ColumnSelection

_EXACT_TYPES = (pa.string(), pa.int64(), pa.bool_(), pa.null())  # whose values read back as they were typed
_LENIENT = {b"N": rb"NaN", b"I": rb"Inf(inity)?\b", b"\0": rb"\0"}  # what pyarrow lets pass though it is not JSON


def reader_of(sample: Mapping[str, Sequence[Any]], selected: ColumnSelection) -> Callable[..., Any] | None:
    """Each key must keep the type that its first values have. None if that would not give the selection exactly."""
    features = set(selected.features.values())
    try:
        types = [pa.float64() if at in features else pa.infer_type(cells) for at, cells in enumerate(sample.values())]
    except (pa.ArrowException, OverflowError):
        return None
    if selected.vector:
        types[selected.vector.index] = pa.list_(pa.float64())
    for index in selected.empty.values():
        types[index] = pa.null()
    is_exact = all(types[index] in _EXACT_TYPES for index in selected.labels.values())
    return partial(_read, pa.schema(zip(sample, types, strict=True)), selected) if is_exact else None


def _read(schema: pa.Schema, selected: ColumnSelection, text: bytes, count: int) -> Found:
    """The values and labels of `count` objects."""
    if any(letter in text and re.search(word, text) for letter, word in _LENIENT.items()):
        return None
    try:
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
        [batch] = pyarrow.json.read_json(pa.BufferReader(text), whole, options).to_batches()
        batch.validate(full=True)  # for UTF-8, and since an escape can be half a character
        vector = selected.vector
        parts = [vector_values(batch.column(vector.index), vector, lambda *_: Place())] if vector else []
    except (pa.ArrowException, ValueError, RowError):
        return None
    if batch.num_rows != count:
        return None
    if selected.features:
        parts.append(batch.select(list(selected.features.values())).to_tensor(null_to_nan=True).to_numpy())
    labels = {name: batch.column(at).to_pylist() for name, at in selected.labels.items()}
    return parts[0] if len(parts) == 1 else np.hstack([np.empty((count, 0)), *parts]), labels
