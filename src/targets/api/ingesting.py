"""Ingesting under a name: new, the same again, replaced or appended to."""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from targets.errors import TargetsError, warn
from targets.model.attached import Attached
from targets.model.catalogs import Ingested
from targets.model.caveats import Caveat, without_caveats
from targets.model.edits import Edited
from targets.model.graph import Catalog, Target
from targets.model.segments import Role, Segment
from targets.planning.rebasing import rebased
from targets.storage.folder import Storage

if TYPE_CHECKING:
    from targets.formats import Reading
    from targets.ingest.description import Options
    from targets.ingest.feed import Feed

OPTIONS = ("roles", "units", "nulls", "epoch", "table", "frame")  # those that decide the content


@dataclass(frozen=True)
class Request:
    roles: Mapping[str, str | Sequence[str] | None] | None = None
    units: Mapping[str, Any] | None = None
    nulls: Mapping[str, Any] | None = None
    epoch: float | str | None = None
    table: str | int | None = None
    append: bool = False
    replace: bool = False
    frame: str | None = None
    reason: str | None = None

    def options(self) -> "Options":
        from targets.ingest.description import Options

        declared = {"roles": self.roles or {}, "units": self.units or {}, "nulls": self.nulls or {}}
        for option, value in declared.items():
            if not isinstance(value, Mapping):
                raise TargetsError(f"{option} is a dict, not {value!r}")
        return Options(**declared, epoch=self.epoch, frame=self.frame)


@dataclass(frozen=True)
class IngestReport:
    rows: int | None  # None for an attached table
    columns: int
    roles: dict[str, str]
    rows_without_position: int
    epoch: float | str | None
    conversions: dict[str, str]  # how each role that its column does not give as it stands was made

    @staticmethod
    def of(catalog: Ingested) -> "IngestReport":
        unplaced = (
            sum(each.rows_without_position for each in catalog.segments) if "ra" in catalog.roles else catalog.rows
        )
        made = {role.attribute.name: _conversion(role, catalog) for role in catalog.segments[0].roles if role.converted}
        conversions = {role: how for role, how in made.items() if how}
        return IngestReport(
            None if catalog.attached else catalog.rows,
            len(catalog.outputs),
            dict(catalog.roles),
            unplaced,
            catalog.epoch,
            conversions,
        )

    def __str__(self) -> str:
        lines = [("" if self.rows is None else f"{self.rows:,} rows, ") + f"{self.columns:,} columns"]
        lines.append("roles: " + (", ".join(f"{role}={column}" for role, column in self.roles.items()) or "none"))
        lines += [f"  {role}: {how}" for role, how in self.conversions.items()]
        if "ra" not in self.roles:
            lines.append("no positions, so no regions on the sky")
        elif self.rows_without_position:
            lines.append(f"rows without a position, kept but in no region: {self.rows_without_position:,}")
        return "\n".join(lines + [f"epoch: {self.epoch}"] * (self.epoch is not None))


def _conversion(role: Role, catalog: Ingested) -> str:
    from targets.ingest.units import plain_unit

    unit = role.form or catalog.attribute(role.source).unit
    steps = []
    if role.parts:
        steps.append(f"joined from {', '.join(name for name, _ in role.parts)}")
    elif catalog.attribute(role.source).type.is_text:
        steps.append(f"read from text in {unit}")
    elif plain_unit(unit) not in ("", plain_unit(role.attribute.unit)):
        steps.append(f"converted from {unit} to {role.attribute.unit or 'a number'}")
    if role.frame:
        steps.append(f"transformed from {role.frame} to ICRS")
    return ", ".join(steps) or ("brought into 0 to 360" if role.attribute.name == "ra" else "")


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise TargetsError(f"a name is one line of text, such as 'galaxies', not {name!r}")
    return name


def check_reason(reason: Any) -> str | None:
    if reason is not None and not (isinstance(reason, str) and " ".join(reason.split()).isprintable()):
        raise TargetsError(f"a reason is text, such as 'new calibration', not {reason!r}")
    return " ".join((reason or "").split()) or None


