"""Read code objects: their normal form, and the names and modules that they use."""

import dis
import inspect
import marshal
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

Chains = set[tuple[str, ...]]  # `a.b.c` and a bare `a` are the chains ("b", "c") and () of the variable `a`

LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR")
STORES = ("STORE_GLOBAL", "STORE_NAME", "STORE_FAST", "STORE_DEREF")
ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")

# With those of `from __future__`, and Python 3.14's for a docstring and a method
_PLACE_FLAGS = inspect.CO_NESTED | 0x1FE0000 | 0xC000000
_SLICE = StopIteration  # marks a tuple that stands for a slice: marshal takes it, and no program has it as a constant


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def instructions(code: CodeType) -> list[dis.Instruction]:
    """Without prefixes, and with Python 3.13's fused pairs, such as STORE_FAST_LOAD_FAST, taken apart."""
    steps = []
    for step in dis.get_instructions(code):
        if step.opname.count("_FAST") == 2:
            first, second, _ = step.opname.split("_FAST")
            for verb, name in zip((first, second), step.argval, strict=True):
                opname = verb.rpartition("_")[2] + "_FAST"
                steps.append(step._replace(opname=opname, opcode=dis.opmap[opname], arg=0, argval=name))
        elif step.opname == "BINARY_OP" and step.argrepr == "[]":  # Python 3.14's spelling
            steps.append(step._replace(opname="BINARY_SUBSCR"))
        elif step.opname not in ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL"):
            steps.append(step)
    return steps


def normal_form(code: CodeType) -> bytes:
    """Marshalled code without its file, lines, docstring or surroundings."""
    return marshal.dumps(_normalised(code), 2)  # later versions record interning and reference counts


def _marshallable(constant: Any) -> Any:
    """Python 3.14 keeps slices among the constants."""
    if isinstance(constant, slice):
        return (_SLICE, constant.start, constant.stop, constant.step)
    if isinstance(constant, tuple):
        return tuple(map(_marshallable, constant))
    return _normalised(constant) if isinstance(constant, CodeType) else constant


def _normalised(code: CodeType) -> CodeType:
    constants = list(map(_marshallable, code.co_consts))
    raw = bytearray(code.co_code)
    steps = instructions(code)
    loads = [
        (step, after) for step, after in zip(steps, [*steps[1:], steps[0]], strict=True) if step.opcode in dis.hasconst
    ]
    if len(loads) < 256 and len(constants) <= 256:  # else an index might need a second byte
        used: list[Any] = [None]
        for step, after in loads:
            value = constants[step.arg or 0]
            if after.opname == "STORE_NAME":  # a class body records where it was written
                value = {"__qualname__": code.co_name, "__firstlineno__": 1}.get(after.argval, value)
            raw[step.offset + 1] = len(used)
            used.append(value)
        constants = used
    units = len(raw) // 2
    all_on_first_line = b"".join(bytes([0xE8 + min(8, units - start) - 1, 0]) for start in range(0, units, 8))
    return code.replace(
        co_code=bytes(raw),
        co_consts=tuple(constants),
        co_filename="",
        co_firstlineno=1,
        co_linetable=all_on_first_line,
        co_qualname=code.co_name,
        co_flags=code.co_flags & ~_PLACE_FLAGS,
    )


def rewritten(constant: Any, filename: str, literals: Mapping[str, str]) -> Any:
    """Code under another file name, with some of its strings replaced."""
    if isinstance(constant, CodeType):
        return constant.replace(co_filename=filename, co_consts=rewritten(constant.co_consts, filename, literals))
    if isinstance(constant, tuple) and constant and constant[0] is _SLICE:
        return slice(*constant[1:])
    if isinstance(constant, tuple | frozenset):
        return type(constant)(rewritten(item, filename, literals) for item in constant)
    return literals.get(constant, constant) if isinstance(constant, str) else constant


def strings(constant: object) -> set[str]:
    """The strings in a constant."""
    if isinstance(constant, tuple | frozenset):
        return {text for item in constant for text in strings(item)}
    return {constant} if isinstance(constant, str) else set()


@dataclass
class Import:
    """An import statement. `bound` maps each variable that it sets to the way there from `__import__`'s result."""

    module: str
    level: int
    names: tuple[str, ...]
    bound: dict[str, tuple[str, ...]] = field(default_factory=dict)


class Uses:
    """What a function, with the functions and classes inside it, takes from outside."""

    def __init__(self, code: CodeType) -> None:
        self.globals: set[str] = set()
        self.optional: set[str] = set()  # globals that it may set itself
        self.literals: set[str] = set()
        self.attributes: set[str] = set()
        self.imports: list[Import] = []
        self.chains: defaultdict[str, Chains] = defaultdict(set)
        for part in nested(code):
            self._read(instructions(part), cells=part.co_cellvars + part.co_freevars)

    def _read(self, steps: list[dis.Instruction], cells: tuple[str, ...]) -> None:
        for at, step in enumerate(steps):
            passes_cell = step.opname.startswith("LOAD_FAST") and step.argval in cells  # 3.13's way to a closure
            if step.opname.startswith(LOADS) and not passes_cell:
                end = at + 1
                while steps[end].opname in ATTRIBUTES:
                    end += 1
                self.chains[step.argval].add(tuple(after.argval for after in steps[at + 1 : end]))
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                if step.argval not in ("__annotations__", "__name__") or step.opname == "LOAD_GLOBAL":
                    self.globals.add(step.argval)
            elif step.opname in ("STORE_GLOBAL", "STORE_NAME"):
                self.optional.add(step.argval)
            elif step.opname in ATTRIBUTES:
                self.attributes.add(step.argval)
            elif step.opcode in dis.hasconst:
                self.literals |= strings(step.argval)
            elif step.opname == "IMPORT_NAME":
                statement = Import(step.argval, steps[at - 2].argval, steps[at - 1].argval or ())
                self.imports.append(statement)
                _bind(statement, steps[at + 1 :])


def _bind(statement: Import, steps: list[dis.Instruction]) -> None:
    way: tuple[str, ...] = ()
    remaining = len(statement.names) or 1
    for step in steps:
        if step.opname == "IMPORT_FROM":
            way += (step.argval,)
        elif step.opname in STORES:
            statement.bound[step.argval], way, remaining = way, (), remaining - 1
            if not remaining:
                return
