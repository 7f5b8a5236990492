"""Jobs that were started elsewhere."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import WINE, Server, answer


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("jobs")


@pytest.fixture(scope="module")
def server(tmp_path_factory, root):
    with Server(tmp_path_factory.mktemp("models"), PCA_JOB_ROOTS=root, PCA_JOB_PART_BYTES=256) as running:
        yield running


def start(server, file, table):
    file.write_bytes(table)
    return answer(server.client.post("/v1/jobs/fit", json={"source": str(file)}), 202)


def test_jobs_appear_unasked_and_show_their_error_or_lead_to_their_model(visit, server, root):
    page = visit(server)
    page.wait_for_load_state("networkidle")
    start(server, root / "good.csv", WINE)
    start(server, root / "bad.csv", b"a,b\n1,2\n3,\n5,4\n")
    expect(page.locator("#jobs li", has_text="bad.csv")).to_contain_text(re.compile("failed.*has no value in 'b'"))
    page.get_by_role("link", name="Open model").click()
    page.expect_result(10)
    expect(page.locator("#result-name")).to_have_text(str(root / "good.csv"))
    expect(page.locator("#models").get_by_role("link")).to_have_text([str(root / "good.csv")])


def test_a_running_job_shows_its_progress_and_is_cancelled(visit, server, root):
    job = start(server, root / "<b>long.csv", b"a,b\n" + b"1,2\n3,5\n" * 2_000_000)  # 60,000 parts
    page = visit(server)
    page.button(re.compile("Cancel .*<b>long.csv")).focus()
    bar = page.get_by_role("progressbar", name="<b>long.csv")
    expect(bar).not_to_have_attribute("value", bar.get_attribute("value"))
    page.keyboard.press("Enter")
    expect(page.locator("#jobs li", has_text="<b>long.csv")).to_contain_text("cancelled")
    assert answer(server.client.get(f"/v1/jobs/{job['id']}"))["status"] == "cancelled"


def test_a_running_job_stays_in_view_above_newer_ones_that_have_ended(visit, server, root):
    job = start(server, root / "slow.csv", b"a,b\n" + b"1,2\n3,5\n" * 2_000_000)
    for number in range(6):
        later = start(server, root / f"later-{number}.csv", WINE)
        answer(server.client.post(f"/v1/jobs/{later['id']}/cancel"))
    page = visit(server)
    expect(page.locator("#jobs li").first).to_contain_text("slow.csv")
    expect(page.locator("#jobs li")).to_have_count(6)
    answer(server.client.post(f"/v1/jobs/{job['id']}/cancel"))
    expect(page.locator("#jobs")).not_to_contain_text("slow.csv")


def test_a_job_whose_model_is_deleted_no_longer_offers_it(visit, server, root):
    start(server, root / "brief.csv", WINE)
    page = visit(server, refusals=[404])
    page.accept_dialogs()
    job = page.locator("#jobs li", has_text="brief.csv")
    expect(job.get_by_role("link", name="Open model")).to_be_visible()
    page.press(f"Delete {root / 'brief.csv'}")
    expect(job).to_contain_text("Its model has been deleted")
    page.reload()
    expect(job).to_contain_text("Its model has been deleted")
    expect(job.get_by_role("link")).to_have_count(0)
