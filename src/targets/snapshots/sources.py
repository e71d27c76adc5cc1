"""A function's code as text: its source where that provably is the live code, or else its bytecode."""

import __future__

import ast
import base64
import contextlib
import copy
import functools
import hashlib
import linecache
import marshal
import re
import symtable
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

from targets.errors import TargetsError
from targets.snapshots.bytecode import nested, normal_form, rewritten

FILENAME_PREFIX = "<snapshot "
_PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def describe(function: FunctionType) -> dict[str, Any]:
    """The entry for a function in a document's `code`. Decorators and defaults are not in it."""
    code = function.__code__
    live = normal_form(code)
    with warnings.catch_warnings(action="ignore"):  # Python has given its warnings on this code already
        for text in _texts(function):
            definitions, imported = _parsed(text)
            candidates = [pair for pair in definitions if getattr(pair[0], "name", "<lambda>") == code.co_name]
            for node, owner in sorted(candidates, key=lambda pair: abs(pair[0].lineno - code.co_firstlineno)):
                if any(normal_form(built) == live for built in _compilations(node, owner, imported, function, text)):
                    return _source_entry(node, owner, code)
    return {"name": code.co_name, "python": _PYTHON, "bytecode": base64.b64encode(live).decode()}


def load(entry: Mapping[str, Any], literals: Mapping[str, str]) -> CodeType:
    """The code of an entry, with its lines ready for tracebacks."""
    name, source = entry["name"], entry.get("source", "")
    if source:
        try:
            statement = ast.parse(source).body[0]
            flags = _LAZY_ANNOTATIONS if entry.get("lazy_annotations") else 0
            code = _compile(_enclosed(statement, entry.get("class"), entry.get("free", ()), ()), flags)
        except SyntaxError as error:
            raise TargetsError(f"{name} is not valid in {_PYTHON} ({error.msg}); register it again here") from None
    elif entry["python"] == _PYTHON:
        code = marshal.loads(base64.b64decode(entry["bytecode"]))
    else:
        raise TargetsError(
            f"{name} was saved without source, as bytecode for {entry['python']}, and this is {_PYTHON}; "
            "register it again here, or from a file so that any version can run it"
        )
    prefix = "<library " if entry.get("library") else FILENAME_PREFIX
    filename = f"{prefix}{hashlib.sha256(source.encode() or code.co_code).hexdigest()[:8]}>"
    if source:
        linecache.cache[filename] = (len(source), None, (source + "\n").splitlines(keepends=True), filename)
    loaded: CodeType = rewritten(code, filename, literals)
    return loaded.replace(co_qualname=name)


def _texts(function: FunctionType) -> Iterator[str]:
    """Texts that may hold the function: the file as last read, as it is now, and the argument of `python -c`."""
    filename = function.__code__.co_filename
    yield "".join(linecache.getlines(filename, function.__globals__))
    linecache.checkcache(filename)
    yield "".join(linecache.getlines(filename, function.__globals__))
    if filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield sys.orig_argv[sys.orig_argv.index("-c") + 1]


@functools.lru_cache(maxsize=16)
def _parsed(text: str) -> tuple[list[tuple[Definition, str | None]], list[str]]:
    """Every function in a text with the class around it, and the names that the text imports."""

    def walk(node: ast.AST, owner: str | None) -> Iterator[tuple[Definition, str | None]]:
        if isinstance(node, Definition):
            yield node, owner
        for child in ast.iter_child_nodes(node):
            yield from walk(child, node.name if isinstance(node, ast.ClassDef) else owner)

    try:
        symbols = symtable.symtable(text, "", "exec").get_symbols()
        return list(walk(ast.parse(text), None)), [symbol.get_name() for symbol in symbols if symbol.is_imported()]
    except (SyntaxError, ValueError):
        return [], []


def _compilations(
    node: Definition, owner: str | None, imported: list[str], function: FunctionType, text: str
) -> Iterator[CodeType]:
    """What the definition may have been compiled to."""
    code = function.__code__
    # Calls on imported names compile differently, but not in IPython, which compiles statement by statement.
    for imports in (imported, []):
        module = _enclosed(_bare(node), owner, code.co_freevars, imports)
        with contextlib.suppress(SyntaxError, AttributeError, TypeError):
            if any("@pytest_ar" in part.co_names for part in nested(code)):
                function.__globals__["@pytest_ar"].rewrite_asserts(module, text.encode())
            yield _compile(module, code.co_flags & _LAZY_ANNOTATIONS)


def _bare(original: Definition) -> ast.stmt:
    """A copy without the parts that run when the function is defined."""
    node = copy.deepcopy(original)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.Lambda):
        return ast.copy_location(ast.Expr(node), node)
    node.decorator_list = []
    vars(node)["type_params"] = []
    _drop_annotations(node)
    return node


def _enclosed(statement: ast.stmt, owner: str | None, free: Sequence[str], imports: Sequence[str]) -> ast.Module:
    """A module in which the function has these free variables, and its private names belong to `owner`."""
    name = getattr(statement, "name", None)
    lines = [*(f"import {imported}" for imported in imports), f"def _({', '.join(free)}):"]
    lines.append(f" global {name}" if name and name not in free and not owner else " pass")
    lines.append(f" class {owner}: pass" if owner else " pass")
    module = ast.parse("\n".join(lines))
    scope: Any = module.body[-1]
    (scope.body[-1] if owner else scope).body[-1] = statement
    return module


def _compile(module: ast.Module, flags: int) -> CodeType:
    codes = list(nested(compile(module, "", "exec", flags, dont_inherit=True, optimize=0)))
    scope: Any = module.body[-1]
    return codes[3 if isinstance(scope.body[-1], ast.ClassDef) else 2]


def _drop_annotations(node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    node.returns = None
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None


class _Essentials(ast.NodeTransformer):
    """Drops docstrings and annotations, but for those that a class or a decorator may act on."""

    def __init__(self) -> None:
        self.in_class = False
        self.annotated = False

    def visit_scope(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> ast.AST:
        if ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
        if isinstance(node, ast.ClassDef) or node.decorator_list:
            self.annotated = True
        else:
            _drop_annotations(node)
        outer, self.in_class = self.in_class, isinstance(node, ast.ClassDef)
        self.generic_visit(node)
        self.in_class = outer
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = visit_scope

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if self.in_class:
            return node
        if node.value is None:  # it still makes the name local
            node.annotation = ast.Constant(...)
            return node
        return ast.copy_location(ast.Assign([node.target], node.value), node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Constant(node.value)  # without the prefix of u"text"


def _source_entry(node: Definition, owner: str | None, code: CodeType) -> dict[str, Any]:
    essentials = _Essentials()
    source = ast.unparse(essentials.visit(_bare(node)))
    entry: dict[str, Any] = {"name": code.co_name, "source": source}
    if owner and re.search(r"\b__\w*(?<!__)\b", source):
        entry["class"] = owner
    if essentials.annotated and code.co_flags & _LAZY_ANNOTATIONS:
        entry["lazy_annotations"] = True
    if code.co_freevars and (free := load(entry | {"free": code.co_freevars}, {}).co_freevars):
        entry["free"] = free  # fewer, if some were for annotations
    return entry
