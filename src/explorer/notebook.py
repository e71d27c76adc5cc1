"""What `Target.explore` does."""

import warnings
from html import escape
from typing import Any, Self, get_args

from pydantic import ValidationError

from explorer.catalogs import AS_GIVEN, Catalogs
from explorer.messages import Choice, Statistic
from explorer.selections import Selection
from explorer.server import Server
from targets import Catalog, Store, TargetsError, TargetsWarning, View


class Exploration:
    """The explorer on one Target. A notebook shows it; elsewhere, open `url`. It runs until it is closed."""

    def __init__(self, store: Store, target: Catalog | View, height: int, port: int | None) -> None:
        if type(height) is not int or height < 1:
            raise TargetsError(f"height is a number of pixels, not {height!r}")
        self._store, self._height, state = store, height, dict[str, Any]()
        view = target if isinstance(target, View) else None
        if view is not None:
            shown = {name: value if _can_travel(value) else AS_GIVEN for name, value in view.parameters.items()}
            target, state = store[view.dependencies[0].id], {"panels": _panels(view), "parameters": shown}
        name = next((each.name for each in store.listing() if each.id == target.id), target.id[:12])
        self._first = Choice(catalog=name)
        self._server = Server(Catalogs(store, view=view), port, embedded=True)
        self.url = self._server.url({"catalog": name, **state})

    @property
    def selection(self) -> Catalog:
        """The sources that are selected on the page now, with the columns and parameters that are set there."""
        return Selection(self._server.desk.catalogs, self._server.desk.latest or self._first).pull(save=True)

    def close(self) -> None:
        """Stop the server. The selection stays."""
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Exploration of {self._first.catalog}, on port {self._server.port}; open its url>"

    def _repr_html_(self) -> str:
        return (
            f'<iframe src="{escape(self.url)}" title="Targets explorer" width="100%" height="{self._height}" '
            'allow="clipboard-write" style="border: 0; border-radius: 8px"></iframe>'
        )


def _can_travel(value: object) -> bool:
    """Whether it comes back from a page as it went. A browser rounds long integers."""
    try:
        Choice.model_validate({"catalog": "", "parameters": {"": value}})
    except ValidationError:
        return False
    return isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**53)


def _panels(view: View) -> list[dict[str, Any]]:
    panel: dict[str, Any] = {"kind": ("sky", "histogram", "density")[len(view.axes)]}
    for letter, axis in zip("xy", view.axes, strict=False):
        panel |= {letter: axis.name, f"{letter}Range": axis.range, f"{letter}Log": axis.log}
    if sky := view.sky:
        panel["galactic"] = sky.frame == "galactic"
        if sky.center and sky.radius_deg and sky.radius_deg < 90:
            panel["view"] = [*sky.center, 4 * sky.radius_deg]  # across a box twice as wide as high
    others = [each for each in view.reductions if each.of or each.function != "count"]
    drawable = [each for each in others if each.function in get_args(Statistic) and len(view.axes) != 1]
    if drawable:
        panel |= {"colour": drawable[0].of, "statistic": drawable[0].function}
    elif others:
        message = f"the explorer shows counts in place of {others[0].name}; view.show() draws that"
        warnings.warn(message, TargetsWarning, stacklevel=4)
    return [panel]
