"""Vectors, and labels with types of their own, in Parquet and Arrow."""

import contextlib
import datetime
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from app.errors import InvalidInput, Place, RowError, TooLarge
from app.model.markers import Markers
from app.settings import Limits
from app.tables.options import ReadOptions
from app.tables.source import Scratch, Spool
from app.tables.table import ColumnSelection, ReadContext, VectorColumn
from app.tables.upload import recognise
from app.tables.writers import Heading, Rows
from tests.tables.support import read
from tests.tables.test_formats import as_arrow, as_npy, as_parquet, saved
from tests.tables.test_writers import TYPED, written

VECTORS = np.random.default_rng(0).integers(-100, 100, size=(9000, 64)).astype(np.float32)
BOTH = pytest.mark.parametrize("save", [as_parquet, as_arrow])


def opened(body, **limits):
    context = ReadContext(ReadOptions(), Limits(**limits), Markers())
    return recognise(Spool(body), Scratch(), context.limits).open(context)


def blocks(table, selected, section=None):
    return [read() for read in table.blocks(selected, section)]


def vectors(table, features=None, section=None):
    selected = ColumnSelection(features or {}, vector=VectorColumn("v", 0, table.columns[0].length))
    return np.concatenate([block.values for block in blocks(table, selected, section)])


@BOTH
@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        (pa.list_(pa.float32(), 64), "f4"),
        (pa.list_(pa.float64()), "f8"),
        (pa.large_list(pa.int8()), "f8"),
        (pa.list_view(pa.float32()), "f4"),
        (pa.large_list_view(pa.float64()), "f8"),
        (pa.list_(pa.float16()), "f4"),
        (pa.fixed_shape_tensor(pa.float32(), [8, 8]), "f4"),
    ],
    ids=str,
)
def test_any_list_of_numbers_is_a_vector(save, kind, dtype):
    rows, expected = list(VECTORS.astype(kind.value_type.to_pandas_dtype())), VECTORS.astype(dtype)
    for row in 0, 5000:
        rows[row], expected[row] = None, np.nan
    table = opened(save(pa.table({"v": pa.array(rows, kind), "n": range(9000)})))
    assert (table.columns[0].kind, table.columns[0].length) == ("vector", 64)
    np.testing.assert_array_equal(vectors(table), expected, strict=True)
    np.testing.assert_array_equal(vectors(table, {"n": 1}), np.column_stack([expected, range(9000)]))


@BOTH
@pytest.mark.parametrize("row", [0, 3000])
@pytest.mark.parametrize("length", [0, 63])
def test_a_vector_of_another_length_is_pointed_at(save, row, length):
    rows = list(VECTORS)
    rows[row] = rows[row][:length]
    with pytest.raises(RowError, match=f"Row {row + 1} has {length} numbers in 'v', whose vectors have 64"):
        vectors(opened(save(pa.table({"v": rows}))))


@BOTH
def test_an_element_of_a_vector_is_located_with_its_own_value(save):
    selected = ColumnSelection({}, vector=VectorColumn("v", 0, 2))
    (block,) = blocks(opened(save(pa.table({"v": [[1, 2], [3, np.inf]]}))), selected)
    assert block.locate(1, *selected.value_columns[1]) == Place(row=2, column="v[1]", value="inf")


def test_a_large_upload_is_read_through_a_map():
    spool = Spool(as_parquet(pa.table({"v": list(VECTORS)}), row_group_size=5000))
    spool.move_to_disk()
    with contextlib.closing(spool):
        table = recognise(spool, Scratch(), Limits()).open(ReadContext(ReadOptions(), Limits(), Markers()))
        np.testing.assert_array_equal(vectors(table), VECTORS)


@BOTH
def test_vectors_may_be_written_as_text(save):
    table = opened(save(pa.table({"v": [None, "[1, 2.5]", "NA", "[3,4]"], "note": ["[1] a", "b", "c", "[2]"]})))
    assert [column.kind for column in table.columns] == ["vector", "text"]
    np.testing.assert_array_equal(vectors(table), [[np.nan] * 2, [1, 2.5], [np.nan] * 2, [3, 4]])


@BOTH
def test_the_length_is_found_after_any_number_of_null_vectors(save):
    column = pa.chunked_array([[None] * 50_000, [None] * 40_000 + [[1, 2, 3]]], pa.list_(pa.float32()))
    body = (
        as_parquet(pa.table({"v": column}), row_group_size=50_000)
        if save is as_parquet
        else save(pa.table({"v": column}))
    )
    assert vectors(opened(body))[-1].tolist() == [1, 2, 3]


