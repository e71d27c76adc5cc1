"""An error's cure names Python's arguments. On the command line it should name the options."""

import re

_REPEATED = {"roles": "--role", "units": "--unit", "nulls": "--null", "parameters": "--set"}
_SINGLE = ("epoch", "frame", "table", "key", "max_rows")
_OPTIONS = _REPEATED | {name: f"--{name.replace('_', '-')}" for name in _SINGLE}
_ARGUMENT = re.compile(rf"\b(with|set|see|pass) ({'|'.join(_OPTIONS)})=(\{{.*?\}}|[\w.]*)(?: \(--\w+\))?")
_PAIR = re.compile(r"'([^']*)': '?([^',}]*)")
_ASKING = re.compile(r"\bask to (overwrite|replace)(?: it)?( or append)?")


def with_options(error: Exception) -> str:
    message = _ARGUMENT.sub(_as_option, str(error))
    return _ASKING.sub(lambda found: f"pass --{found[1]}" + " or --append" * bool(found[2]), message)


def _as_option(found: re.Match[str]) -> str:
    verb, name, given = found.groups()
    values = [f"{key}={value}" for key, value in _PAIR.findall(given)] or [given]
    return " ".join([verb, *(f"{_OPTIONS[name]} {each}".rstrip() for each in values)])
