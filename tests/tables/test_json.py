"""JSON and JSON Lines: in pieces and by the quick paths, they read just as they do whole and carefully."""

import contextlib
import json
import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from app.errors import InvalidInput, ServiceError
from app.model.markers import Markers
from app.pipeline.scan import Scan
from app.tables.options import ReadOptions
from app.tables.readers import json_document, json_lines, json_numbers, json_rows
from app.tables.readers.json_document import parse_object
from app.tables.source import Scratch, Spool
from app.tables.table import BLOCK_CELLS, ColumnSelection, ReadContext, VectorColumn
from app.tables.upload import recognise
from tests.tables.support import LIMITS, read

JSON, LINES = "application/json", "application/x-ndjson"
CONTEXT = ReadContext(ReadOptions(), LIMITS, Markers())


@contextlib.contextmanager
def in_pieces(size=64):
    """Small bodies are read the way that large ones are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_document, "SMALL_BYTES", 0)
        patch.setattr(json_document, "PIECE_BYTES", size)
        patch.setattr(json_lines, "_FEWEST_QUICK_BYTES", 0)
        for module in json_rows, json_lines:
            patch.setattr(module, "BLOCK_BYTES", size)
        yield


@contextlib.contextmanager
def carefully():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_document, "as_matrix", lambda *_: None)
        patch.setattr(json_lines, "_count_enclosed", lambda *_: 0)
        patch.setattr(json_rows, "as_matrix", lambda *_: None)
        yield


@pytest.fixture(params=["whole", "in pieces", "in pieces, without simdjson"])
def each_way(request, monkeypatch):
    if "without" in request.param:
        monkeypatch.setattr(json_numbers, "simdjson", None)
    with contextlib.nullcontext() if request.param == "whole" else in_pieces():
        yield


def open_table(body, media_type, context=CONTEXT):
    source = Spool(body.encode() if isinstance(body, str) else body)
    return recognise(source, Scratch(), LIMITS, media_type).open(context)


def read_columns(table, selected, section=None):
    blocks = list(Scan(table, selected, CONTEXT, [], section).map(lambda block: block, None))
    labels = {name: [cell for block in blocks for cell in block.labels[name]] for name in selected.labels}
    return np.concatenate([block.values for block in blocks]), labels


def written(rows, media_type):
    return "\n".join(map(json.dumps, rows)) if media_type == LINES else json.dumps(rows)


def outcome(body, media_type):
    """What is read with the table's own choice of columns, or the refusal and its first row."""
    try:
        table = open_table(body, media_type)
        of_kind = lambda *kinds: {f"c{at}": at for at, c in enumerate(table.columns) if c.kind in kinds}  # noqa: E731
        vectors = [VectorColumn(name, at, table.columns[at].length) for name, at in of_kind("vector").items()]
        labels = of_kind("text", "empty") | {c.name: at for at, c in enumerate(table.columns) if c.name == "id"}
        features = {name: at for name, at in of_kind("number").items() if at not in labels.values()}
        values, labels = read_columns(table, ColumnSelection(features, labels, vector=next(iter(vectors), None)))
    except ServiceError as error:
        return error.code, [place.row for place in error.places[:1] if place.row]
    return [replace(column, arrow_type=None) for column in table.columns], repr((values + 0.0).tolist()), labels


NUMBERS = [0, 1, -7, 2.5, -1e-7, 1e300, 5e-324, 0.1 + 0.2, 2**53 + 1, 2**63 - 1, None]
WORDS = ["a", "é", 'q"', "\\", "[1,", "]}", "x: y", " pad ", "\n", "NaN", "Info", "😀", None]
ODD_VALUES = [
    *("true", '"4"', '"NA"', "[4]", "[]", "{}", "null", "1.0", "1e2", "-0", "7.25e307", str(2**64), str(2**70)),
    *("NaN", "-NaN", "Inf", "-Infinity", "1e999", "01", "+1", ".5", "1.", "-null", "1null", "", "1 2", "1,2", "1\n"),
    *('"\\ud800"', '"\\udc00"', '"\t"', '1,"a":1', '1,"new":1', '1,"new":"x"', '{"k":1,"k":2}', "1]", "1}", '"', "\0"),
    *("1},{", "1],[1", "1} null {", '1}\n{"a":1', "1]\n[1", "[null,null,null]", "[1,2]", '"[1,2,3]"', "[1,true,3]"),
]
ODD_ROWS = ["null", "5", '"ab"', "[]", "{}", "", "[[1,2]]", "{} {}", "{} null", "[1,2]"]


