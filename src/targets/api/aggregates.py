"""An aggregate's rows, and the small ingested catalog that stands for it where requests go on from it."""

from collections.abc import Callable
from functools import lru_cache

import pyarrow as pa

from targets.api import ingesting
from targets.execution.executor import Executor, as_table
from targets.execution.pieces import Report
from targets.model.catalogs import Ingested
from targets.model.views import Aggregate


def aggregated(aggregate: Aggregate, executor: Executor) -> tuple[pa.Table, Report]:
    from targets.views.making import made

    summary, report = made(aggregate, executor)
    columns = [(summary.values[name], expr.type) for name, expr in aggregate.outputs.items()]
    return as_table(aggregate, [[own if type_.is_open else own.cast(type_) for own, type_ in columns]]), report


def materialiser(executor: Executor) -> Callable[[Aggregate], Ingested]:
    @lru_cache(maxsize=64)
    def ingested(aggregate: Aggregate) -> Ingested:
        from targets.ingest.roles import ROLES

        table = aggregated(aggregate, executor)[0]
        options = ingesting.Request(roles=dict.fromkeys(ROLES))  # with positions, its rows would be put in sky order
        return ingesting.ingest(executor.storage, table, None, options, origin=aggregate)

    def materialise(aggregate: Aggregate) -> Ingested:
        if aggregate.is_volatile:
            return ingested.__wrapped__(aggregate)
        if not executor.storage.registry.holds(ingested(aggregate)):  # removed meanwhile
            ingested.cache_clear()
        return ingested(aggregate)

    return materialise
