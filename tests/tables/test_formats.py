"""The formats besides delimited text."""

import datetime
import decimal
import gzip
import io
import json

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.errors import InvalidInput, TooLarge, UnsupportedFormat
from app.settings import Limits
from tests.tables.support import read

ROWS = np.random.default_rng(0).normal(size=(100_000, 3))
ROWS[70_000, 1] = np.nan
FRAME = pl.DataFrame(ROWS, schema=list("abc"), nan_to_null=True).with_columns(
    site=pl.format("s{}", pl.int_range(100_000) % 7)
)


def saved(write, **options):
    content = io.BytesIO()
    write(content, **options)
    return content.getvalue()


def as_npy(array):
    return saved(lambda out: np.save(out, array))


def as_parquet(table, **options):
    return saved(lambda out: pq.write_table(table, out, **options))


def as_arrow(table, new=pa.ipc.new_stream, **options):
    sink = pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write(table)
    return sink.getvalue().to_pybytes()


WRITERS = {
    "parquet": lambda: saved(FRAME.write_parquet, row_group_size=30_000),
    "parquet with delta text": lambda: as_parquet(
        FRAME.to_arrow(), use_dictionary=False, column_encoding={"site": "DELTA_BYTE_ARRAY"}
    ),
    "arrow file": lambda: saved(FRAME.write_ipc),
    "arrow file, compressed": lambda: saved(FRAME.write_ipc, compression="zstd"),
    "arrow stream of categories": lambda: saved(
        FRAME.cast({"site": pl.Categorical}).write_ipc_stream, compression="lz4"
    ),
    "json lines": lambda: saved(FRAME.write_ndjson),
    "json objects": lambda: saved(FRAME.write_json),
    "json arrays": lambda: json.dumps({"columns": FRAME.columns, "data": FRAME.rows()}).encode(),
    "gzipped csv": lambda: gzip.compress(saved(FRAME.write_csv), 1, mtime=0),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_is_recognised_and_read_exactly(name):
    table = read(WRITERS[name]())
    assert (table.names, table.labels) == (list("abc"), {"site": FRAME["site"].to_list()})
    np.testing.assert_array_equal(table.values, ROWS)


@pytest.mark.parametrize("shape", [(100_000, 3), (30, 10_000)])
@pytest.mark.parametrize("kind", ["<f8", ">f4", "<i2"])
@pytest.mark.parametrize("order", "CF")
def test_npy_in_any_order_and_type(shape, kind, order):
    array = np.asarray(np.nan_to_num(ROWS * 100).reshape(shape), kind, order)
    np.testing.assert_array_equal(read(as_npy(array)).values, array)
    np.testing.assert_array_equal(read(as_npy(array), transpose=True).values, array.T)


def test_typed_columns_get_their_roles():
    columns = {
        "count": pa.array([1, 2], pa.uint8()),
        "price": [decimal.Decimal("0.10"), decimal.Decimal("1234567.89")],
        "half": pa.array(np.float16([0.5, 2])),
        "day": [datetime.date(2020, 1, 2), None],
        "flag": [True, False],
        "tags": [["a"], []],
        "map": pa.array([[("k", "v")], None], pa.map_(pa.string(), pa.string())),
        "nothing": pa.array([None, None], pa.float64()),
        "user_id": [2**60 + 1, 7],
        "__index_level_0__": [5, 6],
    }
    for body in as_parquet(pa.table(columns)), as_arrow(pa.table(columns), pa.ipc.new_file):
        table = read(body)
        assert table.values.tolist() == [[1, 0.1, 0.5], [2, 1234567.89, 2]]
        assert table.labels == {
            "day": ["2020-01-02", None],
            "flag": ["true", "false"],
            "tags": ['["a"]', "[]"],
            "map": ['[["k","v"]]', None],
            "nothing": [None, None],
            "user_id": [str(2**60 + 1), "7"],
            "index": ["5", "6"],
        }


def test_a_marker_matches_in_single_precision_too():
    assert np.isnan(read(as_npy(np.float32([[1, -999.9]])), na_values=["-999.9"]).values).tolist() == [[False, True]]


def test_json_labels_stay_as_typed():
    table = read('{"columns": ["id", "a"], "data": [[9007199254740993, 1], [7, 2.5]], "index": [10, 11]}')
    assert table.labels == {"id": ["9007199254740993", "7"], "index": ["10", "11"]}


def test_a_typed_table_is_transposed_under_the_names_in_its_label_column():
    table = read('[{"gene": "p", "s1": 1, "ctrl_id": 2}, {"gene": "q", "s1": 3, "ctrl_id": 5}]', transpose=True)
    assert (table.names, table.values.tolist(), table.labels) == (
        ["p", "q"],
        [[1, 3], [2, 5]],
        {"index": ["s1", "ctrl_id"]},
    )


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("[[1,2],[3,[4]]]", "not_a_number"),
        ('{"columns":["[","b"],"data":[[1,2],[[3],4]]}', "not_a_number"),
        ('{"data":[[1,[2]],[3,4]],"description":"\\u005b"}', "not_a_number"),
        ('[{"a":1},{"a":1,"a":2}]', "repeated_name"),
        ("[[1,2],[3],[4,5,6]]", "ragged_row"),
        ('[[1,2],{"a":1}]', "ragged_row"),
        ('[[1,2],[3,"4"]]', "not_a_number"),
        ("[[1,2],[3,false]]", "not_a_number"),
        ("[1,2,3]", "not_a_table"),
        ('[{"a":1,"a":2}]', "repeated_name"),
        ('{"data":[[1]],"data":[[2]]}', "repeated_name"),
        ('{"data\\u0000":1,"data":[[2]]}', "invalid_json"),
        ('{"data":[[1],[2]],"labels":{"site":["x"]}}', "wrong_label_count"),
        ('{"a":1}\n{"a":2\n', "invalid_json"),
        ('{"a":1}\n' * 300_000 + '{"a":2,"b":3}\n', "late_values"),
        (as_npy(np.arange(3.0)), "not_a_table"),
        (as_npy(np.ones((2, 2), complex)), "not_a_number"),
        (as_npy(np.ones((2, 2)))[:-1], "unreadable_file"),
        (as_parquet(pa.table({"a": [1]}))[:-9], "unreadable_file"),
        (as_arrow(pa.table({"a": range(100)}))[:-50], "unreadable_file"),
        (as_arrow(pa.table({"a": [1]}), pa.ipc.new_file).replace(b"\xff\xff\xff\xff", bytes(4)), "unreadable_file"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-5], "unreadable_file"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_what_cannot_be_read_is_refused_by_name(body, code):
    with pytest.raises(InvalidInput) as refusal:
        read(body)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("body", "media_type"),
    [(b"PK\x03\x04rest", "text/csv"), (b"<a/>", "text/xml")],
)
def test_other_files_are_told_to_come_as_csv(body, media_type):
    with pytest.raises(UnsupportedFormat, match="CSV"):
        read(body, media_type)


