"""The commonest request of all, a few rows of plain numbers to transform, answered without the general machinery."""

from functools import lru_cache

import numpy as np

from app.core.pca import component_names
from app.errors import BadCells, InvalidInput, Place
from app.model.model import Model
from app.tables.matching import takes_in_order
from app.tables.readers.json_document import JsonMatrix, parse_object
from app.tables.table import Block
from app.tables.writers import to_json

_MOST_PRODUCTS = 1_000_000


def plain_scores(model: Model, body: bytes) -> bytes | None:
    """The very bytes that `transform` would give for this JSON body, or None if anything about it is unusual."""
    encoder, pca = model.encoder, model.pca
    try:
        members = parse_object(body, ("data",), bare="data")
    except InvalidInput:
        return None
    rows, names = members.pop("data", None), members.pop("columns", None)
    if members or encoder.levels or not isinstance(rows, JsonMatrix) or rows.values.shape[1] != len(encoder.numeric):
        return None
    if not (
        names == encoder.numeric or (names is None and takes_in_order(encoder.numeric, model.record.unnamed_width))
    ):
        return None
    if rows.values.size * pca.n_components > _MOST_PRODUCTS:
        return None
    with np.errstate(all="ignore"):
        try:
            scores = to_json(pca.transform(encoder.encode(Block(rows.values, {}, _nowhere)).matrix))
        except BadCells:
            return None
    if b"null" in scores:  # which is how a gap or an overflow is written
        return None
    return b'{"model_id":"%b","columns":%b,"data":%b,"labels":{},"warnings":[]}' % (
        model.id.encode(),
        _score_names(pca.n_components),
        scores,
    )


def _nowhere(*cell: object) -> Place:
    return Place()


@lru_cache(maxsize=256)
def _score_names(count: int) -> bytes:
    return to_json(component_names(count))
