"""Places on the sky that viewers point out: clicks, and regions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from samp_bridge import delivery
from samp_bridge.desk import Desk, Handler, root_of
from samp_bridge.echoes import Echoes
from samp_bridge.fetching import fetched
from samp_bridge.lanes import Manner
from samp_bridge.member import Member
from samp_bridge.messages import Message
from samp_bridge.packing import TABLES
from targets import Catalog, TargetsError

MOC, REGION_NAME = "coverage.load.moc.fits", "samp_region"
CLICKS = Manner(abreast=2, settle_seconds=0.4)


@dataclass(frozen=True)
class Follow:
    """What to pull wherever the user points."""

    name: str
    radius_deg: float
    attributes: list[str] | None = None
    where: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def around(self, catalog: Catalog, ra: float, dec: float, *, save: bool = True) -> Catalog:
        cone = f"cone({ra % 360!r}, {dec!r}, {self.radius_deg!r})"
        return self.of(catalog.pull(where=cone, save=False), save=save)

    def of(self, sources: Catalog, *, save: bool = True) -> Catalog:
        """Positions come along, for without them a viewer has nowhere to draw."""
        asked = [name.casefold() for name in self.attributes or ()]
        names = self.attributes and [*(each for each in ("ra", "dec") if each not in asked), *self.attributes]
        return sources.pull(names, where=self.where, parameters=self.parameters, save=save)


class Following:
    def __init__(self, desk: Desk, follow: Follow | None, echoes: Echoes) -> None:
        self._desk, self._follow, self._echoes = desk, follow, echoes
        if follow:
            follow.around(catalog := desk.catalog(follow.name), 0, 0, save=False).explain()  # a mistake shows now
            self._warm_up(root_of(catalog))

    def handlers(self) -> dict[str, Handler]:
        return {MOC: self._region} | ({"coord.pointAt.sky": self._click} if self._follow else {})

    def _warm_up(self, ingested: Catalog) -> None:
        """Else the first click would wait half a second for kernels and imports."""
        ingested.pull(where="cone(0, 0, 0.01)", save=False).count()
        ingested.pull(["ra", "input_row"], limit=1, save=False).write(path := self._desk.files.new_path(".fits"))
        path.unlink()

    def _click(self, member: Member, message: Message) -> None:
        assert self._follow
        follow, ra, dec = self._follow, message.number("ra"), message.number("dec")
        if abs(dec) > 90:
            raise TargetsError(f"dec is between -90 and 90 degrees, not {dec}")

        def work(is_wanted: Callable[[], bool]) -> None:
            target = follow.around(self._desk.catalog(follow.name), ra, dec)
            self._desk.send(member, target, viewers, f"{follow.name} at {ra % 360:.4f} {dec:+.4f}", is_wanted)

        if not self._echoes.has_click(message, (ra, dec)):
            viewers = self._desk.receivers(member, message, TABLES)  # now: one that leaves must not pass it to all
            self._desk.later(member, message, "click", work, manner=CLICKS)
        member.reply(message, {})

    def _region(self, member: Member, message: Message) -> None:
        catalog = self._desk.catalog(self._follow.name) if self._follow else self._desk.looked_at
        if not isinstance(catalog, Catalog):
            raise TargetsError(
                "a MOC needs a catalog to select from; pull one first, or start the bridge with --follow"
            )
        with fetched(message.text("url"), self._desk.files, "fits") as path:
            region = catalog.within(path.read_bytes())
        self._desk.store[REGION_NAME] = region = self._follow.of(region) if self._follow else region
        self._desk.log(f"saved the sources in the MOC as {REGION_NAME} ({region.id[:12]})")
        if self._follow:
            viewers = self._desk.receivers(member, message, TABLES)
            name = f"{self._follow.name} in {message.text('name', 'a MOC')}"
            work = partial(self._desk.send, member, region, viewers, name)
            self._desk.later(member, message, "click", work, region.id, CLICKS)
        else:
            delivery.announce(member, region)
        member.reply(message, {"id": region.id})
