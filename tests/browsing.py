"""Using the explorer as a person does, in Chromium."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
_SETTLED = """() => !document.querySelector(".panel:is([data-state=loading], [data-state=refining]), [aria-busy=true]")
    && document.querySelector("#progress").dataset.state !== "busy" && document.body.dataset.ready === "true" """


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        yield browser
        browser.close()


@contextmanager
def explorer_command(folder, *arguments):
    """Gives the process and its address."""
    command = [sys.executable, "-m", "targets", "--store", folder, "explore", "--no-browser", *arguments]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


def number(text):
    return int(re.search(r"\d[\d,]*", text)[0].replace(",", ""))


class Tab:
    def __init__(self, page):
        self.page, self.problems = page, []
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("console", lambda message: message.type == "error" and self.problems.append(message.text))

    def open(self, url):
        self.page.goto(url)
        self.settle()

    def open_without_panels(self, url, words):
        self.page.goto(url)
        self.page.locator("#whole-notice", has_text=words).wait_for()

    def settle(self):
        """Until every panel is exact, and still is once a gesture's last request and the address are due."""
        self.until(_SETTLED)
        self.page.wait_for_timeout(200)
        self.until(_SETTLED)

    def until(self, condition):
        """Playwright's own wait evaluates text, which the page's policy forbids."""
        for _ in range(3000):
            if self.page.evaluate(condition):
                return
            self.page.wait_for_timeout(20)
        raise AssertionError(f"waited in vain for {condition}: {self.text('#progress')}, {self.problems}")

    def text(self, selector):
        return self.page.locator(selector).text_content()

    def panel(self, kind):
        return self.page.locator(f".panel[data-kind={kind}]").first

    def tally(self, kind):
        return number(self.panel(kind).locator(".tally").text_content())

    def figure(self, kind):
        """What the panel last asked for."""
        return json.loads(self.panel(kind).get_attribute("data-figure"))

    def spec(self, kind):
        """The panel, as the address holds it."""
        panels = json.loads(parse_qs(urlsplit(self.page.url).fragment)["panels"][0])
        return next(each for each in panels if each["kind"] == kind)

    def point(self, kind, across, down):
        box = self.panel(kind).locator("canvas").bounding_box()
        return round(box["x"] + across * box["width"]), round(box["y"] + down * box["height"])

    def zoom(self, kind, across, down, doublings=1):
        self.page.mouse.move(*self.point(kind, across, down))
        for _ in range(abs(doublings)):
            self.page.mouse.wheel(0, -240 if doublings > 0 else 240)
        self.settle()

    def drag(self, kind, start, end, *, select=False):
        if select:
            self.page.keyboard.down("Shift")
        self.page.mouse.move(*self.point(kind, *start))
        self.page.mouse.down()
        self.page.mouse.move(*self.point(kind, *end), steps=3)
        self.page.mouse.up()
        self.page.keyboard.up("Shift")
        self.settle()

    def readout(self, kind, across, down):
        self.page.mouse.move(*self.point(kind, across, down))
        parts = self.panel(kind).locator(".tip:visible > *").all_text_contents()
        return dict(zip(parts[::2], (each.replace("\N{MINUS SIGN}", "-") for each in parts[1::2]), strict=True))

    def enter(self, field, text):
        field.fill(text)
        field.press("Enter")
        self.page.wait_for_timeout(100)
        self.settle()
