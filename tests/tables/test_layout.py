"""A file as people save it reads as its clean twin, or is refused with the cause and the option that settles it."""

import numpy as np
import pytest

from app.api.messages import with_remedies
from app.errors import InvalidInput
from tests.tables.support import read

ROWS = [[1.5, 20.25, -3], [2.5, 10.5, 7], [3.5, 40.75, 5], [4.25, 30.5, 2]]
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
CLEAN = "a,b,c\n" + BODY
SPACED = BODY.replace(",", " ")


def before_each(cells, body=BODY):
    return "".join(cell + line for cell, line in zip(cells, body.splitlines(keepends=True), strict=True))


SITES = "site,a,b,c\n" + before_each(["x,", "y,", "z,", "w,"])
TWINS = {
    "clean": (CLEAN, []),
    "doubled line ends": (CLEAN.replace("\n", "\r\r\n"), []),
    "end-of-file mark": (CLEAN + "\x1a", []),
    "every field quoted": ("".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()), []),
    "pipes": (CLEAN.replace(",", " | "), []),
    "tabs and decimal commas": (CLEAN.replace(",", "\t").replace(".", ","), ["number_format"]),
    "spaces and decimal commas": (CLEAN.replace(",", " ").replace(".", ","), ["number_format"]),
    "aligned": ("    a      b   c\n" + before_each(["  "] * 4, BODY.replace(",", "   ").replace("\n", " \n")), []),
    "separator on some rows": (CLEAN.replace("7\n", "7,\n"), []),
    "separator on the header": (CLEAN.replace("c\n", "c,\n"), []),
    "empty first column": (",a,b,c\n" + before_each([","] * 4), []),
    "bare separators": (",,\n" + CLEAN.replace("7\n", "7\n,,\n"), []),
    "typeset minus": (CLEAN.replace("-3", "−3"), []),
    "accounting minus": (CLEAN.replace("-3", "(3)"), []),
    "padded title": ("Readings,,\n,,\n" + CLEAN, ["skipped_lines"]),
    "title with commas": ("Readings, north, 2020\n\n" + CLEAN, ["skipped_lines"]),
    "export details": ("".join(f"setting {i},{i}\n" for i in range(30)) + CLEAN, ["skipped_lines"]),
    "padded export details": ("Year,2020,\nSource,lab,\n" + CLEAN, ["skipped_lines"]),
    "comments": ("# made by a, b, c\n# 1,2,3\n" + CLEAN, ["skipped_lines"]),
    "commented header": ("# a note\n# a,b,c\n" + BODY, ["skipped_lines"]),
    "units": ("a,b,c\nkg,°C,m/s\n" + BODY, ["units_row"]),
    "units in brackets": ("a,b,c\n[a.u.],,[-]\n" + BODY, ["units_row"]),
    "no units": ("a,b,c\n-,-,-\n" + BODY, ["units_row"]),
    "second header": ("a,b,c\nfirst question,second question,third one\n" + BODY, ["units_row"]),
    "groups above the header": ("left,left,left\n" + CLEAN, ["skipped_lines"]),
    "total": (SITES + "TOTAL,11.75,102,11\n,,,\n", ["total_row", "label_columns"]),
    "total under an id": (
        "id,a,b,c\n" + before_each(["1,", "2,", "3,", "4,"]) + "Total,1,2,3",
        ["total_row", "label_columns"],
    ),
    "row names": ("a,b,c\n" + before_each(["w,", "x,", "y,", "z,"]), ["row_names", "label_columns"]),
    "index saved twice": (",Unnamed: 0,a,b,c\n" + before_each(["0,0,", "1,1,", "2,2,", "3,3,"]), ["label_columns"]),
    "labels full of numbers": ("site,a,b,c\n" + before_each(["Room 12345678 of 99999 a,"] * 4), ["label_columns"]),
    "labels that end in a number": ("site,a,b,c\n" + before_each(["Sample 1,"] * 4), ["label_columns"]),
    "labels with hashes": ("site,a,b,c\n" + before_each(["#1,", "#2,", "#3,", "#4,"]), ["label_columns"]),
    "labels with semicolons": ("site,a,b,c\n" + before_each(["x;1;y,"] * 4), ["label_columns"]),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_reads_the_same_and_warns_of_each_guess(name):
    text, warnings = TWINS[name]
    table = read(text)
    assert (table.names, table.values.tolist(), table.warnings) == (["a", "b", "c"], ROWS, warnings)


@pytest.mark.parametrize("top", ["", "Readings\n", "Readings for the north\n\n", "# no names here at all\n"])
@pytest.mark.parametrize("body", [BODY, SPACED, SPACED.replace(".", ",")])
def test_rows_without_a_header_are_all_read(top, body):
    table = read(top + body)
    assert (table.names, table.values.tolist()) == (["x1", "x2", "x3"], ROWS)
    assert "no_header" in table.warnings


