"""The messages of viewers that know this system: from asking for data to walking the graph and changing it."""

from functools import partial
from typing import Any

from samp_bridge import delivery
from samp_bridge.desk import Desk, Handler, root_of
from samp_bridge.member import Member
from samp_bridge.messages import CLASS, Message
from samp_bridge.packing import mtypes_for
from targets import Catalog, Target, TargetsError

_MOST_CAVEATS = 1000


class Requests:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    def handlers(self) -> dict[str, Handler]:
        return {
            "catalog.pull": self._pull,
            "catalog.derive": self._derive,
            "target.object.info": self._info,
            delivery.HIGHLIGHT: self._highlight,
            "target.object.change": self._change,
            "target.object.action": self._act,
        }

    def _pull(self, member: Member, message: Message) -> None:
        target = self._pulled(message)
        self._send(member, message, target, " where ".join(filter(None, [message.text("startsc"), _query(message)])))

    def _derive(self, member: Member, message: Message) -> None:
        member.reply(message, {"id": self._pulled(message).id})

    def _info(self, member: Member, message: Message) -> None:
        member.reply(message, {"properties": _properties(self._target(message))})

    def _highlight(self, member: Member, message: Message) -> None:
        self._desk.looked_at = target = self._target(message)
        member.reply(message, {"id": target.id})

    def _change(self, member: Member, message: Message) -> None:
        target, name = self._target(message), message.text("property")
        if name in ("query", "criterion"):
            changed = _with_criterion(message.text("value"), target)
        elif name.startswith("parameter|") or name in target.parameters:
            changed = target.with_parameters(**{name.removeprefix("parameter|"): message.parameter("value")})
        else:
            known = ", ".join(["query", *(f"parameter|{each}" for each in target.parameters)])
            raise TargetsError(f"the property {name!r} cannot be changed; these can: {known}")
        member.reply(message, {"id": changed.id})

    def _act(self, member: Member, message: Message) -> None:
        target, action = self._target(message), message.text("action")
        if action == "send":
            self._send(member, message, target, message.text("id")[:40])
        elif action == "process":
            member.reply(message, {"id": target.id})
            self._desk.later(member, message, ("process", target.id), lambda _: self._process(target), target.id)
        elif action == "refresh":
            member.reply(message, {"id": target.refresh().id})
        else:
            raise TargetsError(f"no action {action!r}; there are: process, send, refresh")

    def _process(self, target: Any) -> None:
        self._desk.log(f"processed {target.id[:12]}: {target.process()}")

    def _send(self, member: Member, message: Message, target: Target[Any], name: str) -> None:
        viewers, lane = self._desk.receivers(member, message, mtypes_for(target)), root_of(target).id
        member.reply(message, {"id": target.id})
        self._desk.later(member, message, lane, partial(self._desk.send, member, target, viewers, name), target.id)

    def _pulled(self, message: Message) -> Catalog:
        return _pull_from(message, self._desk.catalog(message.text("startsc")))

    def _target(self, message: Message) -> Target[Any]:
        if (kind := message.text("class")) != CLASS:
            raise TargetsError(f"no class {kind!r}; every Target here is a {CLASS}")
        target: Target[Any] = self._desk.store[message.text("id")]
        return target


def _pull_from(message: Message, catalog: Catalog) -> Catalog:
    return (catalog.sample(message.number("sample")) if message.has("sample") else catalog).pull(
        message.entries("attributes") or None,
        where=_query(message) or None,
        parameters=message.parameters("parameters"),
        order_by=message.entries("order_by") if message.has("order_by") else None,
        limit=message.whole("limit") if message.has("limit") else None,
    )


def _query(message: Message) -> str:
    return message.text("query", "").strip()


def _with_criterion(text: str, target: Target[Any]) -> Target[Any]:
    if not isinstance(target, Catalog):
        raise TargetsError("a view's criterion cannot be changed; change that of the catalog that it depends on")
    return target.with_criterion(text)


def _properties(target: Target[Any]) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = [{"name": "id", "value": target.id}, {"name": "label", "value": target.label}]
    entries.append({"name": "state", "value": target.state})
    if isinstance(target, Catalog):
        entries.append({"name": "query", "value": target.criterion or ""})
        for name, each in target.schema.items():
            notes = {"unit": each.unit, "ucd": each.ucd, "description": each.description}
            entries.append({"name": f"attribute|{name}", "value": name} | {k: v for k, v in notes.items() if v})
        entries += [{"name": f"derivable|{name}", "value": name} for name in target.derivable]
    for place, dependency in enumerate(target.dependencies):
        entries.append({"name": f"dependency|{place}", "value": dependency.id, "label": dependency.label})
    for name, value in target.parameters.items():
        plain = value.tolist() if hasattr(value, "tolist") else value
        entries.append({"name": f"parameter|{name}", "value": str(plain)})
    for place, (attribute, message, _) in enumerate(target.caveats(count=False)[:_MOST_CAVEATS]):
        entries.append({"name": f"caveat|{place}", "value": str(message), "attribute": str(attribute)})
    return entries
