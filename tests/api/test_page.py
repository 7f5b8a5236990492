"""The page at /, driven in headless Chromium against a real server."""

import csv
import io
import json
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import ROOT, WINE, WINE_ROWS, Server, answer, assert_close, oracle

KEY = "the-secret-key"
QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server", "--no-pings"]
NO_OTHER_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.querySelector(".drop").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


@pytest.fixture(scope="module")
def browser():
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    if not (path := os.environ.get("PCA_TEST_CHROMIUM") or next(filter(None, found), None)):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("no Chromium on PATH or in PCA_TEST_CHROMIUM")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=[*QUIET, NO_OTHER_HOSTS])
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Opens the page, and fails the test on any error, policy violation or request to another origin."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(60_000)
    context.add_init_script("addEventListener('securitypolicyviolation', (e) => console.error(e.violatedDirective))")
    faults = []

    def visit(server, fragment="", refusals=()):
        def check_message(message):
            # Chromium itself logs each refused request.
            if message.type == "error" and not any(f"status of {status} " in message.text for status in refusals):
                faults.append(message.text)

        page = context.new_page()
        page.on("console", check_message)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(f"{server.url}/") or faults.append(request.url))
        page.goto(f"{server.url}/{fragment}")
        return page

    yield visit
    context.close()
    assert faults == []


@pytest.fixture(scope="module")
def job_root(tmp_path_factory):
    return tmp_path_factory.mktemp("jobs")


@pytest.fixture(scope="module")
def keyed(tmp_path_factory, job_root):
    with Server(tmp_path_factory.mktemp("models"), PCA_API_KEYS=KEY, PCA_JOB_ROOTS=job_root) as server:
        server.client.headers["Authorization"] = f"Bearer {KEY}"
        yield server


def drop(page, table, name="table.csv"):
    page.evaluate(DROP, [name, list(table.encode() if isinstance(table, str) else table)])


def press(page, name):
    page.get_by_role("button", name=name).click()


def enter_key(page, key=KEY):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def expect_report(page, components=""):
    expect(page.get_by_role("status")).to_contain_text(f"The report is ready, with {components}")


def download(page, button):
    with page.expect_download() as started:
        press(page, button)
    return started.value.path().read_text()


def scores(page):
    return list(csv.reader(io.StringIO(download(page, "Download scores"))))


def run_copied_command(page, folder):
    press(page, "Copy curl")
    expect(page.get_by_role("status")).to_contain_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    environment = {"PATH": os.environ["PATH"], "PCA_API_KEY": KEY}
    done = subprocess.run(["bash", "-ec", command], cwd=folder, env=environment, capture_output=True, check=True)
    return command, done.stdout


def tab_to(page, target):
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab never reaches {target}")


def test_the_page_needs_no_key_and_allows_nothing_inline_or_from_elsewhere(keyed):
    response = keyed.client.get("/", headers={"Authorization": "none"})
    policy = response.headers["content-security-policy"]
    assert response.status_code == 200
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert not re.search(r"unsafe|\*|http", policy)
    assert keyed.client.get("/page/wine.csv", headers={"Authorization": "none"}).content == WINE


def test_a_dropped_file_gives_a_report_and_scores_that_follow_the_settings(visit, server):
    page = visit(server)
    drop(page, WINE, "wine.csv")
    expect_report(page, "10 components")
    expect(page.get_by_role("list", name="Warnings")).to_contain_text("cultivar")
    expect(page.locator("#report .pair").first).to_have_css("display", "grid")
    assert page.get_by_role("img", name="Scores:").evaluate("image => image.decode().then(() => image.naturalWidth)")
    assert download(page, "Download report").startswith("<!doctype html>")

    page.get_by_label("Number of components").fill("2")
    page.get_by_label("Scaling").select_option("pareto")
    page.get_by_text("Labels and columns").click()
    page.get_by_role("checkbox", name="proline").check()
    press(page, "Apply settings")
    expect_report(page, "2 components")
    header, *rows = scores(page)
    assert header == ["proline", "cultivar", "PC1", "PC2"]
    assert_close([row[2:] for row in rows], oracle(WINE_ROWS[:, :12], "pareto", n_components=2)[1])


def test_a_new_colour_redraws_the_rows_and_stores_no_model(visit, server, client):
    page = visit(server)
    drop(page, "a,b,kind,site\n1,2,x,p\n2,1,x,q\n4,5,y,p\n6,2,y,q\n")
    expect_report(page)
    plot = page.get_by_role("img", name="Scores:")
    before, newest = plot.get_attribute("src"), answer(client.get("/v1/models?limit=1"))
    page.get_by_label("Colour rows by").select_option("site")
    press(page, "Apply settings")
    expect(plot).not_to_have_attribute("src", before)
    assert answer(client.get("/v1/models?limit=1")) == newest


