"""A server's secret. One that starts again on the same store and port takes it over, so that open pages go on."""

import hashlib
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

_KEPT_SECONDS = 12 * 3600


def new_token() -> str:
    return secrets.token_urlsafe(24)


@contextmanager
def lasting_token(folder: Path, port: int) -> Iterator[str]:
    """Where it cannot be kept, a page needs the new address after a restart."""
    name = hashlib.sha256(os.fsencode(f"{folder.resolve()}:{port}")).hexdigest()[:32]
    file, token = Path(click.get_app_dir("targets"), "explorer", name), new_token()
    with suppress(OSError):
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        for old in [each for each in file.parent.iterdir() if time.time() - each.stat().st_mtime > _KEPT_SECONDS]:
            old.unlink()
        file.touch(0o600)
        if len(kept := file.read_text()) == len(token):
            token = kept
        file.write_text(token)
    try:
        yield token
    finally:
        with suppress(OSError):
            os.utime(file)
