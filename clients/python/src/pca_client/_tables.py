"""Each kind of table: the bytes that carry it, and how an answer becomes the same kind again.

A library is looked for among the loaded modules only, since a table of its type cannot exist before it is loaded.
"""

import io
import json
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from pca_client._bodies import Body

_ARROW = "application/vnd.apache.arrow.stream"


def read_array(answer: bytes) -> NDArray[Any]:
    return npy.read_array(io.BytesIO(answer))


@dataclass(frozen=True)
class Packed:
    body: Body
    answer_format: str = "npy"
    read: Callable[[bytes], Any] = read_array


def pack_request(table: Any, options: Mapping[str, Any]) -> tuple[Packed, dict[str, Any]]:
    """The table, and its options with any sample sheet packed too. A sheet is matched by row names, or an index."""
    keeps_rows = not (options.get("transpose") or options.get("pivot_index"))
    if (samples := options.get("samples")) is None:
        return pack(table, keeps_rows=keeps_rows), dict(options)
    sheet = pack(samples, sends_index=True).body
    return pack(table, keeps_rows=keeps_rows, sends_index=True), {**options, "samples": sheet}


def pack(table: Any, *, keeps_rows: bool = True, sends_index: bool = False) -> Packed:
    if isinstance(table, str | os.PathLike):  # the service knows a format by its first bytes
        if (path := Path(table)).exists() and not path.is_file():
            raise ValueError(f"{path} is not a regular file. Name one, or read the table into a frame.")
        return Packed(Body("application/octet-stream", [path]))
    if isinstance(table, bytes):
        return Packed(Body("application/octet-stream", [table]))
    if (pandas := sys.modules.get("pandas")) and isinstance(table, pandas.DataFrame):
        return _pack_pandas(pandas, table, keeps_rows, sends_index)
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


def _pack_pandas(pandas: Any, frame: Any, keeps_rows: bool, sends_index: bool) -> Packed:
    """Column names go as text, and those that come back are given their own type again."""
    index, sent_index = frame.index, []
    if sends_index and not isinstance(index, pandas.RangeIndex):
        sent_index = [index.name if index.name is not None and index.name not in frame.columns else "(index)"]
        frame = frame.set_axis(index.map(str)).reset_index(names=sent_index)
    originals = {str(name): name for name in frame.columns.tolist()}
    if len(names := list(originals)) < frame.shape[1]:
        raise ValueError("Two columns have the same name. Give each its own.")

    def restored(answer: Any) -> Any:
        answer.columns = [originals.get(name, name) for name in answer.columns.tolist()]
        if keeps_rows and len(answer) == len(frame):
            answer = answer.drop(columns=sent_index, errors="ignore") if sent_index else answer
            answer.index = index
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
