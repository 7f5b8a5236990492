"""A download is of the model on show, and says what it left out or changed."""

import io
import re

import numpy as np
import pyarrow.parquet as pq
from playwright.sync_api import expect

from tests.api.page.driver import SMALL, as_csv, factors


def test_nothing_is_downloaded_while_settings_are_being_applied(drop):
    page = drop(SMALL)
    page.expect_result()
    held = []
    page.route("**/v1/models", lambda route: held.append(route))
    page.set({"Number of components": "1"})
    with page.expect_request("**/v1/models"):
        page.press("Apply settings")
    expect(page.button("Download scores")).to_be_disabled()
    held[0].continue_()
    assert page.scores()[0] == ["kind", "site", "PC1"]


def test_a_total_row_is_not_plotted_nor_scored_without_a_word(drop):
    rows = factors(30, 4) + 10
    lines = [[f"shop {n}", *row] for n, row in enumerate(rows.tolist())]
    page = drop(as_csv(["shop", *"abcd"], *lines, ["Total", *rows.sum(axis=0).round(3)]))
    page.expect_result()
    expect(page.locator("#facts dd").first).to_have_text("30")
    assert page.scores()[-1][0] == "Total"
    expect(page.locator("#download-note")).to_contain_text("totals")
    expect(page.plot).to_have_accessible_name(re.compile("Scores: 30 rows"))


def test_lost_and_escaped_labels_are_told_with_a_way_to_keep_them(drop):
    page = drop("name,a,b\n=1+1,1,2\nb,2,1\nc,4,5\n")
    page.expect_result()
    assert page.scores()[1][0] == "'=1+1"
    assert "\n=1+1," in page.download(page.remedy("exact_labels=true").inner_text()).read_text()

    page.unfold("Download options")
    page.set({"Format": "npy"})
    assert len(np.load(page.download("Download scores"))) == 3
    expect(page.locator("#download-note")).to_contain_text("no names or labels")
    kept = io.BytesIO(page.download("Download as Parquet").read_bytes())
    assert pq.read_table(kept)["name"].to_pylist() == ["=1+1", "b", "c"]
