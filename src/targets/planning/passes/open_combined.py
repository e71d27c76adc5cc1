"""Plan the sides of a match or a concatenation, with those criteria that can run there.

Before: filter mag < 10 AND tm_K < 9 <- match of (gaia, filter Q = 'A' <- twomass)
After:  filter tm_K < 9 <- match of (filter mag < 10 <- gaia, filter Q = 'A' <- twomass)

Nothing moves to the right side, where it would change who is nearest. Nor do the left's rivals change: a mutual or
outer match looks back at the left as it was. Users' calculators stay above, where they see only the survivors.
"""

from dataclasses import replace

from targets.expressions.crossing import LEFT, RIGHT, lowered
from targets.expressions.tree import Expr, conjunction
from targets.model.catalogs import Filter, Select
from targets.model.combined import Concatenated, Matched
from targets.model.graph import Catalog, ancestry, relink
from targets.planning.passes.context import Context
from targets.planning.passes.split_criteria import leading_filters, parts_of, runs_users_code
from targets.planning.transient import Matching, Stacking


def open_combined(root: Select, context: Context) -> Select:
    bottom, *steps = ancestry(root)
    if not isinstance(bottom, Matched | Concatenated):
        return root
    filters = leading_filters(steps)
    parts, unordered = parts_of(filters), replace(context, keep_order=False)
    movable = [part for part in parts if not runs_users_code(part)]

    def planned(side: Catalog, criteria: list[Expr | None], key: tuple[Expr, ...] = ()) -> Select:
        known = [each for each in criteria if each is not None]
        sources = Filter(side, conjunction(known)) if known else side
        return context.plan(Select(sources, tuple(("key", each) for each in key)), unordered)

    opened: Catalog
    if isinstance(bottom, Concatenated):
        ways = [[lowered(part, member=place) for part in movable] for place in range(len(bottom.members))]
        opened = Stacking(bottom, tuple(map(planned, bottom.members, ways)))
    else:
        ways = [[lowered(part, side=LEFT, member=0) for part in movable]]
        left_key, right_key = bottom.expressions[:1], bottom.expressions[1:]
        unmatched = rivals = None
        if bottom.how == "outer":
            ways.append([lowered(part, side=RIGHT, member=1, absent=LEFT) for part in movable])
            unmatched = planned(bottom.right, ways[1], right_key)
        if bottom.how == "outer" or bottom.find == "mutual":
            rivals = planned(bottom.left, [], left_key)
        left, right = planned(bottom.left, ways[0], left_key), planned(bottom.right, [], right_key)
        opened = Matching(bottom, left, right, rivals, unmatched)
    done = [part for part, *below in zip(movable, *ways, strict=True) if all(each is not None for each in below)]
    return relink([opened, *(Filter(opened, part) for part in parts if part not in done), *steps[len(filters) :]])
