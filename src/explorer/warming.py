"""Loading the code that first pictures need, while the browser starts."""

import threading
from contextlib import suppress

import targets
from explorer.catalogs import Catalogs, size_of

_MOST_SECONDS = 3.0


def warm_up(catalogs: Catalogs, name: str | None) -> None:
    """Waits a little, and leaves the rest to go on. What fails here fails again on the page, where it is shown."""
    thread = threading.Thread(target=_draw_a_little, args=[catalogs, name], name="explorer-warming", daemon=True)
    thread.start()
    thread.join(_MOST_SECONDS)


def _draw_a_little(catalogs: Catalogs, name: str | None) -> None:
    with suppress(targets.TargetsError, IndexError), targets.quietly():
        catalog = catalogs.find(name or catalogs.listing()["names"][0])
        # Of a selection or an outside table, even a first frame may be much work
        if size_of(catalog) and isinstance(catalog, targets.Catalog) and not catalog.dependencies:
            for view in (
                catalog.skymap(0, save=False),
                catalog.skymap(4, center=(0, 0), radius_deg=30, save=False),
                catalog.density("ra - dec", "dec", 8, 8, where="cone(0, 0, 90) AND dec BETWEEN 0 AND 80", save=False),
            ):
                with view.frames(0.005) as frames:
                    next(frames).evened()
