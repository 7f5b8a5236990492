"""Measure what a search by cosine loses in a model's scores."""

from dataclasses import dataclass

import numpy as np

from app import memory
from app.core.recall import RECALL_ROWS, recall_at, recall_counts
from app.errors import InvalidInput, Notice
from app.model.encoder import Encoder
from app.model.model import Model
from app.pipeline.dataset import Uploaded, analysed_only
from app.pipeline.opening import ApplyOptions, open_for_model
from app.pipeline.sample import draw_sample
from app.service.applying import requested_encoder
from app.service.context import Service
from app.tables.upload import Upload

_SAMPLE_CELLS, _FEWEST_ROWS = 1 << 23, 200
_SAMPLE_COPIES, _SEARCH_BYTES = 5, 100 << 20


@dataclass
class Recall:
    """At each count of components, the share of a row's 10 nearest others by cosine that its scores keep.

    `n_rows` were searched: all of a short table, and a sample of a long one.
    """

    model_id: str
    n_rows: int
    n_components: list[int]
    recall: list[float]
    warnings: list[Notice]


def measure_recall(service: Service, model: Model, upload: Upload, options: ApplyOptions) -> Recall:
    encoder = requested_encoder(service, model, options)
    scan = open_for_model(upload.open, model, options, service.settings, every_row=False)
    return recall_of(model, Uploaded(analysed_only(scan, encoder.levels), service.workers, upload.scratch), encoder)


def recall_of(model: Model, rows: Uploaded, encoder: Encoder) -> Recall:
    size = int(np.clip(_SAMPLE_CELLS // len(model.columns), _FEWEST_ROWS, RECALL_ROWS))
    memory.reserve(_SAMPLE_COPIES * 8 * size * len(model.columns) + _SEARCH_BYTES, f"A search of {size:,} rows")
    if len(sample := draw_sample(rows, encoder, size)) < 2:
        raise InvalidInput("too_few_rows", "A search needs at least 2 rows that have values.")
    counts = recall_counts(model.pca.n_components)
    recall = recall_at(sample.rows, model.pca.transform(sample.rows), counts)
    return Recall(model.id, len(sample), counts, recall, rows.scan.notices)
