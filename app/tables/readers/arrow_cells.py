"""Arrow columns as numbers, as vectors and as text, and their size once spelled out."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.core.arrays import Matrix
from app.errors import MAX_PLACES, RowError, quote
from app.model.levels import Coded
from app.tables.readers.cells import Locate, as_text, wrong_length
from app.tables.table import VectorColumn

Texts = list[str | None]

PANDAS_PERIOD, PANDAS_INTERVAL = "pandas.period", "pandas.interval"
STRINGS = pa.string(), pa.large_string(), pa.string_view()

_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_FREQUENCY = re.compile(r'"freq": *"[0-9]*([YAQMWBDHhTSsLUN]|min|[mun]s)(?:-([A-Z]+))?"')
# pandas' names for a period's unit, old and new, as NumPy's.
_UNITS = {"A": "Y", "H": "h", "T": "m", "min": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_SPARK_MEMBERS = ["type", "size", "indices", "values"]  # of the struct that Spark saves a vector as
_SAMPLE_ITEMS = 1 << 20
_LISTS = pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType, pa.FixedSizeListType


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def is_vector(kind: pa.DataType) -> bool:
    return is_numeric(element_type(kind))


def element_type(kind: pa.DataType) -> pa.DataType:
    """Of a list, or of Spark's vector struct; null for any other type."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_MEMBERS:
        flag, size, indices, values = (field.type for field in kind)
        is_vector = all(map(pa.types.is_integer, (flag, size, element_type(indices)))) and isinstance(values, _LISTS)
        kind = values if is_vector else kind
    return kind.value_type if isinstance(kind, _LISTS) else pa.null()


def fixed_length(kind: pa.DataType) -> int:
    """The length of every vector of this type, or 0 if the type does not say."""
    return getattr(getattr(kind, "storage_type", kind), "list_size", 0)


def list_length(array: pa.Array) -> int:
    """The commonest length of the lists that are not empty, the first in a tie; 0 unless half of them have it."""
    lengths = Counter(_lengths(_storage_of(array)).drop_null().to_pylist())
    del lengths[0]
    return next((length for length, count in lengths.most_common(1) if 2 * count >= lengths.total()), 0)


def count_values(array: pa.Array) -> int:
    """The cells that are neither null nor NaN."""
    is_float = pa.types.is_floating(array.type)
    return int(np.count_nonzero(~np.isnan(np.asarray(array))) if is_float else len(array) - array.null_count)


def float_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """The narrower of float32 and float64 that holds all of these types."""
    return pa.float32() if all(kind in (pa.float32(), pa.float16()) for kind in kinds) else pa.float64()


