"""Answers in each format, read back by other programs."""

import contextvars
import io
import json
import threading
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.cancellation import stop_signal
from app.errors import Cancelled, InvalidInput
from app.tables.source import Spool
from app.tables.writers import Heading, Rows, to_csv, to_json, writer_for

VALUES = np.array([[0.1, 2.5], [np.nan, np.nan], [-3, np.nan]])
SITES = ["a,b", None, "100%s"]
TYPED = {
    "arrow": lambda body: pa.ipc.open_stream(body).read_all(),
    "parquet": lambda body: pq.read_table(io.BytesIO(body)),
}
POLARS = {"arrow": pl.read_ipc_stream, "parquet": pl.read_parquet}


def written(kind, heading, *blocks):
    writer = writer_for(kind, heading, Spool())
    for rows in blocks:
        writer.append(writer.encode(rows))
    codes = [notice.code for notice in writer.notices]
    return b"".join(writer.finish({"model_id": "m_1"}, {"warnings": []}).chunks()), codes


def scores(kind, dtype="float64", **heading):
    values = np.asfortranarray(VALUES, dtype)
    blocks = [Rows({"site": SITES[part]}, values[part]) for part in (slice(1), slice(1, 3))]
    return written(kind, Heading(["site"], ["PC1", "%d"], model_id="m_1", dtype=dtype, **heading), *blocks)[0]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_text_has_the_shortest_digits_of_its_type(dtype):
    assert scores("csv", dtype) == b'site,PC1,%d\n"a,b",0.1,2.5\n,,\n100%s,-3.0,\n'
    assert scores("csv", dtype, vector="v") == b'site,v\n"a,b","[0.1,2.5]"\n,\n100%s,"[-3.0,null]"\n'
    assert json.loads(scores("json", dtype, vector="v"))["data"] == [[0.1, 2.5], [None, None], [-3, None]]
    assert list(map(json.loads, scores("jsonl", dtype).splitlines())) == [
        {"site": "a,b", "PC1": 0.1, "%d": 2.5},
        {"site": None, "PC1": None, "%d": None},
        {"site": "100%s", "PC1": -3, "%d": None},
    ]
    lines = scores("jsonl", dtype, vector="v").splitlines()
    assert [json.loads(line)["v"] for line in lines] == [[0.1, 2.5], None, [-3, None]]


@pytest.mark.parametrize("kind", ["json", "jsonl", "csv"])
def test_float16_is_not_written_as_text(kind):
    with pytest.raises(InvalidInput, match=f"dtype=float16 .* format={kind}"):
        scores(kind, "float16")


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_binary_formats_keep_the_type_and_the_gaps(dtype):
    np.testing.assert_array_equal(
        np.load(io.BytesIO(scores("npy", dtype, vector="v"))), VALUES.astype(dtype), strict=True
    )
    first, number = float(np.array(0.1, dtype)), pa.from_numpy_dtype(dtype)
    for kind, read in TYPED.items():
        table = read(scores(kind, dtype))
        assert table.to_pydict() == {"site": SITES, "PC1": [first, None, -3], "%d": [2.5, None, None]}
        assert (table["PC1"].type, table.schema.metadata[b"pca_model_id"]) == (number, b"m_1")
        body = scores(kind, dtype, vector="v")
        assert (read(body)["v"].type.value_type, read(body)["v"].type.list_size) == (number, 2)
        assert read(body)["v"].to_pylist() == POLARS[kind](body)["v"].to_list() == [[first, 2.5], None, [-3, None]]


def test_json_lines_carry_the_further_columns():
    class Flagged(Rows):
        def extras(self):
            return [[True, None, False], [0.5, np.nan, None]]

    heading = Heading([], ["t2", "q"], {"is_anomaly": bool, "limit": float})
    lines = written("jsonl", heading, Flagged({}, VALUES))[0].splitlines()
    assert lines[:2] == [
        b'{"t2":0.1,"q":2.5,"is_anomaly":true,"limit":0.5}',
        b'{"t2":null,"q":null,"is_anomaly":null,"limit":null}',
    ]


@pytest.mark.parametrize(
    ("name", "label", "exact", "expected", "codes"),
    [
        ("gene", "+/+", False, b"gene,PC1\n'+/+,1.0\n", ["labels_escaped"]),
        ("=gene", "wild", False, b"'=gene,PC1\nwild,1.0\n", ["labels_escaped"]),
        ("gene", "-1.5", False, b"gene,PC1\n-1.5,1.0\n", []),
        ("=gene", "+/+", True, b"=gene,PC1\n+/+,1.0\n", []),
    ],
)
def test_a_formula_is_escaped_with_a_warning_unless_labels_are_exact(name, label, exact, expected, codes):
    heading = Heading([name], ["PC1"], exact_labels=exact)
    assert written("csv", heading, Rows({name: [label]}, np.ones((1, 1)))) == (expected, codes)


@pytest.mark.parametrize("kind", TYPED)
def test_exact_labels_keep_their_types_from_block_to_block(kind):
    frame = pd.DataFrame({"id": np.uint32([7, 8]), "month": pd.period_range("2020-01", periods=2, freq="M")})
    parts = [pa.RecordBatch.from_pandas(frame.assign(site=pd.Categorical(sites))) for sites in (["a", "b"], ["c", "a"])]
    names = parts[0].schema.names
    heading = Heading(names, ["PC1"], exact_labels=True, label_types=dict(zip(names, parts[0].schema, strict=True)))
    blocks = [
        Rows(dict.fromkeys(names), np.ones((2, 1)), typed_labels={name: part[name] for name in names}) for part in parts
    ]
    table = TYPED[kind](written(kind, heading, *blocks)[0]).to_pandas()
    pd.testing.assert_frame_equal(table[["id", "month"]], pd.concat([frame, frame], ignore_index=True))
    assert (table["site"].dtype.name, list(table["site"])) == ("category", list("abca"))


def test_a_type_that_parquet_lacks_is_sent_to_arrow():
    heading = Heading(["span"], ["PC1"], label_types={"span": pa.field("span", pa.month_day_nano_interval())})
    with pytest.raises(InvalidInput, match="Parquet cannot hold") as refusal:
        written("parquet", heading)
    assert refusal.value.remedies[0].options == (("format", "arrow"),)
    assert TYPED["arrow"](written("arrow", heading)[0])["span"].type == pa.month_day_nano_interval()


def test_large_arrays_are_written_wherever_they_lie():
    @dataclass
    class Report:
        name: str
        parts: dict

    matrix = np.random.default_rng(0).normal(size=(3, 70_000))
    parts = {"wide": matrix, "one": matrix[0, 0], "tall": matrix.T, "flat": matrix[1], "few": matrix[:, 0]}
    expected = {"name": "\0", "parts": {name: part.tolist() for name, part in parts.items()}}
    assert json.loads(to_json(Report("\0", parts))) == expected


def test_an_array_in_a_csv_row_fills_several_fields():
    assert to_csv(list("abcd"), [["=x", np.array([1, np.nan]), np.float64(2)]]) == b"a,b,c,d\n'=x,1.0,,2.0\n"


def test_writing_a_large_array_can_be_cancelled():
    signal, context = threading.Event(), contextvars.copy_context()
    signal.set()
    context.run(stop_signal.set, signal)
    with pytest.raises(Cancelled):
        context.run(to_json, {"data": np.zeros(100_000)})
