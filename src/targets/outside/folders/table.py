"""The files of a table, with what is remembered of them from one request to the next."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from targets.errors import TargetsError
from targets.formats.hats_reader import COMMON_SCHEMA, missing_partition
from targets.formats.parts import blaming
from targets.outside.folders.files import File
from targets.outside.folders.layouts import Layouts
from targets.outside.folders.listing import Listing, current_listing, summarised_rows
from targets.outside.folders.places import Place, Stamp, Stop, check
from targets.threads import ordered_map

Item = TypeVar("Item")
Result = TypeVar("Result")

FAR_THREADS = 8
FEW_PARTITIONS = 32  # of a server's, whose footers are read to learn the types, or instead of a summary
_FOOTER_BYTES = 32 << 20  # as stored; in memory they take several times that


class Table:
    def __init__(self, place: Place) -> None:
        self.place = place
        self._listing: Listing | None = None
        self._lock = threading.Lock()
        self._files: OrderedDict[str, File] = OrderedDict()
        self._footer_bytes = 0
        self._rows: dict[str, tuple[Stamp, int]] = {}  # These outlast the footers.
        self.layouts = Layouts(None, None)

    def listing(self, stop: Stop, *, describe: bool = False) -> Listing:
        """`describe` looks at the common schema again even if the catalog's own files say the same."""
        with blaming(self.place.label("")):
            listing = current_listing(self.place, self._listing, stop)
            if describe or listing is not self._listing:
                hats = listing.hats
                common = self.place.content(hats.within + COMMON_SCHEMA, stop) if hats else None
                if (hats, common) != self.layouts.source:
                    self.layouts = Layouts(hats, common)
        self._listing = listing
        return listing

    def each(self, step: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """For steps that mostly wait, if the files are far."""
        return ordered_map(step, items, threads=1 if self.place.is_near else FAR_THREADS)

    def _stamps(self, listing: Listing, partition: str, stop: Stop) -> list[tuple[str, Stamp]]:
        check(stop)
        if not partition.endswith("/") and (stamp := self.place.stamp(partition, stop)):
            return [(partition, stamp)]
        folder = f"{partition.rstrip('/')}/"
        children = self.place.children(folder, stop) if listing.hats else None
        names = sorted(folder + name for name in children or () if name[0] not in "._")
        stamps = [(name, stamp) for name in names if (stamp := self.place.stamp(name, stop))]
        if not names or len(stamps) < len(names):
            raise missing_partition(partition)
        return stamps

    def _file(self, name: str, stamp: Stamp, stop: Stop) -> File:
        file = self._files.get(name)
        if not (file and file.stamp.vouches_for(stamp) and file.layouts is self.layouts):
            try:
                with blaming(name or "the file"):
                    file = File(self.place, name, stamp, self.layouts, stop)
            except TargetsError as error:
                if not name and "magic bytes" in str(error):
                    raise TargetsError("this is no whole Parquet file; ingest a file of another format") from None
                raise
        with self._lock:
            if last := self._files.pop(name, None):
                self._footer_bytes -= last.footer.serialized_size
            while self._files and self._footer_bytes > _FOOTER_BYTES:
                self._footer_bytes -= self._files.popitem(last=False)[1].footer.serialized_size
            self._files[name], self._rows[name] = file, (file.stamp, file.rows)
            self._footer_bytes += file.footer.serialized_size
        return file

    def files(self, listing: Listing, partition: str, stop: Stop) -> list[File]:
        """As they are now."""
        with blaming(self.place.label("")):
            files = [self._file(name, stamp, stop) for name, stamp in self._stamps(listing, partition, stop)]
        listing.rows[partition] = sum(file.rows for file in files)
        return files

    def count(self, listing: Listing, partitions: list[str], stop: Stop) -> None:
        """Brings `listing.rows` up to date for these."""

        def rows(name: str, stamp: Stamp) -> int:
            last = self._rows.get(name)
            return last[1] if last and last[0].vouches_for(stamp) else self._file(name, stamp, stop).rows

        def step(partition: str) -> None:
            listing.rows[partition] = sum(rows(*each) for each in self._stamps(listing, partition, stop))

        with blaming(self.place.label("")):
            list(self.each(step, partitions))

    def count_skipped(self, listing: Listing, partitions: list[str], stop: Stop) -> None:
        """For those that a request does not read. A server is not asked again while its catalog says the same."""
        unknown = [name for name in partitions if name not in listing.rows]
        if listing.hats and len(unknown) > FEW_PARTITIONS:
            with blaming(self.place.label("")):
                summary = summarised_rows(self.place, f"{listing.hats.within}dataset/", stop)
            if sum(summary.values()) == listing.hats.rows and set(summary) == set(listing.names):
                listing.rows.update(summary | listing.rows)
        self.count(listing, [name for name in unknown if name not in listing.rows], stop)

    def check_rows(self, listing: Listing) -> None:
        if listing.hats:
            with blaming(self.place.label("")):
                listing.hats.check_rows(sum(listing.rows[name] for name in listing.names))
