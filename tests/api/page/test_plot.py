"""Exploring the scores."""

import io
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.api.page.driver import as_csv, factors
from tests.support import WINE, answer

ROWS = factors(60, 8)
ROWS[41, 3] += 12
ODD = "<img src=x onerror=alert(1)>"
NAMES = [f"sample {n}" for n in range(1, 60)] + [ODD]
TABLE = as_csv(
    ["name", "site", "grade", *"abcdefgh"],
    *([NAMES[n], ["north", "<b>south</b>"][n % 2], 1 + n % 3, *row] for n, row in enumerate(ROWS.tolist())),
)
PIXELS_OF = """(canvas, [red, green, blue]) => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const isNear = (at) => Math.hypot(data[at] - red, data[at + 1] - green, data[at + 2] - blue) < 8;
    return Array.from({length: data.length / 4}, (_, pixel) => isNear(4 * pixel)).filter(Boolean).length;
}"""
BLUE, ORANGE = (0, 114, 178), (230, 159, 0)
ZOOMED = re.compile("zoomed")


@pytest.fixture
def page(drop):
    page = drop(TABLE)
    page.expect_result()
    return page


def pixels_of(page, color):
    return page.plot.locator("canvas").evaluate(PIXELS_OF, list(color))


def choose(page, name):
    """Find a row, and give its place in the plot."""
    page.set({"Find a row": name})
    page.keyboard.press("Enter")
    expect(page.locator("#chosen-row strong")).to_have_text(name)
    page.plot.scroll_into_view_if_needed()
    ring, plot = page.plot.locator(".ring").first.bounding_box(), page.plot.bounding_box()
    return {"x": ring["x"] + ring["width"] / 2 - plot["x"], "y": ring["y"] + ring["height"] / 2 - plot["y"]}


def test_rows_lie_at_their_scores_and_show_their_labels_as_text(page, client):
    scores = np.array(client.scores({"id": page.model_id}, TABLE))
    chosen = [0, 1, 9, 59]  # "sample 1" is also the start of ten other names
    places = [choose(page, NAMES[row]) for row in chosen]
    assert np.corrcoef([place["x"] for place in places], scores[chosen, 0])[0, 1] > 0.9999
    assert np.corrcoef([place["y"] for place in places], scores[chosen, 1])[0, 1] < -0.9999

    page.plot.hover(position=places[-1])
    tooltip = page.plot.locator(".tooltip")
    expect(tooltip.locator("strong")).to_have_text(ODD)
    expect(tooltip.locator("dd")).to_have_text(["60", "<b>south</b>", *(f"{score:.3g}" for score in scores[59, :2])])
    expect(page.locator("#legend bdi")).to_have_text(["<b>south</b>", "north"])
    expect(page.locator("b, img[src=x]")).to_have_count(0)


def test_any_column_colours_the_rows_and_a_group_can_be_hidden(page, client):
    newest = answer(client.get("/v1/models?limit=1"))
    assert pixels_of(page, BLUE) > 100 < pixels_of(page, ORANGE)
    page.locator("#legend").get_by_role("button", name="north").click()
    assert pixels_of(page, BLUE) > 100 > pixels_of(page, ORANGE)

    page.set({"Colour by": "grade"})
    expect(page.locator("#legend button")).to_have_text(["120", "220", "320"])  # each class, and its count
    page.set({"Colour by": "a"})
    expect(page.locator("#legend bdi").first).to_have_text(f"{ROWS[:, 0].min():g} to {np.sort(ROWS[:, 0])[9]:g}")
    assert answer(client.get("/v1/models?limit=1")) == newest


def test_the_mouse_zooms_to_a_box_and_back(page):
    place = choose(page, "sample 5")
    area = page.plot.locator(".u-over").bounding_box()
    left, top = area["x"] + (2 if place["x"] > 160 else 200), area["y"] + 2
    page.mouse.move(left, top)
    page.mouse.down()
    page.mouse.move(left + 50, top + 50, steps=3)
    page.mouse.up()
    expect(page.plot).to_have_class(ZOOMED)
    expect(page.plot.locator(".ring").first).to_be_hidden()
    page.press("Show all")
    assert choose(page, "sample 5") == pytest.approx(place, abs=1)


