"""Encode the user's functions, classes and modules, with the variables that they use."""

import builtins
import enum
import functools
import inspect
import typing
from types import CellType, CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

from targets.errors import TargetsError
from targets.snapshots import reducers, sources
from targets.snapshots.bytecode import STORES, Chains, Import, Uses, instructions
from targets.snapshots.libraries import distribution_of, home_library, is_library
from targets.snapshots.paths import names_data_file, names_folder, parameters
from targets.snapshots.snapshot import Blobs, Node
from targets.snapshots.values import FileNode, FoundFile, ValueEncoder

_MISSING = object()
_ANNOTATION_READERS = {"__annotations__", "annotation", "return_annotation", "get_type_hints", "get_annotations"}
_CLASS_MACHINERY = reducers.DESCRIPTIVE | {
    *("__dict__", "__weakref__", "__slots__", "__slotnames__", "__firstlineno__", "__static_attributes__"),
    *("__orig_bases__", "__parameters__", "__abstractmethods__", "_abc_impl"),
}
_NAMED_TUPLE_MACHINERY = {"__new__", "_make", "_replace", "__replace__", "_asdict", "__getnewargs__"}


class Encoder(ValueEncoder):
    """`root` is the function being registered, if any. `extras` are the parts that are normally left out."""

    def __init__(self, blobs: Blobs, holder: str, root: Any, extras: frozenset[str]) -> None:
        super().__init__(blobs, holder)
        self.root, self.extras = root, extras
        self.needed: set[str] = set()  # the extras that this code turns out to use
        self.code: list[dict[str, Any]] = []
        self.callees: list[tuple[str, CodeType]] = []
        self.shown: list[tuple[str, Node]] = []
        self._namespaces: dict[int, int] = {}
        self._captured: set[tuple[int, str]] = set()
        self._root_layers = [root]
        while (inner := getattr(self._root_layers[-1], "__wrapped__", None)) and len(self._root_layers) < 100:
            self._root_layers.append(inner)

    def again(self, value: object) -> Node:
        if value is self.root:
            self.needed.add("defaults")  # it may call itself without its keywords
        return super().again(value)

    def encode_object(self, value: Any) -> Node:
        if isinstance(value, ModuleType):
            return self._module(value, {()})
        if isinstance(value, FunctionType):
            library = home_library(value)
            if (library or "__name__" not in value.__globals__) and (found := self.names.find(value)):
                return self.reference(*found)
            if library == "functools" and hasattr(value, "registry"):
                return self._made(value, False, reducers.build_dispatcher, (dict(value.registry),))
            return self._function(value, library)
        if isinstance(value, type):
            found = self.names.find(value)
            return self.reference(*found) if found else self._class(value)
        if type(value) is functools.partial and isinstance(value.func, FunctionType) and not vars(value):
            return self._partial(value, value.func.__code__)
        if isinstance(call := inspect.getattr_static(type(value), "__call__"), FunctionType):
            self.callees += [(label, call.__code__) for label in self.labels or ()]
        return super().encode_object(value)

    def _partial(self, partial: functools.partial[Any], code: CodeType) -> Node:
        """Each argument is labelled with its parameter, so that a path can be followed into the function."""

        def argument(value: Any, *labels: str) -> Node:
            with self.inside(labels):
                return self.encode(value)

        with self.inside(() if partial.args else self.labels):  # else its callers' arguments would be misplaced
            function = self.encode(partial.func)
        names = parameters(code)
        positional = [argument(value, *names[at : at + 1]) for at, value in enumerate(partial.args)]
        keywords = [[key, argument(value, f"{code.co_name}:{key}")] for key, value in partial.keywords.items()]
        return ["partial", function, positional, keywords]

    def _function(self, function: FunctionType, library: str | None) -> Node:
        """A library's function comes here only if it has no name to go by, as the wrapper that a decorator makes."""
        self.number(function)
        entry = sources.describe(function) | ({"library": True} if library else {})
        if entry not in self.code:
            self.code.append(entry)
        code = sources.load(entry, {})
        uses, name = Uses(code), code.co_name
        if _ANNOTATION_READERS & (uses.attributes | uses.globals):
            self.needed.add("annotations")
        parts: dict[str, Any] = {"code": self.code.index(entry), "name": function.__name__}
        if library:
            parts["library"] = self.reference(library)
        else:
            self.callees += [(label, code) for label in (name, *(self.labels or ()))]
            parts["namespace"] = self._namespace(function.__globals__)
            parts["literals"] = [
                [text, self._literal(text, name)]
                for text in sorted(uses.literals)
                if names_data_file(text) or names_folder(text)
            ]
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        # Each cell is numbered before any content is encoded, since the function is made from its cells.
        fresh = [free for free in code.co_freevars if id(cells[free]) not in self.numbers]
        parts["cells"] = [None if free in fresh else self.again(cells[free]) for free in code.co_freevars]
        for free in fresh:
            self.number(cells[free])
        parts["closure"] = [
            [free, self._variable(free, value, uses.chains[free], name, shown=not library)]
            for free in code.co_freevars
            if (value := self._cell_content(cells[free], free, function, uses)) is not _MISSING
            and (free in fresh or isinstance(value, ModuleType))
        ]
        if not library:
            parts["globals"] = self._globals(function, uses)
            parts["imports"] = [node for each in uses.imports if (node := self._import(each, function, uses))]
        parts["attributes"] = self._function_attributes(function)
        return ["function", parts]

    def _function_attributes(self, function: FunctionType) -> list[Node]:
        code = function.__code__

        def defaults(pairs: Any) -> list[tuple[str, Node]]:
            return [(key, self._variable(key, item, {()}, code.co_name, local=True)) for key, item in pairs]

        attributes: list[Node] = []
        if values := function.__defaults__:
            named = zip(code.co_varnames[code.co_argcount - len(values) :], values, strict=False)
            attributes.append(["__defaults__", ["tuple", *(node for _, node in defaults(named))]])
        is_root = any(function is layer for layer in self._root_layers)
        if function.__kwdefaults__ and ("defaults" in self.extras or not is_root):
            attributes.append(["__kwdefaults__", ["pairs", *defaults(function.__kwdefaults__.items())]])
        others = {key: item for key, item in vars(function).items() if key not in reducers.DESCRIPTIVE}
        if "annotations" in self.extras:
            others["__annotations__"] = dict(function.__annotations__)
        with self.inside((), f"an attribute of the function {code.co_name}"):
            return attributes + self.pairs(others.items())

    def _literal(self, text: str, user: str) -> Node:
        node = FileNode(["plain", text])
        self.files.append(FoundFile(text, node, (text,), f"the path in {user}"))
        return node

    def _cell_content(self, cell: CellType, name: str, function: FunctionType, uses: Uses) -> Any:
        try:
            value = cell.cell_contents
        except ValueError:
            value = _MISSING
        value = self._as_bound(name, value, function.__globals__)
        if value is _MISSING and name in uses.chains and not home_library(function):
            raise _undefined(name, function)
        return value

    def _globals(self, function: FunctionType, uses: Uses) -> list[Node]:
        namespace, captured = function.__globals__, []
        for name in sorted(uses.globals):
            value = self._as_bound(name, namespace.get(name, _MISSING), namespace)
            if value is not _MISSING:
                captured += self._member(namespace, name, value, uses.chains[name], function.__code__.co_name)
            elif name == "globals":
                raise TargetsError(f"cannot capture {function.__name__}: it calls globals(); use variables by name")
            elif name not in uses.optional and not hasattr(builtins, name):
                raise _undefined(name, function)
        return captured

    def _as_bound(self, name: str, value: Any, namespace: dict[str, Any]) -> Any:
        """A decorator runs before the function's name is bound: that is unset, or still means an earlier version."""
        if name != getattr(self.root, "__name__", None):
            return value
        if value is _MISSING or (value is not self.root and _is_being_bound(name, namespace)):
            value = self.root
        if any(value is layer for layer in self._root_layers):
            self.needed.add("defaults")
        return value

    def _member(self, namespace: dict[str, Any], name: str, value: Any, chains: Chains, user: str) -> list[Node]:
        """A global, unless it is captured already. Another function may need more of a module."""
        key = (id(namespace), name)
        if key in self._captured and not isinstance(value, ModuleType):
            return []
        self._captured.add(key)
        return [[name, self._variable(name, value, chains, user)]]

    def _variable(
        self, name: str, value: Any, chains: Chains, user: str, local: bool = False, shown: bool = True
    ) -> Node:
        labels = None if name == "__file__" else (f"{user}:{name}" if local else name,)
        with self.inside(labels, f"the variable {name!r} that {user} uses"):
            node = self._module(value, chains, user) if isinstance(value, ModuleType) else self.encode(value)
        if shown and not isinstance(value, FunctionType | type) and not name.startswith("__"):
            self.shown.append((f"{user}.{name}" if local else name, node))
        return node

    def _namespace(self, namespace: dict[str, Any]) -> int:
        return self._namespaces.setdefault(id(namespace), len(self._namespaces))

    def _module(self, module: ModuleType, chains: Chains, user: str = "its module") -> Node:
        """Of a user's module, the attributes that are used: all, if it is handed around whole."""
        if is_library(module.__name__):
            # After `import xml.dom`, a new process that only imports `xml` would lack the attribute.
            return ["package", self.reference(module.__name__), sorted(chain for chain in chains if chain)]
        namespace, wanted = vars(module), dict[str, Chains]()
        if () in chains and (id(namespace), "") not in self._captured:
            self._captured.add((id(namespace), ""))
            wanted = {name: {()} for name in namespace if not name.startswith(("__", "@"))}
        for first, *rest in filter(None, chains):
            wanted.setdefault(first, set()).add(tuple(rest))
        number, members = self._namespace(namespace), []
        for name in sorted(wanted):
            if (value := getattr(module, name, _MISSING)) is not _MISSING:
                members += self._member(namespace, name, value, wanted[name], user)
        return ["module", number, members]

    def _import(self, statement: Import, function: FunctionType, uses: Uses) -> Node:
        name = statement.module
        try:
            if not statement.level and (distribution := distribution_of(name)) is not None:
                self.libraries.add(distribution)
                return None
            module = __import__(name, function.__globals__, None, statement.names, statement.level)
        except ImportError as error:
            raise TargetsError(f"cannot capture {function.__name__}: importing {name!r} fails ({error})") from None
        chains = {way + chain for bound, way in statement.bound.items() for chain in uses.chains[bound]}
        chains |= {way for bound, way in statement.bound.items() if way and not uses.chains[bound]}
        return [name, statement.level, bool(statement.names), self._module(module, chains, function.__name__)]

    def _class(self, kind: Any) -> Node:
        if not kind.__flags__ & (1 << 9) or kind.__flags__ & (1 << 8):  # static or immutable: written in C
            return self.reference(*(self.names.search(kind) or self.refuse("a compiled class", "install its package")))
        members = {
            name: member
            for name, member in vars(kind).items()
            if name not in _CLASS_MACHINERY and not isinstance(member, GetSetDescriptorType | MemberDescriptorType)
        }
        body = {"__slots__": kind.__slots__} if "__slots__" in vars(kind) else {}
        bases = tuple(base for base in kind.__bases__ if base is not typing.Generic) or (object,)
        build: Any = (reducers.build_class, (type(kind), kind.__name__, bases, body))
        if issubclass(kind, enum.Enum):
            body |= {name: member.value for name, member in kind.__members__.items()}
            methods = (FunctionType, property, classmethod, staticmethod)
            members = {name: member for name, member in members.items() if isinstance(member, methods)}
            body |= {name: members.pop(name) for name in ("__init__",) if name in members}
            members = {
                name: member for name, member in members.items() if name not in ("__new__", "_generate_next_value_")
            }
        elif bases == (tuple,) and "_field_defaults" in members:
            build = (reducers.build_named_tuple, (kind.__name__, kind._fields, tuple(kind._field_defaults.values())))
            generated = {*_NAMED_TUPLE_MACHINERY, *kind._fields}
            members = {
                name: member
                for name, member in members.items()
                if name not in generated and getattr(member, "__module__", None) != "collections"
            }
        if "annotations" in self.extras:
            members["__annotations__"] = inspect.get_annotations(kind)
        if isinstance(initialiser := members.get("__init__"), FunctionType):
            self.callees.append((kind.__name__, initialiser.__code__))
        with self.inside((), f"an attribute of the class {kind.__name__}, in {self.holder}"):
            return self.construct(kind, *build, lambda call: ["class", call, self.pairs(members.items())])  # type: ignore[call-arg]


def _undefined(name: str, function: FunctionType) -> TargetsError:
    return TargetsError(
        f"cannot capture the variable {name!r} that {function.__code__.co_name} uses: it is not defined; "
        "define or import it before registering the calculator"
    )


def _is_being_bound(name: str, namespace: dict[str, Any]) -> bool:
    """Whether a caller is in the middle of calls whose result it will assign to this name."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals is namespace:
            rest = (step for step in instructions(frame.f_code) if step.offset > frame.f_lasti)
            step = next((step for step in rest if step.opname != "CALL"), None)
            if step and step.opname in STORES and step.argval == name:
                return True
    return False
