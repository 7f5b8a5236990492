"""A sheet is laid out as its CSV would be, its numbers keep their values, and it cannot exhaust the service."""

import datetime
import io
import re
import zipfile

import numpy as np
import openpyxl
import pytest

from app.errors import InvalidInput, TooLarge, UnsupportedFormat
from app.settings import Limits
from tests.tables.support import read

ROWS = [[1.234, 2], [1 / 8, -1e-20], [3, 123456789.012345], [4, 4]]


def workbook(sheets, change=lambda book: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def rewritten(body, path, change):
    with zipfile.ZipFile(io.BytesIO(body)) as old, zipfile.ZipFile(saved := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == path else old.read(name))
    return saved.getvalue()


PLAIN = workbook({"Data": [["a", "b"], *ROWS]})


def test_a_report_with_a_title_units_and_a_total():
    when = [datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 3, 4), 'tab\tand "two\nlines"', True]
    rows = [[], [None, "Survey"], [], [None, "when", "a", "b"], [None, None, "kg", "m"]]
    rows += [*([None, label, *row] for label, row in zip(when, ROWS, strict=True)), [None, "Total", 9, 9]]
    table = read(workbook({"Data": rows}, lambda book: book.active.merge_cells("B2:D2")))
    assert (table.names, table.values.tolist()) == (["a", "b"], ROWS)
    assert table.labels == {"when": ["2024-01-02", "2024-01-02T03:04:00", 'tab\tand "two\nlines"', "TRUE"]}
    assert table.warnings == ["skipped_lines", "units_row", "total_row", "label_columns"]


def test_lines_are_the_sheets_rows():
    rows = [[], [], ["A title\nthat wraps"], [1990, 1995], *ROWS, [], ["A note\nthat wraps"]]
    with pytest.raises(InvalidInput, match=r"\(line 7\) has 'x'"):
        read(workbook({"Data": [*rows[:6], [1, "x"], *rows[6:]]}), skip_rows=3, header=True, skip_footer=1)
    assert read(workbook({"Data": rows}), skip_rows=3, header=True, skip_footer=1).values.tolist() == ROWS


def test_a_formula_is_its_saved_value_and_an_error_is_missing():
    body = workbook({"Data": [["a", "b"], [1, "=A2*2"], [2, "#DIV/0!"], [3, 5]]})
    body = rewritten(
        body,
        "xl/worksheets/sheet1.xml",
        lambda xml: (
            xml.replace(b"A2*2</f>", b"A2*2</f><v>2</v>")
            .replace(b"<v />", b"")
            .replace(b"<v></v>", b"")
            .replace(b"<v/>", b"")
        ),
    )
    np.testing.assert_array_equal(read(body).values, [[1, 2], [2, np.nan], [3, 5]])


def test_the_decimal_mark_is_for_cells_of_text_alone():
    body = workbook({"Data": [["a", "b"], [1.234, "1,5"], [2.345, "1.200"]]})
    assert read(body, decimal=",").values.tolist() == [[1.234, 1.5], [2.345, 1200]]


def test_the_sheet_is_the_first_that_shows_cells_or_the_one_named():
    sheets = {"Empty": [], "Lists": [["p", "q"], [1, 2]], "Data": [["a", "b"], *ROWS]}
    body = workbook(sheets, lambda book: setattr(book["Lists"], "sheet_state", "hidden"))
    assert (read(body).names, read(body).warnings) == (["a", "b"], ["other_sheets"])
    assert (read(body, sheet="lists").names, read(body, sheet="Lists").warnings) == (["p", "q"], [])
    for name in "Empty", "Other":
        with pytest.raises(InvalidInput, match="'Data'"):
            read(body, sheet=name)


@pytest.mark.parametrize("cover", [[["Prepared by Ann"]], [["Notes"], ["In kg"], ["See over"]]])
def test_the_refusal_of_a_cover_names_the_other_sheets(cover):
    with pytest.raises(InvalidInput, match="not 'Data'"):
        read(workbook({"Cover": cover, "Data": ROWS}))


def test_a_sheet_can_be_transposed():
    body = workbook({"Data": [["gene", "length", "s", "t"], ["a", 900, 1, 2], ["b", 700, 3, 5]]})
    assert read(body, transpose=True, ignore_columns=["length"]).values.tolist() == [[1, 3], [2, 5]]


@pytest.mark.parametrize("cell", ["XFD1048576", "CA1000000"])
def test_a_stray_far_cell_is_refused_before_its_grid_is_made(cell):
    body = workbook({"Data": [["a", "b"], *ROWS]}, lambda book: book.active.__setitem__(cell, "x"))
    with pytest.raises(TooLarge, match="stray cell"):
        read(body)


@pytest.mark.parametrize("limit", [{"max_workbook_bytes": len(PLAIN) + 1}, {"max_cells": 9}])
def test_the_limits_hold(limit):
    with pytest.raises(TooLarge, match=f"PCA_{next(iter(limit)).upper()}"):
        read(PLAIN, limits=Limits(**limit))


