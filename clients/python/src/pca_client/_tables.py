"""Each kind of table: the bytes that carry it, and how an answer becomes the same kind again.

A library is looked for among the loaded modules only, since a table of its type cannot exist before it is loaded.
"""

import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

_ARROW = "application/vnd.apache.arrow.stream"
_CHUNK_BYTES = 1 << 18


class Body:
    """Buffers or a file, which each attempt reads from the start, a chunk at a time."""

    def __init__(self, media_type: str, source: Path | list[Any]) -> None:
        self._source = source
        if isinstance(source, Path) and source.exists() and not source.is_file():
            raise ValueError(f"{source} is not a regular file. Name one, or read the table into a frame.")
        self.size = source.stat().st_size if isinstance(source, Path) else sum(map(len, source))
        self.headers = {"Content-Type": media_type, "Content-Length": str(self.size)}

    def __iter__(self) -> Iterator[bytes]:
        if isinstance(self._source, Path):
            with self._source.open("rb") as file:
                yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
            return
        pending, size = [], 0
        for view in (memoryview(buffer) for buffer in self._source):
            for start in range(0, len(view), _CHUNK_BYTES):
                pending.append(view[start : start + _CHUNK_BYTES])
                if (size := size + len(pending[-1])) >= _CHUNK_BYTES:
                    yield b"".join(pending)
                    pending, size = [], 0
        yield b"".join(pending)


def read_array(answer: bytes) -> NDArray[Any]:
    return npy.read_array(io.BytesIO(answer))


@dataclass(frozen=True)
class Packed:
    body: Body
    answer_format: str = "npy"
    read: Callable[[bytes], Any] = read_array


def pack(table: Any) -> Packed:
    if isinstance(table, str | os.PathLike):  # the service knows a format by its first bytes
        return Packed(Body("application/octet-stream", Path(table)))
    if isinstance(table, bytes):
        return Packed(Body("application/octet-stream", [table]))
    if (pandas := sys.modules.get("pandas")) and isinstance(table, pandas.DataFrame):
        return _pack_pandas(pandas, table)
    if (polars := sys.modules.get("polars")) and isinstance(table, polars.DataFrame):
        body = _arrow_body(table) if find_spec("pyarrow") else _saved(_ARROW, table.write_ipc_stream)  # Polars copies
        return Packed(body, "arrow", polars.read_ipc_stream)
    if (pyarrow := sys.modules.get("pyarrow")) and isinstance(table, pyarrow.Table):
        return Packed(_arrow_body(table), "arrow", _read_arrow)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(table):
        return Packed(_saved("application/x-npz", lambda file: sparse.save_npz(file, table.tocsr(), compressed=False)))
    if hasattr(type(table), "columns") or hasattr(type(table), "schema"):  # as an array it would lose its names
        raise TypeError(f"A {type(table).__name__} cannot be sent. Make it a pandas or Polars DataFrame.")
    return Packed(_array_body(table))


def _array_body(table: Any) -> Body:
    array = np.asanyarray(table)
    if array.dtype.kind in "bO" or np.ma.is_masked(array):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    array, header = np.asarray(array, order="C"), io.BytesIO()
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(array))
    return Body("application/x-npy", [header.getvalue(), array.reshape(-1).view(np.uint8)])


def _saved(media_type: str, save: Callable[[io.BytesIO], object]) -> Body:
    save(file := io.BytesIO())
    return Body(media_type, [file.getvalue()])


def _pack_pandas(pandas: Any, frame: Any) -> Packed:
    """The index is not sent. Column names go as text, and those that come back are given their own type again."""
    originals = {str(name): name for name in frame.columns.tolist()}
    if len(names := list(originals)) < frame.shape[1]:
        raise ValueError("Two columns have the same name. Give each its own.")

    def restored(answer: Any) -> Any:
        answer.columns = [originals.get(name, name) for name in answer.columns.tolist()]
        if len(answer) == len(frame):  # which under `transpose` it need not be
            answer.index = frame.index
        return answer

    if not find_spec("pyarrow"):
        return Packed(
            _json_lines_body(frame, names),
            "jsonl",
            lambda answer: restored(pandas.DataFrame(map(json.loads, answer.splitlines()))),
        )
    return Packed(
        _arrow_body(_as_arrow(frame, names)),
        "arrow",
        lambda answer: restored(_read_arrow(answer).to_pandas(integer_object_nulls=True, use_threads=False)),
    )


def _as_arrow(frame: Any, names: list[str]) -> Any:
    import pyarrow

    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and _is_plain(dtypes.pop()):  # a Series for each column takes long to make
        columns = [pyarrow.array(column) for column in np.ascontiguousarray(frame.to_numpy().T)]
    else:
        columns = [_arrow_column(pyarrow, column) for _, column in frame.items()]
    return pyarrow.table(columns, names)


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def _arrow_column(pyarrow: Any, column: Any) -> Any:
    if _is_plain(column.dtype):  # the service reads NaN as a gap, so pyarrow need not look for it
        return pyarrow.array(column.values)
    try:
        return pyarrow.array(column.sparse.to_dense() if hasattr(column, "sparse") else column)
    except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError, pyarrow.ArrowNotImplementedError) as error:
        raise ValueError(f"The column {column.name!r} cannot be sent ({error}). Convert it with astype.") from None


class _Buffers(io.RawIOBase):
    """A file that keeps the buffers written to it, without copying them."""

    def __init__(self) -> None:
        self.written: list[Any] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.written.append(data)
        return len(data)


def _arrow_body(table: Any) -> Body:
    import pyarrow

    table = pyarrow.table(table)
    with pyarrow.ipc.new_stream(buffers := _Buffers(), table.schema) as writer:
        writer.write_table(table)
    return Body(_ARROW, buffers.written)


def _read_arrow(answer: bytes) -> Any:
    import pyarrow

    return pyarrow.ipc.open_stream(answer).read_all()


def _json_lines_body(frame: Any, names: list[str]) -> Body:
    """pandas' own `to_json` keeps only 15 digits."""

    def plain(cell: object) -> object:
        return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else str(cell)

    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    lines = (json.dumps(dict(zip(names, row, strict=True)), default=plain) for row in rows)
    return Body("application/x-ndjson", [f"{line}\n".encode() for line in lines])