def test_a_refusal_shows_its_places_and_each_remedy_adds_to_the_last(visit, server):
    page = visit(server, refusals=[422])
    drop(page, "größe,b\n1,2\n?,3\n4,4\n5,9\n7,1\n".encode("cp1252"))
    press(page, "Read as Western European")
    expect(page.locator("#refusal")).to_contain_text("which is not a number")
    expect(page.locator("#refusal td")).to_have_text(["2", "3", "größe", "?"])
    press(page, "Count “?” as missing")
    press(page, "Drop those rows")
    expect_report(page)
    expect(page.locator("#refusal")).to_be_hidden()
    expect(page.get_by_role("list", name="Warnings")).to_contain_text("Dropped 1 row")
    assert [bool(row[0]) for row in scores(page)[1:]] == [True, False, True, True, True]


def test_the_reading_settings_reach_the_fit_and_the_scores(visit, server):
    page = visit(server, refusals=[422])
    drop(page, "a title\nx:1,200:2,400:3,100\ny:5:3:9\nz:1:2:4\n")
    expect(page.locator("#refusal")).to_be_visible()
    page.locator("details").evaluate_all("all => all.forEach((details) => details.open = true)")
    for label, text in {"delimiter": ":", "skip_rows": "1", "feature_columns": "x\ny"}.items():
        page.get_by_label(label).fill(text)
    for label, value in {"decimal": ".", "thousands": ",", "header": "true", "transpose": "true"}.items():
        page.get_by_label(label).select_option(value)
    page.get_by_label("Scaling").select_option("none")
    press(page, "Apply settings")
    expect_report(page)
    assert [round(float(row[0])) for row in scores(page)[1:]] == [-1033, 167, 867]


def test_the_whole_way_works_by_keyboard_at_a_phones_width(visit, server):
    page = visit(server)
    page.set_viewport_size({"width": 320, "height": 640})
    tab_to(page, page.get_by_role("button", name="Try the wine example"))
    page.keyboard.press("Enter")
    expect_report(page, "10 components")
    expect(page.get_by_role("heading", name="wine.csv")).to_be_focused()
    tab_to(page, page.get_by_label("Number of components"))
    page.keyboard.type("3\n")
    expect_report(page, "3 components")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    for _ in range(2):
        page.keyboard.press("Shift+Tab")
    with page.expect_download() as started:
        page.keyboard.press("Enter")
    assert started.value.suggested_filename == "wine-scores.csv"


def test_a_slow_upload_shows_its_progress_and_can_be_stopped(visit, server):
    page = visit(server)
    network = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 50_000}
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    session.send("Network.emulateNetworkConditions", network)
    with page.expect_file_chooser() as chooser:
        press(page, "Choose a file")
    chooser.value.set_files({"name": "long.csv", "mimeType": "text/csv", "buffer": b"1,2\n3,5\n" * 500_000})
    expect(page.get_by_role("progressbar", name="Uploading long.csv")).to_have_attribute("value", re.compile(r"0\.\d"))
    with page.expect_event("requestfailed"):
        press(page, "Stop")
    expect(page.get_by_role("status")).to_have_text("Stopped.")


def test_work_refused_for_want_of_a_key_goes_on_with_one_and_curl_never_holds_it(visit, keyed, tmp_path):
    page = visit(keyed, refusals=[401])
    press(page, "Try the wine example")
    expect(page.locator("#refusal")).to_contain_text("needs a valid API key")
    expect(page.get_by_label("API key")).to_be_focused()
    enter_key(page)
    expect_report(page, "10 components")
    downloaded = download(page, "Download scores")
    shutil.copy(ROOT / "examples" / "wine.csv", tmp_path)
    command, _ = run_copied_command(page, tmp_path)
    assert KEY not in command
    assert (tmp_path / "wine-scores.csv").read_text() == downloaded


def test_odd_names_stay_text_on_the_page_and_in_the_shell(visit, server, tmp_path):
    labels = ["<img src=x onerror=alert(1)>", "it's $(touch made) `touch made`!", "@a;type=b\nc\\"]
    file = tmp_path / '-<b>it\'s "$HOME";a,b.csv'
    with file.open("w", newline="") as table:
        csv.writer(table).writerows([[*labels, "</style><b>x", "y"], *WINE_ROWS[:20, :5]])
    page = visit(server)
    drop(page, file.read_bytes(), file.name)
    expect_report(page)
    page.get_by_text("Labels and columns").click()
    for box in page.get_by_role("checkbox").all()[:3]:
        box.check()
    page.get_by_label("Number of components").fill("2")
    press(page, "Apply settings")
    expect_report(page, "2 components")

    expect(page.locator("#result-name")).to_have_text(file.name)
    expect(page.get_by_role("rowheader", name="</style><b>x")).to_be_visible()
    assert page.locator("b, img[src=x]").count() == 0
    model = json.loads(run_copied_command(page, tmp_path)[1])
    assert (model["label_columns"], model["description"]) == (labels, file.name)
    assert {path.suffix for path in tmp_path.iterdir()} == {".csv", ".html"}


