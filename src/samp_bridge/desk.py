"""What all handlers of messages share: the store, background work, and the ways back to a viewer."""

import traceback
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

from astropy.io import votable
from astropy.table import Table

from samp_bridge import delivery
from samp_bridge.files import Files
from samp_bridge.lanes import REQUESTS, Lanes, Manner, Work
from samp_bridge.member import Member, Peer
from samp_bridge.messages import CLASS, Message, spelled
from samp_bridge.packing import VOTABLE
from targets import Catalog, Store, Target, TargetsError

Handler = Callable[[Member, Message], None]
FAILURE = "target.object.error"


class Desk:
    def __init__(self, store: Store, to: str | None, max_rows: int, log: Callable[[str], None]) -> None:
        self.store, self.log = store, log
        self.files = Files()
        self.looked_at: Target[Any] | None = None
        self._to, self._max_rows = to, max_rows
        self._lanes = Lanes()
        self._last_failure: dict[str, str] = {}

    def catalog(self, name_or_id: str) -> Catalog:
        if not isinstance(target := self.store[name_or_id], Catalog):
            raise TargetsError(f"{name_or_id!r} is a view, not a catalog")
        return target

    def receivers(self, member: Member, message: Message, mtypes: tuple[str, ...]) -> list[Peer]:
        """Whoever asked, unless the bridge was told otherwise; everyone, for a sender that cannot load it."""
        if self._to is None and (sender := member.viewer(message.sender)) and sender.takes(*mtypes):
            return [sender]
        return delivery.receivers(member, mtypes, self._to)

    def send(
        self, member: Member, target: Target[Any], viewers: list[Peer], name: str, is_wanted: Callable[[], bool]
    ) -> None:
        if parcels := delivery.deliver(member, self.files, target, viewers, name, self._max_rows, is_wanted):
            self.log(f"sent {target.id[:12]} ({name}) to {', '.join(parcel.viewer.name for parcel in parcels)}")
            for parcel in parcels:
                self._last_failure.pop(parcel.viewer.id, None)
                parcel.response.add_done_callback(partial(self._note_refusal, parcel))
            self.look_at(member, target)

    def look_at(self, member: Member, target: Target[Any]) -> None:
        self.looked_at = target
        delivery.announce(member, target)

    def later(
        self, member: Member, message: Message, lane: Hashable, work: Work, about: str = "", manner: Manner = REQUESTS
    ) -> None:
        """For after the reply. The sender's next request in the same lane overtakes it."""

        def guarded(is_wanted: Callable[[], bool]) -> None:
            try:
                work(is_wanted)
            except Exception as error:
                if is_wanted():
                    self.report(member, message, self.cause(message, error), about)

        self._lanes.submit((member.hub_key, message.sender, lane), message.arrived, guarded, manner)

    def answering(self, handler: Handler, member: Member, message: Message) -> None:
        """Run a handler that replies last of all, and reply in its place if it fails."""
        try:
            handler(member, message)
        except Exception as error:
            cause = self.cause(message, error)
            if message.call_id is None:
                self.report(member, message, cause)
            member.refuse(message, cause)

    def cause(self, message: Message, error: Exception) -> str:
        if isinstance(error, TargetsError):
            self.log(f"error: {message.mtype}: {error}")
            return str(error)
        self.log(f"error: {message.mtype}: {''.join(traceback.format_exception(error))}")
        return f"{type(error).__name__}: {error}"

    def report(self, member: Member, message: Message, cause: str, about: str = "") -> None:
        """A failure that no reply can carry. A stock viewer can be shown nothing but a table."""
        with suppress(TargetsError, OSError):
            if (sender := member.viewer(message.sender)) is None:
                return
            if sender.takes(FAILURE):
                params = {"class": CLASS, "id": about, "mtype": message.mtype, "message": cause}
                member.call(sender.id, FAILURE, params).cancel()
            elif sender.takes(VOTABLE) and self._last_failure.get(sender.id) != cause:
                self._last_failure[sender.id] = cause
                document = votable.from_table(Table({"error": [spelled(cause)]}))
                document.resources[0].infos.append(votable.tree.Info(name="QUERY_STATUS", value="ERROR"))
                document.to_xml(str(path := self.files.new_path(".vot")))
                member.call(sender.id, VOTABLE, {"url": path.as_uri(), "name": f"error: {cause:.100}"}).cancel()

    def close(self) -> None:
        self._lanes.close(2)
        self.files.close()

    def _note_refusal(self, parcel: delivery.Parcel, _: object) -> None:
        if refusal := parcel.refusal():
            self.log(f"error: {refusal}")


def root_of(target: Target[Any]) -> Any:
    """The ingested catalog that it comes from."""
    while below := target.dependencies:
        target = below[0]
    return target
