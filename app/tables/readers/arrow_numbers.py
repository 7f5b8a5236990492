"""Arrow columns as numbers: one to a row, or a vector of them."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.core.arrays import Matrix
from app.errors import MAX_PLACES
from app.model.markers import Markers
from app.tables.readers.arrow_labels import storage_of, texts_of
from app.tables.readers.cells import Locate, wrong_length
from app.tables.readers.text.vectors import vector_length
from app.tables.table import VectorColumn

LISTS = pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType, pa.FixedSizeListType


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def is_vector(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return isinstance(kind, LISTS) and is_numeric(kind.value_type)


def fixed_length(kind: pa.DataType) -> int:
    """The length of every vector of this type, or 0 if the type does not say."""
    return getattr(getattr(kind, "storage_type", kind), "list_size", 0)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def list_length(array: pa.Array) -> int:
    """The commonest length of the lists that are not empty, the first in a tie; 0 unless half of them have it."""
    lengths = Counter(pc.list_value_length(storage_of(array)).drop_null().to_pylist())
    del lengths[0]
    return next((length for length, count in lengths.most_common(1) if 2 * count >= lengths.total()), 0)


def text_length(array: pa.Array, field: pa.Field, markers: Markers) -> int:
    """The length of the vectors in a column of text such as [1,2.5]; 0 for other text."""
    return vector_length([cell for cell in texts_of(array, field) if cell and not markers.says_nothing(cell)])


def float_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """The narrower of float32 and float64 that holds all of these types."""
    return pa.float32() if all(kind in (pa.float32(), pa.float16()) for kind in kinds) else pa.float64()


def as_floats(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(array.type):
        array = pc.cast(array, pa.string())  # through its digits, since the direct cast does not round to nearest
    return array if array.type == kind else pc.cast(array, kind, safe=False)


def vector_values(array: pa.Array, vector: VectorColumn, locate: Locate) -> Matrix:
    """(rows, length). A null vector is a row of NaN. Floats without nulls are not copied."""
    array = storage_of(array)
    if fixed_length(array.type) != vector.length:
        _check_lengths(pc.list_value_length(array), vector, locate)
    elements = array.flatten()
    elements = as_floats(elements, float_type([elements.type]))
    present: Matrix = elements.to_numpy(zero_copy_only=False).reshape(-1, vector.length)
    if not array.null_count:
        return present
    values = np.full((len(array), vector.length), np.nan, present.dtype)
    values[array.is_valid().to_numpy(zero_copy_only=False)] = present
    return values


def _check_lengths(lengths: pa.Array, vector: VectorColumn, locate: Locate) -> None:
    found = lengths.fill_null(vector.length).to_numpy()
    if wrong := np.flatnonzero(found != vector.length)[:MAX_PLACES].tolist():
        raise wrong_length(found[wrong[0]], vector, [locate(row, vector.name, vector.index) for row in wrong])
