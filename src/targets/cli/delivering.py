"""Where a command's result goes: to a file, a name, a viewer, the terminal or a pipe."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from targets.cli.naming import require_free
from targets.cli.terminal import note, say, table

if TYPE_CHECKING:
    from targets import Catalog, Store, Target

_ROWS_SHOWN, _MOST_MENTIONED = 30, 10


def deliver(
    store: "Store",
    result: "Catalog",
    output: Path | str | None,
    overwrite: bool,
    save_as: str | None,
    send: Callable[[], list[str]] | None = None,
    format: str | None = None,
    is_shown: bool = True,
    table_name: str | None = None,
) -> None:
    from targets import formats
    from targets.api.writing import Destination

    if output:
        Destination(output, format, overwrite, table_name).check()
    require_free(store, save_as, result, overwrite)
    if send:  # first, so that no work is spent on a result that is refused
        note(f"sent Target {result.id[:12]} to {', '.join(send())}")
        if not output and save_as is None:
            mention_caveats(result)
            return
    report = result.process()
    if save_as is not None:
        store[save_as] = result
    if output:
        result.write(output, format, overwrite, table=table_name)
    elif is_shown and sys.stdout.isatty() and not send:
        say(preview(result, _ROWS_SHOWN))
        if report.rows > _ROWS_SHOWN:
            note(f"the first {_ROWS_SHOWN} rows are shown; use -o FILE or a pipe for all")
    elif is_shown and not send:
        batches = result.to_batches()
        formats.write_csv(sys.stdout.buffer, batches.schema, batches)
        sys.stdout.buffer.flush()
    note(f"Target {result.id[:12]}: {report}")
    mention_caveats(result)


def mention_caveats(target: "Target[Any]") -> None:
    from targets.api.tracing import mentions

    for line in mentions(target, _MOST_MENTIONED):
        note(f"caveat: {line}")


def preview(catalog: "Catalog", rows: int) -> str:
    from targets.api.handles import Groups

    is_small = isinstance(catalog, Groups)
    first = catalog.to_arrow()[:rows] if is_small else catalog.pull(limit=rows, save=False).to_arrow()
    units = [(field.metadata or {}).get(b"unit", b"").decode() for field in first.schema]
    cells = ([_cell(value, str(column.type)) for value in column.to_pylist()] for column in first.columns)
    return table([first.column_names, *[units] * any(units), *zip(*cells, strict=True)])


def _cell(value: Any, type_name: str) -> str:
    if isinstance(value, list):
        return "[" + " ".join(_cell(each, type_name) for each in value[:5]) + " ...]"[0 if len(value) > 5 else -1 :]
    if isinstance(value, float):
        return f"{value:.{10 if 'double' in type_name else 7}g}"
    return "--" if value is None else str(value)
