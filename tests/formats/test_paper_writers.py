"""MRT and LaTeX."""

import re
import subprocess

import pyarrow as pa
import pytest
from astropy.table import Table
from servers import program

HOSTILE = [r"\input{secret} 100% & $x_1^2$ #1 ~", "[a] *b* <c|d>", "two\nlines -- !`", '\u03b1 Cen, Boötes "I"']


def text(*cells):
    return pa.array(cells, pa.large_string())


def test_astropy_reads_an_mrt_to_the_same_values(save, awkward):
    result = Table.read(save(awkward.drop_columns("huge"), "a.mrt"), format="ascii.mrt")
    assert {name: result[name].tolist() for name in result.colnames[:9]} == {
        "id": [2**62 + 1, None, -(2**63)],
        "count": [None, 1, 999999],
        "tiny": [-128, 0, 127],
        "good": [1, None, 0],
        "B-V": [0.1, None, 17.3],
        "RA_(ICRS)": [1.0, 359.99999999999994, 1e-300],
        "name": ['Bo\\xf6tes, "I"', None, "-00:30:00"],
        "flux[0]": [1.5, 3, None],
        "flux[1]": [None, 4, float("inf")],
    }
    assert result["RA_(ICRS)"].unit == "deg"
    assert result["RA_(ICRS)"].description == awkward.field("RA (ICRS)").metadata[b"description"].decode()


def test_an_mrt_lines_numbers_up_as_its_formats_say(save):
    table = pa.table({"x": [1.0, -12.125, None], "y": [1e-7, 2.5, 1e30], "n": [1, 20, 300]})
    content = save(table, "a.mrt").read_text()
    assert re.findall(r"(\d+)- *(\d+) (\S+) +--- +(\w) ?(.*)", content) == [
        ("1", "7", "F7.3", "x", "    ?"),
        ("9", "15", "E7.1", "y", ""),
        ("17", "19", "I3", "n", ""),
    ]
    assert content.splitlines()[-3:] == ["  1.000  1.0e-7   1", "-12.125     2.5  20", "        1.0e+30 300"]


@pytest.mark.parametrize("columns", [{"x": [None, 1.5, None]}, {"t": text(None, "a", None), "n": [None, 1, None]}])
def test_rows_of_nulls_survive_an_mrt(save, load, columns):
    path = save(pa.table(columns), "a.mrt")
    result = Table.read(path, format="ascii.mrt")
    assert {name: result[name].tolist() for name in columns} == load(path).to_pydict() == pa.table(columns).to_pydict()


def test_latex_escapes_text_and_sets_numbers(save):
    known = {"unit": "km/s", "description": "Speed\n\\end{table}", "ucd": "spect.dopplerVeloc"}
    fields = [pa.field("my_name", pa.large_string()), pa.field("v", pa.float64(), metadata=known), ("e", pa.float32())]
    table = pa.table([text(*HOSTILE), [-1.5, None, 0.25, 10], [1e-7, -2, None, float("inf")]], schema=pa.schema(fields))
    assert save(table, "a.tex").read_text().splitlines() == [
        r"% v: Speed\n\end{table} [spect.dopplerVeloc]",
        r"\begin{table}",
        r"\begin{tabular}{lrr}",
        r"\hline",
        r"my\_name & v & e \\",
        r" & $\mathrm{km\,s^{-1}}$ &  \\",
        r"\hline",
        r"\textbackslash{}input\{secret\} 100\% \& \$x\_1\textasciicircum{}2\$ \#1 \textasciitilde{}"
        r" & $-$1.50 & 1.0$\times10^{-7}$ \\",
        r"{[}a{]} {*}b{*} \textless{}c\textbar{}d\textgreater{} &  & $-$2.0 \\",
        r"two lines -{}- !\textasciigrave{} & 0.25 &  \\",
        r"$\alpha$ Cen, Boötes \texttt{\char34}I\texttt{\char34} & 10.00 & $\infty$ \\",
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]


def test_latex_compiles_whatever_the_text(save, tmp_path):
    cells = text(*HOSTILE, "".join(map(chr, range(128))), "".join(map(chr, range(0x3B1, 0x3C2))))
    fields = [pa.field(name, cells.type, metadata={"unit": name, "description": name}) for name in HOSTILE]
    save(pa.table([cells] * len(fields), schema=pa.schema(fields)), "a.tex")
    (tmp_path / "paper.tex").write_text(r"\documentclass{article}\begin{document}\input{a}\end{document}")
    command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=60)
    assert done.returncode == 0, done.stdout
