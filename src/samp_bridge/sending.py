"""What `Target.send` does. It joins the hub for as long as it takes, and needs no running bridge."""

import time
import warnings
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any

from samp_bridge import delivery, linking
from samp_bridge.files import Files
from samp_bridge.limits import MAX_ROWS
from samp_bridge.member import Member, Peer
from samp_bridge.packing import mtypes_for
from targets import Catalog, Target, TargetsError, TargetsWarning

_MARKS = {"selection": linking.SELECT, "highlight": linking.POINT_OUT}
_ANSWER_SECONDS = 30.0


def send(
    target: Target[Any],
    find: Callable[[str], Any],
    to: str | None,
    mark: str | None,
    name: str | None,
    max_rows: int | None,
) -> list[str]:
    _check(target, to, mark, name, max_rows)
    with Member("targets-send", "Sends a result of Targets") as member:
        if mark and isinstance(target, Catalog):
            told = _marked(member, find, target, mark, to)
        else:
            told = _loaded(member, target, to, name or target.id[:12], max_rows or MAX_ROWS)
        time.sleep(0.1)  # pyvo's hub drops a message whose sender has left before it is passed on
    return [viewer.name for viewer in told]


def _loaded(member: Member, target: Target[Any], to: str | None, name: str, max_rows: int) -> list[Peer]:
    viewers = delivery.receivers(member, mtypes_for(target), to)
    with Files() as files:
        parcels = delivery.deliver(member, files, target, viewers, name, max_rows)
        delivery.announce(member, target)
        wait([parcel.response for parcel in parcels if not parcel.response.done()], _ANSWER_SECONDS)
        silent = [parcel for parcel in parcels if not parcel.response.done() and parcel.response.cancel()]
        for parcel in parcels:
            # Others may answer first and read afterwards, as most Python clients do
            if parcel in silent or not parcel.viewer.is_called("topcat"):
                files.leave(parcel.path)
    if refusals := [refusal for parcel in parcels if (refusal := parcel.refusal())]:
        raise TargetsError("; ".join(refusals))
    for parcel in silent:
        message = f"{parcel.viewer.name} has not answered in {_ANSWER_SECONDS:g} s; it may be busy, or have crashed"
        warnings.warn(message, TargetsWarning, stacklevel=4)
    return [parcel.viewer for parcel in parcels]


def _check(target: Target[Any], to: object, mark: object, name: object, max_rows: object) -> None:
    if to is not None and not isinstance(to, str):
        raise TargetsError(f"`to` is a viewer's name, such as 'topcat', not {to!r}")
    if name is not None and not isinstance(name, str):
        raise TargetsError(f"name is the text that the viewer shows, not {name!r}")
    if mark is not None and mark not in list(_MARKS):
        raise TargetsError(f"mark is 'selection' or 'highlight', not {mark!r}")
    if mark and not isinstance(target, Catalog):
        raise TargetsError("only sources can be marked; for those of a view, use view.sources()")
    if max_rows is not None and (type(max_rows) is not int or max_rows < 1):
        raise TargetsError(f"max_rows is a number of rows, 1 or more, not {max_rows!r}")


def _marked(member: Member, find: Callable[[str], Any], sources: Catalog, mark: str, to: str | None) -> list[Peer]:
    if mark == "highlight" and (rows := sources.count()) != 1:
        raise TargetsError(f"a highlight is one source, and these are {rows:,}; narrow them, or use mark='selection'")
    viewers = delivery.receivers(member, [_MARKS[mark]], to)
    if not (told := linking.mark(member, find, sources, _MARKS[mark], viewers)):
        raise TargetsError("no viewer holds a table with any of these sources; send one first")
    return told
