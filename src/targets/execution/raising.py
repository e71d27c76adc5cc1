"""The caveats that a calculator raises. They become one more column for each output, and are stored with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pyarrow as pa

from targets.columns import TEXT, Array, Column
from targets.errors import suggestion
from targets.execution.results import UnusableResultError
from targets.model.caveats import checked_message
from targets.model.definitions import Calculator, caveats_of


class Raised:
    """During one call of a calculator."""

    def __init__(self, calculator: Calculator, rows: int) -> None:
        self._calculator, self._rows = calculator, rows
        self._flags: dict[str, dict[str, Array]] = {attribute.name: {} for attribute in calculator.provides}

    def add(self, message: str, where: Any, attribute: str | None) -> None:
        if not self._calculator.raises:
            raise UnusableResultError("raised a caveat from outside its own code; define it with caveats=True")
        if attribute is not None and attribute not in self._flags:
            hint = suggestion(str(attribute), self._flags)
            raise UnusableResultError(f"raised a caveat on {attribute!r}, which it does not provide{hint}")
        flags = np.asarray(np.ma.filled(where, False))
        if flags.dtype != bool or flags.shape[:1] not in ((), (self._rows,)):
            raise UnusableResultError(
                f"raised a caveat where {flags.dtype} values of shape {flags.shape}; "
                f"give one boolean for each of the {self._rows:,} rows"
            )
        rows: Any = flags.reshape(self._rows, -1).any(axis=1) if flags.ndim else np.full(self._rows, flags)
        for name in self._flags if attribute is None else [attribute]:
            self._flags[name][message] = rows | self._flags[name].get(message, False)

    def columns(self) -> dict[str, Column]:
        """A row's messages are the lines of its text."""
        outputs = self._flags.items() if self._calculator.raises else ()
        return {caveats_of(name): self._lines(flags) for name, flags in outputs}

    def _lines(self, flags: dict[str, Array]) -> Column:
        texts, codes = [""], np.zeros(self._rows, np.int32)
        for message in sorted(flags):  # in any order of raising, a row gets the same text
            earlier, among = np.unique(codes[places := np.flatnonzero(flags[message])], return_inverse=True)
            codes[places] = among + len(texts)
            texts += [f"{texts[code]}\n{message}".lstrip() for code in earlier]
        return Column(TEXT, pa.array([None, *texts[1:]], pa.large_string()).take(codes))


_current: ContextVar[Raised | None] = ContextVar("raised", default=None)


@contextmanager
def gathering(calculator: Calculator, rows: int) -> Iterator[Raised]:
    token = _current.set(raised := Raised(calculator, rows))
    try:
        yield raised
    finally:
        _current.reset(token)


def raise_caveat(message: str, where: Any = True, attribute: str | None = None) -> None:
    """In a calculator: tie a message to its values, or to one attribute's, in the rows where a boolean array is true.

    It returns as usual. In an ordinary call of the function it does nothing.
    """
    if raised := _current.get():
        raised.add(checked_message(message), where, attribute)