def as_floats(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(array.type):
        array = pc.cast(array, pa.string())  # through its digits, since the direct cast does not round to nearest
    return array if array.type == kind else pc.cast(array, kind, safe=False)


def vector_values(array: pa.Array, vector: VectorColumn, locate: Locate) -> Matrix:
    """(rows, length). A null vector is a row of NaN. Floats without nulls are not copied."""
    array = _storage_of(array)
    if fixed_length(array.type) != vector.length:
        lengths = _lengths(array).fill_null(vector.length).to_numpy()
        if wrong := np.flatnonzero(lengths != vector.length)[:MAX_PLACES].tolist():
            raise wrong_length(lengths[wrong[0]], vector, [locate(row, vector.name, vector.index) for row in wrong])
    if pa.types.is_struct(array.type):
        return _spark_values(array, vector, locate)
    elements = array.flatten()
    elements = as_floats(elements, float_type([elements.type]))
    present: Matrix = elements.to_numpy(zero_copy_only=False).reshape(-1, vector.length)
    if not array.null_count:
        return present
    values = np.full((len(array), vector.length), np.nan, present.dtype)
    values[array.is_valid().to_numpy(zero_copy_only=False)] = present
    return values


def _lengths(array: pa.Array) -> pa.Array:
    if not pa.types.is_struct(array.type):
        return pc.list_value_length(array)
    flag, size, _, values = array.flatten()
    return pc.if_else(pc.equal(flag, 0), size.cast(pa.int64()), pc.list_value_length(values).cast(pa.int64()))


def _spark_values(array: pa.StructArray, vector: VectorColumn, locate: Locate) -> Matrix:
    """Type 1 is dense. Type 0 is sparse: it has a size, and the indices of its values, which rise."""
    flag, _, indices, elements = array.flatten()
    is_sparse, is_dense = (np.asarray(pc.equal(flag, kind).fill_null(False)) for kind in (0, 1))
    counts, index_counts = (np.asarray(pc.list_value_length(part).fill_null(0)) for part in (elements, indices))
    is_sound = np.where(is_sparse, (counts == index_counts) & (counts <= vector.length), counts == vector.length)
    faults = np.flatnonzero(np.asarray(array.is_valid()) & ~(is_sound & (is_sparse | is_dense)))
    if not len(faults):
        rows = np.repeat(np.flatnonzero(is_sparse), counts[is_sparse])
        places = np.asarray(indices.filter(is_sparse).flatten().cast(pa.int64()).fill_null(-1))
        is_rising = np.diff(rows * vector.length + places, prepend=-1) > 0
        faults = rows[(places < 0) | (places >= vector.length) | ~is_rising]
    if len(faults):
        place = locate(int(faults[0]), vector.name, vector.index)
        raise RowError("not_a_number", [place], f"has a vector in {quote(vector.name)} that Spark would not write")
    kind = float_type([elements.type.value_type])
    dense, sparse = (np.asarray(as_floats(elements.filter(part).flatten(), kind)) for part in (is_dense, is_sparse))
    values = np.full((len(array), vector.length), np.nan, dense.dtype)
    values[is_dense], values[is_sparse] = dense.reshape(-1, vector.length), 0
    values[rows, places] = sparse
    return values


def extension_of(field: pa.Field) -> tuple[str, bytes]:
    """The name and the parameters of an extension type. They are in the metadata unless Python has registered it."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if isinstance(kind, pa.ExtensionType):
        return kind.extension_name, kind.__arrow_ext_serialize__()
    metadata = field.metadata or {}
    return metadata.get(b"ARROW:extension:name", b"").decode(), metadata.get(b"ARROW:extension:metadata", b"")


def _storage_of(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def texts_of(array: pa.Array, field: pa.Field, *, keep_blanks: bool = False, coded: bool = False) -> Sequence[Any]:
    """With `coded`, a column of whole numbers or of a dictionary's entries comes as `Coded`."""
    name, parameters = extension_of(field)
    convert: Callable[[pa.Array], Texts] = partial(_plain, keep_blanks=keep_blanks)
    if coded and (pa.types.is_integer(array.type) or array.type in (pa.string(), pa.large_string())):
        array = array.dictionary_encode()
    if name in (PANDAS_PERIOD, PANDAS_INTERVAL):
        convert = partial(_periods if name == PANDAS_PERIOD else _intervals, parameters.decode())
    if not pa.types.is_dictionary(array.type):
        return convert(array)
    # Each entry once, so that a long one repeated costs no memory.
    used, dictionary = array.indices.dictionary_encode(null_encoding="encode"), array.dictionary
    dictionary = dictionary.cast(pa.large_string()) if dictionary.type == pa.string_view() else dictionary
    entries, places = convert(dictionary.take(used.dictionary)), np.asarray(used.indices)
    return Coded(entries, places) if coded else list(map(entries.__getitem__, places.tolist()))


def _plain(array: pa.Array, *, keep_blanks: bool = False) -> Texts:
    if pa.types.is_integer(array.type) or (keep_blanks and array.type in STRINGS):
        return list(array.cast(pa.large_string()).to_pylist())
    if pa.types.is_floating(array.type):
        return [None if cell is None or math.isnan(cell) else str(cell) for cell in array.to_pylist()]
    if pa.types.is_temporal(array.type) or pa.types.is_decimal(array.type):
        try:
            array = pc.cast(array, pa.string())
        except pa.ArrowNotImplementedError:
            pass
        except pa.ArrowInvalid:  # a time zone that this system lacks
            array = array.cast(pa.timestamp(array.type.unit, "+00:00")).cast(pa.string())
    return [cell.hex() if isinstance(cell, bytes) else as_text(cell) for cell in array.to_pylist()]


def _periods(parameters: str, array: pa.Array) -> Texts:
    """As pandas prints them. A period is stored as the number of its units since 1970."""
    if not (frequency := _FREQUENCY.search(parameters)):
        raise ValueError(f"pandas has no period of {parameters}.")
    unit, end, array = _UNITS.get(frequency[1], frequency[1]), frequency[2], _storage_of(array).cast(pa.int64())
    counts = array.fill_null(0).to_numpy()
    if unit == "Q":
        texts = [f"{1970 + count // 4}Q{count % 4 + 1}" for count in counts.tolist()]
    elif unit == "W":  # week 1 ends on the first such weekday from Sunday 4 January 1970 on
        last = (3 + 7 * (counts - 1) + _WEEKDAYS.index(end or "SUN")).astype("datetime64[D]")
        texts = [f"{day - np.timedelta64(6, 'D')}/{day}" for day in last]
    elif unit == "B":  # weekdays, from Thursday 1 January 1970
        texts = [str(day) for day in np.busday_offset(["1970-01-01"], counts, roll="forward")]
    else:
        moments = counts.view(f"datetime64[{unit}]").astype(f"datetime64[{unit.replace('h', 'm')}]")
        texts = [text.replace("T", " ") for text in np.datetime_as_string(moments).tolist()]
    return [text if is_valid else None for text, is_valid in zip(texts, array.is_valid().to_pylist(), strict=True)]


def _intervals(parameters: str, array: pa.Array) -> Texts:
    opening = "[" if re.search('"(left|both)"', parameters) else "("
    closing = "]" if re.search('"(right|both)"', parameters) else ")"
    if not pa.types.is_struct((array := _storage_of(array)).type):
        raise ValueError("A pandas interval must have two ends.")
    ends = zip(*map(_plain, array.flatten()), strict=True)
    return [left and re.sub(r"(:\d\d)\.0+\b", r"\1", f"{opening}{left}, {right}{closing}") for left, right in ends]


def cell_bytes(array: pa.Array) -> NDArray[np.int64]:
    """About what each cell takes as text. Dictionaries, views and runs can all repeat a value at no cost."""
    array = _storage_of(array)
    kind = array.type
    if pa.types.is_dictionary(kind):
        codes = np.asarray(array.indices.cast("int64").fill_null(-1))
        return np.asarray(np.append(cell_bytes(array.dictionary), 0)[codes])
    if pa.types.is_run_end_encoded(kind):
        return np.broadcast_to(cell_bytes(array.values).max(initial=0), len(array))
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):  # a view is 16 bytes, the length first
        lengths = np.frombuffer(array.buffers()[1] or b"", np.int32)[4 * array.offset :: 4][: len(array)]
        return np.where(array.is_valid().to_numpy(zero_copy_only=False), lengths, 0).astype(np.int64)
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return np.asarray(pc.binary_length(array).fill_null(0), np.int64)
    if pa.types.is_map(kind):
        return cell_bytes(pa.ListArray.from_arrays(array.offsets, array.values))
    if isinstance(kind, _LISTS):  # by the mean item. Views may overlap, so flattening them would spell them out
        is_view = isinstance(kind, pa.ListViewType | pa.LargeListViewType)
        items = cell_bytes((array.values if is_view else array.flatten())[:_SAMPLE_ITEMS])
        return np.asarray(pc.list_value_length(array).fill_null(0), np.int64) * int(items.sum() / max(len(items), 1))
    if pa.types.is_struct(kind):
        return np.asarray(sum(map(cell_bytes, array.flatten()), np.zeros(len(array), np.int64)))
    return np.broadcast_to(np.int64(kind.byte_width if pa.types.is_fixed_size_binary(kind) else 8), len(array))