def test_much_text_is_not_gathered_into_a_dictionary_but_a_long_text_is_not_repeated():
    notes = [f"{row:0500}" for row in range(12_000)]
    long = pa.DictionaryArray.from_arrays([0] * 12_000, ["x" * 5_000_000])
    table = opened(as_parquet(pa.table({"notes": notes, "long": long}), store_schema=False))
    batches = list(table.batches([0, 1], 2000))
    assert [note for batch in batches for note in batch["notes"].to_pylist()] == notes
    assert batches[-1]["notes"].nbytes < 2_000_000
    assert batches[-1]["long"].nbytes < 6_000_000


LONG = pa.DictionaryArray.from_arrays(np.zeros(5000, "i4"), ["x" * 10_000])


@pytest.mark.parametrize(
    "body",
    [
        as_parquet(pa.table({"note": LONG}), store_schema=False),
        as_parquet(pa.table({"note": pa.ListArray.from_arrays(range(5001), LONG)}), store_schema=False),
        as_arrow(pa.table({"note": LONG})),
        as_arrow(pa.table({"note": pa.StructArray.from_arrays([LONG], ["text"])})),
        as_arrow(pa.table({"note": pa.RunEndEncodedArray.from_arrays([5000], LONG.dictionary)})),
        saved(pl.DataFrame({"note": LONG.dictionary})[[0] * 5000].write_ipc),
    ],
    ids=["parquet", "parquet lists", "dictionary", "struct", "runs", "views"],
)
def test_a_long_text_repeated_comes_in_small_blocks_or_is_refused(body):
    selected = ColumnSelection({}, {"note": 0})
    sizes = [sum(map(len, read().labels["note"])) for read in opened(body).blocks(selected)]
    assert len(body) < 200_000
    assert max(sizes) < 17_000_000 < 50_000_000 <= sum(sizes)
    with pytest.raises(TooLarge, match="PCA_MAX_UPLOAD_BYTES"):
        blocks(opened(body, max_upload_bytes=10_000_000), selected)


@pytest.mark.parametrize("kind", TYPED)
def test_our_own_vectors_are_read_back_with_their_model(kind):
    values = np.float32([[np.nan, np.nan], [1, np.nan], [2, 3]])
    table = opened(written(kind, Heading([], ["a", "b"], {}, "m_1", "v", "float32"), Rows({}, values))[0])
    np.testing.assert_array_equal(vectors(table), values, strict=True)
    assert table.model_id == "m_1"


@BOTH
def test_a_vector_counts_as_columns_only_if_it_is_analysed(save):
    table = opened(save(pa.table({"v": list(VECTORS), "n": range(9000)})), max_upload_bytes=VECTORS.size * 8 - 1)
    with pytest.raises(TooLarge, match="PCA_MAX_UPLOAD_BYTES"):
        vectors(table)
    assert blocks(table, ColumnSelection({"n": 1}, {"v": 0}))[0].labels["v"][0].startswith(f"[{VECTORS[0, 0]},")


def test_single_precision_is_not_widened():
    (block, *_) = blocks(opened(as_npy(VECTORS.astype(">f2"))), ColumnSelection({"x2": 1}))
    np.testing.assert_array_equal(block.values, VECTORS[: len(block.values), 1:2], strict=True)


def test_a_job_reads_row_groups_of_vectors_past_the_limits_in_small_blocks():
    body = as_parquet(pa.table({"v": list(np.tile(VECTORS, (4, 1)))}), row_group_size=18_000, compression="none")
    table = opened(body, max_cells=100_000, max_upload_bytes=100_000)
    first, _ = table.sections(VECTORS.size * 8)
    sizes = [block.values.size for block in blocks(table, ColumnSelection({}, vector=VectorColumn("v", 0, 64)), first)]
    assert (sum(sizes), max(sizes)) == (2 * VECTORS.size, 1 << 18)


def test_lists_that_take_no_room_in_the_file_are_not_decoded():
    table = opened(as_parquet(pa.table({"v": list(VECTORS * 0), "n": range(9000)})), max_cells=100_000)
    assert sum(len(block.values) for block in blocks(table, ColumnSelection({"n": 1}))) == 9000
    with pytest.raises(TooLarge, match="PCA_MAX_CELLS"):
        vectors(table)