def test_a_stored_model_can_be_changed_and_applied_without_its_table(visit, server, client):
    model = client.fit(WINE, description="from the shelf", scaling="standard_sample", n_components=4)
    page = visit(server)
    page.get_by_role("link", name="from the shelf").click()
    expect_report(page, "4 components")
    expect(page.get_by_role("button", name="Download scores")).to_be_hidden()
    page.get_by_label("Number of components").fill("2")
    press(page, "Apply settings")
    expect_report(page, "2 components")
    with page.expect_file_chooser() as chooser:
        press(page, "Score a table")
    chooser.value.set_files(ROOT / "examples" / "wine.csv")
    assert_close([row[1:] for row in scores(page)[1:]], client.scores(model, WINE, n_components=2))


def test_a_table_whose_model_was_deleted_is_fitted_again(visit, server):
    page = visit(server, refusals=[404])
    drop(page, "a,b\n1,2\n2,1\n4,5\n", "brief.csv")
    expect_report(page)
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Delete brief.csv")
    expect(page.get_by_role("status")).to_have_text("Deleted brief.csv.")
    press(page, "Download scores")
    expect(page.locator("#refusal")).to_contain_text("The scores could not be made")
    press(page, "Apply settings")
    expect_report(page)
    assert len(scores(page)) == 4


def test_models_are_paged_and_deleted_only_when_confirmed_and_allowed(visit, tmp_path):
    with Server(tmp_path) as server:
        ids = [server.client.fit(WINE, description=f"model {letter}")["id"] for letter in "abcdefghijk"]
        answer(server.client.put("/v1/aliases/best", json={"model_id": ids[-1]}))
        page = visit(server, refusals=[409])
        links = page.locator("#models").get_by_role("link")
        expect(links).to_have_text([f"model {letter}" for letter in "kjihgfedcb"])
        press(page, "Delete model j")  # with no listener, Playwright answers no
        page.on("dialog", lambda dialog: dialog.accept())
        press(page, "Delete model k")
        expect(page.locator("#models").get_by_role("alert")).to_contain_text("named by 'best'")
        press(page, "Older")
        expect(links).to_have_text(["model a"])
        press(page, "Delete model a")
        expect(links).to_have_count(10)
        assert [model["id"] for model in answer(server.client.get("/v1/models"))["items"]] == ids[:0:-1]


def test_jobs_show_their_error_or_lead_to_their_model(visit, keyed, job_root):
    page = visit(keyed, refusals=[401])
    with page.expect_response(lambda response: "/v1/jobs" in response.url and response.ok):
        enter_key(page)
    expect(page.locator("#jobs")).to_be_hidden()
    for name, table in {"good.csv": WINE, "bad.csv": b"a,b\n1,2\n3,\n5,4\n"}.items():
        (job_root / name).write_bytes(table)
        answer(keyed.client.post("/v1/jobs/fit", json={"source": str(job_root / name)}), 202)
    enter_key(page)
    bad, good = (page.locator("#jobs li").nth(index) for index in range(2))
    expect(bad).to_contain_text(re.compile("failed.*has no value in 'b'"))
    good.get_by_role("link", name="Open model").click()
    expect(good.get_by_role("progressbar")).to_have_attribute("value", "1")
    expect_report(page, "10 components")


def test_a_running_job_is_polled_until_it_is_cancelled(visit, server):
    # A real job cannot be held halfway, so this one is played by the test.
    job = {"id": "j_1", "kind": "fit", "source": "<b>rows", "created_at": "2026-01-01T00:00:00Z", "status": "running"}
    job |= {"progress": 0.25, "model_id": None, "error": None, "warnings": []}

    def cancel(route):
        job["status"] = "cancelled"
        route.fulfill(json=job)

    page = visit(server)
    page.clock.install()
    page.route(re.compile(r"/v1/jobs\?"), lambda route: route.fulfill(json={"items": [job], "next_cursor": None}))
    page.route("**/v1/jobs/j_1/cancel", cancel)
    page.reload()
    page.get_by_role("button", name="Cancel <b>rows").focus()
    job["progress"] = 0.5
    expect(page.get_by_role("progressbar", name="<b>rows")).to_have_attribute("value", "0.5")
    page.keyboard.press("Enter")
    expect(page.locator("#jobs li")).to_contain_text("cancelled")

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.clock.run_for(10_000)
    page.evaluate("fetch('health/live')")
    assert requests == [f"{server.url}/health/live"]