def random_table(draw, media_type):
    """A table with at most one flaw, so that every reader must name the same one."""
    makers = {
        "a": lambda: draw.choice(NUMBERS),
        "b": lambda: draw.gauss(0, 1),
        "site": lambda: draw.choice(WORDS),
        "id": lambda: draw.choice([3, 2**60 + 1, None]),
        "flag": lambda: draw.random() < 0.5,
        "none": lambda: None,
        "v": lambda: draw.choice([[draw.choice(NUMBERS) for _ in range(3)], [1, 2, 3], None]),
        "nested": lambda: {"k": [draw.choice(WORDS)]},
    }
    keys = ["a", "b", *draw.sample(list(makers)[2:], draw.choice([0, 0, 1, 2]))]
    rows = [{key: makers[key]() for key in keys} for _ in range(draw.randint(1, 25))]
    flaw, flawed = draw.random(), draw.randrange(len(rows))
    if flaw < 0.6:
        rows[flawed][draw.choice(keys)] = "VALUE"
    rows = rows if draw.random() < 0.6 else [list(row.values()) for row in rows]
    if flaw > 0.9:
        rows[flawed] = "ROW"
    style = {"ensure_ascii": draw.random() < 0.5, "separators": draw.choice([(",", ":"), (", ", ": "), (" ,", " :")])}
    if media_type == LINES:
        end = draw.choice(["\n", "\n", "\r\n", "\n\n"])
        text = end.join(json.dumps(row, **style) for row in rows) + draw.choice(["", end])
    else:
        labels = {"labels": {"t": [draw.choice(WORDS) for _ in rows]}, "index": list(range(len(rows)))}
        document = draw.choice([rows, {"data": rows}, {"data": rows} | labels, labels | {"data": rows, "o": [1]}])
        text = json.dumps(document, indent=draw.choice([None, None, 2]), **style)
    return text.replace('"VALUE"', draw.choice(ODD_VALUES)).replace('"ROW"', draw.choice(ODD_ROWS))


@pytest.mark.parametrize("media_type", [JSON, LINES])
def test_pieces_and_quick_paths_agree_with_the_careful_reader(media_type, monkeypatch):
    quick_reads, read_records = [], json_lines._read_objects

    def counting(*arguments):
        quick_reads.append(read_records(*arguments))
        return quick_reads[-1]

    monkeypatch.setattr(json_lines, "_read_objects", counting)
    monkeypatch.setattr(json_rows, "SAMPLE_ROWS", 4)
    monkeypatch.setattr(json_lines, "_SAMPLE_BYTES", 100)
    for seed in range(300):
        draw = random.Random(seed)
        body = random_table(draw, media_type)
        with carefully():
            expected = outcome(body, media_type)
        assert outcome(body, media_type) == expected, body
        with in_pieces(draw.choice([7, 30, 200])):
            assert outcome(body, media_type) == expected, body
    assert media_type == JSON or sum(found is not None for found in quick_reads) > 100


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("[[1,2],[3,[4]]]", "not_a_number", "Row 2"),
        ("[[1,2],[3,true]]", "not_a_number", "Row 2"),
        ("[[1,2],[3],[4,5,6]]", "ragged_row", "Row 2"),
        ('[{"a":1},null]', "ragged_row", "Row 2"),
        ('[{"a":1},{"a":1,"a":2}]', "repeated_name", "'a'"),
        ('{"data":[[1]],"labels":{"s":[1],"s":[2]}}', "repeated_name", "'s'"),
        ('{"data":[[1]],"d\\u0061ta":[[2]]}', "repeated_name", "'data'"),
        ('{"labels":{"é":["é"]},\n "o":"é", "data":[[NaN]]}', "invalid_json", "line 2, column 20.*null"),
        ("[[1,2],\n[3,4],]", "invalid_json", "line 2"),
        ("[[1,2],[3,4]", "invalid_json", "end of data"),
        ("[[1,2],[3,4]}", "invalid_json", "column 13"),
        ("[[1,2]] [[3,4]]", "invalid_json", "column 9.*JSON Lines"),
        ('{"data":[[1,2]],}', "invalid_json", "line 1"),
        ('{"data":[[1,2]]5}', "invalid_json", "column 16"),
        ("// an export\n[[1,2]]", "invalid_json", "no comments"),
        (b'[{"a":1,"s":"\xe9"}]', "wrong_encoding", "UTF-8"),
        ('{"model":{"data":[[1,2]]}}', "not_a_table", "needs rows"),
        ('{"data":[ ]}', "no_rows", "no rows"),
    ],
)
def test_a_refusal_names_the_fault_and_its_place(body, code, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        read(body, JSON)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ('{"a": NaN}', "null"),
        ('{"a": nan}', "null"),
        ('{"a": Infinity}', "null"),
        ('{"a": -Infinity}', "null"),
        ('{"a": 1,}', "last comma"),
        ("# a note", "no comments"),
        ('{"a": 1}\r{"a": 2}', "an LF after"),
    ],
)
def test_a_bad_line_gets_the_advice_that_fits(line, advice, monkeypatch):
    monkeypatch.setattr(json_lines, "_SAMPLE_BYTES", 100)
    with in_pieces(), pytest.raises(InvalidInput, match=f"line 302, column .* {advice}"):
        read("\n" + '{"a":1}\n' * 300 + line, LINES)