@pytest.mark.parametrize(
    ("first", "is_header"),
    [
        (range(8), True),
        (range(2001, 2009), True),
        (np.arange(900, 916, 2), True),
        (np.linspace(4.5, 1, 8), True),
        (["octane", *range(1, 8)], True),
        ([0, 1, 2, 3, 4, 5, 7, 6], False),
        ([2001, 2003, 2002, 2004, 2005, 2006, 2007, 2008], False),
    ],
)
def test_a_first_row_of_numbers_is_a_header_only_if_it_counts_off(first, is_header):
    text = ",".join(map(str, first)) + "\n3,1,4,1,5,9,2,6\n2,7,1,8,2,8,1,8\n"
    assert len(read(text).values) == 3 - is_header
    assert ("numeric_header" in read(text).warnings) == is_header
    assert len(read(text, header=True).values) == 2


def test_rising_rows_are_not_a_header_and_the_option_overrides_the_guess():
    assert len(read("1,2,3,4,5,6,7,8\n2,3,5,7,8,9,11,12\n").values) == 2
    assert len(read("0,1\n5,3\n2,2\n", header=False).values) == 3


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,065.0", "735.5", "1,200"], [1065, 735.5, 1200]),
        (["1.065,0", "735,5", "1.200"], [1065, 735.5, 1200]),
        (["1 065", "1\xa0200", "12"], [1065, 1200, 12]),
        (["1'065.5", "12", "1’200"], [1065.5, 12, 1200]),
        (["1,23,456", "12", "1,200"], [123456, 12, 1200]),
        (["0,125", "1,200", "3"], [0.125, 1.2, 3]),
        (["12%", "7.5 %", "0"], [12, 7.5, 0]),
        (["$5", "-$1.50", "($2)"], [5, -1.5, -2]),
        (["5,5 €", "1.200,00 €", "-3 €"], [5.5, 1200, -3]),
        (["12 kg", "7 kg", "1.5 kg"], [12, 7, 1.5]),
        (["1.5E+03", "1.0D-02", "+.5"], [1500, 0.01, 0.5]),
        (["1", "n/A", "-200,0"], [1, np.nan, np.nan]),
    ],
)
def test_formatted_numbers_keep_their_values(cells, values):
    text = "a\tb\n" + "".join(f"{cell}\t{number}\n" for number, cell in enumerate(cells))
    np.testing.assert_array_equal(read(text, na_values=["-200"]).values[:, 0], values)


@pytest.mark.parametrize(
    ("text", "words", "remedy", "first_row"),
    [
        ('a,b\n1.5,"1,200"\n2.5,"3,400"\n', "thousands", {"thousands": ","}, [1.5, 1200]),
        ('a,b\n1,"1,200"\n2,"3,400"\n', "decimal", {"decimal": ","}, [1, 1.2]),
        ("a;b\n1,5;1.200\n2,5;3.400\n", "thousands", {"thousands": "."}, [1.5, 1200]),
        ("a;b\n1;1.200\n2;3.400\n", "decimal", {"decimal": "."}, [1, 1.2]),
        ("a\n1,5\n2,5\n3,1\n", "decimal", {"delimiter": "|", "decimal": ","}, [1.5]),
        ("a,b\n1,?\n2,?\n3,4\n", "na_values", {"na_values": ["?"]}, [1, np.nan]),
        ("north,7,5\n1,2,4\n3,5,1\n", "header", {"header": True}, [1, 2, 4]),
        ("a,b,c,d\n1,2,3\n4,5,7\n", "skip_rows", {"skip_rows": 1}, [1, 2, 3]),
        ("a,b\n1,5,2,5\n3,1,4,2\n", "2 fields", {"skip_rows": 1}, [1, 5, 2, 5]),
        ("a,b\n1.5,2,3\n4.5,5,7\n", "2 fields", {"skip_rows": 1}, [1.5, 2, 3]),
        ("s,a,b,c\n" + "x,1,2,3\n" * 5 + "a,b\n" + "1,2\n" * 20, "skip_rows", {"skip_rows": 6}, [1, 2]),
        ("1,2\n3,4,5\n6,7,9\n", "2 fields", {"skip_rows": 1}, [3, 4, 5]),
        ("a,b\n1,12%\n2,0.5\n3,7%\n", "sign", {"features": ["a"]}, [1]),
        ("Exported by,Ann\na,b\n1,2\n3,5\n", "skip_rows", {"skip_rows": 1}, [1, 2]),
        ("a,b\nBDL,LOD\n1,2\n3,5\n", "Line 2", {"na_values": ["BDL", "LOD"]}, [np.nan, np.nan]),
        ("a\tb\n4.25,305,2\t1\n1\t2\n3\t5\n", "not a number", {"features": ["b"]}, [1]),
        ("a,a,b\n1,2,3\n4,5,7\n", "'a'", {"features": ["b"]}, [3]),
        ("é,b\n1,2\n3,5\n".encode("cp1252"), "encoding", {"encoding": "cp1252"}, [1, 2]),
        ("a,b\n1,2\n3,5\n".encode("utf-16"), "encoding", {"encoding": "utf-16"}, [1, 2]),
        ("a,b\n1,2\n3,5\n".encode("utf-16-le"), "encoding", {"encoding": "utf-16-le"}, [1, 2]),
    ],
)
def test_a_refusal_names_what_settles_it(text, words, remedy, first_row):
    with pytest.raises(InvalidInput) as refusal:
        read(text)
    assert words in with_remedies(refusal.value.detail, refusal.value.remedies)
    np.testing.assert_array_equal(read(text, **remedy).values[0], first_row)


