"""Files identified by their content: data files, fitted models and large captured values."""

import hashlib
import io
import os
import uuid
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from targets.errors import DamagedStoreError, TargetsError
from targets.storage.files import sync


@dataclass(frozen=True)
class BlobFolder:
    """A key is the SHA-256 of the content plus the file's suffixes, by which libraries often pick a format."""

    folder: Path

    def put_bytes(self, data: bytes, suffix: str = "") -> str:
        return self._put(io.BytesIO(data), suffix)

    def put_file(self, path: Path) -> str:
        try:
            source = path.open("rb")
        except OSError as error:
            raise TargetsError(f"cannot read the file {path}: {error.strerror}") from None
        with source:
            return self._put(source, "".join(path.suffixes[-2:]))

    def path(self, key: str) -> Path:
        """The stored file, checked against its key."""
        path = self.folder / key
        if not _holds(path, key[:64]):
            raise DamagedStoreError(f"{path} is missing or damaged; pass the same file or object again to restore it")
        return path

    def _put(self, source: BinaryIO, suffix: str) -> str:
        try:
            return self._copy(source, suffix)
        except OSError as error:
            raise TargetsError(f"cannot write to {self.folder}: {error.strerror}") from error

    def _copy(self, source: BinaryIO, suffix: str) -> str:
        digest = hashlib.sha256()
        self.folder.mkdir(exist_ok=True)
        draft = self.folder / f".{uuid.uuid4().hex}"
        try:
            with open(draft, "xb", opener=partial(os.open, mode=0o600)) as copy:
                while piece := source.read(1 << 22):
                    digest.update(piece)
                    copy.write(piece)
            path = self.folder / (digest.hexdigest() + suffix)
            if not _holds(path, digest.hexdigest()):
                draft.chmod(0o444 & self.folder.stat().st_mode)
                sync(draft)
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        return path.name


def _holds(path: Path, digest: str) -> bool:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == digest
    except FileNotFoundError:
        return False
