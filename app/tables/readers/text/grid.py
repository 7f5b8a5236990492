"""The quickest way to read a piece: find every field's ends with NumPy, and convert all the numbers where they lie."""

from collections.abc import Sequence, Set

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.core.arrays import Mask, Matrix
from app.model.levels import Coded

Spans = NDArray[np.int32]  # (rows, columns, 2): where each field starts and stops
Parsed = tuple[Matrix, dict[int, Sequence[str]]]

_SWAP_MARKS = bytes.maketrans(b",.", b".,")


def parse_grid(
    data: bytes,
    delimiter: bytes,
    width: int,
    numbers: list[int],
    texts: list[int],
    decimal: str,
    missing: Set[str],
    coded: Set[int] = frozenset(),
) -> Parsed | None:
    """The columns of numbers and of text, or None unless each delimiter and each line end separates two fields."""
    if b"\r" in data and b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    data += b"" if data.endswith(b"\n") else b"\n"
    if (spans := _field_spans(data, ord(delimiter), width)) is None:
        return None
    is_run = numbers and numbers == list(range(numbers[0], numbers[-1] + 1))
    in_order = spans[:, numbers[0] : numbers[-1] + 1] if is_run else spans[:, sorted(numbers)]
    if (values := _numbers(data, in_order, decimal, missing)) is None:
        return None
    cells = {index: (_coded if index in coded else _listed)(_fields(data, spans[:, index])) for index in texts}
    return values if is_run else values[:, np.argsort(np.argsort(numbers))], cells


def _listed(fields: pa.Array) -> Sequence[str]:
    cells: list[str] = fields.drop_null().to_pylist()
    return cells


def _coded(fields: pa.Array) -> Sequence[str]:
    encoded = fields.dictionary_encode()
    places = np.frombuffer(encoded.indices.buffers()[1] or b"", np.int32, len(encoded))[::2]
    return Coded(list(map(str.strip, encoded.dictionary.to_pylist())), places)


def _field_spans(data: bytes, delimiter: int, width: int) -> Spans | None:
    codes = np.frombuffer(data, np.uint8)
    if width < 2 or (spans := _between_separators(codes, delimiter, width)) is None:
        return None  # with one column, a blank line could not be told from an empty field
    if b"\r" in data:
        line_ends = spans[width - 1 :: width, 1]
        is_crlf = codes[line_ends - 1] == ord("\r")
        if np.count_nonzero(is_crlf) != np.count_nonzero(codes == ord("\r")):
            return None
        line_ends -= is_crlf
    stops = spans[:, 1]
    if delimiter != ord(" ") and b" " in data:
        spans[:, 0] += codes[spans[:, 0]] == ord(" ")
    if b'"' in data:
        quoted = (codes[spans[:, 0]] == ord('"')) & (codes[stops - 1] == ord('"')) & (stops - spans[:, 0] > 1)
        if 2 * np.count_nonzero(quoted) != np.count_nonzero(codes == ord('"')):
            return None
        spans[:, 0] += quoted
        spans[:, 1] -= quoted
    return spans.reshape(-1, width, 2)


def _between_separators(codes: NDArray[np.uint8], delimiter: int, width: int) -> Spans | None:
    """(fields, 2), or None unless every line has `width` of them."""
    is_stop = codes == ord("\n")
    lines = np.count_nonzero(is_stop)
    is_stop |= codes == delimiter
    stops = is_stop.nonzero()[0]
    if len(stops) != lines * width or (codes[stops[width - 1 :: width]] != ord("\n")).any():
        return None
    found = np.empty((len(stops), 2), np.int32)
    found[0, 0], found[:, 1] = 0, stops
    np.add(found[:-1, 1], 1, out=found[1:, 0])
    return found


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
