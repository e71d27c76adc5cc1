"""Start from the smallest stored selection that is known to hold all the sources wanted.

Before: filter g - r > 1 AND z < 0.1 <- scan
After:  filter z < 0.1 <- the stored selection g - r > 1 AND z < 0.2 <- scan
"""

from targets.expressions.evaluation import is_plain_test
from targets.model.catalogs import Select
from targets.model.graph import ancestry, relink
from targets.planning.implication import implies
from targets.planning.passes.context import Context
from targets.planning.passes.split_criteria import filters_for, leading_filters, parts_of
from targets.planning.relations import by_role, conditions
from targets.planning.transient import Listed, Scan

_FEW = 1 << 16
_SPARSE = 32  # a plain test on this many rows costs as much as fetching one


def start_from_stored(root: Select, context: Context) -> Select:
    catalog, scan, *steps = ancestry(root)
    filters = leading_filters(steps)
    if not (
        isinstance(scan, Scan)
        and filters
        and not catalog.parts[0].is_passing
        and (stored := context.selections.of(catalog))
    ):
        return root
    parts, best = parts_of(filters), None
    wanted = list(map(by_role, parts))
    for selection, key in stored:
        if implies(wanted, held := conditions(selection)) and (keys := context.selections.load(key, catalog)):
            rest = [part for part in parts if not implies(held, [by_role(part)])]
            spares_work = not all(is_plain_test(part) for part in parts if part not in rest)
            most = max(scan.rows if spares_work else scan.rows // _SPARSE, min(scan.rows, _FEW))
            if keys.count <= most and (not best or keys.count < best[0].members.count):
                best = Listed(scan, selection, keys), rest
    return relink([catalog, scan, best[0], *filters_for(*best), *steps[len(filters) :]]) if best else root
