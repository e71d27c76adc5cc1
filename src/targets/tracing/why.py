"""From one value back to the input files."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

from targets.execution.executor import Executor
from targets.expressions.crossing import BRANCH, LEFT
from targets.expressions.text import name_of, render
from targets.expressions.tree import Call, Expr, Literal, Ref, refs, walk
from targets.model.attached import Attached
from targets.model.calculations import Calculate
from targets.model.catalogs import Filter, Ingested
from targets.model.combined import COUNT, SEPARATION, Combined, Matched, Nearby
from targets.model.edits import Edited
from targets.model.graph import Catalog, describe
from targets.model.populations import population
from targets.model.segments import INPUT_ROW
from targets.model.views import Aggregate
from targets.planning.identities import identity
from targets.planning.rebasing import moved_expression
from targets.planning.relations import by_role
from targets.tracing import origins
from targets.tracing.accounts import Account, shown
from targets.tracing.corrections import history, keys_of, moved, unedited
from targets.tracing.findings import marker_for
from targets.tracing.marker import Marker
from targets.tracing.marks import is_costly, restricted, union
from targets.tracing.rows import Row, source_at

MOST_DEPTH, MOST_MEMBERS = 60, 3


def why(catalog: Catalog, row: int, name: str, executor: Executor) -> Account:
    """For one of the catalog's own attributes."""
    whole = marker_for(catalog, executor)
    source = source_at(whole.lookout, whole.catalog, row)
    alone = Row(whole.on(Filter(whole.catalog, source.criterion)), source)
    account = _Teller(executor).tell(alone, whole.catalog.outputs[name], name)
    return replace(account, row_caveats=alone.messages(union(alone.marker.presence.doubts, alone.marker.order)))


class _Teller:
    def __init__(self, executor: Executor) -> None:
        self._executor, self._storage = executor, executor.storage
        self._told: dict[tuple[Expr, Expr], Account] = {}
        self._depth = 0

    def tell(self, row: Row, expr: Expr, name: str | None = None) -> Account:
        name = name or name_of(expr) or render(expr)
        if (earlier := self._told.get((row.source.criterion, expr))) and earlier.inputs:
            return replace(earlier, attribute=name, kind="repeated", how="as above", details={}, inputs=[])
        account = Account(name, row.value(expr), describe(name, expr).unit, "cut", "the tree is cut here")
        account.caveats = row.messages(row.marker.of(expr))
        if self._depth < MOST_DEPTH:
            self._depth += 1
            self._fill(account, row, expr)
            self._depth -= 1
        if isinstance(expr, Ref):  # a crossing does not say which catalog it is in
            self._told[row.source.criterion, expr] = account
        return account

    def _fill(self, account: Account, row: Row, expr: Expr) -> None:
        match expr:
            case Ref(Calculate() as calculation, name):
                self._calculated(account, row, calculation, name)
            case Ref(Matched()) | Call("left" | "right"):
                self._matched(account, row, expr)
            case Call("branch"):
                self._stacked(account, row, expr)
            case Ref(name=name):
                self._stored(account, row, name)
            case _:
                account.kind, account.how = "constant", "this catalog has no such attribute"

    def _inputs(self, row: Row, exprs: list[Expr]) -> list[Account]:
        """A calculator in a branch that the row did not take may be unable to run on it."""
        taken = {leaf for expr in exprs for leaf in _taken(row, expr)}
        unread = "not needed for this row"
        return [
            self.tell(row, leaf)
            if leaf in taken or not is_costly(leaf)
            else Account(name_of(leaf) or render(leaf), None, None, "unread", unread)
            for leaf in dict.fromkeys(leaf for expr in exprs for leaf in _leaves(expr))
        ]

    def _calculated(self, account: Account, row: Row, calculation: Calculate, name: str) -> None:
        account.kind = "calculator" if calculation.costly else "formula"
        account.how, account.details = origins.of_calculation(calculation, name, self._storage)
        account.inputs = self._inputs(row, list(calculation.inputs) if calculation.costly else [calculation.as_written])

    def _matched(self, account: Account, row: Row, expr: Expr) -> None:
        match = cast(Matched, row.population)
        left, right = row.side(0), row.side(1)
        account.kind, account.details = "match", {"match": match.label, "partners": row.value(Ref(match, COUNT))}
        account.details |= {"left": left and _identity(left), "right": right and _identity(right)}
        words = [_spoken(side, own) for side, own in (("left", left), ("right", right))]
        account.how = f"{match.label}: {' with '.join(words)}"
        if isinstance(match.rule, Nearby) and left and right:
            account.details["separation_arcsec"] = separation = row.value(Ref(match, SEPARATION))
            account.how += f", {separation:.4g} arcsec apart"
        if isinstance(expr, Call):
            side = left if expr.op == LEFT else right
            account.inputs = self._inputs(side, [expr.args[0]]) if side else []
            return
        for place, side in enumerate((left, right)):
            if side and isinstance(match.rule, Nearby):
                account.inputs += self._inputs(side, [side.population.role(role) for role in ("ra", "dec")])
            elif side:
                account.inputs += self._inputs(side, [match.expressions[place]])

    def _stacked(self, account: Account, row: Row, branch: Expr) -> None:
        bottom = cast(Combined, row.population)
        place = row.value(Call(BRANCH, tuple(map(Literal, range(len(bottom.sides))))))
        member = cast(Row, row.side(place))
        account.inputs = [self.tell(member, branch.args[place])]
        if isinstance(bottom, Matched):
            side = ("left", "right")[place]
            account.kind, account.how = "match", f"{bottom.label}: from {_spoken(side, member)}"
            account.details = {"match": bottom.label, side: _identity(member)}
        else:
            account.kind, account.how = (
                "concatenation",
                f"from catalog {place + 1} of {len(bottom.sides)} in a concatenation",
            )
            account.details = {"member": place, "catalog": bottom.sides[place].id}

    def _stored(self, account: Account, row: Row, name: str) -> None:
        catalog = cast(Ingested, row.population)
        if isinstance(catalog, Edited) and self._edited(account, row, catalog, name):
            return
        first = unedited(catalog)
        if isinstance(first.origin, Aggregate) and name in first.outputs:
            self._grouped(account, row, first.origin, list(first.outputs).index(name))
        elif conversion := origins.conversion(first, name):
            account.kind, (account.how, sources) = "converted", conversion
            account.inputs = [self.tell(row, catalog.scope[source]) for source in sources]
        elif isinstance(first, Attached):
            account.kind, (account.how, account.details) = "attached", origins.of_attached(first, name, _number(row))
        else:
            told = origins.of_column(first, name, _number(row), self._storage)
            account.kind, (account.how, account.details) = "ingested", told

    def _edited(self, account: Account, row: Row, catalog: Edited, name: str) -> bool:
        for step, correction in history(catalog):
            values = [expr for own, expr in correction.values if catalog.places[own] == catalog.places[name]]
            if values and row.source.key in keys_of(correction, self._storage.blobs):
                stated = (moved(each, catalog, step.earlier) for each in row.marker.stated if each.subject)
                then = Row(row.marker.on(step.earlier, (each for each in stated if not each.above)), row.source)
                old = self.tell(then, before := step.earlier.scope[name], f"{name} before the edit")
                account.kind, account.inputs = "edit", [old, *self._inputs(then, _without(values[0], before))]
                account.how, account.details = origins.of_edit(step, values[0], old.value, self._storage)
                return True
        return False

    def _grouped(self, account: Account, row: Row, aggregate: Aggregate, place: int) -> None:
        columns = list(row.population.outputs.values())
        group = {name: row.value(column) for (name, _), column in zip(aggregate.by, columns, strict=False)}
        tests = [
            Call("is null", (key,)) if value is None else Call("=", (key, Literal(value)))
            for key, value in zip(aggregate.keys, group.values(), strict=True)
        ]
        marker: Marker = marker_for(restricted(aggregate.grouped, tests), self._executor)
        count = self._executor.count(marker.catalog)
        reduction = aggregate.reductions[place - len(group)] if place >= len(group) else None
        account.kind = "aggregate"
        account.details = {"reduction": reduction and str(reduction), "group": group, "sources": count}
        which = "".join(
            f"{' and' if at else ' with'} {name} = {shown(v)}" for at, (name, v) in enumerate(group.items())
        )
        account.how = f"{reduction or 'the key'} of the {count:,} source{'s' * (count != 1)}{which}"
        if expr := reduction.expression if reduction else aggregate.keys[place]:
            account.how += f"; the first {MOST_MEMBERS} follow" * (count > MOST_MEMBERS)
            if isinstance(inner := population(aggregate.grouped), Aggregate):  # its ingested copy is read
                expr = moved_expression(expr, {inner: marker.population})
            for member in range(min(count, MOST_MEMBERS)):
                account.inputs += self._inputs(Row(marker, source_at(marker.lookout, marker.catalog, member)), [expr])