def test_parquet_columns_come_in_the_order_asked_for():
    table = opened(as_parquet(pa.table(list(VECTORS.T), names=[f"c{n}" for n in range(64)]), row_group_size=7000))
    parts = blocks(table, ColumnSelection({f"c{n}": n for n in reversed(range(64))}, growth=16))
    assert len(parts) > 10
    np.testing.assert_array_equal(np.concatenate([block.values for block in parts]), VECTORS[:, ::-1], strict=True)


@pytest.mark.parametrize(
    "body",
    [as_parquet(pa.table({"a": [1, 2]})), as_arrow(pa.table({"a": [1, 2]})), as_npy([[1], [2]])],
    ids=["parquet", "arrow", "npy"],
)
def test_a_block_needs_no_features_and_a_label_may_be_one(body):
    for features, values in ({}, [[], []]), ({"a": 0}, [[1], [2]]):
        (block,) = blocks(opened(body), ColumnSelection(features, {"a": 0}))
        assert (block.values.tolist(), block.labels) == (values, {"a": ["1", "2"]})


FRAME = pl.DataFrame(
    {
        "id": pl.Series([7, None], dtype=pl.UInt32),
        "text": [" +/+", None],
        "level": pl.Series(["b", "a"], dtype=pl.Enum(["b", "c", "a"])),
        "group": pl.Series(["x", "y"], dtype=pl.Categorical),
        "when": pl.Series([0, 1], dtype=pl.Datetime("ms", "Europe/Paris")),
        "tags": [["a"], []],
        "pair": [{"k": "a", "n": 1}, None],
        "bytes": [b"\0", b""],
    }
)


@pytest.mark.parametrize("write", [FRAME.write_parquet, FRAME.write_ipc], ids=["parquet", "arrow"])
@pytest.mark.parametrize(("kind", "load"), [("parquet", pl.read_parquet), ("arrow", pl.read_ipc_stream)])
def test_exact_labels_come_back_as_they_were_sent(write, kind, load):
    table = opened(saved(write))
    (block,) = blocks(table, ColumnSelection({}, {name: n for n, name in enumerate(FRAME.columns)}, exact_labels=True))
    heading = Heading(FRAME.columns, ["PC1"], label_types={column.name: column.arrow_type for column in table.columns})
    back = load(written(kind, heading, Rows(block.labels, np.ones((2, 1)), typed_labels=block.typed_labels))[0])
    assert (back.drop("PC1").schema, back.drop("PC1").rows()) == (FRAME.schema, FRAME.rows())


FREQUENCIES = ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-MON", "W-SAT", "D", "h", "5min", "s", "ms", "ns"]
PANDAS = pd.DataFrame(
    {unit: pd.PeriodIndex(["2020-08-14 13:14:15.25", None, "1901-01-31"], freq=unit) for unit in FREQUENCIES}
    | {
        "counts": pd.interval_range(0, 3, closed="left"),
        "ranges": pd.IntervalIndex.from_tuples([(0, 0.5), None, (1, 2.25)], closed="both"),
        "days": pd.interval_range(pd.Timestamp("2020-01-01"), periods=3),
    }
)


def test_periods_and_intervals_are_labels_as_pandas_prints_them():
    """A server has not registered pandas' types, and this process has, so both are tried."""
    frame = PANDAS.assign(bins=pd.cut([1, 5, 9], [0, 2, 10]))
    expected = {name: [None if pd.isna(cell) else str(cell) for cell in frame[name]] for name in frame}
    assert read(PANDAS.assign(a=1.5).to_parquet()).labels == {name: expected[name] for name in PANDAS}
    script = "import sys; from tests.tables.support import read; print(read(sys.stdin.buffer.read()).labels)"
    assert (
        subprocess.check_output([sys.executable, "-c", script], input=as_arrow(pa.table(frame.assign(a=1.5)))).decode()
        == f"{expected}\n"
    )


@pytest.mark.parametrize("names", [["site", "run"], [None, None], ["site", None]])
def test_each_level_of_a_saved_index_is_a_label(names):
    index = pd.MultiIndex.from_arrays([[1, 1, 2], [5, 6, 5]], names=names)
    table = read(pd.DataFrame({"a": [1, 2, 4]}, index).to_parquet())
    assert (table.names, list(table.labels.values())) == (["a"], [["1", "1", "2"], ["5", "6", "5"]])


