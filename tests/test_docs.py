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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("targets ")]


RUNNABLE = [page for page in PAGES if commands(page) or "import targets" in "".join(blocks(page, "python"))]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_examples_run(page, real_file, tmp_path):
    for name, source in FILES.items():
        (tmp_path / name).symlink_to(real_file(f"catalogs/{source}"))
    run(tmp_path, "\n".join(blocks(page, "python")))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command in commands(page):
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env={**os.environ, "PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
    assert list(tmp_path.glob("*/segments/*"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
