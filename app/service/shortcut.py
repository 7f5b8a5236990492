"""A few rows of plain numbers to transform or predict, answered directly: four times as many requests a second."""

from collections.abc import Callable
from functools import partial

import numpy as np

from app.core.arrays import Matrix
from app.errors import BadCells, InvalidInput
from app.model.model import Model
from app.pipeline.scan import nowhere
from app.service.predicting import predictions
from app.tables.readers.json_document import JsonMatrix, parse_object
from app.tables.roles import takes_in_order
from app.tables.table import Block
from app.tables.writers import Rows, to_json

_MOST_PRODUCTS = 1_000_000


def plain_scores(model: Model, body: bytes) -> bytes | None:
    """The very bytes that `transform` would give for this JSON body, or None if anything about it is unusual."""
    return _answer(model, body, to_json(model.pca.names), lambda matrix: Rows({}, model.pca.transform(matrix)))


def plain_predictions(model: Model, body: bytes) -> bytes | None:
    """The same for `predict`."""
    target = model.encoder.target
    return _answer(model, body, to_json(target.outputs), partial(predictions, model)) if target else None


def _answer(model: Model, body: bytes, columns: bytes, compute: Callable[[Matrix], Rows]) -> bytes | None:
    values = _plain_rows(model, body)
    if values is None or values.size * model.pca.n_components > _MOST_PRODUCTS:
        return None
    with np.errstate(all="ignore"):
        try:
            rows = compute(model.encoder.encode(Block(values, {}, nowhere)).matrix)
        except BadCells:
            return None
    if b"null" in (data := to_json(rows.values)):  # which is how a gap or an overflow is written
        return None
    members = model.id.encode(), columns, data, to_json(rows.labels)
    return b'{"model_id":"%b","columns":%b,"data":%b,"labels":%b,"warnings":[]}' % members


def _plain_rows(model: Model, body: bytes) -> Matrix | None:
    try:
        members = parse_object(body, ("data",), bare="data")
    except InvalidInput:
        return None
    rows, names, read = members.pop("data", None), members.pop("columns", None), model.encoder.read
    if members or model.encoder.levels or not isinstance(rows, JsonMatrix) or rows.values.shape[1] != len(read):
        return None
    is_in_order = names == read or (names is None and takes_in_order(read, model.record.unnamed_width))
    return rows.values if is_in_order and not (model.encoder.whole_row and np.isnan(rows.values).any()) else None
