"""All that a page may ask for, with the bounds on it. It holds names, expressions and numbers, and no code or path."""

import os
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from targets import TargetsError

MOST_BYTES = 1 << 18  # of a message
MOST_PANELS = 8
MOST_LANES = MOST_PANELS + 16


def _not_a_path(value: str) -> str:
    """A calculator would be given the file that such a text names."""
    if "/" in value or "\\" in value or ("." in value and os.path.exists(value)):
        raise ValueError("a parameter that may name a file or URL must be set from Python")
    return value


Name = Annotated[str, Field(max_length=500)]
Expression = Annotated[str, Field(max_length=10_000)]
Statistic = Literal["mean", "sum", "std", "min", "max", "median"]
Range = tuple[float, float]
Bins = Annotated[int, Field(ge=1, le=1024)]
Parameter = (
    bool | int | float | Annotated[Name, AfterValidator(_not_a_path)] | Annotated[list[float], Field(max_length=1024)]
)
Parameters = Annotated[dict[Name, Parameter], Field(max_length=64)]


class Message(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, frozen=True)


class Span(Message):
    of: Expression
    low: float
    high: float
    wraps: bool = False


class Brush(Message):
    cone: tuple[float, float, float] | None = None  # in ICRS degrees
    spans: list[Span] = Field(default=[], max_length=2)
    of: Expression | None = None  # text, which has one of the values
    values: list[Expression | None] = Field(default=[], max_length=256)


class Choice(Message):
    """Which sources, and the attributes beside the catalog's own."""

    catalog: Name
    where: Expression = ""
    parameters: Parameters = {}
    brushes: list[Brush] = Field(default=[], max_length=MOST_PANELS)
    columns: list[Expression] = Field(default=[], max_length=40)


class Axis(Message):
    of: Expression
    bins: Bins
    range: Range | None = None
    log: bool = False


class Figure(Message):
    """A sky map if it has no axes, a histogram with one, and a density map with two."""

    axes: list[Axis] = Field(default=[], max_length=2)
    colour: Expression | None = None
    statistic: Statistic = "mean"  # of the colour
    order: int = Field(default=6, ge=0, le=22)
    disc: tuple[float, float, float] | None = None


class ListCatalogs(Message):
    type: Literal["catalogs"]


class Open(Message):
    type: Literal["open"]
    catalog: Name
    parameters: Parameters = {}
    shares: bool = False  # that are computed, which takes a moment where there are many stored values


class Refresh(Message):
    type: Literal["refresh"]
    catalog: Name


class Check(Message):
    type: Literal["check"]
    choice: Choice


class Count(Message):
    type: Literal["count"]
    choice: Choice


class Draw(Message):
    type: Literal["draw"]
    choice: Choice
    figure: Figure


class Explain(Message):
    type: Literal["explain"]
    choice: Choice
    figure: Figure | None = None


class ListRows(Message):
    type: Literal["rows"]
    choice: Choice
    start: int = Field(default=0, ge=0, le=10_000)
    order_by: Expression | None = None
    descending: bool = False


class Inspect(Message):
    """A row of those that the answer to an earlier request listed; with `attribute`, why it has that value."""

    type: Literal["inspect"]
    choice: Choice
    request: int
    row: int = Field(ge=0)
    attribute: Expression | None = None


class Save(Message):
    type: Literal["save"]
    choice: Choice
    name: Name


class Download(Message):
    type: Literal["download"]
    choice: Choice
    format: Literal["fits", "parquet", "csv", "ecsv", "vot"]


class Send(Message):
    type: Literal["send"]
    choice: Choice


Ask = ListCatalogs | Open | Refresh | Check | Count | Draw | Explain | ListRows | Inspect | Save | Download | Send


class Request(Message):
    """It cancels the one before it in its lane. Without `ask` it does only that."""

    lane: Name
    id: int
    urgent: bool = False
    ask: Annotated[Ask, Field(discriminator="type")] | None = None


def refusal(error: ValidationError) -> TargetsError:
    problems = error.errors()
    # Of the types that a value may have, the one whose own check it failed says most
    first = next((each for each in problems if each["type"] == "value_error"), problems[0])
    if first["type"] == "value_error":
        return TargetsError(str(first["ctx"]["error"]))
    return TargetsError(
        f"cannot take this request's {'.'.join(map(str, first['loc'][2:] or first['loc']))}: {first['msg']}"
    )
