"""Libraries that few users need, which a plain install leaves out."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from targets.errors import TargetsError

# As in pyproject.toml. The cure names these, since `.[extra]` works only in a clone.
EXTRAS = {
    "hdf5": ["h5py>=3.12"],
    "postgresql": ["psycopg[binary]>=3.2"],
    "teams": ["celery[redis]>=5.6", "psycopg[binary]>=3.2"],
}


@contextmanager
def importing_extra(extra: str, purpose: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        command = shlex.join(["pip", "install", *EXTRAS[extra]])
        raise TargetsError(f"{purpose} needs the extra {extra!r}, which is not installed; run: {command}") from error