def _without(expr: Expr, told: Expr) -> list[Expr]:
    """What else it reads. Where it calls a calculator, the whole of it says whether that was needed."""
    return [expr] if is_costly(expr) else [ref for ref in refs([expr]) if by_role(ref) != by_role(told)]


def _leaves(expr: Expr) -> Iterator[Expr]:
    """Attributes and crossings."""
    crossed = [each for each in walk([expr]) if getattr(each, "op", None) in ("left", "right", "branch")]
    within = {id(each) for crossing in crossed for each in walk(crossing.args)}
    return (each for each in walk([expr]) if id(each) not in within and (isinstance(each, Ref) or each in crossed))


def _taken(row: Row, expr: Expr) -> Iterator[Expr]:
    """The leaves that the evaluator reads for this row."""
    op = getattr(expr, "op", None)
    if not is_costly(expr) or op in (None, "left", "right", "branch"):
        yield from _leaves(expr)
    elif op == "case":
        for condition, branch in zip(expr.args[:-1:2], expr.args[1::2], strict=True):
            yield from _taken(row, condition)
            if row.passes(condition):
                yield from _taken(row, branch)
                return
        yield from _taken(row, expr.args[-1])
    else:
        for arg in sorted(expr.args, key=is_costly) if op in ("and", "or") else expr.args:
            yield from _taken(row, arg)
            if (op == "coalesce" and row.value(arg) is not None) or (
                op in ("and", "or") and row.passes(arg) == (op == "or")
            ):
                return


def _number(row: Row) -> Any:
    """Its `input_row`, or its key in an attached table."""
    return row.value(identity(row.population)[0])


def _identity(row: Row) -> dict[str, Any]:
    return {"catalog": row.population.id, name_of(identity(row.population)[0]) or INPUT_ROW: _number(row)}


def _spoken(side: str, row: Row | None) -> str:
    if not row:
        return f"no source on the {side}"
    return f"the {side} source ({name_of(identity(row.population)[0])} {shown(_number(row))})"
