"""Names and text as ADQL spells them."""

import re

from pyvo.dal.tap import escape

_REGULAR, _DELIMITED = r"[A-Za-z][A-Za-z0-9_]*", r'"(?:[^"]|"")+"'
_QUALIFIED = re.compile(rf"(?:{_REGULAR}|{_DELIMITED})(?:\.(?:{_REGULAR}|{_DELIMITED})){{0,2}}")
# Those of SQL-92 and ADQL, but for DEC: every service takes it bare, and some take it no other way.
_RESERVED = re.compile(
    r"""(?ix) abs|absolute|acos|action|add|all|allocate|alter|and|any|are|area|as|asc|asin|assertion|at|atan2?
    |authorization|avg|begin|between|bigint|bit|bit_(and|length|not|or|xor)|both|box|by|cascaded?|case|cast|catalog
    |ceiling|centroid|char(acter)?(_length)?|check|circle|close|coalesce|collate|collation|column|commit|connect(ion)?
    |constraints?|contains|continue|convert|coord(1|2|sys)|corresponding|cos|cot|count|create|cross
    |current(_(date|time|timestamp|user))?|cursor|date|day|deallocate|decimal|declare|default|deferrable|deferred
    |degrees|delete|desc|describe|descriptor|diagnostics|disconnect|distance|distinct|domain|double|drop|else|end
    |escape|except(ion)?|exec(ute)?|exists|exp|external|extract|false|fetch|first|float|floor|for|foreign|found|from
    |full|get|global|go|goto|grant|group|having|hour|identity|ilike|immediate|in|in_unit|indicator|initially|inner
    |input|insensitive|insert|int|integer|intersects?|interval|into|is|isolation|join|key|language|last|leading|left
    |level|like|local|log|log10|lower|match|max|min|minute|mod|module|month|names|national|natural|nchar|next|no|not
    |null|nullif|numeric|octet_length|of|offset|on|only|open|option|or|order|outer|output|overlaps|pad|partial|pi
    |point|polygon|position|power|precision|prepare|preserve|primary|prior|privileges|procedure|public|radians|rand
    |read|real|references|region|relative|restrict|revoke|right|rollback|round|rows|schema|scroll|second|section
    |select|session(_user)?|set|sin|size|smallint|some|space|sql(code|error|state)?|sqrt|substring|sum|system_user
    |table|tan|temporary|then|time(stamp)?|timezone_(hour|minute)|to|top|trailing|transaction|translate|translation
    |trim|true|truncate|union|unique|unknown|update|upper|usage|user|using|values?|varchar|varying|view|when(ever)?
    |where|with|work|write|year|zone"""
)


def bare(listed: str) -> str:
    """A name from TAP_SCHEMA without its quotes. VizieR has put names in both kinds."""
    name = listed[1:-1] if re.fullmatch(r"'.+'", listed) else listed
    return name[1:-1].replace('""', '"') if re.fullmatch(_DELIMITED, name) else name


def delimited(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def column_name(listed: str) -> str:
    """One identifier, whatever was listed. Quotes make case count, so they are added only where they must be."""
    is_regular = re.fullmatch(_REGULAR, listed) and not _RESERVED.fullmatch(listed)
    return listed if is_regular else delimited(bare(listed))


def table_name(listed: str) -> str:
    return listed if _QUALIFIED.fullmatch(listed) else delimited(bare(listed))


def text_literal(text: str) -> str:
    return f"'{escape(text)}'"