@pytest.mark.parametrize("text", ['a,b\n1,"open\n2,x\n3,y\n', 'a,b\n1,"open\n2,x\n3,"y"\n4,z\n'])
def test_an_open_quote_does_not_swallow_rows(text):
    with pytest.raises(InvalidInput, match="Line 2 opens a quote"):
        read(text)


@pytest.mark.parametrize(
    ("header", "row", "late", "code"),
    [
        ("a;b", "1;2", "3;2,5", "ambiguous_number"),
        ("a;b", "1;2", "3;1.200", "ambiguous_number"),
        ("a;b", "1,5;2", "3;1.200", "ambiguous_number"),
        ("a,b", "1,2", "3,5%", "mixed_signs"),
        ("a,b", "1,2", "3,1_000", "not_a_number"),
        ("a,b", "1,2", "3", "ragged_row"),
        ("a,b", "1,2", "a,b", "not_a_number"),
        ("a,b", "1,2", "3,1e999", "not_finite"),
        ("a,b,c", "1,2,", "3,4,5", "late_values"),
        ("a,b", "1,2,", "3,4,5", "late_values"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_late_cell_that_breaks_the_layout_is_pointed_at(header, row, late, code, line_end):
    with pytest.raises(InvalidInput, match=r"Row 3001 \(line 3003\)") as refusal:
        read(line_end.join([header, "", *[row] * 3000, late, row]), piece_bytes=1000)
    assert refusal.value.code == code


def test_a_total_is_left_out_only_if_it_is_last_and_alone():
    assert len(read("site,a\n" + "x,1\n" * 3000 + "Grand total,3000\n\n").values) == 3000
    assert len(read("sex,a\nMale,1\nTotal,1\nMale,2\nTotal,2\n").values) == 4
    assert len(read('a,note\n1,x\n2,"y\nand,Total"\n').values) == 2


@pytest.mark.parametrize(
    ("name", "is_label"),
    [
        (name, True)
        for name in ("id", "ID", "respondent_id", "ResponseId", "patientID", "Sample ID", "Index", "timestamp")
    ]
    + [(name, False) for name in ("malic_acid", "ACID", "grid", "id_score", "price index")],
)
def test_identifiers_are_not_analysed(name, is_label):
    assert (name in read(f"{name},a\n1,2\n2,5\n").labels) == is_label


@pytest.mark.parametrize("top", ["", "Readings\n"])
def test_a_transposed_file_is_flipped_and_then_read_as_usual(top):
    table = read(top + "site;x;y;z;w\na;1,5;2,5;3,5;4,25\nb;20,25;10,5;40,75;30,5\nc;-3;7;5;2\n", transpose=True)
    assert (table.names, table.values.tolist(), table.labels) == (["a", "b", "c"], ROWS, {"site": list("xyzw")})


@pytest.mark.parametrize(("first", "for_model"), [("NA,NA,NA", False), ("NA,NA,NA", True), (",,", True)])
def test_a_first_row_of_gaps_is_still_a_row(first, for_model):
    table = read(f"{first}\n{BODY}", features=["x1", "x2", "x3"], for_model=for_model)
    np.testing.assert_array_equal(table.values, [[np.nan] * 3, *ROWS])


@pytest.mark.parametrize("small_bytes", [0, 1000])
def test_both_readers_take_the_same_odd_spellings(small_bytes):
    table = read("a;b\n1,5;2,5\n2,;-nan(ind)\n3,5;4,5\n", piece_bytes=1000, small_bytes=small_bytes)
    np.testing.assert_array_equal(table.values, [[1.5, 2.5], [2, np.nan], [3.5, 4.5]])


@pytest.mark.parametrize("small_bytes", [0, 1000])
def test_a_blank_at_the_end_of_the_file_does_not_fill_a_short_row(small_bytes):
    with pytest.raises(InvalidInput, match="has 2 fields"):
        read('site a b\n"x" 1 2\n"y" 3 5\n"z" 4 ', delimiter=" ", piece_bytes=1000, small_bytes=small_bytes)


@pytest.mark.parametrize("small_bytes", [0, 1000])
@pytest.mark.parametrize("blank", ["\x1d", "\f", "\N{NO-BREAK SPACE}"])
def test_a_line_of_any_white_space_is_not_a_row(blank, small_bytes):
    table = read(f"a\n77.\n{blank}\n78.\n", piece_bytes=1000, small_bytes=small_bytes)
    assert table.values.tolist() == [[77], [78]]


def test_a_marker_takes_no_other_value_with_it():
    assert read("a\n100000000\n1\n", na_values=["99999999"]).values.tolist() == [[1e8], [1]]
    with pytest.raises(ValueError, match="two numbers"):
        read("a\n1\n", na_values=["1,000"])