def test_a_key_given_twice_in_json_lines_is_refused():
    with pytest.raises(InvalidInput, match=r"line 2.*two members named 'a'"):
        read('{"a":1}\n{"a":1,"a":2}', LINES)


@pytest.mark.usefixtures("each_way")
def test_options_on_either_side_of_the_rows_are_plain_values():
    rows = [[0.5 * column for column in range(100)], [None, *range(99)]]
    options = {"label_columns": ["]", '"data": [[1]]'], "tags": {"data": "\\"}}
    body = "\ufeff" + json.dumps({"n_components": 1, "data": rows} | options, indent=1)
    members = parse_object(body.encode(), ("data",), bare="data")
    np.testing.assert_array_equal(members.pop("data").values, np.array(rows, float))
    assert members == {"n_components": 1} | options


def test_a_large_body_is_never_all_python_objects():
    body = Spool(b'{"data":[' + b"[1,2,3]," * 500_000 + b'[1,null,3]],"index":[' + b"700," * 500_000 + b"1]}")
    tracemalloc.start()
    table = recognise(body, Scratch(), LIMITS, JSON).open(CONTEXT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.row_count == 500_001
    assert peak < 5 * body.size


@pytest.mark.parametrize("media_type", [JSON, LINES])
def test_rows_under_a_wrong_name_are_refused_before_they_are_parsed(media_type):
    with pytest.raises(InvalidInput, match="array in data"):
        read(b'{"rows":[' + b"[1,2,3]," * 300_000 + b"[1,2,3]]}", media_type)


def test_a_stray_quote_in_a_large_body_is_pointed_at():
    with pytest.raises(InvalidInput, match="line 1, column 7 has a stray quote"):
        read(b'[[1,2],[3 "4],' + b"[1,2]," * 400_000 + b"[1,2]]", JSON)


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize("media_type", [JSON, LINES])
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("as_arrays", [False, True])
def test_a_column_of_vectors(media_type, as_text, as_arrays):
    def table_of(vectors):
        cells = [json.dumps(vector) if as_text and vector else vector for vector in vectors]
        rows = [{"n": number, "v": cell} for number, cell in enumerate(cells)]
        return open_table(written([list(row.values()) for row in rows] if as_arrays else rows, media_type), media_type)

    vectors, vector = [[1, 2.5, 3], None, [4, None, 6], [7, 8, 9]], VectorColumn("v", 1, 3)
    table = table_of(vectors)
    assert [(column.kind, column.length) for column in table.columns] == [("number", 0), ("vector", 3)]
    values, labels = read_columns(table, ColumnSelection({"n": 0}, {"n": 0}, vector=vector))
    np.testing.assert_array_equal(values, [[1, 2.5, 3, 0], [np.nan] * 3 + [1], [4, np.nan, 6, 2], [7, 8, 9, 3]])
    assert labels == {"n": ["0", "1", "2", "3"]}
    np.testing.assert_array_equal(read_columns(table, ColumnSelection({}, vector=vector))[0], values[:, :3])

    values, labels = read_columns(table, ColumnSelection({}, {"v": 1}))
    assert (values.shape, [cell and json.loads(cell) for cell in labels["v"]]) == ((4, 0), vectors)

    for bad, words in ([1, 2], "Row 5 .*2 numbers"), ([1, True, 3], "Row 5 .*not an array of numbers"):
        with pytest.raises(InvalidInput, match=words):
            read_columns(table_of([*vectors, bad]), ColumnSelection({}, vector=vector))


def test_lists_of_many_lengths_are_not_vectors():
    table = open_table(json.dumps([{"tokens": [5] * count} for count in range(1, 6)]), JSON)
    assert table.columns[0].kind == "text"


def test_sections_of_json_lines_hold_each_row_once_and_know_their_lines():
    table = open_table("".join(f'{{"a":{number}}}\n' for number in range(100)) + '{"a":"x"}', LINES)
    *sound, last = table.sections(97)
    selected = ColumnSelection({"a": 0})
    values = np.concatenate([read_columns(table, selected, section)[0] for section in sound])
    assert len(sound) > 5
    assert values.ravel().tolist() == list(range(len(values)))
    with pytest.raises(InvalidInput, match=r"^Line 101 "):
        read_columns(table, selected, last)


def test_short_lines_that_stand_for_long_vectors_come_in_small_blocks():
    table = open_table(json.dumps({"v": [1] * 5000}) + "\n" + "{}\n" * 300, LINES)
    shapes = [read().values.shape for read in table.blocks(ColumnSelection({}, vector=VectorColumn("v", 0, 5000)))]
    assert sum(rows for rows, _ in shapes) == 301
    assert max(rows * width for rows, width in shapes) <= BLOCK_CELLS


@pytest.mark.usefixtures("each_way")
def test_only_a_table_has_nulls_in_its_matrix():
    members = parse_object(b'{"a": [[1, 2]], "b": [[1, null]], "c": [1, 2]}', ("a", "b", "c"))
    assert (members.pop("a").values.tolist(), members) == ([[1, 2]], {"b": [[1, None]], "c": [1, 2]})
    assert parse_object(b'{"b": [[1, null]]}', ("b",)) == {"b": [[1, None]]}


@pytest.mark.parametrize("media_type", [JSON, LINES])
def test_exact_labels_keep_their_types(media_type):
    def typed(rows):
        table = open_table(written(rows, media_type), media_type, replace(CONTEXT, options=exact))
        labels = {column.name: index for index, column in enumerate(table.columns)}
        [read_block] = table.blocks(ColumnSelection({}, labels, exact_labels=True))
        return {
            name: (table.columns[labels[name]].arrow_type, cells) for name, cells in read_block().typed_labels.items()
        }

    exact = ReadOptions(exact_labels=True)
    rows = [
        {"id": 2**60 + 1, "x": 1, "flag": True, "zip": "007", "huge": 2**63, "mixed": 1},
        {"id": None, "x": 2.5, "flag": False, "zip": "8", "huge": 1, "mixed": "a"},
    ]
    assert typed(rows) == {
        "id": (int, [2**60 + 1, None]),
        "x": (float, [1, 2.5]),
        "flag": (bool, [True, False]),
    }
    for late in 1.5, "007", True:
        with pytest.raises(InvalidInput, match=r"Row 1001 .*another type"):
            typed([{"id": 1}] * 1000 + [{"id": late}])


def test_a_bad_cell_in_a_table_to_transpose_is_counted_from_the_top():
    with in_pieces(), pytest.raises(InvalidInput, match=r"^Row 301 "):
        read('{"a":1}\n' * 300 + '{"a":"x"}', LINES, transpose=True)
