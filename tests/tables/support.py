"""Reading a table in this process, the way that a fit or a transform does."""

import contextlib
from dataclasses import dataclass

import numpy as np

from app.model.encoder import Encoder
from app.model.model import Draft, Record
from app.model.spec import Spec
from app.pipeline.opening import ApplyOptions, FitTableOptions, open_for_fit, open_for_model
from app.settings import Limits
from app.tables.readers.text.table import TextTable
from app.tables.source import Scratch
from app.tables.upload import recognise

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
    chosen = {"feature_columns": features} if features and not for_model else {}
    with contextlib.closing(Scratch()) as scratch:
        source = scratch.spool(body.encode() if isinstance(body, str) else body)

        def open_table(context):
            if not piece_bytes:
                return recognise(source, scratch, limits, media_type, options.get("encoding")).open(context)
            table = TextTable(source, context)
            table.piece_bytes, table.small_bytes = piece_bytes, small_bytes
            return table

        if for_model:
            spec = Spec(label_columns=["site"])
            scan = open_for_model(open_table, Draft(Record(), spec, Encoder(features)), ApplyOptions(**options), limits)
        else:
            scan, _ = open_for_fit(open_table, FitTableOptions(**options, **chosen), limits)
        names = [name for name, _ in scan.selected.value_columns]
        encoder = Encoder(names, markers=scan.context.markers, missing="drop")
        blocks = list(scan.map(lambda block: (encoder.encode(block).values, block.labels), workers=None))
    return Read(
        names,
        np.concatenate([values for values, _ in blocks]),
        {name: [cell for _, labels in blocks for cell in labels[name]] for name in scan.selected.labels},
        [notice.code for notice in scan.notices],
    )