def test_sparks_last_day_is_not_wrapped_round():
    table = pa.table({"a": [1], "until": [datetime.datetime(9999, 12, 31)]})
    for stored in True, False:
        body = as_parquet(table, use_deprecated_int96_timestamps=True, store_schema=stored)
        assert read(body).labels == {"until": ["9999-12-31 00:00:00.000000"]}


def test_a_zone_that_the_system_lacks_is_shown_as_utc():
    times = pa.array([0, None, 10**9], pa.timestamp("s", "Mars/Olympus"))
    labels = read(as_arrow(pa.table({"a": [1, 2, 3], "when": times}))).labels
    assert labels == {"when": ["1970-01-01 00:00:00+0000", None, "2001-09-09 01:46:40+0000"]}


def test_a_page_that_fails_its_checksum_is_refused():
    table = pa.table({"a": np.arange(1000) + 0.5})
    body = as_parquet(table, write_page_checksum=True, compression="none", use_dictionary=False)
    assert read(body).values[7] == 7.5
    with pytest.raises(InvalidInput, match="checksum"):
        read(body.replace(np.float64(7.5).tobytes(), np.float64(3).tobytes()))


@BOTH
def test_later_text_columns_are_left_out_of_a_transposed_table(save):
    table = read(save(pa.table({"gene": ["p", "q"], "s1": [1, 3], "strand": ["+", "-"], "s2": [2, 5]})), transpose=True)
    assert (table.names, table.values.tolist(), table.warnings) == (
        ["p", "q"],
        [[1, 3], [2, 5]],
        ["annotation_columns"],
    )


SPARK = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


def as_spark(cells, save):
    if save is None:
        return "\n".join(json.dumps({"v": cell}) for cell in cells).encode()
    return save(pa.table({"v": pa.array(cells, SPARK)}))


@pytest.mark.parametrize("save", [as_parquet, as_arrow, None])
def test_sparks_vectors_are_read_dense_or_sparse(save):
    sparse = {"type": 0, "size": 3, "indices": [0, 2], "values": [4.0, 5.0]}
    cells = [sparse, None, {"type": 1, "values": [1.0, 2.0, 3.0]}, sparse | {"indices": [], "values": []}] * 2000
    expected = [[4, 0, 5], [np.nan] * 3, [1, 2, 3], [0, 0, 0]] * 2000
    np.testing.assert_array_equal(vectors(opened(as_spark(cells, save))), expected)
    for fault in {"size": 4}, {"indices": [0, 3]}, {"indices": [0]}, {"type": 7}:
        with pytest.raises(RowError, match=r"^Row 5 "):
            vectors(opened(as_spark([*cells[:4], sparse | fault], save)))


@pytest.mark.parametrize(("kind", "is_single"), [("f2", True), ("f4", True), ("i1", True), ("f8", False)])
def test_a_vector_column_says_whether_it_was_sent_in_32_bits(kind, is_single):
    assert opened(as_parquet(pa.table({"v": list(VECTORS[:3].astype(kind))}))).columns[0].is_single == is_single


MIXED = pd.DataFrame(
    {
        "a": np.arange(20_000) / 4,
        "flag": np.arange(20_000) % 3 == 0,
        "batch": pd.Categorical(np.arange(20_000) % 4),
        "nothing": np.nan,
        "note": " padded ",
    }
)
WITH_NANS = pa.table(MIXED).set_column(3, "nothing", pa.array(np.full(20_000, np.nan)))


@pytest.mark.parametrize(
    "body",
    [
        as_parquet(WITH_NANS),
        as_parquet(WITH_NANS, use_dictionary=False),
        as_parquet(WITH_NANS, use_dictionary=False, compression="none"),
        as_arrow(WITH_NANS),
        MIXED.astype({"batch": str}).to_json(orient="records", lines=True),
    ],
    ids=["parquet", "plain parquet", "uncompressed parquet", "arrow", "jsonl"],
)
def test_booleans_categoricals_and_nans_are_analysed_only_if_asked_for(body):
    table = read(body)
    assert table.names == ["a"]
    assert [cells[1] for cells in table.labels.values()] == ["false", "1", None, "padded"]
    assert read(body, exact_labels=True).labels["note"][1] == " padded "
    np.testing.assert_array_equal(read(body, features=["flag", "a"]).values, MIXED[["flag", "a"]].astype(float))


def test_a_column_of_nans_is_left_out_of_an_array_too():
    rows = np.full((200_000, 3), np.nan)
    rows[:, 0], rows[-1, 2] = 1, 2
    assert read(as_npy(rows)).names == ["x1", "x3"]
