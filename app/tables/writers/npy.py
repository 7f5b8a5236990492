"""Answers as NumPy's .npy: the numbers alone."""

import io
from typing import Any

import numpy as np
from numpy.lib import format as npy

from app.tables.writers.writer import Answer, Rows, Writer


class NpyWriter(Writer):
    is_flat = False

    def encode(self, rows: Rows) -> memoryview:
        return np.ascontiguousarray(rows.values, self.heading.dtype).reshape(-1).view(np.uint8).data

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        dtype, width, header = np.dtype(self.heading.dtype), len(self.heading.numbers), io.BytesIO()
        shape = self._spool.size // (dtype.itemsize * width), width
        npy.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        return Answer(self._spool, [header.getvalue(), range(self._spool.size)])
