"""Each page's examples run, in order, as a user would type them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from programs import run

ROOT = Path(__file__).parents[1]
FILES = {
    "galaxies.fits": "sdss_2mass_galex_galaxies.fits",
    "gaia.fits": "gaia_ngc188.fits",
    "2mass.ecsv": "2mass_ngc188.ecsv",
}
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]

# A page's commands share one new process, since starting one takes longer than they do
IN_TURN = """
    import shlex, sys
    from targets.cli import main
    for command in sys.argv[1:]:
        assert not main(shlex.split(command, comments=True)[1:], standalone_mode=False), command
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("targets ")]


RUNNABLE = [page for page in PAGES if commands(page) or "import targets" in "".join(blocks(page, "python"))]


def tidy(output):
    return "\n".join(line.rstrip() for line in output.splitlines())


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_shown(page, real_file, tmp_path):
    code, typed = "\n".join(blocks(page, "python")), commands(page)
    for name, source in FILES.items():
        if any(name in each for each in (code, *typed)):
            (tmp_path / name).symlink_to(real_file(f"catalogs/{source}"))

    def shell(command):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env={**os.environ, "PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    if "make demo" in "".join(blocks(page, "sh")):
        shell("targets demo")
    printed = tidy(run(tmp_path, code))
    for shown in blocks(page, "text"):
        assert re.search(re.escape(tidy(shown)).replace(re.escape("..."), ".*"), printed), f"{shown}\nin\n{printed}"
    if page.name == "cli.md":
        for command in typed:
            shell(command)
    elif typed:
        run(tmp_path, IN_TURN, *typed)
    assert list(tmp_path.glob("*/segments/*"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / file if file else page
        assert linked.exists()
        assert not anchor or anchor in anchors(linked), f"{file}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []
