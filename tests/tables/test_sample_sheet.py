"""A sample sheet's labels, joined to a table by its row names."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from app.errors import InvalidInput
from app.model.markers import Markers
from app.pipeline.scan import Scan
from app.settings import Limits
from app.tables.options import ReadOptions
from app.tables.source import Scratch, Spool
from app.tables.table import ColumnSelection, ReadContext
from app.tables.upload import recognise
from tests.tables.test_formats import saved

TABLE = pl.DataFrame({"a": [1, 2, 4], "note": "x", "sample": ["s1", "s2", "s3"], "b": [7, 5, 9]})
SHEET = "sample,group,age\ns3,old,70\nunused,old,1\ns1,young,20\ns2,,35\n"


def joined(table, sheet, features=("a", "b"), **options):
    """The features' values, and the labels that the sheet added."""
    context = ReadContext(ReadOptions(**options), Limits(), Markers())
    upload, samples = (recognise(Spool(body), Scratch(), context.limits) for body in (table, sheet.encode()))
    opened = replace(upload, samples=samples).open(context)
    places = {column.name: place for place, column in enumerate(opened.columns)}
    selected = ColumnSelection({name: places[name] for name in features}, {"group": places["group"]})
    [block] = Scan(opened, selected, context, []).map(lambda block: block, None)
    assert opened.columns[places["age"]].is_label
    return block.values, list(block.labels["group"])


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (TABLE.write_csv().encode(), {}),
        (saved(TABLE.write_parquet), {}),
        (b"gene,s1,s2,s3\na,1,2,4\nb,7,5,9\n", {"transpose": True}),
        (
            TABLE.unpivot(["a", "b"], index="sample").write_json().encode(),
            {"pivot_index": "sample", "pivot_columns": "variable", "pivot_values": "value"},
        ),
    ],
    ids=["csv", "parquet", "transposed", "long"],
)
def test_rows_get_their_labels_whatever_the_sheets_order(table, options):
    values, groups = joined(table, SHEET, ("a", "age", "b"), **options)
    np.testing.assert_array_equal(values, [[1, 20, 7], [2, 35, 5], [4, 70, 9]])
    assert [group or None for group in groups] == ["young", None, "old"]


@pytest.mark.parametrize(
    ("table", "sheet", "cause"),
    [
        (TABLE, SHEET.replace("s2", "s9"), "Row 2 is named 's2', which the sample sheet lacks"),
        (TABLE, SHEET + "s1,old,3\n", "samples: Row 5 names 's1' a second time"),
        (TABLE.select("a", "b"), SHEET, "no row names"),
    ],
)
def test_a_sheet_that_does_not_name_each_row_once_is_refused(table, sheet, cause):
    with pytest.raises(InvalidInput, match=cause):
        joined(table.write_csv().encode(), sheet)