def ingest(
    storage: Storage,
    source: Any,
    name: str | None,
    request: Request,
    feed: "Feed | None" = None,
    origin: Target | None = None,
    onto: Ingested | None = None,
    check: Callable[[Segment], None] = lambda _: None,
    with_caveats: Callable[[Catalog], Catalog] = lambda catalog: catalog,
) -> Ingested:
    """`onto` is a catalog to append to, in place of a name's. `check` may refuse the new segment.

    `with_caveats` adds those of a copy to the Target that takes the name.
    """
    from targets import formats
    from targets.ingest.appending import repeats_earlier
    from targets.ingest.description import Description
    from targets.ingest.feed import Feed
    from targets.ingest.pipeline import write_segment
    from targets.ingest.sample import Lookahead
    from targets.ingest.sentinels import null_words

    append, replace, feed = request.append, request.replace, feed or Feed()
    options = request.options()
    if append and replace:
        raise TargetsError("choose one of append and replace")
    reason = check_reason(request.reason)
    existing = None if name is None else storage.registry.named(check_name(name))
    plain = existing and without_caveats(existing)
    extended = _extensible(plain, name) if append else onto
    words = partial(null_words, options.nulls, extended)
    reading = source if isinstance(source, formats.Reading) else formats.read(source, request.table, words)
    batches = Lookahead(reading)
    reading = dataclasses.replace(reading, batches=batches)
    description = Description(reading, batches.first_rows, options, extended)
    epoch, nulls = description.epoch, tuple(description.nulls.items())
    taken = TargetsError(f"the name {name!r} is in use for other content; choose another, or ask to replace or append")
    guarded = existing is not None and not (append or replace)
    if guarded and not (isinstance(plain, Ingested) and reading.rows in (None, plain.rows)):
        raise taken

    def settle(segment: Segment) -> Ingested:
        check(segment)
        if extended and not segment.rows:
            return extended
        if isinstance(extended, Edited):
            return Edited((*extended.segments, segment), extended.epoch, nulls, earlier=extended)
        if extended:
            return Ingested((*extended.segments, segment), extended.epoch, nulls)
        catalog = Ingested((segment,), epoch, nulls, origin)
        if guarded and catalog != plain:
            raise taken
        return catalog

    def commit(catalog: Ingested) -> None:
        def unchanged_meanwhile(current: str | None) -> None:
            if not replace and current not in (named.id, existing and existing.id):
                raise TargetsError(f"the name {name!r} was changed by another program during this ingest; try again")

        named: Catalog = catalog
        if isinstance(existing, Caveat) and isinstance(plain, Ingested) and not replace:
            named = rebased(existing, {plain: catalog})
        named = with_caveats(named)
        storage.registry.add_catalog(catalog, name, unchanged_meanwhile, reason, _inputs(reading, request), named)

    feed.begin(description, reading.rows)
    try:
        catalog = write_segment(reading, description, storage, extended.rows if extended else 0, settle, commit, feed)
    except OSError as error:
        raise TargetsError(f"cannot write to the store {storage.folder}: {error}; nothing was ingested") from error
    for note in (*reading.notes, *description.roles.notes):
        warn(note)
    if append and catalog != extended and repeats_earlier(catalog):
        warn(f"{name!r} had these very rows already, and now has them twice; `restore` an earlier version to undo that")
    return catalog


def _inputs(reading: "Reading", request: Request) -> dict[str, Any] | None:
    """Enough to ingest the same files again, and to tell which of them a row came from."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, set) else str(value)

    options = {name: getattr(request, name) for name in OPTIONS}
    given = {
        name: dict(own) if isinstance(own, Mapping) else own for name, own in options.items() if own not in (None, {})
    }
    # A null that is not finite is kept as text, which reads the same
    known = json.loads(json.dumps(given, default=plain), parse_constant=str)
    parts = [[each.file, each.rows] for each in reading.inputs]
    return {"files": reading.files, "options": known, "parts": parts} if reading.files else None


def _extensible(existing: Target | None, name: str | None) -> Ingested | None:
    if name is None:
        raise TargetsError("append needs the name of the catalog to append to")
    if isinstance(existing, Attached):
        raise TargetsError(f"cannot append to {name!r}, which is attached; add the rows at its source")
    if existing is not None and not isinstance(existing, Ingested):
        raise TargetsError(f"cannot append to {name!r}, which is derived; append to the catalog that it comes from")
    return existing
