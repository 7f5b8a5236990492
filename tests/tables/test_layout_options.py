"""header_rows, skip_footer and ignore_columns settle a layout, and the value that a message names is one that works."""

import io
import json
import random
from urllib.parse import parse_qsl

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.errors import InvalidInput, UnsupportedFormat
from tests.tables.support import read

ROWS = [[1, 2], [2, 1], [3, 5], [4, 4]]
BODY = "w,1,2\nx,2,1\ny,3,5\nz,4,4\n"
COUNTS = "g1,1,2,3,4\ng2,2,1,5,4\n"


@pytest.mark.parametrize(
    ("top", "size", "names"),
    [
        ("site,a,b\nCode:,5,5\n", 2, ["a", "b"]),
        ("Survey\n\nsite,a,b\nWhere,How old,How tall\n", 2, ["a", "b"]),
        ('site,a,b\nWhere,"How\nold",How tall\n', 2, ["a", "b"]),
        ("site,a,b\n,kg,m\n\n", 3, ["a", "b"]),
        ("site,a,b\n,kg,m\n,,\n", 3, ["a", "b"]),
        (",2021,2021\n,W,D\nTeam,,\n", 3, ["2021 W", "2021 D"]),
        ("site,left,left\n,x,y\n", 2, ["left x", "left y"]),
        ("site,1990,1995\n", 1, ["1990", "1995"]),
        ("# site,a,b\n# -,kg,m\n", 2, ["a", "b"]),
        ("Operator,Ann,\nsite,a,b\n,kg,m\n", 2, ["a", "b"]),
    ],
)
def test_a_header_takes_the_lines_that_it_is_told_to(top, size, names):
    table = read(top + BODY, header_rows=size)
    assert (table.names, table.values.tolist()) == (names, ROWS)


def test_a_merged_group_names_all_its_columns():
    table = read("id,left,,right,\n,x,y,x,y\n" + COUNTS, header_rows=2)
    assert table.names == ["left x", "left y", "right x", "right y"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("copies", [1, 2000])
def test_a_footer_is_counted_without_its_blank_lines(line_end, copies):
    text = "site,a,b\n" + BODY * copies + 'Total,10,12\n\nSource: "a survey\n,,\nMean,2.5,3\n\n'
    assert read(text.replace("\n", line_end), skip_footer=2).values.tolist() == ROWS * copies
    with pytest.raises(InvalidInput, match="no rows"):
        read(text, skip_footer=9000)


def as_parquet(columns):
    pq.write_table(pa.table(columns), sink := io.BytesIO())
    return sink.getvalue()


def as_npy(rows):
    np.save(sink := io.BytesIO(), np.array(rows))
    return sink.getvalue()


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("a,junk,b\n1,7,2\n2,9,1\n3,0,5\n4,8,4\n", "JUNK"),
        ("1,7,2\n2,9,1\n3,0,5\n4,8,4\n", "x2"),
        (json.dumps([{"a": a, "junk": 7, "b": b} for a, b in ROWS]), "junk"),
        ("".join(json.dumps({"a": a, "junk": 7, "b": b}) + "\n" for a, b in ROWS), "junk"),
        (as_parquet({"a": [1, 2, 3, 4], "junk": [7] * 4, "b": [2, 1, 5, 4]}), "junk"),
        (as_npy([[a, 7, b] for a, b in ROWS]), "x2"),
    ],
    ids=["csv", "csv without names", "json", "json lines", "parquet", "npy"],
)
def test_a_column_is_ignored_as_saved_in_every_format(body, name, transpose):
    header = {"header": False} if transpose and name == "x2" else {}
    values = read(body, ignore_columns=[name], transpose=transpose, **header).values
    assert (values.T if transpose else values).tolist() == ROWS
    with pytest.raises(InvalidInput, match="ignore_columns names 'other'"):
        read(body, ignore_columns=["other"], transpose=transpose)


def test_an_ignored_name_may_repeat_and_errors_keep_their_place():
    with pytest.raises(InvalidInput, match="'oops' in 'b'"):
        read("flag,a,flag,b\n0,1,0,2\n0,2,0,1\n0,3,0,oops\n", ignore_columns=["flag"])


def test_an_option_that_a_format_lacks_is_never_passed_over():
    assert read("[[1,2],[3,4]]", delimiter=";").warnings == ["unused_option"]
    for body, option in ("[[1,2],[3,4]]", {"skip_footer": 1}), ("1,2\n3,4\n", {"sheet": "A"}):
        with pytest.raises(InvalidInput, match=f"{next(iter(option))} does not apply"):
            read(body, **option)


@pytest.mark.parametrize(
    ("text", "options", "labels"),
    [
        ("# made by hand\n#OTU ID,w,x,y,z\n" + COUNTS, {}, {"OTU ID": list("wxyz")}),
        ("#1.2\n2,4\nName,Note,w,x,y,z,Taxon\ng1,+,1,2,3,4,a\ng2,-,2,1,5,4,b\n", {}, {"Name": list("wxyz")}),
        ("Class,Name,w,x,y,z\nk,g1,1,2,3,4\nk,g2,2,1,5,4\n", {}, {"Name": list("wxyz")}),
        ("Name,7,7,8,8\n,a,b,a,b\n" + COUNTS, {"header_rows": 2}, {"Name": ["7 a", "7 b", "8 a", "8 b"]}),
        ("Name,7,9,8,2\n" + COUNTS + "!end\n", {"header_rows": 1, "skip_footer": 1}, {"Name": list("7982")}),
    ],
)
def test_a_transposed_file_is_trimmed_as_it_was_saved(text, options, labels):
    table = read(text, transpose=True, **options)
    assert (table.names, table.values.tolist(), table.labels) == (["g1", "g2"], ROWS, labels)


