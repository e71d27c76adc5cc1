"""The errors and warnings that users see."""

import difflib
import os
import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path


class TargetsError(Exception):
    """A mistake that a user can mend. The message names the cause and the cure."""


class CalculatorError(TargetsError):
    """A calculator raised, returned something unusable, or does not work row by row."""


class DamagedStoreError(TargetsError):
    """A file that cannot be recomputed is missing or has changed."""


class TargetsWarning(UserWarning):
    """A note on a choice that Targets made."""


class StaleWarning(TargetsWarning):
    """A Target is used although what it was built from has moved on, or is invalid."""


def warn(message: str, kind: type[TargetsWarning] = TargetsWarning) -> None:
    """Issue a note, attributed to the first caller outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, kind, stacklevel=level)


def user_path(given: object, what: str) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise TargetsError(f"{what}; give its path, not {given!r}")
    if re.match(r"\w[\w+]+:/", str(given)):  # not repeated, since it may hold a password
        raise TargetsError(f"{what}; give its path, not a URL")
    return Path(os.path.expanduser(given))


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else some of them."""
    names = list(known)
    folded = {name.casefold(): name for name in reversed(names)}
    if close := difflib.get_close_matches(wrong.casefold(), folded, n=1):
        return f"; did you mean {folded[close[0]]!r}?"
    if not names:
        return ""
    return "; there are: " + ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
