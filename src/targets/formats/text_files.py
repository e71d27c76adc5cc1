"""A text file in UTF-8, by lines for its header and by blocks of whole rows for its data."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from targets.errors import TargetsError
from targets.formats.compression import open_bytes

_CHUNK_BYTES = 1 << 20
_BLOCK_BYTES = 4 << 20
_COLUMN_BYTES = 64 << 10  # Each column of each block costs some calls, so wide tables get larger blocks.
_SAMPLE_BYTES = 1 << 20
_MOST_ROW_BYTES = 32 << 20
# The likeliest first. charset-normalizer's own ranking takes a short UTF-8 file with a degree sign for Windows-1252.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_NOT_ASCII = bytes(range(128, 256))


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def last_line_end(data: bytes) -> int:
    return data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1


def byte_length(lines: list[str]) -> int:
    return sum(len(line.encode()) for line in lines)


class TextFile:
    """Offsets count the bytes of the text in UTF-8, without any byte-order mark."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.encoding: str | None = None  # while all that was read is ASCII
        self.notes: tuple[str, ...] = ()

    def lines(self) -> Iterator[str]:
        """With their ends."""
        for block in self.blocks(size=1):
            yield from (line.decode() for line in block.data.splitlines(keepends=True))

    def head(self, is_header: Callable[[str], bool], more: int) -> tuple[list[str], list[str]]:
        """The leading lines that are blank or of the header, however many, and up to `more` lines after them."""
        lines, header = self.lines(), list[str]()
        for line in lines:
            if line.strip() and not is_header(line):
                sample, size = [line], 0
                while len(sample) < more and size < _SAMPLE_BYTES and (line := next(lines, "")):
                    sample.append(line)
                    size += len(line)
                return header, sample
            header.append(line)
        return header, []

    def blocks(
        self,
        start: int = 0,
        stop: int | None = None,
        row_end: Callable[[bytes], int] = last_line_end,
        columns: int = 0,
        size: int | None = None,
    ) -> Iterator["Block"]:
        """`row_end` gives the length of the whole rows in some data."""
        size = size or max(_BLOCK_BYTES, min(columns * _COLUMN_BYTES, _MOST_ROW_BYTES))
        pieces, read = list[bytes](), 0
        for chunk in self._chunks():
            pieces.append(chunk[max(start - read, 0) : None if stop is None else stop - read])
            read += len(chunk)
            if stop is not None and read >= stop:
                break
            if read - start >= size:
                cut = pieces[-1].rfind(b"\n") + 1 or len(pieces[-1])  # mostly a row's end, which spares a copy below
                data, rest = b"".join([*pieces[:-1], memoryview(pieces[-1])[:cut]]), pieces[-1][cut:]
                if end := row_end(data):
                    yield Block(self, start, data[:end])
                elif len(data) > _MOST_ROW_BYTES:
                    raise TargetsError(
                        f"line {self.line_at(start)} starts a row of over {_MOST_ROW_BYTES >> 20} MB; "
                        "look for a quote that is not closed"
                    )
                pieces, start = [data[end:], rest], start + end
        if data := b"".join(pieces):
            yield Block(self, start, data)

    def line_at(self, offset: int) -> int:
        blocks = self.blocks(stop=offset) if offset else ()
        return 1 + sum(_line_ends(block.data) for block in blocks)

    def _chunks(self) -> Iterator[bytes]:
        offset, decoder = 0, None
        with open_bytes(self.path) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                if not self.encoding and not chunk.isascii():
                    self._find_encoding(chunk)
                if self.encoding:
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                    chunk = self._recoded(decoder, chunk, offset, final=False)
                yield chunk
                offset += len(chunk)
            if decoder:
                self._recoded(decoder, b"", offset, final=True)

    def _recoded(self, decoder: codecs.IncrementalDecoder, chunk: bytes, offset: int, final: bool) -> bytes:
        try:
            text = decoder.decode(chunk, final)
        except UnicodeDecodeError as error:
            line = self.line_at(offset) + error.object.count(b"\n", 0, error.start)
            raise TargetsError(
                f"line {line} is not {error.encoding.upper()} text, as the lines above it are; "
                "save the file in UTF-8, or fetch it again if it was cut short"
            ) from None
        return (text if offset else text.removeprefix("\ufeff")).encode()

    def _find_encoding(self, chunk: bytes) -> None:
        from charset_normalizer import from_bytes

        sample = chunk.rstrip(_NOT_ASCII) if len(chunk) == _CHUNK_BYTES else chunk  # It may end within a character.
        matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
        match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
        if match is None:
            raise not_a_table()
        self.encoding = match.encoding
        if self.encoding == "cp1252":
            example = next((word for word in re.split(r"[\x00-\x20,;|]", str(match)) if not word.isascii()), "")
            self.notes = (
                f"the text is not UTF-8, and is read as Windows-1252; if {example[:40]!r} looks wrong, "
                "save the file in UTF-8",
            )


def not_a_table() -> TargetsError:
    return TargetsError(
        "this is neither a known binary format nor text in a known encoding; if it is a table, save it as CSV in UTF-8"
    )


@dataclass(frozen=True)
class Block:
    file: TextFile
    offset: int
    data: bytes

    @property
    def is_open_ended(self) -> bool:
        """Whether the file ends here without a line end, as one that was cut short would."""
        return not self.data.endswith((b"\n", b"\r"))

    def line(self, position: int) -> str:
        """The words for a message. Lines are counted only then, since that takes a pass over the file."""
        return f"line {self.file.line_at(self.offset) + _line_ends(self.data[:position])}"

    def line_with(self, text: str, row: int = 0, whole_line: bool = False) -> str:
        """Arrow counts rows, not lines, so a faulty line is found again by its text, from its row's number on."""
        first = re.escape(text.encode().splitlines()[0]).replace(b'"', b'"+')
        start = sum(map(len, self.data.splitlines(keepends=True)[:row]))
        found = re.compile(rb"(?<![^\r\n])%b(?![^\r\n])" % first if whole_line else first).search(self.data, start)
        return self.line(found.start()) if found else f"a line from {self.line(start)} on"

    def cut_short(self) -> TargetsError:
        return TargetsError(
            f"{self.line(len(self.data))} is shorter than those above and has no line end, so the file seems "
            "truncated; fetch it again or, if the row is whole, end the line"
        )


def _line_ends(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
