"""The quick parser: find every field's ends with NumPy, and let Arrow convert all the numbers where they lie.

On pyarrow's CSV reader a fit takes 1.7 times as long at 100 columns, and 2.6 times at 3,000. Polars' reader is as
quick at 100 columns, and takes twice as long at 1,000. This one gives up on anything unusual, and words no error.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.core.arrays import Indexes, Mask, Matrix
from app.model.levels import Coded

Spans = NDArray[np.int32]  # (..., 2): where each field starts and stops
Codes = NDArray[np.uint8]

_SWAP_MARKS = bytes.maketrans(b",.", b".,")
_QUOTE, _SPACE = b'" '
_WIDEST_PADDING = 32


@dataclass(frozen=True)
class Grid:
    data: bytes
    spans: Spans  # (rows, columns, 2), without padding or quotes
    has_multiline_field: bool

    @classmethod
    def of(cls, data: bytes, delimiter: str, width: int) -> Self | None:
        """None unless every line that is not empty has `width` fields, quoted as RFC 4180 has it."""
        if delimiter == " " and b'"' not in data:
            data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
        data += b"" if data.endswith(b"\n") else b"\n"
        codes = np.frombuffer(data.replace(b"\r", b"\n"), np.uint8)
        quotes = np.flatnonzero(codes == _QUOTE) if b'"' in data else np.empty(0, np.intp)
        all_ends = np.flatnonzero(codes == ord("\n"))
        line_ends = _outside(quotes, all_ends)
        if len(quotes) % 2 or (spans := _field_spans(codes, ord(delimiter), width, line_ends, quotes)) is None:
            return None
        if delimiter == " " and (b"\t" in data or (spans[:, 0] == spans[:, 1]).any()):  # a run of blanks
            return None
        if delimiter != " " and b" " in data:
            _unpad(codes, spans)
        if len(quotes) and not _unquote(codes, spans, quotes):
            return None
        return cls(data, spans.reshape(-1, width, 2), len(line_ends) < len(all_ends))

    def numbers(self, places: list[int], decimal: str, missing: Set[str]) -> Matrix | None:
        """(rows, places), with NaN for the words in `missing`. None if any other cell is not a plain number."""
        if places and places == list(range(places[0], places[-1] + 1)):
            return _numbers(self.data, self.spans[:, places[0] : places[-1] + 1], decimal, missing)
        values = _numbers(self.data, self.spans[:, sorted(places)], decimal, missing)
        return None if values is None else values[:, np.argsort(np.argsort(places))]

    def has_three_decimals(self, places: list[int], mark: str) -> bool:
        """Whether a cell in those columns ends as 1.200 does."""
        stops = self.spans[:, places, 1] if mark.encode() in self.data else np.empty(0, np.int32)
        return bool((np.frombuffer(self.data, np.uint8).take(stops - 4, mode="clip") == ord(mark)).any())

    def texts(self, place: int, *, coded: bool = False) -> Sequence[str]:
        """A fit with five categorical columns takes 1.4 times as long if they are not `coded`."""
        fields = _fields(self.data, self.spans[:, place])
        fields = pc.replace_substring(fields, '""', '"') if b'"' in self.data else fields
        if not coded:
            return list(fields.drop_null().to_pylist())
        encoded = fields.dictionary_encode()
        places = np.frombuffer(encoded.indices.buffers()[1] or b"", np.int32, len(encoded))[::2]
        return Coded(list(map(str.strip, encoded.dictionary.to_pylist())), places)


def _outside(quotes: Indexes, places: Indexes) -> Indexes:
    """The places that lie between no pair of quotes."""
    before = np.searchsorted(places, quotes)
    return places if np.array_equal(before[::2], before[1::2]) else places[np.searchsorted(quotes, places) % 2 == 0]


def _field_spans(codes: Codes, delimiter: int, width: int, line_ends: Indexes, quotes: Indexes) -> Spans | None:
    line_starts = np.append(0, line_ends[:-1] + 1)
    is_filled = line_starts < line_ends
    is_stop = codes == delimiter
    is_stop[line_ends[is_filled]] = True
    stops = _outside(quotes, np.flatnonzero(is_stop))
    if not np.array_equal(stops[width - 1 :: width], line_ends[is_filled]):
        return None
    spans = np.empty((len(stops), 2), np.int32)
    spans[:, 1] = stops
    np.add(spans[:-1, 1], 1, out=spans[1:, 0])
    spans[::width, 0] = line_starts[is_filled]
    return spans


def _unpad(codes: Codes, spans: Spans) -> None:
    for side, step, inside in (0, 1, 0), (1, -1, -1):
        for _ in range(_WIDEST_PADDING):
            if not (is_padded := (codes[spans[:, side] + inside] == _SPACE) & (spans[:, 0] < spans[:, 1])).any():
                break
            spans[:, side] += step * is_padded


def _unquote(codes: Codes, spans: Spans, quotes: Indexes) -> bool:
    """False unless each quote opens a field, closes it, or is doubled inside it."""
    is_quoted = (codes[spans[:, 0]] == _QUOTE) & (codes[spans[:, 1] - 1] == _QUOTE)
    spans[:, 0] += is_quoted
    spans[:, 1] -= is_quoted
    doubled = np.count_nonzero(quotes[2::2] == quotes[1:-1:2] + 1)
    return 2 * int(np.count_nonzero(is_quoted) + doubled) == len(quotes)


def _numbers(data: bytes, spans: Spans, decimal: str, missing: Set[str]) -> Matrix | None:
    pointed = data if decimal == "." else data.translate(_SWAP_MARKS)
    codes = np.frombuffer(pointed, np.uint8)
    may_have_gaps = codes.max() > ord("9") or (spans[..., 0] == spans[..., 1]).any()  # a letter, or an empty field
    if not may_have_gaps and (values := _cast(pointed, spans)) is not None:
        return values.copy()
    last = codes.take(spans[..., 1] - 1)
    is_word = (last < ord(".")) | (last > ord("9"))
    has_words = is_word.any()
    if has_words and not missing >= set(pc.unique(_fields(data, spans[is_word])).drop_null().to_pylist()):
        return None
    if (values := _cast(pointed, spans, is_word.ravel())) is None:
        return None
    return np.where(is_word, np.nan, values) if has_words else values.copy()


def _cast(data: bytes, spans: Spans, skipped: Mask | bool = False) -> Matrix | None:
    try:
        converted = _fields(data, spans, skipped).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.frombuffer(converted.buffers()[1] or b"", count=len(converted))[::2].reshape(spans.shape[:2])


def _fields(data: bytes, spans: Spans, skipped: Mask | bool = False) -> pa.Array:
    """The fields, without copying them. Arrow's strings must touch, so a null stands for what lies between two."""
    offsets = np.ascontiguousarray(spans).ravel()
    if not offsets.size:
        return pa.array([], pa.string())
    valid = np.zeros(len(offsets), bool)
    valid[::2] = np.logical_not(skipped)
    buffers = (np.packbits(valid, bitorder="little"), offsets, data)
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, list(map(pa.py_buffer, buffers)))
