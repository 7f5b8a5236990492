"""A column of vectors in a text file, as PostgreSQL, pandas and NumPy write them."""

import csv
import io
import json

import numpy as np
import pytest

from app.errors import InvalidInput, TooLarge
from app.settings import Limits
from tests.tables.support import read

VECTORS = np.random.default_rng(0).normal(size=(60, 30)).round(4)
STYLES = {
    "pgvector": lambda row: str(row.tolist()).replace(" ", ""),
    "PostgreSQL array": lambda row: "{" + ",".join(map(str, row)) + "}",
    "list": lambda row: str(row.tolist()),
    "array": str,
    "list of scalars": lambda row: str(list(row)),
}


def saved(cells, delimiter=",", header=("title", "year", "e")):
    rows = [[f"doc {number}", 2000 + number % 7, cell] for number, cell in enumerate(cells)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([*([header] if header else []), *rows])
    return text.getvalue()


@pytest.mark.parametrize("small_bytes", [0, 1 << 20])
@pytest.mark.parametrize("delimiter", ",|\t")
@pytest.mark.parametrize("style", STYLES)
def test_vectors_are_read_exactly_and_an_empty_cell_is_a_row_of_gaps(style, delimiter, small_bytes):
    text = saved([*map(STYLES[style], VECTORS), "", "NA"], delimiter)
    table = read(text, piece_bytes=3000, small_bytes=small_bytes)
    np.testing.assert_array_equal(table.values, [*VECTORS, *[[np.nan] * 30] * 2])
    assert (table.names[0], list(table.labels)) == ("e[0]", ["title", "year"])


@pytest.mark.parametrize(
    "text", ["e\n[1,2]\n[3,5]\n", 'e\n"[1, 2]"\n"[3, 5]"\n', "e\n[1 2]\n[3 5]\n", "p|[1,2]\nq|[3,5]"]
)
def test_vectors_need_no_other_column_and_no_header(text):
    assert read(text).values.tolist() == [[1, 2], [3, 5]]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("[1,2]", "has 2 numbers"),
        ("[1,x,3]", "not an array"),
        ("[1,2,3", "not an array"),
        ("{1,2,3]", "not an array"),
        ("[1 ... 3]", "left out"),
    ],
)
def test_a_bad_vector_is_refused_with_its_row(cell, cause):
    with pytest.raises(InvalidInput, match=f"Row 501 .*{cause}"):
        read(saved(["[1,2,3]"] * 500 + [cell]))


def test_vectors_that_numpy_shortened_are_refused_unless_they_are_labels():
    text = saved([str(np.arange(2000.0))] * 3)
    with pytest.raises(InvalidInput, match=r"'\.\.\.'"):
        read(text)
    assert read(text, label_columns=["e"]).names == ["year"]


def test_a_vector_counts_as_columns_only_if_it_is_analysed():
    text, limits = saved(map(STYLES["list"], VECTORS)), Limits(max_columns=20)
    with pytest.raises(TooLarge, match="PCA_MAX_COLUMNS"):
        read(text, limits=limits)
    assert read(text, limits=limits, features=["year"]).names == ["year"]
    assert read(text, limits=limits, label_columns=["e"]).labels["e"][0] == str(VECTORS[0].tolist())


def test_a_null_in_a_postgresql_array_is_a_gap():
    np.testing.assert_array_equal(read(saved(["{1,NULL,3}", "{4,5,NaN}"])).values, [[1, np.nan, 3], [4, 5, np.nan]])


def as_records(cells):
    return [{"year": 2000 + number % 7, "e": cell} for number, cell in enumerate(cells)]


@pytest.mark.parametrize(
    "write",
    [saved, lambda cells: json.dumps(as_records(cells)), lambda cells: "\n".join(map(json.dumps, as_records(cells)))],
)
def test_vectors_that_start_far_down_are_not_passed_over(write):
    text = write([None] * 1500 + [[1, 2.5, 3]] * 500)
    with pytest.raises(InvalidInput, match=r"Row 1,?501 .*vectors first"):
        read(text)
    with pytest.raises(InvalidInput, match="vectors first"):
        read(text, vector_column="e")
    assert read(text, label_columns=["e"]).names == ["year"]
    assert read(write([None] * 1500 + [[1]])).names == ["year"]  # too short to be taken unasked
