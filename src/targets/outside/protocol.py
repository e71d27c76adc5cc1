"""What a backend for outside tables does. Packages add one through the entry point group `targets.backends`.

An entry's name is a URL's scheme, such as "postgresql", or "folder" for a path. It is called with an `Address`.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from targets.columns import Attribute
from targets.errors import TargetsError
from targets.expressions.tree import Expr, Ref
from targets.memo import cached_property
from targets.model.identity import canonical, digest
from targets.model.segments import INPUT_ROW

ROW_NUMBER = f"{INPUT_ROW} in the files"  # the key of a backend that numbers its rows; its schema does not list it


class TooManyRowsError(TargetsError):
    def __init__(self, rows: int) -> None:
        super().__init__(
            f"this request would fetch {rows:,} rows; narrow it with a criterion on the table's own columns"
        )
        self.rows = rows


class OutdatedError(Exception):
    """The table is no longer as a plan presumed."""


@dataclass(frozen=True, repr=False)  # it may hold secrets
class Address:
    url: str  # or an absolute path
    table: str | None = None
    credentials: Any = None  # such as pyvo's AuthSession; they last as long as the process, and are never saved
    hints: str = ""  # from the outline at the time of attaching


@dataclass(frozen=True)
class Outline:
    """An outside table's columns, in the types and with the metadata that `formats` gives its batches."""

    schema: pa.Schema
    table: str | None = None  # its full name, which later addresses give
    key: str | None = None  # the column that it declares to be unique, or ROW_NUMBER
    notes: tuple[str, ...] = ()  # such as on columns that were left out
    hints: str = ""  # what the backend needs later to plan without asking; they are saved

    costly = False

    @cached_property
    def id(self) -> str:
        return digest(canonical([[field.name, str(field.type)] for field in self.schema]))

    def attribute(self, name: str) -> Attribute:
        return Attribute.from_field(pa.field(name, pa.int64()) if name == ROW_NUMBER else self.schema.field(name))

    def column(self, name: str) -> Ref:
        return Ref(self, name)


@dataclass(frozen=True)
class Query:
    """Its expressions hold only literals, calls, and `Ref`s with the names and types of the table's columns."""

    columns: tuple[tuple[str, Expr], ...]  # each is a `Ref`, or an expression that the backend `evaluates`
    criterion: Expr | None = None
    order: tuple[tuple[Expr, bool], ...] = ()  # nulls last; the flag says descending. Without a limit, it is ignored
    limit: int | None = None  # without an order, any rows will do
    most_rows: int | None = None  # a backend that learns early that more would come may raise TooManyRowsError
    may_presume: bool = False  # that the columns are as last seen; the batches then begin with OutdatedError if not


@dataclass(frozen=True)
class Grouping:
    """A row for each group, in any order, with the keys and then the reductions. Without keys, one row.

    A reduction is "count" of the rows (with None), or "count", "min", "max" or "sum" of the values that are not null.
    """

    criterion: Expr | None
    keys: tuple[Expr, ...]
    reductions: tuple[tuple[str, Expr | None], ...]


@dataclass(frozen=True)
class Fetch:
    """How a backend will answer. Making one reads no rows, and works without the server."""

    text: str  # the query, or the files and filter, as `explain` shows them
    # In any order, each column in its expression's type; a count is int64, and a sum int64 or float64. NaN counts as
    # null. Work at the source ends when the iterator is closed, or, with a CancelledError, when the future is done.
    batches: Callable[[Future[None]], Iterator[pa.RecordBatch]]
    is_exact: bool = False  # only the rows that pass come; otherwise others may come with them
    is_cut: bool = False  # of those that would come, only the first in the order do, up to the limit
    is_narrowed: bool = True  # some of the criterion runs at the source


class Backend:
    """Threads share one. It connects when it is first needed, reads only, and raises TargetsError."""

    most_rows = 20_000_000  # that one request fetches, unless the user allows more

    def __init__(self, address: Address) -> None:
        self.address = address

    def outline(self) -> Outline:
        raise NotImplementedError

    def size(self) -> int | None:
        """About how many rows it has, if that is quick to tell."""
        return None

    def evaluates(self, expr: Expr) -> bool:
        """Whether the source gives the very value that Targets would, for every row."""
        return isinstance(expr, Ref)

    def plan(self, query: Query) -> Fetch:
        """It never leaves out a row that passes. A column that has gone, or has changed its type, is an error."""
        raise NotImplementedError

    def plan_groups(self, grouping: Grouping) -> Fetch | None:
        """None unless the source can do all of it with our meaning."""
        return None

    def close(self) -> None:
        """Lets go of connections. It may be used again afterwards."""
