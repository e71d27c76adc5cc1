"""Start from the smallest stored selection that is known to hold all the sources wanted.

Before: filter g - r > 1 AND z < 0.1 <- scan
After:  filter z < 0.1 <- the stored selection g - r > 1 AND z < 0.2 <- scan
"""

from targets.expressions.evaluation import is_plain_test
from targets.model.catalogs import Select
from targets.model.graph import ancestry, relink
from targets.planning.implication import implies
from targets.planning.passes.context import Context
from targets.planning.passes.narrow_scan import is_quick
from targets.planning.passes.split_criteria import filters_for, leading_filters, parts_of
from targets.planning.relations import by_role, conditions
from targets.planning.transient import Listed, Scan

_FEW = 1 << 16
_QUICK_ROWS = 1 << 19  # where statistics have left no more, loading a selection would take as long as the tests
_SPARSE = 32  # a plain test on this many rows costs as much as fetching one


def start_from_stored(root: Select, context: Context) -> Select:
    catalog, scan, *steps = ancestry(root)
    filters = leading_filters(steps)
    if not (isinstance(scan, Scan) and filters) or catalog.parts[0].is_passing:
        return root
    parts, best = parts_of(filters), None
    is_settled = scan.rows <= min(catalog.rows // _SPARSE, _QUICK_ROWS) and all(map(is_quick, parts))
    if is_settled or not (stored := context.selections.of(catalog)):
        return root
    wanted = list(map(by_role, parts))
    for selection, key in stored:
        if implies(wanted, held := conditions(selection)) and (keys := context.selections.load(key, catalog)):
            rest = [part for part in parts if not implies(held, [by_role(part)])]
            spares_work = not all(is_plain_test(part) for part in parts if part not in rest)
            most = max(scan.rows if spares_work else scan.rows // _SPARSE, min(scan.rows, _FEW))
            if keys.count <= most and (not best or keys.count < best[0].members.count):
                best = Listed(scan, selection, keys), rest
    return relink([catalog, scan, best[0], *filters_for(*best), *steps[len(filters) :]]) if best else root
