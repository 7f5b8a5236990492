"""A random table, written in a random dialect and cut into pieces at random places, reads back the same."""

import random

import numpy as np
import pytest

from app.errors import InvalidInput
from app.tables.readers.text.grid import Grid
from app.tables.readers.text.table import Piece
from tests.tables.support import read

LABELS = [
    "plain",
    "two words",
    "a,b",
    "x;y",
    'say "hi"',
    '5" pipe',
    "two\nlines",
    "cr\r\nlf",
    "Café 北",
    "007x",
    "=1+1",
    "|",
]


def write(pick):
    """The text, and the names, numbers and labels that it holds."""
    count, width = pick.choice([3, 40, 300]), pick.randint(2, 8)
    if pick.random() < 0.05:
        count, width = 5, 1200
    delimiter, decimal = pick.choice([",", ";", "\t", "|", " "]), pick.choice("..,")
    padding = pick.choice(["", "", " "]) if delimiter != "\t" else ""
    line_end, quote_all = pick.choice(["\n", "\r\n", "\r"]), pick.random() < 0.2
    trailing = delimiter if delimiter != " " and pick.random() < 0.2 else ""
    gap = pick.choice(["NA", "nan", "Null", "" if delimiter != " " else "n/a"])
    styles = [pick.choice(["{!r}", "{!r}", "{:.2f}", "{:.5e}", "{:,.2f}", "{:.1f}%"]) for _ in range(width)]
    styles = ["{!r}"] * width if pick.random() < 0.5 else styles

    def field(text):
        if quote_all or any(mark in text for mark in (delimiter, "\n")) or text.startswith('"'):
            return '"' + text.replace('"', '""') + '"'
        return text

    names, place = [f"v{number}" for number in range(width)], pick.choice([None, 0, 1, width])
    rows, values, labels = [names[:]], [], []
    for row in range(count):
        cells = [gap if row > 2 and pick.random() < 0.03 else style.format(pick.gauss(0, 3000)) for style in styles]
        cells[0] = styles[0].format(pick.gauss(0, 3000))
        values.append([np.nan if cell == gap else float(cell.replace(",", "").rstrip("%")) for cell in cells])
        rows.append([cell.translate(str.maketrans(".,", ",.")) if decimal == "," else cell for cell in cells])
        labels.append(pick.choice(LABELS))
    if place is not None:
        for cells, label in zip(rows, ["site", *labels], strict=True):
            cells.insert(place, label)

    lines = [(delimiter + padding).join(map(field, cells)) + trailing for cells in rows]
    for _ in range(pick.choice([0, 0, 3])):
        lines.insert(pick.randint(2, len(lines)), pick.choice(["", "  ", delimiter * (len(rows[0]) - 1)]))
    top = pick.choice([[], [], ["Readings", ""], ["# exported 2020-01-01"]])
    text = pick.choice(["", "\ufeff"]) + line_end.join(top + lines) + pick.choice(["", line_end])
    return text, names, values, {} if place is None else {"site": labels}


@pytest.mark.parametrize("seed", range(300))
def test_any_dialect_cut_anywhere_reads_back_exactly(seed):
    pick = random.Random(seed)
    text, names, values, labels = write(pick)
    table = read(text, piece_bytes=pick.choice([pick.randint(1, 300), pick.randint(300, 30_000)]))
    assert (table.names, table.labels) == (names, labels)
    np.testing.assert_array_equal(table.values, values)


@pytest.mark.parametrize(("width", "line_end"), [(5, "\r\r\n"), (1500, "\r\n")])
@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (";", ","), ("  ", ".")])
def test_ordinary_files_stay_on_the_quick_reader(monkeypatch, width, line_end, delimiter, decimal):
    quickly, outcomes = Piece.read_quickly, []
    monkeypatch.setattr(Piece, "read_quickly", lambda *given: outcomes.append(quickly(*given)) or outcomes[-1])
    row = delimiter.join(["north", "NA", *[f"1{decimal}5"] * width])
    table = read(
        line_end.join([delimiter.join(f"v{i}" for i in range(width + 2)), row.replace("NA", "1"), *[row] * 200])
    )
    assert table.values.shape == (201, width + 1)
    assert outcomes
    assert None not in outcomes


def test_the_grid_reads_quotes_padding_gaps_and_columns_in_any_order():
    grid = Grid.of('"é;""a""\nb";"1,5";NA\r\n\n;  -2e3 ;\r\n"";3;4'.encode(), ";", 3)
    np.testing.assert_array_equal(grid.numbers([2, 1], ",", {"", "NA"}), [[np.nan, 1.5], [np.nan, -2000], [4, 3]])
    assert grid.texts(0) == ['é;"a"\nb', "", ""]


@pytest.mark.parametrize(
    "text",
    ["a;1\n2;b;3;4\n", '"a;1";2\n', '"a"b"c";1;2\n', 'a""b;1;2\n', '5";1;2\n', "a;1;x\n", "a;1;1-2\n", "a;1;1,5"],
)
def test_the_grid_gives_up_where_it_could_misread(text):
    grid = Grid.of(text.encode(), ";", 3)
    assert not grid or grid.numbers([1, 2], ".", {"", "NA"}) is None


def test_both_parsers_agree_on_any_jumble_of_marks():
    pick, n_read = random.Random(0), 0
    for _ in range(1500):
        mark = pick.choice(",; ")
        cells = ["1", "2.5", "", " ", " 3", "4 ", "NA", "x", '"5"', '"a,b"', '""', '"a""b"', '"', '"y\nz"', ' "6"']
        lines = [mark.join(pick.choices(cells, [9, 9, *[1] * 13], k=pick.choice([3, 3, 3, 3, 1]))) for _ in range(2)]
        text = pick.choice(["\n", "\r\n", "\r"]).join(["a,b,site".replace(",", mark), *[mark.join("12x")] * 5, *lines])
        outcomes = []
        for small_bytes in 0, 1000:
            try:
                table = read(text, delimiter=mark, piece_bytes=1000, small_bytes=small_bytes)
                outcomes.append(repr((table.values.tolist(), table.labels)))
                n_read += 1
            except InvalidInput as error:
                outcomes.append(error.detail)
        assert outcomes[0] == outcomes[1], text
    assert n_read > 500