@pytest.mark.parametrize(
    "body",
    [
        as_parquet(pa.table({"v": pa.array([[1.0] * 5000] + [None] * 50_000)})),
        as_arrow(pa.table({"a": [1], "list": pa.ListArray.from_arrays([0, 10**7], pa.nulls(10**7))})),
        json.dumps([dict.fromkeys(map(str, range(1000)), 1)] + [{}] * 50_000),
        json.dumps(dict.fromkeys(map(str, range(1000)), 1)) + "\n{}" * 50_000,
    ],
    ids=["parquet", "arrow", "json", "jsonl"],
)
def test_a_large_table_that_a_few_bytes_only_claim_is_refused(body):
    with pytest.raises(InvalidInput, match="nearly all of them are empty"):
        read(body)


ZEROS = pa.table({"a": np.zeros(200_000)})


@pytest.mark.parametrize(
    ("body", "options", "limit"),
    [
        (gzip.compress(b"1,2\n" * 500_000, mtime=0), {}, {"max_upload_bytes": 100_000}),
        (as_parquet(ZEROS), {}, {"max_upload_bytes": 100_000}),
        (as_arrow(ZEROS, compression="zstd"), {}, {"max_upload_bytes": 100_000}),
        (
            as_arrow(pa.table({"a": [1], "b": ["x" * 10**6]}), pa.ipc.new_file, compression="zstd"),
            {},
            {"max_upload_bytes": 100_000},
        ),
        (as_arrow(ZEROS, compression="zstd"), {}, {"max_cells": 1000}),
        (as_parquet(pa.table({"a": [1], "list": [np.zeros(5000)]})), {}, {"max_cells": 1000}),
        (as_npy(np.zeros((20_000, 1), "i1")), {}, {"max_upload_bytes": 100_000}),
        (gzip.compress(b"[" + b"[1]," * 1000 + b"[1]]", mtime=0), {}, {"max_json_bytes": 1000}),
        (b"1," * 60 + b"1\n", {}, {"max_columns": 50}),
        (b"1," * 5_000_000, {}, {"max_columns": 50}),
        (b"1,2,3\n" * 50, {"transpose": True}, {"max_cells": 100}),
        (b"[" + b"[1,2,3]," * 50 + b"[1,2,3]]", {"transpose": True}, {"max_cells": 100}),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_limit_holds_after_decompression_too(body, options, limit):
    with pytest.raises(TooLarge, match=f"PCA_{next(iter(limit)).upper()}"):
        read(body, limits=Limits(**limit), **options)
