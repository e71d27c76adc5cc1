"""Follow paths through code, to tell the data files that it reads from the logs that it writes.

This reads bytecode, since there may be no source. It is an estimate: a path that is wrongly left alone meets the guard
when it is read, and a copy that should not have been made meets it when it is written.
"""

import dis
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, auto
from pathlib import Path
from types import CodeType

from targets.snapshots.bytecode import ATTRIBUTES, LOADS, STORES, instructions, nested, strings

Labels = set[str]  # what a value came from: variables, attributes, keys and literals; a local is "function:name"

_WRITE_MODE = re.compile(r"[bt]?[wax][bt+]{0,2}")
_READ_MODE = re.compile(r"[bt]?r[bt+]{0,2}|readonly|O_RDONLY")
_READER = re.compile(r"read|load|scan_|open|from_pretrained|dataset|ParquetDataset")
_SYSTEMS_OWN = re.compile(r"/(proc|sys|dev(?!/shm/))/")  # clusters keep data in /dev/shm
_WRITE_FLAGS = {"O_WRONLY", "O_APPEND", "O_CREAT", "O_TRUNC"}
_WRITERS = {
    *("write_text", "write_bytes", "touch", "unlink", "remove", "FileHandler", "basicConfig", "savefig", "writeto"),
    *("save", "savez", "savez_compressed", "savetxt", "tofile", "to_csv", "to_parquet"),
}
_KEEPS_PATH = {
    *("str", "Path", "fspath", "abspath", "realpath", "expanduser", "resolve", "absolute", "as_posix"),
    *("get", "getenv", "items", "values", "list", "tuple", "sorted", "enumerate", "zip"),
}
_NAME_PARTS = {"name", "stem", "suffix", "suffixes", "parent", "parents", "parts"}
_NAME_CALLS = {"basename", "dirname", "splitext", "joinpath", "with_name", "with_stem", "with_suffix", *dir(str)}
_NO_RETURN = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_", "RAISE_", "RERAISE")
_COMPUTING = ("BINARY_OP", "BINARY_SLICE", "COMPARE_OP", "CONTAINS_OP", "FORMAT_")


class Use(Enum):
    WRITTEN = auto()
    PASSED = auto()  # whole, to something that may read it
    READ = auto()  # passed to something whose name says that it reads
    AS_TEXT = auto()  # so that the path of a copy would not do


def names_data_file(value: object) -> bool:
    """Whether this is a Path, or text that looks like one, that names an existing regular file."""
    return _names(value, os.path.isfile)


def names_folder(value: object) -> bool:
    return _names(value, os.path.isdir)


def _names(value: object, exists: Callable[[str | Path], bool]) -> bool:
    if isinstance(value, str):
        if len(value) > 4096 or not (os.sep in value or os.path.splitext(value)[1]):
            return False
    elif not isinstance(value, Path):
        return False
    return exists(value) and not _SYSTEMS_OWN.match(os.path.abspath(value))


def parameters(code: CodeType) -> list[str]:
    return [f"{code.co_name}:{name}" for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]