def test_the_keyboard_steps_between_rows_and_zooms(page):
    page.plot.focus()
    across = []
    for _ in range(4):
        page.keyboard.press("ArrowRight")
        across.append(float(page.locator("#chosen-row dd").nth(-2).inner_text()))
    assert across == sorted(set(across))
    page.keyboard.press("+")
    expect(page.plot).to_have_class(ZOOMED)
    page.keyboard.press("0")
    expect(page.plot).not_to_have_class(ZOOMED)


def test_a_finger_taps_a_row_and_pinches_on_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.querySelector('#plot canvas').clientWidth < 360")
    place = choose(page, ODD)
    page.plot.press("Escape")
    expect(page.locator("#chosen-row strong")).to_be_hidden()
    page.plot.tap(position=place)
    expect(page.locator("#chosen-row strong")).to_have_text(ODD)

    session, area = page.context.new_cdp_session(page.page), page.plot.locator(".u-over").bounding_box()
    for kind, apart in ("touchStart", 10), ("touchMove", 30), ("touchMove", 60):
        fingers = [{"x": area["x"] + 120 + side * apart, "y": area["y"] + 100} for side in (-1, 1)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    expect(page.plot).to_have_class(ZOOMED)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_flagged_rows_are_the_routes_and_choosing_one_shows_its_contributions(page, client):
    page.set({"Number of components": "2"})
    page.press("Apply settings")
    expect(page.locator("#across option")).to_have_count(2)
    alarms = answer(client.apply({"id": page.model_id}, "anomalies", TABLE))["is_anomaly"]
    listed = page.locator("#flagged option").all_inner_texts()[1:]
    assert sorted(listed) == sorted(NAMES[row] for row in np.flatnonzero(alarms))
    page.locator("#flagged").select_option(label="sample 42")
    expect(page.locator("#chosen-row")).to_contain_text("Flagged, for d")
    picture = page.get_by_role("img", name="alarm for row 42")
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)")


def test_the_report_follows_the_plot_and_neither_outlives_its_colour_or_components(visit, server):
    page = visit(server, reports=True)
    page.drop(WINE)
    page.set({"Across": "9", "Up": "3", "Colour by": "hue"})
    expect(page.plot).to_have_accessible_name(re.compile("PC9 .* and PC3"))
    expect(page.locator("#report").get_by_role("img", name=re.compile("PC9.*PC3")).first).to_be_visible()

    page.set({"Role of hue": "Leave out"})
    page.set({"Number of components": "2"})
    page.press("Apply settings")
    page.expect_report(2)
    expect(page.plot).to_have_accessible_name(re.compile("PC1 .* and PC2"))
    expect(page.field("Colour by")).to_have_value("cultivar")
    page.set({"Number of components": "1"})
    page.press("Apply settings")
    page.expect_report(1)
    expect(page.plot).to_have_accessible_name(re.compile("by Row and PC1"))


@pytest.mark.parametrize(("count", "note"), [(50_000, []), (70_000, [re.compile(r"A sample: 50,0\d\d of 70,000")])])
def test_a_long_table_is_drawn_whole_or_says_that_it_is_a_sample(visit, server, count, note):
    rows = factors(count, 3)
    rows[-7] *= 50
    np.save(saved := io.BytesIO(), rows)
    page = visit(server)
    page.choose(
        "Choose a file", {"name": "long.npy", "mimeType": "application/octet-stream", "buffer": saved.getvalue()}
    )
    page.expect_result()
    expect(page.locator("#sampled")).to_have_text(note)
    expect(page.locator("#flagged option").nth(1)).to_have_text(f"Row {count - 6:,}")
    assert pixels_of(page, BLUE) > 50
