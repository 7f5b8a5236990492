"""Reading a table in this process, the way that a fit or a transform does."""

import contextlib
from dataclasses import dataclass

import numpy as np

from app.model.markers import Markers
from app.pipeline.scan import Scan
from app.settings import Limits
from app.tables.matching import Schema, match_features
from app.tables.options import ReadOptions
from app.tables.readers.cells import find_gaps
from app.tables.readers.formats import recognise
from app.tables.readers.text.table import TextTable
from app.tables.roles import Roles, assign_roles
from app.tables.source import Scratch
from app.tables.table import ReadContext

LIMITS = Limits()


@dataclass
class Read:
    names: list
    values: np.ndarray
    labels: dict
    warnings: list


def read(
    body, media_type="", *, features=None, for_model=False, piece_bytes=None, small_bytes=0, limits=LIMITS, **options
):
    """The table's numbers, with NaN for the gaps, and its labels."""
    options = ReadOptions(**options)
    context = ReadContext(options, limits, Markers(options.na_values or ()), features or (), for_model, for_model)
    with contextlib.closing(Scratch()) as scratch:
        source = scratch.spool(body.encode() if isinstance(body, str) else body)
        if piece_bytes:
            table = TextTable(source, context)
            table.piece_bytes, table.small_bytes = piece_bytes, small_bytes
        else:
            table = recognise(source, scratch, limits, media_type, options.encoding).open(context)
        if for_model:
            roles = Roles(*match_features(table.columns, Schema(features, ["site"])), None)
        else:
            roles = assign_roles(table.columns, features, None)

        def with_gaps(block):
            gaps = find_gaps(block, roles.selected, context.markers, allowed=True)
            return block.values if gaps is None else np.where(gaps, np.nan, block.values), block.labels

        blocks = list(Scan(table, roles.selected, context, []).map(with_gaps, workers=None))
    return Read(
        list(roles.selected.features),
        np.concatenate([values for values, _ in blocks]),
        {name: [cell for _, labels in blocks for cell in labels[name]] for name in roles.selected.labels},
        [notice.code for notice in (*table.notices, *roles.notices)],
    )
