"""PostgreSQL's types as ours, and the comments that carry units and UCDs."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from targets.columns import Type
from targets.formats.arrays import DECLARATIONS, declarations, vector_size
from targets.outside.databases.statements import Reading, quoted

# A domain counts as its base type, and an array as its elements' type
COLUMNS = """
SELECT a.attname, CASE WHEN e.typtype = 'e' THEN 'enum' ELSE e.typname::text END, e.oid <> b.oid,
    greatest(a.atttypmod, t.typtypmod), a.attcollation IN (0, 100, 950), format_type(a.atttypid, a.atttypmod), {},
    quote_ident(a.attname), ARRAY(SELECT pg_get_indexdef(indexrelid, 1, true) FROM pg_index
        WHERE indrelid = to_regclass(%(table)s) AND indisvalid AND indexprs IS NOT NULL AND indpred IS NULL)
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_type b ON b.oid = CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.oid END
    JOIN pg_type e ON e.oid = CASE WHEN b.typcategory = 'A' THEN b.typelem ELSE b.oid END
WHERE a.attrelid = to_regclass(%(table)s) AND a.attnum > 0 AND NOT a.attisdropped AND {} ORDER BY a.attnum
"""
NATIVE = {"bool": "bool", "int2": "int16", "int4": "int32", "int8": "int64", "float4": "float32", "float8": "float64"}
_CLOCK = "HH24:MI:SS.US"
_TEXTS = {
    **dict.fromkeys(["text", "varchar"], "{0}"),
    **dict.fromkeys(["bpchar", "char", "name", "citext", "enum", "uuid", "date", "timetz"], "{0}::text"),
    **dict.fromkeys(["json", "jsonb", "xml", "inet", "cidr", "macaddr", "bit", "varbit"], "{0}::text"),
    "time": f"to_char({{0}}, '{_CLOCK}')",
    "timestamp": f"COALESCE(to_char({{0}}, 'YYYY-MM-DD\"T\"{_CLOCK}'), {{0}}::text)",  # the second for infinity
    "timestamptz": f'COALESCE(to_char({{0}}, \'YYYY-MM-DD"T"{_CLOCK}"Z"\'), {{0}}::text)',
}
_INTEGERS = {"oid": "{0}::bigint", "interval": "(extract(epoch FROM {0}) * 1000000)::bigint"}


@dataclass(frozen=True)
class Declared:
    name: str
    kind: str
    is_array: bool
    modifier: int
    has_plain_collation: bool  # the default or "C": equal only when the bytes are, and never in conflict
    spelled: str
    comment: str | None
    identifier: str  # as the server quotes it
    indexed: list[str]  # the expressions on which its table has an index

    @property
    def digits(self) -> tuple[int, int] | None:
        """The precision and scale of a numeric that has them."""
        return None if self.modifier < 4 else ((self.modifier - 4) >> 16, ((self.modifier - 4) & 0x7FF ^ 1024) - 1024)

    @property
    def dtypes(self) -> tuple[str, ...]:
        """Those that it may be read as. Where there are several, its values decide."""
        if self.kind == "numeric":
            if self.digits and self.digits[1] > 0:
                return ("float64",)
            is_small = self.digits and self.digits[0] - self.digits[1] <= 18
            return ("int64",) if is_small else ("int64", "uint64", "float64", *["text"] * (not self.is_array))
        if self.kind in NATIVE:
            return (NATIVE[self.kind],)
        return ("text",) if self.kind in _TEXTS else ("int64",) if self.kind in _INTEGERS and not self.is_array else ()

    @property
    def is_vector(self) -> bool:
        return self.is_array and self.kind not in _TEXTS

    def reading(self, type_: Type) -> Reading | None:
        """None if it does not hold that type."""
        if type_.dtype not in self.dtypes or self.is_vector != bool(type_.width):
            return None
        name = quoted(self.name)
        if self.is_vector:
            return Reading(name)
        if type_.is_text:
            text = f"to_json({name})::text" if self.is_array else _TEXTS.get(self.kind, "{0}::text").format(name)
            return Reading(text if self.has_plain_collation else f'({text} COLLATE "C")')
        is_indexed = self.kind == "bool" or (self.kind == "numeric" and type_.is_integer)
        return Reading(self.number(name, type_.dtype), name if is_indexed else None)

    def number(self, text: str, dtype: str) -> str:
        """From the column, or from one of its elements."""
        if self.kind != "numeric":
            return f"{text}::integer" if self.kind == "bool" else _INTEGERS.get(self.kind, "{0}").format(text)
        if dtype == "float64":
            return f"{text}::float8"
        whole = f"NULLIF({text}, 'NaN')" if self.digits else f"trim_scale(NULLIF({text}, 'NaN'))"
        # By way of text, a fraction that has appeared is an error, and is not rounded away
        return whole if dtype == "uint64" else f"{whole}{'' if self.digits else '::text'}::bigint"


def comment_for(field: pa.Field) -> str | None:
    """A description alone stays plain text."""
    facts: dict[str, Any] = declarations(field)
    if size := vector_size(field.type):
        facts["elements"] = size
    if Type.from_arrow(field.type).dtype == "uint64":
        facts["type"] = "uint64"
    plain = facts.get("description")
    return plain if facts_in(plain) == facts else json.dumps(facts, ensure_ascii=False)


def facts_in(comment: str | None) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        facts = json.loads(comment or "")
        if isinstance(facts, dict) and facts and facts.keys() <= {*DECLARATIONS, "elements", "type"}:
            return facts
    return {"description": comment} if comment else {}
