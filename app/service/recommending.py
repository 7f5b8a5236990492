"""Recommend: for each row, the columns that it lacks and that the model reconstructs highest."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from app import memory
from app.cancellation import check_cancelled
from app.core.arrays import Indexes
from app.errors import Notice
from app.model.encoder import Encoded
from app.model.model import Model
from app.model.spec import Missing
from app.pipeline.gaps import Gaps
from app.pipeline.opening import ApplyOptions, open_for_model
from app.pipeline.project import Projection, Scorer
from app.service.applying import Result, encoder_for, write_table
from app.service.context import Service
from app.tables.table import BLOCK_CELLS, Block, Labels, taken
from app.tables.upload import Upload
from app.tables.writers import AnswerFormat, Heading, Rows

_ITEM_BYTES = 1000  # as Python objects, in the blocks that are under way


class RecommendOptions(ApplyOptions):
    count: int = Field(default=10, ge=1, le=1000, description="The most columns to give for a row. 10 if not given.")


@dataclass
class Recommendation:
    column: str
    score: float


@dataclass
class Recommendations:
    """For each row, the highest reconstructed of its absent or zero cells, best first."""

    model_id: str
    items: list[list[Recommendation]]
    labels: dict[str, list[str | None]]
    warnings: list[Notice]


@dataclass(eq=False)
class _Items(Rows):
    """`values` holds the score of each item, and `counts` says how many of those belong to each row."""

    columns: list[str]
    counts: Indexes

    def members(self) -> dict[str, Any]:
        pairs = zip(self.columns, self.values[:, 0].tolist(), strict=True)
        items, ends = [{"column": column, "score": score} for column, score in pairs], self.counts.cumsum().tolist()
        return {"items": [items[start:end] for start, end in zip([0, *ends], ends, strict=False)]}

    def extras(self) -> list[list[Any]]:
        return [self.columns]


@dataclass(frozen=True, eq=False)
class _Recommending(Scorer):
    is_flat: bool = False  # then there is a line for each item, with its row's labels

    def __call__(self, block: Block) -> tuple[Rows, Gaps]:
        items: Any = self.compute(self.encoder.encode(block), block.labels)
        if self.is_flat:
            rows = np.repeat(np.arange(len(items.counts)), items.counts)
            items.labels = {name: taken(cells, rows) for name, cells in block.labels.items()}
            items.typed_labels = {name: taken(cells, rows) for name, cells in block.typed_labels.items()}
        return items, Gaps()  # an absent cell is the point here, and no cause for a warning


def recommend(
    service: Service, model: Model, upload: Upload, options: RecommendOptions, answer_format: AnswerFormat
) -> Result:
    fill: Missing = "estimate" if model.spec.missing == "estimate" else "mean"
    missing = options.missing or ("drop" if model.encoder.preprocessing.needs_whole_row else fill)
    encoder = encoder_for(service, model, missing, options.na_values)
    step = _Recommending(encoder, partial(_best, model, options.count), is_flat=answer_format != "json")
    heading = Heading([], ["score"], {"column": str}, model_id=model.id)
    projection = Projection(model, step, heading, takes_sparse=encoder.keeps_zeros)
    scan = open_for_model(upload.open, model, options, service.settings)
    return replace(write_table(service, projection, scan, upload, answer_format), head={"model_id": model.id})


def _best(model: Model, count: int, encoded: Encoded, labels: Labels) -> Rows:
    """Only a few rows are reconstructed at a time."""
    scores, names = model.pca.transform(encoded.matrix), model.encoder.numeric
    memory.reserve(_ITEM_BYTES * count * len(scores), f"Recommending {count} for each row")
    sent: Any = encoded.values if isinstance(encoded.values, np.ndarray) else encoded.values.tocsr()
    count = min(count, len(names))
    places, best = np.empty((len(scores), count), np.intp), np.empty((len(scores), count))
    for start in range(0, len(scores), step := max(BLOCK_CELLS // len(model.columns), 16)):
        check_cancelled()
        span = slice(start, start + step)
        expected = model.encoder.decode(model.pca.inverse_transform(scores[span]))[0][:, : len(names)]
        expected[(np.nan_to_num(sent[span]) if isinstance(sent, np.ndarray) else sent[span]).nonzero()] = -np.inf
        top = np.sort(np.argpartition(expected, -count, axis=1)[:, len(names) - count :])
        order = np.argsort(-np.take_along_axis(expected, top, axis=1), stable=True)
        places[span] = np.take_along_axis(top, order, axis=1)
        best[span] = np.take_along_axis(expected, places[span], axis=1)
    is_item = np.isfinite(best)  # a row may lack fewer than `count`
    if encoded.unfilled is not None:
        is_item[encoded.unfilled] = False
    columns = [names[place] for place in places[is_item].tolist()]
    return _Items(labels, best[is_item, np.newaxis], columns, is_item.sum(axis=1))
