"""Reading what peers send, and spelling what is sent to them. Every scalar in SAMP is ASCII text."""

import math
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from targets import TargetsError
from targets.cli.options import split_list, value_of

CLASS = "SourceCollection"
_NOT_SAMP = re.compile(r"[^\t\n\r\x20-\x7e]")


@dataclass(frozen=True)
class Message:
    sender: str
    mtype: str
    params: Any
    call_id: str | None = None  # a notification has none
    arrived: float = field(default_factory=time.monotonic)

    def has(self, name: str) -> bool:
        return name in self._fields

    def text(self, name: str, default: str | None = None) -> str:
        if default is not None and not self.has(name):
            return default
        if not isinstance(value := self._value(name), str):
            raise self._wrong(name, "text")
        return value

    def number(self, name: str) -> float:
        try:
            number = float(self.text(name))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self._wrong(name, "a number")
        return number

    def whole(self, name: str) -> int:
        if not re.fullmatch(r"\s*\+?[0-9]{1,18}\s*", text := self.text(name)):
            raise self._wrong(name, "a whole number, 0 or more")
        return int(text)

    def entries(self, name: str) -> list[str]:
        """A list, or text with commas, which is all that some senders can make."""
        if isinstance(value := self._value(name), str):
            return split_list((value,)) or []
        if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
            raise self._wrong(name, "a list of texts")
        return value

    def rows(self, name: str) -> NDArray[np.int64]:
        wrong = self._wrong(name, "a list of row numbers, as text")
        if not isinstance(value := self._value(name), list) or set(map(type, value)) - {str}:
            raise wrong
        try:
            return np.fromiter(map(int, value), np.int64, len(value))
        except (ValueError, OverflowError):
            raise wrong from None

    def parameters(self, name: str) -> dict[str, Any]:
        if not isinstance(given := self._fields.get(name, {}), Mapping):
            raise self._wrong(name, "a map from names to values")
        return {key: _parameter(key, value) for key, value in given.items()}

    def parameter(self, name: str) -> Any:
        return _parameter(name, self._value(name))

    @property
    def _fields(self) -> Mapping[str, Any]:
        if not isinstance(self.params, Mapping):
            raise TargetsError(f"{self.mtype} needs samp.params, a map")
        return self.params

    def _value(self, name: str) -> Any:
        if not self.has(name):
            raise TargetsError(f"{self.mtype} needs the parameter {name!r}")
        return self._fields[name]

    def _wrong(self, name: str, wanted: str) -> TargetsError:
        given = self._value(name)
        return TargetsError(
            f"{name!r} of {self.mtype} is {wanted}, not {given[:9] if isinstance(given, list) else given!r:.80}"
        )


def _parameter(name: str, given: Any) -> Any:
    """As on the command line, but never an object: only a number, a truth value, text or a list of numbers."""
    value = value_of(given) if isinstance(given, str) else given
    if isinstance(value, str) and _is_location(value):  # a calculator may unpickle it, and so run it
        raise TargetsError(f"{name!r} names a file or URL, which is not taken over SAMP; set it from Python")
    if isinstance(given, str) and not isinstance(value, list | tuple):
        return value if isinstance(value, int | float | str) else given
    if isinstance(value, list | tuple):
        items = [value_of(each) if isinstance(each, str) else each for each in value]
        if items and all(type(each) in (int, float) for each in items):
            return items
    raise TargetsError(f"{name!r} is a number, text or a list of numbers, given as text, not {given!r:.80}")


def _is_location(text: str) -> bool:
    looks_like_a_path = os.sep in text or bool(os.path.splitext(text)[1])
    return "://" in text or (looks_like_a_path and os.path.exists(os.path.expanduser(text)))


def error_response(cause: str) -> dict[str, Any]:
    return {"samp.status": "samp.error", "samp.error": {"samp.errortxt": cause}}


def spelled(value: Any) -> Any:
    """JSAMP refuses a whole message for one number, or one character beyond ASCII."""
    if isinstance(value, Mapping):
        return {spelled(key): spelled(each) for key, each in value.items()}
    if isinstance(value, np.ndarray):
        return list(map(str, value.tolist()))
    if isinstance(value, list | tuple):
        return list(map(spelled, value))
    return _NOT_SAMP.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))
