"""The command that cross-matches two catalogs."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from targets.cli.delivering import deliver, mention_caveats
from targets.cli.options import (
    find_catalog,
    json_option,
    open_store,
    parameters,
    save_as_option,
    set_option,
    split_list,
)
from targets.cli.terminal import note, say, say_json
from targets.errors import TargetsError

if TYPE_CHECKING:
    from targets import Catalog


@click.command()
@click.argument("left")
@click.argument("right")
@click.option("--radius-arcsec", "--radius", "-r", type=float, default=1.0, show_default=True)
@click.option("--how", type=click.Choice(["inner", "left", "anti", "outer"]), default="inner", show_default=True)
@click.option("--find", type=click.Choice(["nearest", "all", "mutual"]), default="nearest", show_default=True)
@click.option("--prefix", help="For the right catalog's attributes; by default its name and _.")
@click.option("--propagate", is_flag=True, help="Move sources by their proper motions to the other side's epoch.")
@click.option("--include-self", is_flag=True, help="Let a source match itself.")
@click.option("--where", "-w", metavar="CRITERION", help="Only the left sources that pass it.")
@click.option("--right-where", metavar="CRITERION", help="Only the right sources that pass it.")
@click.option("--attributes", "-a", multiple=True, metavar="A,B", help="Of the result; by default all.")
@set_option
@click.option("--output", "-o", type=click.Path(path_type=Path), help="Write the result to this file.")
@click.option("--plot", type=click.Path(path_type=Path), help="A .png, .pdf or .svg file for the separations.")
@save_as_option
@click.option("--overwrite", is_flag=True, help="Replace the file, or move the name, if it exists.")
@json_option
def crossmatch(left: str, right: str, how: str, find: str, plot: Path | None, **options: Any) -> None:
    """Match two catalogs by position, and count the left sources that have a partner, none, or several."""
    store, given = open_store(), parameters(options["settings"])
    ours = _pull(find_catalog(store, left), None, options["where"], given)
    theirs = _pull(find_catalog(store, right), None, options["right_where"], given)
    rule = {name: options[name] for name in ("radius_arcsec", "prefix", "propagate", "include_self")}
    result = _pull(ours.crossmatch(theirs, how=how, find=find, **rule), split_list(options["attributes"]), None, given)
    if given:
        result.with_parameters(**given)  # refuses one that nothing takes
    if plot:
        from targets.views.saving import saver

        draw = saver(plot, f"{left} against {right}", options["overwrite"], {})
    if options["output"] or options["save_as"] is not None:
        deliver(store, result, options["output"], options["overwrite"], options["save_as"], is_shown=False)
    else:
        mention_caveats(result)
    each = ours.crossmatch(theirs, how="left", find="mutual" if find == "mutual" else "nearest", **rule)
    reductions = {
        "sources": "count(*)",
        "matched": "count(separation)",
        "multiple": "count(CASE WHEN n_matches > 1 THEN 1 END)",
    }
    (found,) = each.aggregate(reductions | {"median": "median(separation)"}).to_arrow().to_pylist()
    counts = {
        "matched": found["matched"],
        "unmatched": found["sources"] - found["matched"],
        "multiply_matched": found["multiple"],
    }
    if options["as_json"]:
        say_json({"id": result.id, **counts, "median_separation_arcsec": found["median"]})
    else:
        say("\n".join(f"{name.replace('_', ' '):<18}{count:>13,}" for name, count in counts.items()))
        if found["median"] is not None:
            say(f"{'median separation':<18}{found['median']:>13.3g} arcsec")
    if plot:
        pairs = ours.crossmatch(theirs, find=find, **rule)
        draw(pairs.histogram("separation", range=(0, rule["radius_arcsec"] or 1))._frame)
        note(f"wrote {plot}")


def _pull(catalog: "Catalog", attributes: list[str] | None, where: str | None, given: dict[str, Any]) -> "Catalog":
    """Under those of the parameters that it takes. The others are for the other side, or for the result."""
    if held := {name: value for name, value in given.items() if name in catalog.parameters}:
        catalog = catalog.with_parameters(**held)
    taken: set[str] = set()
    for text in filter(None, [where, *(attributes or ())]) if given else ():
        with suppress(TargetsError):  # the pull reports it
            taken.update(catalog.describe(re.sub(r"(?i)\s+AS\s+\S+$", "", text), given).parameters)
    return catalog.pull(attributes, where, {name: value for name, value in given.items() if name in taken})
