"""joblib files that hold only plain values and arrays of numbers.

`joblib.load` is unpickling, so it would run code for whoever can write to the store. This loader imports and calls
nothing that a file names.
"""

import io
import math
import pickle
import re
from typing import Any

import numpy as np

_ARRAY_PARTS = {("joblib.numpy_pickle", "NumpyArrayWrapper"), ("numpy", "ndarray"), ("numpy", "dtype")}
_SCALAR = "numpy._core.multiarray", "scalar"
_PLAIN_DTYPE = re.compile(r"[<>|][biufU]\d+")


def dump(value: dict[str, Any]) -> bytes:
    import joblib  # slow to load, and not needed to start

    buffer = io.BytesIO()
    joblib.dump(value, buffer, protocol=4)
    return buffer.getvalue()


def load(content: bytes) -> dict[str, Any]:
    """Raises ValueError for anything but a dict of plain values and arrays."""
    try:
        return dict(_Unpickler(content).load())
    except Exception as error:  # a malformed pickle can fail in almost any way
        raise ValueError("The file holds more than plain values and arrays.") from error


class _Placeholder:
    """Stands in for joblib's array wrapper and for NumPy's classes."""

    dtype: np.dtype[Any]

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments


def _scalar(kind: _Placeholder, content: bytes) -> Any:
    return np.frombuffer(content, kind.dtype).item()


class _Unpickler(pickle._Unpickler):
    """The unpickler in Python, as joblib's own is: an array's bytes lie in the stream, after its wrapper."""

    stack: list[Any]

    def __init__(self, content: bytes) -> None:
        self._content, self._file = content, io.BytesIO(content)
        super().__init__(self._file)

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in (*_ARRAY_PARTS, _SCALAR):
            raise pickle.UnpicklingError(f"{module}.{name} is not allowed")
        return _scalar if (module, name) == _SCALAR else _Placeholder

    def _build(self) -> None:
        match self.stack[-1], self.stack.pop(-2):
            case {"shape": tuple(shape), "order": "C" | "F" as order, "dtype": _Placeholder(dtype=dtype)}, _:
                start = self._file.read(1)[0] + self._file.tell()  # after the padding that aligns the array
                array = np.frombuffer(self._content, dtype, math.prod(shape), start)
                self._file.seek(start + array.nbytes)
                self.stack[-1] = array.reshape(shape, order=order).astype(dtype.newbyteorder("="))
            case (_, str(endian), *_), _Placeholder(arguments=(str(code), *_)) as kind if _PLAIN_DTYPE.fullmatch(
                endian + code
            ):
                kind.dtype = np.dtype(endian + code)
                self.stack[-1] = kind
            case _:
                raise pickle.UnpicklingError("only arrays of numbers may be built")

    dispatch = pickle._Unpickler.dispatch | {pickle.BUILD[0]: _build}  # type: ignore[assignment]
    del dispatch[pickle.BYTEARRAY8[0]]  # which allocates whatever size it claims
