"""The ways to ask a store about versions."""

import os
from typing import TYPE_CHECKING, Any

from targets.api import versions
from targets.api.ingesting import check_reason
from targets.api.session import Session
from targets.api.target import Target
from targets.errors import TargetsError

if TYPE_CHECKING:
    from targets.api.differences import Difference
    from targets.api.listing import Listed


class Versioned:
    """A version is given as a name, "name@number", an id, a Target, or an entry of a history.

    Where a Target and a definition have one name, the Target is meant, unless `definition` is set.
    """

    _session: Session

    def name(self, name: str, target: Target[Any], *, reason: str | None = None) -> None:
        """As `store[name] = target`, with a reason. By default that is the reason of the edits that it adds."""
        versions.set_name(self._session, name, target, reason)

    def history(self, name: str, *, definition: bool = False) -> list[versions.Entry]:
        """Every version of a name or a definition, the oldest first."""
        return versions.history(self._session, name, definition)

    def restore(self, name: str, version: int, *, reason: str | None = None, definition: bool = False) -> None:
        """Move a name or a definition back to the version of this number. That is a new version."""
        versions.restore(self._session, name, version, reason, definition)

    def listing(self) -> list["Listed"]:
        """Each name, with its Target's id, last step and state."""
        from targets.api.listing import listing

        return listing(self._session.storage)

    def diff(self, first: Any, second: Any, *, definition: bool = False) -> "Difference":
        """The steps, parameters and code in which two Targets or definitions differ."""
        from targets.api.differences import difference

        things = (versions.thing_for(self._session, each, definition)[1] for each in (first, second))
        return difference(*(getattr(each, "_node", each) for each in things))

    def invalidate(self, version: Any, reason: str, *, definition: bool = False) -> dict[str, list[str]]:
        """Refuse new requests on a catalog or definition, and mark what rests on it. Gives its `dependents`."""
        if not check_reason(reason):
            raise TargetsError("say what is wrong with it: the reason is shown wherever it is used")
        versions.mark(self._session, version, check_reason(reason), definition)
        return self.dependents(version, definition=definition)

    def revalidate(self, version: Any, *, definition: bool = False) -> None:
        """Undo `invalidate`."""
        versions.mark(self._session, version, None, definition)

    def dependents(self, version: Any, *, definition: bool = False) -> dict[str, list[str]]:
        """The id of each saved Target that rests on it, with the names that this has."""
        from targets.api.listing import dependents

        return dependents(self._session.storage, versions.thing_for(self._session, version, definition)[1].id)

    def load_recipe(
        self,
        path: str | os.PathLike[str],
        name: str | None = None,
        *,
        inputs: str | os.PathLike[str] | None = None,
        trust: bool = False,
    ) -> Any:
        """The Target of a file that `export_recipe` wrote. Its code runs only once it is trusted.

        Input files that the store lacks are ingested from the folder `inputs`, which by default is the recipe's.
        """
        from targets.api.reproducing import load

        return load(self._session, path, name, inputs, trust)

    def trust_code(self, target: Target[Any]) -> None:
        """Let the code that came in this Target's recipe run, for all who trust the store."""
        from targets.api.reproducing import release

        release(self._session.storage, versions.thing_for(self._session, target)[1])
