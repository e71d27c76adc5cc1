"""Handing tables and images to viewers."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from samp_bridge.files import Files
from samp_bridge.member import HubError, Member, Peer
from samp_bridge.messages import CLASS
from samp_bridge.packing import IMAGE, REGIONS, TABLES, Packing, UnsuitableError
from samp_bridge.tables import Held, Tables, new_table_id
from targets import Catalog, Target, TargetsError, TargetsWarning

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


def receivers(member: Member, mtypes: Iterable[str], to: str | None) -> list[Peer]:
    """The viewers with this name or id, else with it in their name, or all, that take one of these messages."""
    mtypes, everyone = list(mtypes), member.viewers()
    named = [each for each in everyone if to is None or to == each.id or each.is_called(to)]
    named = named or [each for each in everyone if to and to.casefold() in each.name.casefold()]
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
    """Nothing goes out once it is no longer wanted. A viewer that cannot have it does not keep it from the others."""
    if isinstance(target, Catalog):
        check_size(target, max_rows)
    own_id = new_table_id(target)  # before the rows are read, so that a change meanwhile shows
    packing, mtypes, failures = Packing(target, files), {}, []
    for viewer in viewers:
        try:
            if is_wanted():
                mtypes[viewer] = packing.for_viewer(viewer)
        except UnsuitableError as error:
            failures.append(str(error))
    if not is_wanted():
        for path in packing.paths.values():
            path.unlink()
        return []
    parcels = []
    for viewer, mtype in mtypes.items():
        try:
            held = Held(viewer.id, own_id, target.id)
            parcels.append(_posted(member, viewer, mtype, packing.paths[mtype], held, name))
        except HubError as error:  # a viewer that was killed stays on the hub's list
            failures.append(f"cannot reach {viewer.name}: {error}")
    if not parcels:
        raise TargetsError("; ".join(failures))
    for failure in failures:
        warnings.warn(failure, TargetsWarning, stacklevel=1)
    return parcels


def _posted(member: Member, viewer: Peer, mtype: str, path: Path, held: Held, name: str) -> Parcel:
    """Always by a call: some clients listen for nothing else."""
    url, own_id = path.as_uri(), held.table_id
    if mtype in TABLES:
        Tables(member.hub_key).add(held, url)
    details = {"cmd": "regions"} if mtype == REGIONS else {"image-id" if mtype == IMAGE else "table-id": own_id}
    response = member.call(viewer.id, mtype, {"url": url, "name": name, **details})
    if viewer.is_called("Aladin"):  # it never answers for an image, and only at times for a table
        response.cancel()
    return Parcel(viewer, path, response)
