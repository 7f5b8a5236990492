"""What a person does on the page."""

import csv
import io
import os
import subprocess

import numpy as np
import openpyxl
from playwright.sync_api import expect

from tests.support import KEY, answer

SMALL = "a,b,c,kind,site\n1,2,7,x,p\n2,1,3,x,q\n4,5,4,y,p\n6,2,9,y,q\n3,8,1,x,q\n"
DROP = """(files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.querySelector("#drop").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


def as_csv(header, *rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


def as_workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def factors(count, width, rank=2):
    """Seeded rows that a few components explain."""
    random = np.random.default_rng(0)
    signal = random.normal(size=(count, rank)) @ random.normal(size=(rank, width))
    return (signal + 0.2 * random.normal(size=(count, width))).round(3)


class Visitor:
    """Playwright's page, with the steps that the tests share."""

    def __init__(self, page):
        self.page = page
        self.status = page.get_by_role("status")
        self.refusal = page.locator("#analysis-refusal")
        self.result = page.locator("#result")
        self.preview = page.locator("#preview")
        self.plot = page.locator("#plot")
        self.warnings = page.get_by_role("list", name="Warnings")

    def __getattr__(self, name):
        return getattr(self.page, name)

    def drop(self, table, name="table.csv"):
        self.page.evaluate(DROP, [[name, list(table.encode() if isinstance(table, str) else table)]])

    def drop_from_disk(self, *paths):
        session = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
        for kind in "dragEnter", "dragOver", "drop":
            session.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 200, "data": data})

    def choose(self, button, file):
        with self.page.expect_file_chooser() as chooser:
            self.press(button)
        chooser.value.set_files(file)

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def press(self, name):
        self.button(name).click()

    def remedy(self, query):
        """The button of the remedy whose query holds this, however the service words it."""
        return self.page.locator(f'button[data-query*="{query}"]').first

    def unfold(self, *groups):
        for group in groups:
            self.page.locator("summary", has_text=group).click()

    def set(self, values):
        """Type in each labelled field, or pick the choice with those words or that value."""
        for label, value in values.items():
            field = self.field(label)
            field.select_option(value) if field.evaluate("field => field.matches('select')") else field.fill(value)

    def apply(self, values, components=None):
        self.set(values)
        self.press("Apply settings")
        self.expect_result(components)

    def enter_key(self, key=KEY):
        self.field("API key").fill(key)
        self.page.keyboard.press("Enter")

    def accept_dialogs(self):
        """Without this, Playwright answers no."""
        self.page.on("dialog", lambda dialog: dialog.accept())

    def slow_uploads(self, bytes_per_second):
        session = self.page.context.new_cdp_session(self.page)
        session.send("Network.enable")
        network = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": bytes_per_second}
        session.send("Network.emulateNetworkConditions", network)

    def expect_result(self, components=None):
        """All but the report."""
        expect(self.status).to_contain_text("Drawing the report")
        if components:
            expect(self.page.locator("#facts dd").nth(2)).to_have_text(str(components))

    def stored_model(self, client):
        return answer(client.get(f"/v1/models/{self.model_id}"))

    def expect_report(self, components=""):
        expect(self.status).to_contain_text(f"The report is ready, with {components}")

    @property
    def model_id(self):
        """That of the model on show, which the address must name too."""
        shown = self.result.locator("code").inner_text()
        assert self.page.url.endswith(f"#model={shown}")
        return shown

    def download(self, button):
        with self.page.expect_download() as started:
            self.press(button)
        return started.value.path()

    def scores(self, kind="scores"):
        return list(csv.reader(io.StringIO(self.download(f"Download {kind}").read_text())))

    def run_copied_commands(self, folder):
        self.press("Copy curl")
        expect(self.status).to_contain_text("Copied")
        commands = self.page.evaluate("navigator.clipboard.readText()")
        environment = {"PATH": os.environ["PATH"], "API_KEY": KEY}
        subprocess.run(["bash", "-ec", commands], cwd=folder, env=environment, capture_output=True, check=True)
        return commands
