"""The pass that applies a model: each block is encoded, turned into the rows of an answer, and written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.core.arrays import Mask, Matrix
from app.core.pca import PCA
from app.errors import MAX_PLACES, BadCells, InvalidInput, Notice, quote, remedy
from app.model.encoder import Encoded, Encoder
from app.model.model import Model
from app.pipeline.gaps import Gaps
from app.pipeline.scan import Scan
from app.pipeline.threads import Workers
from app.tables.formats import WRITTEN
from app.tables.source import Spool
from app.tables.table import Block, Labels
from app.tables.writers import AnswerFormat, Dtype, Heading, Rows, Writer, writer_for


@dataclass(frozen=True, eq=False)
class Scorer:
    """What to do with each block. A row whose gaps are not filled reaches `compute` as NaNs, and is answered so."""

    encoder: Encoder
    compute: Callable[[Encoded, Labels], Rows]
    dtype: Dtype | None = None  # if not given, the table and the answer's format decide
    compute_single: Callable[[Encoded, Labels], Rows] | None = None  # quicker, where rows and answer are that coarse

    def __call__(self, block: Block) -> tuple[Rows, Gaps]:
        encoded = self.encoder.encode(block)
        if (skipped := encoded.unfilled) is not None:
            encoded = replace(encoded, matrix=np.where(skipped[:, np.newaxis], np.nan, encoded.matrix))
        dtype = self.dtype or "float64"
        is_single = dtype != "float64" and encoded.matrix.dtype == np.float32
        rows = ((is_single and self.compute_single) or self.compute)(encoded, block.labels)
        rows.values, rows.typed_labels = rows.values.astype(dtype, copy=False), block.typed_labels
        if not np.isfinite(rows.values).all():
            self._refuse_overflow(encoded, rows, skipped)
        return rows, Gaps.of(encoded)

    def _refuse_overflow(self, encoded: Encoded, rows: Rows, skipped: Mask | None) -> None:
        broken = ~np.asarray(np.isfinite(rows.values).all(axis=1))
        if not (broken := broken if skipped is None else broken & ~skipped).any():
            return
        size = abs(encoded.values)
        largest = np.ravel((np.nan_to_num(size) if isinstance(size, np.ndarray) else size).argmax(axis=1))
        cells = [(row, self.encoder.inputs[largest[row]]) for row in np.flatnonzero(broken)[:MAX_PLACES].tolist()]
        remedies = [remedy("Answer in double precision", dtype="float64")] * (rows.values.dtype != np.float64)
        complaint = f"has a value in {{column}} so large that the result overflows {rows.values.dtype}. Correct it"
        raise BadCells("overflow", cells, complaint, remedies)


@dataclass(frozen=True, eq=False)
class Projection:
    """A step with the shape of its answer. The heading's labels are only those that the step adds."""

    model: Model
    step: Scorer
    heading: Heading
    notices: Sequence[Notice] = ()
    takes_sparse: bool = False
    is_vector: bool = True  # its numbers go back as one column, if a vector was sent


def write_rows(
    scan: Scan, projection: Projection, answer_format: AnswerFormat, spool: Spool, workers: Workers | None
) -> tuple[Writer, Gaps]:
    """Take every block through the step and into a writer."""
    scan, heading = _headed(scan, projection, answer_format)
    step = replace(projection.step, dtype=heading.dtype)
    writer, limits = writer_for(answer_format, heading, spool), scan.context.limits
    total, written, row_bytes = Gaps(), 0, np.dtype(heading.dtype).itemsize * len(heading.numbers)
    if scan.table.row_count and not scan.section:
        limits.check("max_upload_bytes", scan.table.row_count * row_bytes, "The answer")

    def work(block: Block) -> tuple[Any, Gaps, int]:
        rows, gaps = step(block)
        size = len(rows.values) * row_bytes + sum(sum(map(len, filter(None, cells))) for cells in rows.labels.values())
        limits.check("max_upload_bytes", size, "The answer")
        return writer.encode(rows), gaps, size

    for encoded, gaps, size in scan.map(work, workers):
        total, written = total + gaps, written + size
        limits.check("max_upload_bytes", written, "The answer")
        writer.append(encoded)
    return writer, total


def scores(pca: PCA, count: int, unit_length: bool, encoded: Encoded, labels: Labels, *, single: bool = False) -> Rows:
    values = pca.transform(encoded.matrix, count, single=single)
    if unit_length:
        size = np.abs(values).max(axis=1, keepdims=True)
        values /= np.where(size == 0, 1, size)  # first, so that the squares stay in range
        values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1)
    return Rows(labels, values)


def squared_cosines(pca: PCA, count: int, encoded: Encoded, labels: Labels) -> Rows:
    return Rows(labels, pca.squared_cosines(encoded.matrix)[:, :count])


def contributions(pca: PCA, count: int, mean_weight: float, encoded: Encoded, labels: Labels) -> Rows:
    weights = 1 if encoded.weights is None else encoded.weights[:, np.newaxis] / mean_weight
    return Rows(labels, np.where(weights == 0, 0, pca.contributions(encoded.matrix)[:, :count] * weights))


def decoded(model: Model, matrix: Matrix, labels: Labels) -> Rows:
    """Rows of the model's matrix in the table's own units, with the likeliest level of each category as a label."""
    values, levels = model.encoder.decode(matrix)
    return Rows(labels | levels, values)


def _headed(scan: Scan, projection: Projection, answer_format: AnswerFormat) -> tuple[Scan, Heading]:
    """The whole heading, and the scan that reads the table as the answer needs it."""
    heading, labels, vector = projection.heading, scan.selected.labels, scan.selected.vector
    exact_labels, keeps_types, types = scan.context.options.exact_labels, WRITTEN[answer_format].keeps_types, {}
    if weight := projection.step.encoder.weight_column:
        if weight not in labels:
            raise InvalidInput("missing_column", f"The table lacks {quote(weight)}, the weights.", columns=[weight])
        scan = scan.selecting(supplementary={weight: labels[weight]})
    if projection.takes_sparse and scan.table.is_sparse:
        scan = scan.selecting(sparse=True)
    if keeps_types and exact_labels is not False:
        scan = scan.selecting(exact_labels=True)
        found = {name: scan.table.columns[index].arrow_type for name, index in labels.items()}
        types = {name: kind for name, kind in found.items() if kind is not None and name not in heading.labels}
    vector = vector if projection.is_vector and not (heading.labels or heading.extras) else None
    is_single = keeps_types and vector and scan.table.columns[vector.index].is_single
    return scan, replace(
        heading,
        labels=list(dict.fromkeys([*labels, *scan.constants, *heading.labels])),
        vector=vector.name if vector else None,
        dtype=projection.step.dtype or ("float32" if is_single else "float64"),
        exact_labels=bool(exact_labels),
        label_types=types,
    )
