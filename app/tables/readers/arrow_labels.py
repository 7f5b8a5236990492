"""Arrow columns as text."""

import contextlib
import re
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.tables.readers.values import as_text

Texts = list[str | None]

PANDAS_PERIOD, PANDAS_INTERVAL = "pandas.period", "pandas.interval"

_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_FREQUENCY = re.compile(r'"freq": *"[0-9]*([YAQMWBDHhTSsLUN]|min|[mun]s)(?:-([A-Z]+))?"')
# pandas' names for a period's unit, old and new, as NumPy's.
_UNITS = {"A": "Y", "H": "h", "T": "m", "min": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_DATETIME_SECONDS = -62_135_500_000, 253_402_200_000  # a day within the years 1 to 9999, which Python can hold


def extension_of(field: pa.Field) -> tuple[str, bytes]:
    """The name and the parameters of an extension type. They are in the metadata unless Python has registered it."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if isinstance(kind, pa.ExtensionType):
        return kind.extension_name, kind.__arrow_ext_serialize__()
    metadata = field.metadata or {}
    return metadata.get(b"ARROW:extension:name", b"").decode(), metadata.get(b"ARROW:extension:metadata", b"")


def storage_of(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def texts_of(array: pa.Array, field: pa.Field) -> Texts:
    name, parameters = extension_of(field)
    convert: Callable[[pa.Array], Texts] = _plain
    if name in (PANDAS_PERIOD, PANDAS_INTERVAL):
        convert = partial(_periods if name == PANDAS_PERIOD else _intervals, parameters.decode())
    if not pa.types.is_dictionary(array.type):
        return convert(array)
    # Each entry once, so that a long one repeated costs no memory.
    used, dictionary = pc.unique(array.indices.drop_null()), array.dictionary
    dictionary = dictionary.cast(pa.large_string()) if dictionary.type == pa.string_view() else dictionary
    entries = dict(zip(used.to_pylist(), convert(dictionary.take(used)), strict=True))
    return list(map(entries.get, array.indices.to_pylist()))


def _plain(array: pa.Array) -> Texts:
    if pa.types.is_temporal(array.type) or pa.types.is_decimal(array.type):
        try:
            array = pc.cast(array, pa.string())
        except pa.ArrowNotImplementedError:
            pass
        except pa.ArrowInvalid:
            if not getattr(array.type, "tz", None):
                raise
            return _zoned_times(array)
    return [cell.hex() if isinstance(cell, bytes) else as_text(cell) for cell in array.to_pylist()]


def _zoned_times(array: pa.TimestampArray) -> Texts:
    """Arrow knows only the system's zones, and zoneinfo those of tzdata too. Any other is shown as UTC."""
    zone: tzinfo = UTC
    with contextlib.suppress(KeyError, ValueError, OSError):
        zone = ZoneInfo(array.type.tz)
    seconds = array.fill_null(0).to_numpy().astype("datetime64[s]").astype(np.int64).clip(*_DATETIME_SECONDS)
    offsets = [f"{datetime.fromtimestamp(second, zone):%z}"[:5] for second in seconds.tolist()]
    shown = {offset: array.cast(pa.timestamp(array.type.unit, offset)).cast(pa.string()) for offset in set(offsets)}
    return [shown[offset][row].as_py() for row, offset in enumerate(offsets)]


def _periods(parameters: str, array: pa.Array) -> Texts:
    """As pandas prints them. A period is stored as the number of its units since 1970."""
    if not (frequency := _FREQUENCY.search(parameters)):
        raise ValueError(f"pandas has no period of {parameters}.")
    unit, end, array = _UNITS.get(frequency[1], frequency[1]), frequency[2], storage_of(array).cast(pa.int64())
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
    if not pa.types.is_struct((array := storage_of(array)).type):
        raise ValueError("A pandas interval must have two ends.")
    ends = zip(*map(_plain, array.flatten()), strict=True)
    return [left and re.sub(r"(:\d\d)\.0+\b", r"\1", f"{opening}{left}, {right}{closing}") for left, right in ends]
