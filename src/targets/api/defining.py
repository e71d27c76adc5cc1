"""From what a user writes, an expression or a function, to a definition."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, cast

from targets.api.arguments import arcseconds
from targets.api.values import stored_value, stored_values
from targets.columns import Attribute
from targets.errors import TargetsError, suggestion
from targets.execution.raising import raise_caveat
from targets.expressions.parser import parse
from targets.expressions.tree import Expr, Name, walk
from targets.model.definitions import NEIGHBOURS, Calculator, Formula, Setup
from targets.model.parameters import Required, Value
from targets.planning.builtins import DEFAULT_COSMOLOGY
from targets.snapshots import Snapshot, capture_function, reads_parameter, restore, writes_parameter
from targets.storage.blobs import BlobFolder
from targets.storage.trust import vouch_for

Provides = str | Sequence[str] | Mapping[str, Any] | None


@dataclass(frozen=True)
class Options:
    provides: Provides
    inputs: Mapping[str, str] | None
    unit: Any
    description: str | None
    scope: str
    nulls: str
    setup: Callable[..., Any] | None
    radius_arcsec: Any
    caveats: bool


def formula(name: str, text: str, unit: Any, description: str | None, parameters: Any, blobs: BlobFolder) -> Formula:
    expression = parse(text)
    defaults = stored_values(parameters, blobs)
    names = [each.text for each in walk([expression]) if isinstance(each, Name)]
    for unused in defaults.keys() - names:
        raise TargetsError(f"the expression does not use the parameter {unused!r}{suggestion(unused, names)}")
    attribute = _attribute(name, unit, description)
    return Formula(provides=(attribute,), defaults=tuple(sorted(defaults.items())), expression=expression)


def calculator(function: Callable[..., Any], blobs: BlobFolder, options: Options) -> Calculator:
    inputs, setup = options.inputs or {}, options.setup
    if not callable(function):
        raise TargetsError(f"a calculator is a function, not {function!r}; name its attribute with provides=")
    if not isinstance(inputs, Mapping):
        raise TargetsError(f"inputs is a dict from arguments to attributes or expressions, not {inputs!r}")
    outputs = _outputs(function, options.provides, options.unit)
    name = getattr(function, "__name__", "<lambda>")
    name = next(iter(outputs)) if name == "<lambda>" else name
    arguments = _arguments(function, name)
    receiver = _setup_receiver(arguments, setup, name) if setup else None
    for argument in inputs.keys() - arguments.keys():
        raise TargetsError(f"inputs names {argument!r}, which {name!r} does not take{suggestion(argument, arguments)}")
    positional = [each.name for each in arguments.values() if each.kind != Parameter.KEYWORD_ONLY]
    given = {receiver, NEIGHBOURS if options.scope == "neighbours" else None}
    if NEIGHBOURS in given - arguments.keys():
        raise TargetsError(f"with scope='neighbours', {name!r} needs an argument called {NEIGHBOURS!r}")
    reads = [each for each in arguments if each not in given and (each in positional or each in inputs)]
    keywords = [each for each in arguments if each not in given and each not in reads]
    for argument in reads:
        if argument not in inputs and arguments[argument].default is not Parameter.empty:
            raise TargetsError(f"{argument!r} of {name!r} has a default; parameters come after a *, as in f(x, *, q=1)")
    takers = {argument: (function, arguments[argument]) for argument in keywords}
    setup_arguments = _arguments(setup, "setup") if setup else {}
    if setup:
        takers = {argument: (setup, each) for argument, each in setup_arguments.items()} | takers
    logs = tuple(argument for argument, (taker, _) in takers.items() if writes_parameter(taker, argument))
    readers = tuple(argument for argument, (taker, _) in takers.items() if reads_parameter(taker, argument))
    description = options.description or (inspect.getdoc(function) or "").partition("\n")[0] or None
    return Calculator(
        name=name,
        code=(code := _captured(function, blobs)),
        raises=bool(options.caveats) or raise_caveat.__name__ in code.document,
        provides=tuple(_attribute(output, unit, description) for output, unit in outputs.items()),
        defaults=tuple(
            (key, _default(each, blobs, key in logs, key in readers)) for key, (_, each) in sorted(takers.items())
        ),
        inputs=tuple((argument, _input(inputs.get(argument, argument))) for argument in reads),
        positional=tuple(positional),
        keywords=tuple(keywords),
        logs=logs,
        readers=readers,
        scope=options.scope,
        nulls=options.nulls,
        radius_arcsec=_radius(options.radius_arcsec, keywords, name),
        setup=Setup(_captured(setup, blobs), receiver, tuple(setup_arguments)) if setup and receiver else None,
    )


def _radius(given: Any, keywords: list[str], name: str) -> float | str | None:
    if isinstance(given, str) and given not in keywords:
        raise TargetsError(f"radius_arcsec is a number, or names a parameter of {name!r}{suggestion(given, keywords)}")
    return given if given is None or isinstance(given, str) else arcseconds(given)


def _captured(function: Callable[..., Any], blobs: BlobFolder) -> Snapshot:
    snapshot = vouch_for(capture_function(function, blobs))
    restore(snapshot, blobs)  # fails now, and not at the first pull
    return snapshot


def _attribute(name: Any, unit: Any, description: str | None) -> Attribute:
    if not isinstance(name, str) or not name.strip():
        raise TargetsError(f"an attribute's name is text, not {name!r}")
    return Attribute(
        name, unit=None if unit is None else str(unit) or "1", description=description and str(description)
    )


def _outputs(function: Callable[..., Any], provides: Provides, unit: Any) -> dict[str, Any]:
    provides = getattr(function, "__name__", "<lambda>") if provides is None else provides
    if provides == "<lambda>":
        raise TargetsError("this function has no name to give its attribute; pass provides='name'")
    if isinstance(provides, Mapping):
        outputs = {name: unit if own is None else own for name, own in provides.items()}
    else:
        outputs = dict.fromkeys(provides if isinstance(provides, list | tuple) else [cast(str, provides)], unit)
    if not outputs:
        raise TargetsError("provides is empty; name the calculator's attributes")
    return outputs


def _arguments(function: Any, name: str) -> Mapping[str, Parameter]:
    try:
        arguments = inspect.signature(function).parameters
    except (TypeError, ValueError):
        raise TargetsError(f"cannot read the arguments of {function!r}; wrap it in a function of your own") from None
    for each in arguments.values():
        if each.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            raise TargetsError(f"{name!r} takes {each}; name each argument, so that its attribute can be found")
    return arguments


def _setup_receiver(arguments: Mapping[str, Parameter], setup: Callable[..., Any], name: str) -> str:
    named = [each for each in ("setup", getattr(setup, "__name__", ""), "model") if each in arguments]
    open_keywords = [a.name for a in arguments.values() if a.kind == Parameter.KEYWORD_ONLY and a.default is a.empty]
    open_keywords = [each for each in open_keywords if each != "cosmology"]
    if not named and (len(open_keywords) > 1 or len(arguments) < 2):
        raise TargetsError(f"cannot tell which argument of {name!r} takes the result of setup; call it 'setup'")
    return [*named, *open_keywords, *arguments][0]


def _default(argument: Parameter, blobs: BlobFolder, is_log: bool, is_read: bool) -> Value | Required:
    if argument.name == "cosmology" and (argument.default is None or argument.default is Parameter.empty):
        return DEFAULT_COSMOLOGY
    if argument.default is Parameter.empty:
        return Required()
    return stored_value(argument.name, argument.default, blobs, verbatim=is_log, is_read=is_read)


def _input(text: str) -> Expr:
    """A name such as 2MASS or [3.6] needs no quotes; anything with an operator or a space is an expression."""
    plain = isinstance(text, str) and re.fullmatch(r"[^\W\d]\w*|\d+[^\W\de]\w*|\[[\w.]+\]", text)
    return Name(text) if plain else parse(text)