def test_damage_and_other_archives_are_refused():
    for path in "xl/workbook.xml", "xl/worksheets/sheet1.xml":
        with pytest.raises(InvalidInput, match="damaged"):
            read(rewritten(PLAIN, path, lambda xml: xml[: len(xml) * 3 // 4]))
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("table.xml", "<sheet/>")
    for body in saved.getvalue(), PLAIN[:-100]:
        with pytest.raises(UnsupportedFormat, match="CSV"):
            read(body)


def test_numeric_cells_are_untouched_by_the_text_beside_them():
    rows = [["host", "a", "b"], *(["192.168.123.234", value, "1.200,5"] for value in (1.125, 2.375, 950, 4.625))]
    table = read(workbook({"Data": rows}))
    assert (table.names, table.values[:, 0].tolist(), table.values[0, 1]) == (
        ["a", "b"],
        [1.125, 2.375, 950, 4.625],
        1200.5,
    )
    assert read(workbook({"Data": [[1.125, 2.5], [3.375, 4]]}), transpose=True, decimal=",").values[0, 0] == 1.125


def test_text_percentages_do_not_mix_with_numeric_cells():
    with pytest.raises(InvalidInput, match="percentages"):
        read(workbook({"Data": [["a", "b"], [1, "12%"], [2, "15%"], [3, 0.34]]}))


def test_merged_cells_fill_their_range_and_durations_are_seconds():
    hour = datetime.timedelta(hours=1)
    rows = [["site", "took", "done"], ["north", hour, True], [None, 30 * hour, False], ["south", hour / 2, True]]
    table = read(workbook({"Data": rows}, lambda book: book.active.merge_cells("A2:A3")), features=["took", "done"])
    assert (table.values.tolist(), table.labels["site"]) == (
        [[3600, 1], [108_000, 0], [1800, 1]],
        ["north", "north", "south"],
    )


def test_hidden_rows_are_read_with_a_warning_unless_told():
    body = workbook({"Data": [["a", "b"], *ROWS]}, lambda book: setattr(book.active.row_dimensions[3], "hidden", True))
    assert (read(body).values.tolist(), read(body).warnings) == (ROWS, ["hidden_rows"])
    assert (read(body, skip_hidden=True).values.tolist(), read(body, skip_hidden=True).warnings) == (
        [ROWS[0], *ROWS[2:]],
        [],
    )


def test_an_array_of_scores_counts_only_the_rows_that_are_shown(client):
    body = workbook({"Data": [["a", "b"], *ROWS]}, lambda book: setattr(book.active.row_dimensions[3], "hidden", True))
    model = client.post("/v1/models", content=body).json()["id"]
    answer = client.post(f"/v1/models/{model}/transform?skip_hidden=true&format=npy", content=body)
    assert len(np.load(io.BytesIO(answer.content))) == len(ROWS) - 1


@pytest.mark.parametrize(("saved", "is_stale"), [(b"<v/>", True), (b"<v>0</v>", True), (b"<v>7</v>", False)])
def test_formulas_that_were_never_calculated(client, saved, is_stale):
    body = workbook({"Data": [["a", "b", "twice"], *([*row, "=A2*2"] for row in ROWS)]})
    body = rewritten(
        body, "xl/worksheets/sheet1.xml", lambda xml: re.sub(rb"</f>(<v ?/>|<v></v>)", b"</f>" + saved, xml)
    )
    answer = client.post("/v1/models", content=body).json()
    assert (answer.get("code"), answer["columns"][-1]) == ("uncalculated" if is_stale else None, "twice")
    assert client.post("/v1/models", content=body, params={"label_columns": "twice"}).json()["columns"] == ["a", "b"]


def ods(rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table")
    )
    body = f'<office:body {spaces}><table:table table:name="One">{rows}</table:table></office:body>'
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", body)
    return saved.getvalue()


def test_an_opendocument_sheet():
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in ROWS)
    assert read(ods(rows)).values.tolist() == ROWS


def test_a_zip_whose_names_have_backslashes():
    with zipfile.ZipFile(io.BytesIO(PLAIN)) as old, zipfile.ZipFile(saved := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name.replace("/", "\\"), old.read(name))
    assert read(saved.getvalue()).values.tolist() == ROWS


@pytest.mark.parametrize(
    ("rows", "columns", "text"), [(1_000_000, 16_000, "x"), (100_000, 50, "x"), (400, 5, "x" * 1_000_000)], ids=range(3)
)
def test_a_few_bytes_that_claim_a_huge_sheet_are_refused(rows, columns, text):
    value = f'office:value-type="string" office:string-value="{text}"'
    cell = f'<table:table-cell {value} table:number-columns-repeated="{columns}"/>'
    with pytest.raises((TooLarge, InvalidInput), match=r"large|more cells"):
        read(ods(f'<table:table-row table:number-rows-repeated="{rows}">{cell}</table:table-row>'))