@pytest.mark.parametrize("top", [",,a,b", "...1,...2,a,b", "Unnamed: 0,Unnamed: 1,a,b"])
def test_every_level_of_a_saved_index_is_a_label(top):
    assert read(f"{top}\n1,5,1,2\n1,9,2,1\n2,5,3,5\n2,7,4,4\n").values.tolist() == ROWS


def test_a_name_keeps_a_hash_that_is_part_of_it():
    assert read("# of kids,b\nn,kg\n1,2\n3,5\n").names == ["# of kids", "b"]
    assert read("# rooms,# baths\n1,2\n3,5\n").names == ["# rooms", "# baths"]
    assert read('[{"# kids": 1, "b": 2}]', features=["kids", "b"], for_model=True).values.tolist() == [[1, 2]]


@pytest.mark.parametrize("options", [{}, {"piece_bytes": 100}, {"transpose": True}])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('the 0.1 0.2\nof 0.3 -0.1\n" 0.2 0.9\nand 0.5 0.1\n" 0.7 0.3\nto 0.1 0.4\n', "Line 3 opens a quote"),
        ('n,a,b\nq,1,2\n"r,3,5\ns,NA,NA\nt,4,4\nu",5,9\nv,6,3\n', "Line 3 opens a quote"),
        ('a,b,note\n1,2,x\n2,1,"\n3,5,"\n4,4,y\n', "Line 3 opens a quote"),
        ("a,b,c\n" + "1,2,3\n" * 300 + "4;5;6\n" * 900, "Line 301.* is split by ','"),
        ("a,[1,2,3,4]\nb,[2,1,5,4]\n", "vector that the delimiter splits"),
    ],
    ids=["words", "quotes around a gap", "ditto marks", "a change of delimiter", "split vectors"],
)
def test_rows_are_not_lost_to_quotes_or_delimiters(text, cause, options):
    with pytest.raises(InvalidInput, match=cause):
        read(text, **options)


def test_other_files_are_refused_for_what_they_are():
    with pytest.raises(InvalidInput, match="comment"):
        read('// an export\n[\n{"a": 1},\n{"a": 2}\n]\n')
    with pytest.raises(UnsupportedFormat, match="Feather version 1"):
        read(b"FEA1\0\0\0\0\xf0\x3f")
    assert read("FEA1,FEA2\n1,2\n").names == ["FEA1", "FEA2"]


def saved_with_extras(pick):
    """A table with lines and columns around it that are not data: its text, its options and its shape."""
    count, width = pick.randint(12, 40), pick.randint(3, 6)
    values = np.random.default_rng(pick.getrandbits(32)).normal(500, 4, (count, width)).round(2)
    rows = [[f"r{number}", *row] for number, row in enumerate(values.tolist())]
    names = ["name", *(f"v{place}" for place in range(width))]
    if transpose := pick.random() < 0.3:
        extra = pick.choice([lambda n: 90_000 + n * n, lambda n: "X" if n == 7 else n + 1, lambda n: "na"])
        lines = [[cells[0], extra(n) if n else "Extra", *cells[1:]] for n, cells in enumerate([names, *rows])]
    else:
        tops = [
            [names],
            [["name", *range(1990, 2100, 5)][: width + 1]],
            [names, ["Code:", *[2] * width]],
            [names, ["Where", *["How much"] * width]],
            [["", *[2021] * width], ["", *names[1:]], ["name", *[""] * width]],
            [["", *["left"] * (width - 1), "right"], ["name", *names[1:-1], names[1]]],
        ]
        lines = [*pick.choice(tops), *rows]
        lines += pick.choice([[], [], [["Gesamt", *values.sum(axis=0).round(2)]], [["Note", *[""] * width]]])
    lines = pick.choice([[], [["Readings"], []]]) + lines
    lines += pick.choice([[], [["!end"]], [[], *[["Source: a survey"]] * pick.randint(1, 12)]])
    mark = pick.choice(",;\t")
    text = "".join(mark.join(map(str, cells)) + "\n" for cells in lines)
    return text, {"transpose": transpose}, values.T.shape if transpose else values.shape


@pytest.mark.parametrize("seed", range(120))
def test_following_each_remedy_leads_to_the_table(client, seed):
    text, options, shape = saved_with_extras(random.Random(seed))
    for _ in range(4):
        answer = client.try_fit(text, **options).json()
        said = [answer] if "detail" in answer else [w for w in answer["warnings"] if w["code"].startswith("suspect")]
        if not (remedies := [parse_qsl(each["remedies"][0]["query"]) for each in said if each["remedies"]]):
            break
        assert not options.items() >= {*remedies[0]}
        options.update(remedies[0])
    assert (answer.get("n_samples"), answer.get("n_features")) == shape, (said, options)
