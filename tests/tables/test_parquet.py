"""What a Parquet footer may say, truly or not."""

import contextlib
import io

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.errors import ServiceError
from app.model.encoder import Encoder
from app.model.model import Draft, Record
from app.model.spec import Spec
from app.pipeline.opening import ApplyOptions, open_for_model
from app.tables.source import Scratch
from app.tables.table import BLOCK_CELLS
from app.tables.upload import recognise
from tests.tables.support import LIMITS, read
from tests.tables.test_formats import as_parquet, saved


def test_a_damaged_footer_is_read_or_refused_and_never_ends_the_process():
    table = pa.table({"a": [1.5, 2.5], "site": ["x", None], "lists": [[1], [2, 3]]})
    whole, refusals = as_parquet(table, store_schema=False), []
    for place in range(len(whole) - 8 - int.from_bytes(whole[-8:-4], "little"), len(whole) - 8):
        for byte in 0, whole[place] ^ 2:
            try:
                read(whole[:place] + bytes([byte]) + whole[place + 1 :])
            except ServiceError as refusal:
                refusals.append(str(refusal))
    assert any("histogram size mismatch" in refusal for refusal in refusals)


def test_a_dot_in_a_name_is_not_taken_for_nesting():
    table = read(as_parquet(pa.table({"a": [{"b": 1}], "a.b": [2.5], "x.y": [[1, 2]], "c": [3]})))
    assert (table.values.tolist(), table.labels) == ([[2.5, 3]], {"a": ['{"b":1}'], "x.y": ["[1,2]"]})


@pytest.mark.parametrize("count", [3, 200_000])
@pytest.mark.parametrize(
    "write",
    [
        lambda table: as_parquet(table, row_group_size=len(table) // 2),
        lambda table: as_parquet(table, write_statistics=False, data_page_version="2.0"),
        lambda table: saved(pl.from_arrow(table).write_parquet),
    ],
    ids=["groups", "no statistics", "polars"],
)
def test_a_column_is_empty_only_if_every_row_is_null(write, count):
    late = [None] * (count - 1) + [7.0]
    table = pa.table({"a": np.arange(count), "nothing": pa.nulls(count, pa.float64()), "late": late})
    result = read(write(table))
    np.testing.assert_array_equal(result.values, np.column_stack([np.arange(count), np.array(late, float)]))
    assert list(result.labels) == ["nothing"]


def test_unused_columns_do_not_enlarge_the_blocks_of_a_categorical_model():
    encoder = Encoder(["a"], {"g": list(map(str, range(300)))})
    draft, zeros = Draft(Record(), Spec(categorical_columns=["g"], label_columns=["g"]), encoder), np.zeros(20_000)
    table = pa.table({"a": zeros, "g": ["0"] * len(zeros)} | {f"unused{n}": zeros for n in range(300)})
    pq.write_table(table, content := io.BytesIO())
    with contextlib.closing(Scratch()) as scratch:
        upload = recognise(scratch.spool(content.getvalue()), scratch, LIMITS)
        scan = open_for_model(upload.open, draft, ApplyOptions(), LIMITS)
        assert max(scan.map(lambda block: len(block.values), workers=None)) * len(encoder.columns) < 2 * BLOCK_CELLS
