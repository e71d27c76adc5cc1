"""The explorer in Chromium: opening it, zooming and brushing, and closing its tab.

It needs `tests` on the path. The browser draws in software, and shares the cores with the server.
"""

import json
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

import browsing
import click
import numpy as np
import psutil

import targets
from benchmarks.survey import write_survey

# Notes the time from each move of the hand until the page has drawn a frame that answers it
STOPWATCH = """
let move;
window.times = [];
const start = (isOwn) => (event) => {
  if (isOwn || event.buttons) move = { at: event.timeStamp, panel: event.target.closest(".panel"), isOwn };
};
addEventListener("wheel", start(true), true);
addEventListener("pointermove", start(false), true);
addEventListener("frame", (event) => {
  const { at } = move ?? {};
  const answers = move && (event.target === move.panel) === move.isOwn;
  if (answers) move = undefined;
  requestAnimationFrame(() => setTimeout(() => {
    window.firstPicture ??= performance.now();
    if (answers) times.push(performance.now() - at);
  }));
});
"""


def verdict(work, milliseconds, target, percentile):
    judged = np.percentile(milliseconds, percentile)
    print(
        f"{work:<44}median {np.median(milliseconds):5.0f} ms, 95th percentile {np.percentile(milliseconds, 95):5.0f},"
        f" worst {max(milliseconds):5.0f}  target {target} ms: {'met' if judged < target else 'MISSED'}",
        flush=True,
    )


def opened(browser, url):
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.add_init_script(STOPWATCH)
    (tab := browsing.Tab(page)).open(url)
    return tab


def opening(browser, url):
    """Each in a new profile, with nothing in its cache. The first is the first that the server has."""
    times = []
    for _ in range(5):
        tab = opened(browser, url)
        times.append(tab.page.evaluate("firstPicture"))
        tab.page.close()
    verdict("From opening to the first picture", times, 1000, 100)


def moving(tab, moves, move):
    """With pauses as a hand makes them, so that most moves interrupt the frames of the one before.

    One more comes first and does not count: after an installation, it compiles kernels.
    """
    rng = np.random.default_rng(1)
    tab.page.evaluate("times.length = 0")
    for turn in range(moves + 1):
        move(turn, rng)
        tab.page.wait_for_timeout(rng.uniform(200, 500))
        tab.until(f"() => times.length > {turn}")
    tab.settle()
    return tab.page.evaluate("times")[1:]


def zooming(tab, kind, moves):
    def zoom(turn, rng):  # five doublings in, and out again
        tab.page.mouse.move(*tab.point(kind, *rng.uniform(0.4, 0.6, 2)))
        tab.page.mouse.wheel(0, 240 if turn % 10 >= 5 else -240)

    times = moving(tab, moves, zoom)
    tab.panel(kind).locator("canvas").press("0")
    tab.settle()
    return times


def brushing(tab, kind, moves, catalog):
    def brush(turn, rng):
        tab.page.mouse.move(*tab.point(kind, *(start := rng.uniform(0.3, 0.5, 2))))
        tab.page.mouse.down()
        tab.page.mouse.move(*tab.point(kind, *(start + rng.uniform(0.05, 0.2, 2))))
        tab.page.mouse.up()

    tab.page.keyboard.down("Shift")
    times = moving(tab, moves, brush)
    tab.page.keyboard.up("Shift")
    brush = tab.spec(kind)["brush"]
    parts = [f"{span['of']} BETWEEN {span['low']} AND {span['high']}" for span in brush.get("spans", ())]
    where = " AND ".join(parts) or "cone({}, {}, {})".format(*brush["cone"])
    assert browsing.number(tab.text("#selected")) == catalog.pull(where=where, save=False).count()
    tab.panel(kind).locator("canvas").press("Escape")
    tab.settle()
    return times


def closing(browser, url, server):
    """In the middle of a long calculation, whose rows stay in the store's cache."""
    page = browser.new_page()
    panels = json.dumps([{"kind": "histogram", "x": "comoving_distance"}])
    page.goto(f"{url.partition('#')[0]}#{urlencode({'catalog': 'survey', 'panels': panels})}")
    page.locator(".panel[data-state=refining]").wait_for()

    def seconds_worked():
        return sum(sum(each.cpu_times()[:2]) for each in (server, *server.children(recursive=True)))

    def cores_in_use():
        before = seconds_worked()
        time.sleep(0.5)
        return (seconds_worked() - before) / 0.5

    time.sleep(1)
    busy = cores_in_use()
    page.close()
    time.sleep(0.5)
    idle = cores_in_use()
    outcome = "met" if idle < 0.05 < busy else "MISSED"
    print(f"Cores in use: {busy:.2f} with the tab open, {idle:.2f} from 0.5 s after it closes: {outcome}")


@click.command()
@click.option("--store", "folder", type=click.Path(exists=True, path_type=Path), help="One with the catalog `survey`.")
@click.option("--rows", type=click.IntRange(1), default=50_000_000, show_default=True, help="Of a new store.")
@click.option("--moves", type=click.IntRange(1), default=40, show_default=True, help="Of each kind.")
def main(folder, rows, moves):
    with tempfile.TemporaryDirectory() as scratch, targets.open(folder or Path(scratch, "store")) as store:
        if not folder:
            write_survey(Path(scratch, "survey.parquet"), rows, seed=1)
            store.ingest(Path(scratch, "survey.parquet"), name="survey")
        print(f"{store['survey'].count():,} rows")
        with browsing.chromium() as browser, browsing.explorer_command(store.folder, "survey", "--port", 0) as running:
            process, url = running
            opening(browser, url)
            tab, times = opened(browser, url), {}
            for kind in ("sky", "density", "histogram"):
                times[f"A zoom of the {kind} panel"] = zooming(tab, kind, moves)
                times[f"A brush on the {kind} panel"] = brushing(tab, kind, moves, store["survey"])
            for work, own in (times | {"Any move, to the first new frame": np.concatenate([*times.values()])}).items():
                verdict(work, own, 100, 95)
            tab.page.close()
            closing(browser, url, psutil.Process(process.pid))


if __name__ == "__main__":
    main()
