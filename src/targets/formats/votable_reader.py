"""VOTables: which table, whether it is whole, and how its rows are encoded."""

import io
import re
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError
from xml.parsers.expat import ExpatError

import pyarrow as pa

from targets.errors import TargetsError
from targets.formats.arrays import declarations, with_declarations
from targets.formats.choosing import Listed, choose
from targets.formats.compression import open_bytes
from targets.formats.parts import Part
from targets.formats.scratch import ScratchFile
from targets.formats.votable_document import Document, read_document
from targets.formats.votable_fields import Declarations, VoColumn
from targets.formats.votable_tabledata import tabledata_rows

_Rows = Callable[[io.BufferedIOBase], Iterator[list[pa.Array]]]

_OVERFLOW = (
    "the service stopped at its limit on rows (OVERFLOW), so this may be only a part of the result; "
    "ask again with a higher MAXREC, or for less at a time"
)


def read_votable(path: Path, table: str | int | None) -> list[Part]:
    with open_bytes(path) as stream:
        document = read_document(stream)
    if next(document.root.iter("VOTABLE"), None) is None:
        raise TargetsError("this XML is not a VOTable; if it is a server's error message, fetch the table again")
    tables = list(document.root.iter("TABLE"))
    if not tables:
        _status(document.root, None)
        raise TargetsError("this VOTable holds no table; if it answers a query, nothing matched")
    chosen = _choose(tables, table)
    notes, declared = _status(document.root, chosen), Declarations(document.root)
    columns = declared.columns(chosen)
    schema = pa.schema(field.with_type(each.type) for field, each in zip(declared.fields(chosen), columns, strict=True))
    decode, rows = _decoder(document, chosen, columns), _declared_rows(chosen)

    def batches() -> Iterator[pa.RecordBatch]:
        done = 0
        try:
            with open_bytes(path) as stream:
                for arrays in decode(stream):
                    done += len(arrays[0])
                    yield pa.record_batch(arrays, schema=schema)
        except (ParseError, ExpatError) as error:
            cause = str(error).replace(": line", ", counting from the rows' start at line")
            raise TargetsError(f"the rows are not valid XML ({cause}); mend the file, or fetch it again") from None
        if rows not in (None, done):
            raise TargetsError(
                f"the table declares {rows} rows and holds {done}, so it is truncated or was edited; "
                "fetch it again, or correct `nrows`"
            )

    return [Part(str(path), schema, rows, batches, notes)]


def read_utf16_votable(path: Path, table: str | int | None) -> list[Part]:
    """As PowerShell saves what it is piped, whatever encoding the XML declares."""
    copy = ScratchFile("utf8.vot", str(path))
    with copy.filling() as file:
        with io.TextIOWrapper(open_bytes(path), "utf-16") as source, file.open("w", encoding="utf-8") as sink:  # type: ignore[type-var]
            try:
                sink.write(re.sub(r"^\s*<\?xml[^>]*>", "", source.read(1 << 10)))
                shutil.copyfileobj(source, sink)
            except UnicodeError as error:
                raise TargetsError(f"the text is damaged or truncated ({error}); fetch or write it again") from None
        return [copy.held_by(part) for part in read_votable(file, table)]


def with_embedded_votable(schema: pa.Schema, content: bytes | None, place: int = 0) -> pa.Schema:
    """For FITS and Parquet files that carry a VOTable: what its table at `place` adds on columns of the same name."""
    if not content:
        return schema
    try:
        root = read_document(io.BytesIO(content)).root
        fields = Declarations(root).fields(list(root.iter("TABLE"))[place])
    except (TargetsError, IndexError):  # The file's own description of its columns still holds.
        return schema
    known = {field.name: declarations(field) for field in fields}
    return pa.schema([with_declarations(each, **known.get(each.name, {})) for each in schema], schema.metadata)


def _choose(tables: list[Element], wanted: str | int | None) -> Element:
    # A table without DATA only declares columns.
    with_data = [table for table in tables if table.find("DATA") is not None]
    if wanted is None and len(with_data) == 1:
        return with_data[0]
    listed = [
        Listed(number, table.get("name") or table.get("ID", ""), _declared_rows(table), (table.get("ID", ""),))
        for number, table in enumerate(tables, 1)
    ]
    return tables[choose(listed, wanted)]


def _declared_rows(table: Element) -> int | None:
    return int(rows) if re.fullmatch(r"[0-9]{1,18}", rows := table.get("nrows", "").strip()) else None


def _status(root: Element, table: Element | None) -> tuple[str, ...]:
    """Raises the error that the service reported for this table, and notes an overflow."""
    parents = {child: parent for parent in root.iter() for child in parent}
    scope = [table] if table is not None else list(root.iter())
    while table is not None and scope[-1] in parents:
        scope.append(parents[scope[-1]])
    scope += [] if table is None else table.findall("DATA")
    overflowed = False
    for info in (child for each in scope for child in each if child.tag in ("INFO", "PARAM")):
        name, value = (info.get("name") or info.get("ID", "")).upper(), info.get("value", "").strip()
        is_status = name == "QUERY_STATUS"
        # A table's own PARAM of this name is likelier an uncertainty.
        is_error = name in ("ERROR", "FATALERROR") and value and (info.tag == "INFO" or table is None)
        if is_error or (is_status and value.upper() == "ERROR"):
            said = " ".join((value if is_error else "".join(info.itertext())).split())
            raise TargetsError(f"the service reports an error ({said[:500]!r}); mend the query, and ask again")
        overflowed |= value.upper() == "OVERFLOW" if is_status else name == "WARNING" and "truncated result" in value
    return (_OVERFLOW,) * overflowed


def _decoder(document: Document, table: Element, columns: list[VoColumn]) -> _Rows:
    encoded = next((each for each in table.findall("DATA/*") if each.tag != "INFO"), None)
    if encoded is None:
        return lambda stream: iter(())
    content = encoded if encoded.tag == "TABLEDATA" else encoded.find("STREAM")
    if content is not None and content.get("href"):
        raise TargetsError("the rows are in another file or at a URL, which is not followed; save them in the VOTable")
    if (
        content is None
        or encoded.tag not in ("TABLEDATA", "BINARY", "BINARY2")
        or content.get("encoding", "base64") != "base64"
    ):
        raise TargetsError(
            f"the rows are encoded as {encoded.tag}, which is not read here; "
            "save the table as FITS, or as TABLEDATA, BINARY or BINARY2 in base64"
        )
    if (span := document.spans.get(content)) is None:
        if len(content) or (content.text or "").strip():
            raise TargetsError(f"the tag that opens the {content.tag} is damaged; fetch or write the file again")
        return lambda stream: iter(())
    if encoded.tag == "TABLEDATA":
        return partial(tabledata_rows, document=document, span=span, columns=columns)
    from targets.formats.votable_binary import BinaryRows

    return BinaryRows(document, span, columns, has_flags=encoded.tag == "BINARY2").read
