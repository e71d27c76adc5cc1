"""Tables and images to viewers, each in the fastest format that it takes."""

import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from samp_bridge.files import Files
from samp_bridge.member import HubError, Member, Peer
from samp_bridge.messages import CLASS
from samp_bridge.tables import Held, Tables, table_id_of
from targets import Catalog, Target, TargetsError, View

FITS, VOTABLE, IMAGE = "table.load.fits", "table.load.votable", "image.load.fits"
HIGHLIGHT = "target.object.highlight"


@dataclass(frozen=True)
class Parcel:
    viewer: Peer
    path: Path
    response: Future[dict[str, Any]]

    def refusal(self) -> str | None:
        """Waits for the response, unless that was given up."""
        if self.response.cancelled() or (response := self.response.result()).get("samp.status") != "samp.error":
            return None
        cause = error.get("samp.errortxt") if isinstance(error := response.get("samp.error"), Mapping) else None
        return f"{self.viewer.name} could not load it: {cause or 'it gave no cause'}"


def mtypes_for(target: Target[Any]) -> tuple[str, ...]:
    return (IMAGE,) if isinstance(target, View) else (FITS, VOTABLE)


def receivers(member: Member, mtypes: Iterable[str], to: str | None) -> list[Peer]:
    """The viewers with this name or id, or all, that take one of these messages."""
    mtypes, everyone = list(mtypes), member.viewers()
    named = [each for each in everyone if to is None or to.casefold() in (each.name.casefold(), each.id.casefold())]
    if able := [each for each in named if each.takes(*mtypes)]:
        return able
    if to is None:
        raise TargetsError(
            f"no viewer on the SAMP hub takes {' or '.join(mtypes)}; start one, such as TOPCAT or Aladin"
        )
    others = ", ".join(sorted({each.name for each in everyone if each.takes(*mtypes)}))
    cause = f"{to!r} does not take {' or '.join(mtypes)}" if named else f"there is no viewer {to!r} on the SAMP hub"
    raise TargetsError(f"{cause}; send to one of: {others}" if others else f"{cause}; start one that does")


def announce(member: Member, target: Target[Any]) -> None:
    """Tell the viewers that know this system which Target is being looked at."""
    for viewer in member.subscribers(HIGHLIGHT):
        with suppress(HubError):
            member.notify(viewer.id, HIGHLIGHT, {"class": CLASS, "id": target.id})


def check_size(catalog: Catalog, max_rows: int) -> None:
    if (rows := catalog.count()) > max_rows:
        digits = 1 - math.floor(math.log10(fraction := 0.95 * max_rows / rows))
        raise TargetsError(
            f"the result has {rows:,} rows, and at most {max_rows:,} are sent; narrow it with a criterion or a limit, "
            f"take a sample of {math.floor(fraction * 10**digits) / 10**digits:g} (`sample`, `--sample`), "
            "send a density view, or raise `max_rows` (`--max-rows`)"
        )


def deliver(
    member: Member,
    files: Files,
    target: Target[Any],
    viewers: list[Peer],
    name: str,
    max_rows: int,
    is_wanted: Callable[[], bool] = lambda: True,
) -> list[Parcel]:
    """Always by a call: some clients listen for nothing else. Nothing goes out once it is no longer wanted."""
    written: dict[str, Path] = {}
    if isinstance(target, Catalog):
        check_size(target, max_rows)
    if not is_wanted():
        return []
    formats = [(viewer, _written_for(viewer, target, files, written)) for viewer in viewers]
    if not is_wanted():
        for path in written.values():
            path.unlink()
        return []
    parcels, failures = [], []
    for viewer, mtype in formats:
        path, key = written[mtype], "image-id" if mtype == IMAGE else "table-id"
        if mtype != IMAGE:
            Tables(member.hub_key).add(Held(viewer.id, table_id_of(target.id), target.id))
        try:
            response = member.call(viewer.id, mtype, {"url": path.as_uri(), key: table_id_of(target.id), "name": name})
            if _is_aladin(viewer):  # it never answers for an image, and for a table before it has read it
                response.cancel()
            parcels.append(Parcel(viewer, path, response))
        except HubError as error:  # a viewer that was killed stays on the hub's list
            failures.append(f"cannot reach {viewer.name}: {error}")
    if not parcels:
        raise HubError("; ".join(failures))
    return parcels


def unanswered(parcels: list[Parcel], seconds: float) -> list[Parcel]:
    """Wait for the viewers, and raise if one could not load it."""
    wait([parcel.response for parcel in parcels if not parcel.response.done()], seconds)
    silent = [parcel for parcel in parcels if parcel.response.cancel()]
    for parcel in parcels:
        if refusal := parcel.refusal():
            raise TargetsError(refusal)
    return silent


def _written_for(viewer: Peer, target: Target[Any], files: Files, written: dict[str, Path]) -> str:
    """The message for this viewer. Viewers that take the same one share a file."""

    def write(mtype: str) -> str:
        if mtype not in written:
            path = files.new_path(".vot" if mtype == VOTABLE else ".fits")
            if isinstance(target, View):
                target.save(path)
            else:
                assert isinstance(target, Catalog)
                target.write(path)
            written[mtype] = path
        return mtype

    if not isinstance(target, Catalog):
        return write(IMAGE)
    if not viewer.takes(VOTABLE):
        return write(FITS)
    # Aladin forgets the id of a FITS table, so that no selection would find it
    return write(FITS if viewer.takes(FITS) and not _is_aladin(viewer) and _suits_fits(target) else VOTABLE)


def _is_aladin(viewer: Peer) -> bool:
    return viewer.name.casefold() == "aladin"


def _suits_fits(catalog: Catalog) -> bool:
    """FITS knows only ASCII, 999 columns and short names."""
    schema = catalog.schema
    words = (f"{name}{each.unit}{each.description}" for name, each in schema.items())
    if (
        len(schema) > 999
        or max(len(name) + name.count("'") for name in schema) > 68
        or not all(map(str.isascii, words))
    ):
        return False
    if not (texts := [name for name, each in schema.items() if each.type.is_text or each.type.is_open]):
        return True
    batches = catalog.pull(texts, save=False).to_batches()
    if not any(map(pa.types.is_large_string, batches.schema.types)):
        return True
    columns = (column for batch in batches for column in batch.columns if pa.types.is_large_string(column.type))
    return all(pc.all(pc.string_is_ascii(column), min_count=0).as_py() for column in columns)
