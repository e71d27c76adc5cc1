"""A VOTable's XML without its rows, which are only located. Nothing outside the file is ever opened."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BufferedIOBase
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from targets.errors import TargetsError

CHUNK_BYTES = 1 << 20
_LONGEST_TAG = 1 << 10
_ROWS_START = re.compile(rb"<(?:[\w.-]+:)?(?:STREAM|TABLEDATA)(?:\s[^<>]*)?>")
_TABLEDATA_END = re.compile(rb"<(?:!--|!\[CDATA\[|/(?:[\w.-]+:)?TABLEDATA\b)")
_STREAM_END = re.compile(rb"<(?:!--|!\[CDATA\[|/)")
_CLOSERS = {b"<!--": re.compile(rb"-->"), b"<![CDATA[": re.compile(rb"\]\]>")}
_TRUNCATED = "the file is truncated; fetch or write it again"


@dataclass(frozen=True)
class Span:
    """The content of a STREAM or TABLEDATA element, in bytes of the file."""

    start: int
    stop: int
    has_markup: bool

    def chunks(self, stream: BufferedIOBase) -> Iterator[bytes]:
        stream.seek(self.start)
        for start in range(self.start, self.stop, CHUNK_BYTES):
            size = min(CHUNK_BYTES, self.stop - start)
            if len(chunk := stream.read(size)) < size:
                raise TargetsError(_TRUNCATED)
            yield chunk


@dataclass
class Document:
    root: Element = field(default_factory=lambda: Element(""))  # Its tags have no namespace.
    spans: dict[Element, Span] = field(default_factory=dict)
    encoding: str = "utf-8"
    prefixes: set[str] = field(default_factory=set)
    by_astropy: bool = False

    def opening(self) -> bytes:
        """Makes a document of a span, which `</rows>` ends."""
        prefixes = "".join(f' {name}="{name}"' for name in self.prefixes)
        return f'<?xml version="1.0" encoding="{self.encoding}"?><rows{prefixes}>'.encode(self.encoding)


class _Cursor:
    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream, self._buffer, self._at, self.position = stream, b"", 0, 0
        self.found: bytes | None = None

    def until(self, pattern: re.Pattern[bytes], first: bytes = b"<") -> Iterator[bytes]:
        """What lies before the next match, which is then in `found`, or before the end. A match starts with `first`."""
        while True:
            # `find` passes over base64 many times as fast as a pattern does.
            start = self._buffer.find(first, self._at)
            match = pattern.search(self._buffer, start) if start >= 0 else None
            more = b"" if match else self._stream.read(CHUNK_BYTES)
            if not more:
                self.found = match[0] if match else None
                yield self.take((match.start() if match else len(self._buffer)) - self._at)
                return
            yield self.take(max(len(self._buffer) - _LONGEST_TAG - self._at, 0))
            self._buffer, self._at = self._buffer[self._at :] + more, 0

    def take(self, size: int) -> bytes:
        self._at, self.position = self._at + size, self.position + size
        return self._buffer[self._at - size : self._at]


def read_document(stream: BufferedIOBase) -> Document:
    document, builder, cursor = Document(), TreeBuilder(), _Cursor(stream)
    opened: list[Element] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        document.prefixes.update(key for key in attributes if key.startswith("xmlns:") and key != "xmlns:xml")
        opened.append(builder.start(name.rpartition(":")[2], attributes))

    def end(_: str) -> None:
        builder.end(opened.pop().tag)

    def declaration(version: str, encoding: str | None, standalone: int) -> None:
        document.encoding = encoding or document.encoding

    def comment(text: str) -> None:
        document.by_astropy |= "Produced with astropy" in text

    def entity(*_: object) -> None:
        raise TargetsError("the VOTable declares XML entities, which are not read; write out their text")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, builder.data
    parser.XmlDeclHandler, parser.CommentHandler, parser.EntityDeclHandler = declaration, comment, entity
    if hasattr(parser, "SetReparseDeferralEnabled"):  # Each tag must be seen as soon as it is fed.
        parser.SetReparseDeferralEnabled(False)
    try:
        # Services put blank lines before the declaration, which XML forbids.
        for _ in cursor.until(re.compile(b"<")):
            pass
        while cursor.found:
            for piece in cursor.until(_ROWS_START):
                parser.Parse(piece)
            parser.Parse(cursor.take(len(cursor.found or b"")))
            if cursor.found and opened and opened[-1].tag in ("STREAM", "TABLEDATA"):
                document.spans[opened[-1]] = _skip_rows(cursor, opened[-1].tag)
        parser.Parse(b"", True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        # The parser has not seen the rows, so its line numbers hold only before them.
        cause = str(error).partition(": line")[0] if document.spans else error
        raise TargetsError(f"the XML is damaged or truncated ({cause}); fetch or write the file again") from None
    document.root = builder.close()
    return document


def _skip_rows(cursor: _Cursor, tag: str) -> Span:
    start, has_markup = cursor.position, False
    while True:
        for piece in cursor.until(_STREAM_END if tag == "STREAM" else _TABLEDATA_END):
            has_markup = has_markup or b"&" in piece
        if cursor.found is None:
            raise TargetsError(_TRUNCATED)
        if not (closer := _CLOSERS.get(cursor.found)):
            return Span(start, cursor.position, has_markup)
        has_markup = True
        cursor.take(len(cursor.found))
        for _ in cursor.until(closer, b"-" if cursor.found == b"<!--" else b"]"):
            pass
