"""The marks of an expression, from those of what it reads.

A branch that is not taken marks nothing. The gates follow the evaluator's order, so that they run no calculator on a
row that the expression itself would keep from it.
"""

from collections.abc import Callable

from targets.expressions.crossing import is_crossing
from targets.expressions.tree import Call, Expr, Literal
from targets.tracing.marks import Marks, any_of, both, either, gated, is_costly, union, unless

_FEW = 8  # marks; each of them is repeated in the gates of all the others


class Spreader:
    def __init__(self, read: Callable[[Expr, bool | None], Marks]) -> None:
        """`read` gets the attributes, and the calls that cross into another catalog."""
        self._read = read
        self._known: dict[tuple[Expr, bool | None], Marks] = {}

    def of(self, expr: Expr, want: bool | None = None) -> Marks:
        """With `want`, it matters only whether a condition has that value."""
        if isinstance(expr, Literal):
            return ()
        if (expr, want) not in self._known:
            is_read = not isinstance(expr, Call) or is_crossing(expr)
            self._known[expr, want] = self._read(expr, want) if is_read else self._of_call(expr, want)
        return self._known[expr, want]

    def _of_call(self, call: Expr, want: bool | None) -> Marks:
        match call:
            case Call("not", (inner,)):
                return self.of(inner, None if want is None else not want)
            case Call("and" | "or") if want is None:
                return union(self.of(call, True), self.of(call, False))
            case Call("and" | "or" as op, parts):
                return self._combined(parts, bool(want), every=(op == "and") == want)
            case Call("case", (*pairs, otherwise)):
                found, reached = [], list[Expr]()
                for condition, branch in zip(pairs[::2], pairs[1::2], strict=True):
                    found += [gated(self.of(condition, True), *reached), gated(self.of(branch), *reached, condition)]
                    reached.append(unless(condition))
                return union(*found, gated(self.of(otherwise), *reached))
            case Call("coalesce", options):
                nulls = [Call("is null", (each,)) for each in options]
                return union(*(gated(self.of(each), *nulls[:place]) for place, each in enumerate(options)))
        return union(*[self.of(arg) for arg in call.args])

    def _combined(self, parts: tuple[Expr, ...], want: bool, every: bool) -> Marks:
        """An unmarked part that settles the answer leaves no doubt, whatever the others are."""
        parts = tuple(sorted(parts, key=is_costly))
        if not any(marks := [self.of(part, want) for part in parts]):
            return ()
        tests = [part if want else Call("not", (part,)) for part in parts]
        unsettled = [test if every else unless(test) for test in tests]
        cheap = sum(not is_costly(part) for part in parts)
        may_matter = [
            either([test, any_of(own)]) if own else test
            for test, own in zip(unsettled[:cheap], marks, strict=False)
            if len(own) <= _FEW
        ]
        reached = (gated(marks[place], both(*unsettled[:place])) for place in range(cheap, len(parts)))
        return union(gated(union(*marks[:cheap]), *may_matter), *reached)
