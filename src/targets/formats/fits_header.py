"""FITS headers. Importing astropy to parse or write them would take as long as reading ten million rows."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from io import BufferedIOBase
from typing import Any

from targets.formats.fits_columns import BLOCK, Header
from targets.formats.headers import printable
from targets.formats.limits import MOST_COLUMNS

_CARD = 80
_MOST_BLOCKS = MOST_COLUMNS  # 36 cards to a column. Past that, the rows are being taken for cards.
_ASCII = bytes(code if code < 128 else ord("?") for code in range(256))
_VALUED = re.compile(r"(?:HIERARCH ([^=]+)=|(.{0,8}?)= ?|(CONTINUE) )(.*)", re.DOTALL)
# Archives forget to double the quotes within text, so the second form lets any that no comment follows pass.
_TEXT = re.compile(r"'((?:[^']|'')*)'\s*(?:/|$)|'(.*?)'\s*(?:/|$)|'([^']*)")
_REAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([ED][+-]?\d+)?", re.IGNORECASE)


def read_header(stream: BufferedIOBase) -> Header:
    """Each keyword's first value, and under "COMMENT" all comments as lines."""
    pairs: list[tuple[str, Any]] = []
    comments = []
    for card in _cards(stream):
        if card.startswith("COMMENT "):
            comments.append(card[8:].rstrip())
        elif found := _VALUED.match(card):
            keyword, value = (
                " ".join((found[1] or found[2] or found[3] or "").upper().split()),
                _value(found[4].strip()),
            )
            if keyword == "CONTINUE" and pairs and isinstance(value, str) and isinstance(pairs[-1][1], str):
                keyword, start = pairs.pop()
                value = start.removesuffix("&") + value
            pairs.append((keyword, value))
    header = {keyword: value for keyword, value in reversed(pairs) if value is not None}
    return header | {"COMMENT": "\n".join(comments)}


def _cards(stream: BufferedIOBase) -> Iterator[str]:
    for _ in range(_MOST_BLOCKS):
        if len(block := stream.read(BLOCK)) < BLOCK:
            break
        text = block.translate(_ASCII).decode()
        for start in range(0, BLOCK, _CARD):
            card = text[start : start + _CARD]
            if card[:8].rstrip(" \0") == "END":
                return
            yield card
    raise ValueError("it has no END")


def _value(text: str) -> str | bool | int | float | None:
    if quoted := _TEXT.match(text):
        return (quoted[1] or quoted[2] or quoted[3] or "").replace("''", "'").rstrip()
    plain = text.partition("/")[0].strip()
    if number := _REAL.fullmatch(plain.replace(" ", "")):
        return int(number[0]) if number[0].lstrip("+-").isdecimal() else float(number[0].upper().replace("D", "E"))
    return {"T": True, "F": False, "": None}.get(plain, plain)


def header_bytes(values: Mapping[str, str | float], history: Iterable[str] = ()) -> bytes:
    """Keywords have up to eight characters."""
    cards = [card for keyword, value in values.items() for card in _spelled(keyword, value)]
    if len(cards) > len(values):
        cards += _spelled("LONGSTRN", "OGIP 1.0")
    text = "".join(each.ljust(_CARD) for each in [*cards, *filter(None, map(_history_cards, history)), "END"])
    return (text + " " * (-len(text) % BLOCK)).encode()


@lru_cache(maxsize=4096)  # every file from an edited catalog repeats the lines of its edits
def _history_cards(line: str) -> str:
    pieces = textwrap.wrap(printable(line), 72, subsequent_indent=" " * 6)
    return "".join(f"HISTORY {piece}".ljust(_CARD) for piece in pieces)


def _spelled(keyword: str, value: str | float) -> list[str]:
    if not isinstance(value, str):
        return [f"{keyword:8}= {'FT'[value] if isinstance(value, bool) else str(value).upper():>20}"]
    text = printable(value).replace("'", "''")
    if len(text) <= _CARD - 12:
        return [f"{keyword:8}= '{text:{8 if text else 0}}'"]
    pieces = [""]
    for character in re.findall("''|.", text):  # a doubled quote stays on one card
        if len(pieces[-1] + character) > _CARD - 13:
            pieces.append("")
        pieces[-1] += character
    quoted = [f"'{piece}&'" for piece in pieces[:-1]] + [f"'{pieces[-1]}'"]
    return [f"{keyword:8}= {quoted[0]}", *(f"CONTINUE  {piece}" for piece in quoted[1:])]
