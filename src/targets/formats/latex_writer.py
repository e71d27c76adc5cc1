"""A LaTeX table that needs no package. Whatever users wrote is printed, never run."""

import re
import unicodedata
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from targets.formats.arrays import properties, target_id, text_bytes
from targets.formats.headers import parsed_unit, printable, recipe_lines
from targets.formats.printing import Printed, rewritten, rows_as_cells
from targets.formats.spelling import joined
from targets.formats.spooling import Spool

_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_ESCAPES = {character: f"\\text{word}{{}}" for character, word in (_WORDS | {"`": "asciigrave"}).items()}
_ESCAPES |= {character: f"\\{character}" for character in "{}$&#_%"}
# After the \\ that ends a row, [ and * would be read as part of it.
_ESCAPES |= {"[": "{[}", "]": "{]}", "*": "{*}", '"': "\\texttt{\\char34}", "\u2212": "$-$"}
_ESCAPES |= {"\u2032": "$'$", "\u2033": "$''$", "\u2299": "$\\odot$", "\u2264": "$\\leq$", "\u2265": "$\\geq$"}
_ESCAPES |= dict.fromkeys(map(chr, (*range(32), *range(127, 160))), " ")
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi"
_GREEK += " omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_ESCAPES |= {
    unicodedata.lookup(
        f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.upper().replace('MBD', 'MD')}"
    ): (f"$\\{name}$")
    for name in _GREEK.split()
} | {"\u03bf": "o"}
_TABLE = str.maketrans(_ESCAPES)


def write_latex(stream: BinaryIO, schema: pa.Schema, spool: Spool) -> None:
    columns, batches = rows_as_cells(schema, spool, lambda text: rewritten(text, r"[^\w +.,:;/()=-]|_|--", _escaped))
    known = [properties(column.field) for column in columns]
    comments = recipe_lines(schema) or [f"Target {target_id(schema)}"] * bool(target_id(schema))
    for column, own in zip(columns, known, strict=True):
        if words := (own.get("description", "") + (f" [{own['ucd']}]" if "ucd" in own else "")).strip():
            comments.append(f"{column.field.name}: {words}")
    units = [_unit(own["unit"]) if "unit" in own else "" for own in known]
    head = [
        *(f"% {printable(line)}" for line in comments),
        "\\begin{table}",
        f"\\begin{{tabular}}{{{''.join('l' if column.is_text else 'r' for column in columns)}}}",
        "\\hline",
        " & ".join(_escaped(column.field.name) for column in columns) + " \\\\",
        *[" & ".join(units) + " \\\\"] * any(units),
        "\\hline\n",
    ]
    stream.write("\n".join(head).encode())
    for cells in batches:
        typeset = map(_typeset, columns, cells)
        stream.write(text_bytes(joined(joined(*typeset, separator=" & "), " \\\\\n")))
    stream.write(b"\\hline\n\\end{tabular}\n\\end{table}\n")


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_TABLE))  # two hyphens would make a dash


def _unit(text: str) -> str:
    unit = parsed_unit(text)
    return _escaped(text) if unit is None else str(unit.to_string("latex_inline"))


def _typeset(column: Printed, cells: pa.Array) -> pa.Array:
    if column.is_text:
        return cells
    if column.has_exponents:
        cells = pc.replace_substring_regex(cells, r"e\+?(-?\d+)", r"$\\times10^{\1}$")
        cells = pc.replace_substring(cells, "inf", "$\\infty$")
    signed = pc.starts_with(cells, "-")
    return pc.if_else(signed, pc.binary_replace_slice(cells, 0, 1, "$-$"), cells) if signed.true_count else cells