class PathFlow:
    """The uses to which some functions put each label. `functions` maps the names by which they are called to code."""

    def __init__(self, functions: Iterable[tuple[str, CodeType]]) -> None:
        self._uses: defaultdict[str, set[Use]] = defaultdict(set)
        self._goes_to: defaultdict[str, Labels] = defaultdict(set)
        self._callees: defaultdict[str, set[CodeType]] = defaultdict(set)
        for name, code in functions:
            self._callees[name].add(code)
            for part in nested(code):
                self._callees[part.co_name].add(part)
        for code in set().union(*self._callees.values()):
            self._follow(code)

    def uses(self, labels: Iterable[str]) -> set[Use]:
        reached = set(labels)
        while more := set().union(*(self._goes_to[label] for label in reached)) - reached:
            reached |= more
        return set().union(*(self._uses[label] for label in reached))

    def _mark(self, labels: Labels, use: Use) -> None:
        for label in labels:
            self._uses[label].add(use)

    def _flow(self, labels: Labels, target: str) -> None:
        for label in labels:
            self._goes_to[label].add(target)

    def _follow(self, code: CodeType) -> None:
        """Run the code once from top to bottom, on a stack of labels."""
        stack: list[Labels] = []
        jumps: dict[int, list[Labels]] = {}  # the stacks that arrive at places further down
        keywords: tuple[str, ...] = ()

        def pop(count: int) -> list[Labels]:
            return [stack.pop() if stack else set() for _ in range(count)][::-1]

        for name in set(code.co_cellvars) & set(code.co_varnames):
            self._flow({f"{code.co_name}:{name}"}, name)
        steps = instructions(code)
        for before, step in zip([steps[0], *steps], steps, strict=False):
            op, effect = step.opname, dis.stack_effect(step.opcode, step.arg, jump=False)
            label = f"{code.co_name}:{step.argval}" if "FAST" in op else step.argval
            if (arriving := jumps.get(step.offset)) is not None:
                if not before.opname.startswith(_NO_RETURN) and len(arriving) == len(stack):
                    arriving = [one | other for one, other in zip(arriving, stack, strict=True)]
                stack[:] = arriving
            if step.opcode in dis.hasjrel:
                kept = len(stack) + dis.stack_effect(step.opcode, step.arg, jump=True)
                jumps[step.argval] = [*stack, set()][: max(kept, 0)]
            if op == "LOAD_CONST":
                stack.append(strings(step.argval))
            elif op.startswith(LOADS):
                stack += [{label}, *[set()] * (effect - 1)]
            elif op in STORES or op == "STORE_ATTR":
                self._flow(pop(-effect)[0], label)
            elif op in ATTRIBUTES:
                (owner,) = pop(1)
                if label in _NAME_PARTS:
                    self._mark(owner, Use.AS_TEXT)
                is_method = label not in _NAME_PARTS and any(hasattr(kind, label) for kind in (Path, str, dict))
                stack += [{label} | owner if is_method else {label}, *[set()] * effect]
            elif op == "KW_NAMES":
                keywords = code.co_consts[step.arg or 0]
            elif op in ("CALL", "CALL_KW"):
                if op == "CALL_KW":
                    keywords, _ = before.argval, pop(1)
                first, second, *arguments = pop((step.arg or 0) + 2)
                stack.append(self._call(first | second, arguments, keywords))
                keywords = ()
            elif op == "BINARY_SUBSCR" and before.opname == "LOAD_CONST" and isinstance(before.argval, str):
                stack.append(pop(2)[1])
            elif op.startswith(("POP_", "JUMP_", "RETURN_", "STORE_", "END_")):
                pop(-effect)
            elif op in ("SWAP", "COPY"):
                top = pop(step.arg or 1)
                stack += [*top, top[0]] if op == "COPY" else [top[-1], *top[1:-1], top[0]]
            elif op == "PUSH_NULL":
                stack.append(set())
            elif effect > 0:  # iterating, unpacking
                stack += [stack[-1] if stack and not op.startswith(("BUILD_", "LOAD_")) else set()] * effect
            else:
                merged = set().union(*pop(1 - effect))
                if op.startswith(_COMPUTING):
                    self._mark(merged, Use.AS_TEXT)
                    merged &= {*_WRITE_FLAGS, "O_RDONLY"}
                stack.append(merged)

    def _call(self, callee: Labels, arguments: list[Labels], keywords: tuple[str, ...]) -> Labels:
        """Note what a call does with its arguments, and give the labels of its result."""
        given = callee.union(*arguments)
        if _writes(callee, arguments, keywords):
            self._mark(given, Use.WRITTEN)
        elif codes := [code for label in callee for code in self._callees.get(label.rpartition(":")[2], ())]:
            for code in codes:
                names = [name for name in parameters(code) if not name.endswith((":self", ":cls"))]
                names = names[: len(arguments) - len(keywords)] + [f"{code.co_name}:{name}" for name in keywords]
                for name, argument in zip(names, arguments, strict=False):
                    self._flow(argument, name)
        elif callee & _NAME_CALLS or ("Path" in callee and len(arguments) > 1):
            self._mark(given, Use.AS_TEXT)
        elif callee & {"read_text", "read_bytes", "open"} or not callee & _KEEPS_PATH:
            self._mark(given, Use.PASSED)
            if any(map(_READER.match, callee)):
                self._mark(given, Use.READ)
        else:
            return given - _KEEPS_PATH
        return set()


def _writes(callee: Labels, arguments: list[Labels], keywords: tuple[str, ...]) -> bool:
    if "open" not in callee and "mode" not in keywords:
        return bool(callee & _WRITERS)
    if "open" in callee and len(arguments) - len(keywords) > 1 and not any(map(_READ_MODE.fullmatch, arguments[0])):
        # A mode that is held in a variable counts as writing, since the guard sees any read through `open`.
        return not any(map(_READ_MODE.fullmatch, arguments[1]))
    given = set().union(*arguments)
    return bool(callee & _WRITERS or given & _WRITE_FLAGS) or any(map(_WRITE_MODE.fullmatch, given))
