"""The command that draws a picture."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from targets.cli.delivering import mention_caveats
from targets.cli.naming import require_free
from targets.cli.options import (
    names_file,
    open_store,
    parameters,
    save_as_option,
    set_option,
    split_list,
    where_option,
)
from targets.cli.terminal import note
from targets.errors import TargetsError

if TYPE_CHECKING:
    from targets import View
    from targets.api.viewing import Viewable

_PAIR = {"type": (float, float), "metavar": "LOW HIGH"}
_AXES = ("width", "height", "x_range", "y_range", "x_log", "y_log", "x_reversed", "y_reversed")
# For each kind of picture: its options, and what Python calls them
_KINDS = {
    "density": {name: name for name in _AXES},
    "scatter": {name: name for name in _AXES},
    "histogram": {"bins": "bins", "x_range": "range", "x_log": "log", "x_reversed": "reversed"},
    "skymap": {name: name for name in ("order", "frame", "center", "radius_deg")},
}


@click.command()
@click.argument("name")
@click.argument("x", required=False)
@click.argument("y", required=False)
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    required=True,
    help="A .png, .pdf, .svg or .fits file, or a table.",
)
@where_option
@set_option
@click.option(
    "--reduce", "-r", multiple=True, metavar="REDUCTION", help="Such as mean(mag) or count_by(class). Repeatable."
)
@click.option("--scatter", is_flag=True, help="Draw points.")
@click.option("--width", type=int, help="In pixels.")
@click.option("--height", type=int, help="In pixels.")
@click.option("--bins", type=int, help="Of a histogram.")
@click.option("--x-range", **_PAIR)  # type: ignore[arg-type]
@click.option("--y-range", **_PAIR)  # type: ignore[arg-type]
@click.option("--x-log", is_flag=True, default=None)
@click.option("--y-log", is_flag=True, default=None)
@click.option("--x-reversed/--x-forward", default=None, help="By default, longitudes grow leftward.")
@click.option("--y-reversed/--y-forward", default=None, help="By default, magnitudes are bright at the top.")
@click.option("--order", type=int, help="Of a sky map's HEALPix cells.")
@click.option("--frame", type=click.Choice(["icrs", "galactic"], case_sensitive=False), help="Of a sky map.")
@click.option("--center", type=(float, float), metavar="LON LAT", help="Of a zoomed sky map, in degrees.")
@click.option("--radius-deg", type=float, help="Of a zoomed sky map.")
@click.option("--shade", type=click.Choice(["eq_hist", "log", "linear"]), help="How values become colours.")
@click.option("--cmap", metavar="NAME", help="A Matplotlib colour map.")
@click.option("--limits", help="Of the colour bar.", **_PAIR)  # type: ignore[arg-type]
@click.option("--spread", type=float, metavar="DOTS", help="The radius of lone points.")
@click.option("--title")
@click.option("--progressive", is_flag=True, help="Write the file again as the picture sharpens.")
@save_as_option
@click.option("--overwrite", is_flag=True, help="Replace a FITS file or table, or move the name.")
def plot(name: str, x: str | None, y: str | None, output: Path, **options: Any) -> None:
    """Draw a map of Y against X, a histogram of X, or with neither a map of the sky.

    NAME is a catalog, a saved view, or a file. A file is ingested under its own name, and drawn while it is read
    unless the picture needs a calculator.
    """
    from targets import View, formats
    from targets.api.writing import caveat_lines
    from targets.views.saving import saver
    from targets.views.watching import UnwatchableError

    title, progressive, save_as, overwrite = map(options.pop, ("title", "progressive", "save_as", "overwrite"))
    style = {key: options.pop(key) for key in ("shade", "cmap", "limits", "spread")}
    if is_table := formats.format_of(output) not in (None, "fits"):  # FITS holds the picture, as an image.
        formats.check_destination(output, overwrite=overwrite)
    else:
        save = saver(output, title, overwrite, style)
    is_file, stem = names_file(name), Path(name).name.partition(".")[0]
    store = open_store(create=is_file)
    with ExitStack() as stack:
        if is_file:
            ingest = stack.enter_context(store.start_ingest(name, None if stem in store else stem))
            try:
                view = _view(ingest, x, y, dict(options))
            except UnwatchableError:
                note("this picture needs a calculator, so it waits for the ingest")
                view = _view(ingest.result(), x, y, options)
        elif isinstance(view := store[name], View):
            if x or any(options.values()):
                raise TargetsError(f"{name!r} is a view, and is drawn as it was saved; plot its catalog to change it")
        else:
            view = _view(view, x, y, options)
        require_free(store, save_as, view, overwrite)
        for frame in view.frames() if (progressive or is_file) and not is_table else ():
            if not frame.exact:
                save(frame)
                note(str(frame))
        if is_table:
            view.write(output, overwrite=overwrite)
        else:
            save(view._frame, caveat_lines(view))
    if save_as is not None:
        store[save_as] = view
    if is_file:
        catalog = ingest.result()
        called = repr(stem) if store[stem] == catalog else f"{catalog.id[:12]}, since {stem!r} is another catalog"
        note(f"ingested {name} as {called}")
    note(f"wrote {output}, Target {view.id[:12]}: {view._frame}")
    mention_caveats(view)


def _view(sources: "Viewable", x: str | None, y: str | None, options: dict[str, Any]) -> "View":
    is_scatter = options.pop("scatter")
    kind = "skymap" if x is None else "histogram" if y is None else "scatter" if is_scatter else "density"
    if is_scatter and kind != "scatter":
        raise TargetsError("--scatter needs X and Y")
    request = {"reduce": split_list(options.pop("reduce")) or "count", "where": options.pop("where")}
    request["parameters"] = parameters(options.pop("settings"))
    for name, value in options.items():
        if value is not None and name not in _KINDS[kind]:
            takes = ", ".join(f"--{each.replace('_', '-')}" for each in _KINDS[kind])
            raise TargetsError(f"a {kind} has no --{name.replace('_', '-')}; it takes {takes}")
        if value is not None:
            request[_KINDS[kind][name]] = value
    view: View = getattr(sources, kind)(*(axis for axis in (x, y) if axis is not None), **request)
    return view
