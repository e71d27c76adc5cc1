"""What lies at an http(s) URL: a TAP service, or a HATS or Parquet folder."""

from targets.errors import TargetsError
from targets.outside.folders import FolderBackend, is_folder
from targets.outside.protocol import Address, Backend, Outline


def backend(address: Address) -> Backend:
    """Asks no server, since what was frozen must open offline."""
    return _service(address) if address.table else _FolderIfAny(address)


class _FolderIfAny(FolderBackend):
    def outline(self) -> Outline:
        try:
            return super().outline()
        except TargetsError:
            if is_folder(self.address.url, self.address.credentials):
                raise
        return _service(self.address).outline()  # its error lists the tables


def _service(address: Address) -> Backend:
    from targets.outside.tap import TapBackend

    return TapBackend(address)
