"""Apply a model to rows: transform, inverse-transform and reconstruct."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from app.core.arrays import Mask, Matrix, Vector
from app.core.pca import component_names
from app.errors import Conflict, InvalidInput, Notice, quote
from app.model.markers import Markers
from app.model.model import Missing, Model
from app.pipeline.gaps import Gaps
from app.pipeline.scan import Scan, scan_for_model
from app.pipeline.threads import Workers
from app.service.context import Service
from app.service.options import ApplyOptions, TransformOptions
from app.tables.matching import match_scores
from app.tables.readers.cells import error_at, find_gaps
from app.tables.readers.formats import Upload
from app.tables.table import Block, Labels, ReadContext
from app.tables.writers import AnswerFormat, Heading, Rows, Writer, writer_for


@dataclass(frozen=True)
class Result:
    """Rows that are written and await their last members."""

    model: Model
    writer: Writer
    head: dict[str, Any]
    warnings: list[Notice] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Step:
    """What to do with each block: settle its gaps, then compute the answer's rows from its values and labels."""

    compute: Callable[[Matrix, Labels], Rows]
    missing: Missing
    fill: Vector | float

    def __call__(self, scan: Scan, block: Block) -> tuple[Rows, Gaps]:
        gaps = find_gaps(block, scan.selected, scan.context.markers, allowed=self.missing != "error")
        values, skipped = block.values, None
        if gaps is not None and self.missing == "mean":
            values = np.where(gaps, self.fill, values)
        elif gaps is not None:
            skipped = np.asarray(gaps.any(axis=1))
            values = np.where(skipped[:, np.newaxis], np.nan, values)
        rows = self.compute(values, block.labels)
        if not np.isfinite(rows.values).all():
            _refuse_overflow(scan, block, rows, skipped)
        return rows, Gaps.of(gaps)

    def notices(self, gaps: Gaps, scan: Scan) -> list[Notice]:
        return scan.notices + self.gap_notices(gaps, list(scan.selected.features)) if gaps.rows else scan.notices

    def gap_notices(self, gaps: Gaps, columns: list[str]) -> list[Notice]:
        if self.missing == "mean":
            return gaps.filled(columns, "the training mean")
        return gaps.dropped(columns, "Gave nulls for")


def transform(
    service: Service, model: Model, upload: Upload, options: TransformOptions, answer_format: AnswerFormat
) -> Result:
    scan = scan_for_model(upload.open, model.facts, options, service.settings)
    return write_scores(service, model, scan, upload, answer_format, options)


def write_scores(
    service: Service,
    model: Model,
    scan: Scan,
    upload: Upload,
    answer_format: AnswerFormat,
    options: TransformOptions,
) -> Result:
    count = first_components(model, options.n_components)
    return _write_table(
        service, model, scan, scoring(model, count, options), component_names(count), upload, answer_format
    )


def scoring(model: Model, count: int, options: ApplyOptions) -> Step:
    return _step(partial(model.pca.transform, n_components=count), model, options, model.pca.mean)


def reconstruct(
    service: Service, model: Model, upload: Upload, options: TransformOptions, answer_format: AnswerFormat
) -> Result:
    count = first_components(model, options.n_components)
    scan = scan_for_model(upload.open, model.facts, options, service.settings)
    step = _step(partial(model.pca.reconstruct, n_components=count), model, options, model.pca.mean)
    return _write_table(service, model, scan, step, model.facts.columns, upload, answer_format)


def inverse_transform(
    service: Service, model: Model, upload: Upload, options: ApplyOptions, answer_format: AnswerFormat
) -> Result:
    if (source := upload.members.get("model_id")) not in (None, "", model.id):
        detail = (
            f"These scores come from model {quote(str(source))}, not from {model.id}. Send them to their own model."
        )
        raise Conflict("wrong_model", detail)
    markers = Markers(options.na_values or ())  # the model's own are for its features, not for scores
    context = ReadContext(options, service.settings, markers, ["PC1"], for_model=True, every_row=True)
    table = upload.open(context)
    selected, notices = match_scores(table.columns, model.pca.n_components, options.label_columns)
    selected = replace(selected, growth=max(len(model.facts.columns) / len(table.columns), 1))
    scan = Scan(table, selected, context, [*table.notices, *notices])
    if source and not options.missing:  # our own answer, in which a row that was not scored is all nulls
        options = options.model_copy(update={"missing": "drop"})
    step = _step(model.pca.inverse_transform, model, options, fill=0.0)
    return _write_table(service, model, scan, step, model.facts.columns, upload, answer_format)


def first_components(model: Model, asked: int | None) -> int:
    kept = model.pca.n_components
    if asked and asked > kept:
        detail = f"n_components is {asked}, but the model keeps {kept}. Ask for fewer, or derive a model with more."
        raise InvalidInput("too_many_components", detail)
    return asked or kept


def write_rows(scan: Scan, step: Step, writer: Writer, workers: Workers | None) -> Gaps:
    """Take every block through the step and into the writer."""
    limits, total, written = scan.context.limits, Gaps(), 0
    row_bytes = 8 * len(writer.heading.numbers)
    if scan.table.row_count and not scan.section:
        limits.check("max_upload_bytes", scan.table.row_count * row_bytes, "The answer")

    def work(block: Block) -> tuple[Any, Gaps, int]:
        rows, gaps = step(scan, block)
        size = len(rows.values) * row_bytes + sum(sum(map(len, filter(None, cells))) for cells in rows.labels.values())
        limits.check("max_upload_bytes", size, "The answer")
        return writer.encode(rows), gaps, size

    for encoded, gaps, size in scan.map(work, workers):
        total, written = total + gaps, written + size
        limits.check("max_upload_bytes", written, "The answer")
        writer.append(encoded)
    return total


def _step(function: Callable[[Matrix], Matrix], model: Model, options: ApplyOptions, fill: Vector | float) -> Step:
    missing = options.missing or model.facts.missing
    return Step(lambda values, labels: Rows(labels, function(values)), missing, fill)


def _write_table(
    service: Service,
    model: Model,
    scan: Scan,
    step: Step,
    columns: list[str],
    upload: Upload,
    answer_format: AnswerFormat,
) -> Result:
    writer = writer_for(answer_format, Heading(list(scan.selected.labels), columns), upload.scratch.spool())
    gaps = write_rows(scan, step, writer, service.workers)
    return Result(model, writer, {"model_id": model.id, "columns": columns}, step.notices(gaps, scan))


def _refuse_overflow(scan: Scan, block: Block, rows: Rows, skipped: Mask | None) -> None:
    broken = ~np.asarray(np.isfinite(rows.values).all(axis=1))
    if (broken := broken if skipped is None else broken & ~skipped).any():
        size = np.nan_to_num(np.abs(block.values))
        largest = broken[:, np.newaxis] & (size == size.max(axis=1, keepdims=True))
        raise error_at(
            block,
            scan.selected,
            largest,
            "overflow",
            "has a value in {} so large that the result overflows. Correct it",
        )
