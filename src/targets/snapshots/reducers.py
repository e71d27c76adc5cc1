"""Recipes, in the form of `__reduce__`, for objects that pickle refuses or saves with caches and stray bytes.

Saved snapshots call this module's `build_` functions by name.
"""

import collections
import copy
import copyreg
import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

from targets.snapshots.libraries import is_library

Recipe = tuple[Any, ...]

# What `functools.wraps` and the compiler copy about, and no result depends on.
DESCRIPTIVE = frozenset({"__doc__", "__module__", "__qualname__", "__annotations__", "__type_params__"})
_UNIT_MODULES = ("astropy.units", "astropy.cosmology.units", "astropy.units.imperial")


def recipe(value: Any) -> Recipe | str:
    """How to make the value again."""
    for kind in type(value).__mro__:
        special = _RECIPES.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}")
        if special and is_library(type(value).__module__) and (made := special(value)):
            return made
    reducer = copyreg.dispatch_table.get(type(value))
    made_by_pickle: Recipe | str = reducer(value) if reducer else value.__reduce_ex__(4)
    return made_by_pickle


def build_by_call(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return function(*arguments, **keywords)


def build_decorated(decorator: Callable[..., Any], arguments: tuple[Any, ...], options: Any, function: Any) -> Any:
    return decorator(*arguments, **options)(function)


def build_dispatcher(registry: dict[type, Any]) -> Any:
    dispatcher = functools.singledispatch(registry[object])
    for kind, function in registry.items():
        dispatcher.register(kind, function)
    return dispatcher


def build_named_tuple(name: str, fields: tuple[str, ...], defaults: tuple[Any, ...]) -> type:
    return collections.namedtuple(name, fields, defaults=defaults)


def build_class(metaclass: type, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
    def fill(namespace: dict[str, Any]) -> None:
        for key, value in {"__module__": "__snapshot__", **body}.items():
            namespace[key] = value

    return types.new_class(name, bases, {"metaclass": metaclass}, fill)


def _call(function: Any, /, *arguments: Any, **keywords: Any) -> Recipe:
    return build_by_call, (function, arguments, keywords)


def _without(value: Any, *caches: str, **replaced: Any) -> Recipe:
    function, arguments, state, *_ = value.__reduce_ex__(4)
    if isinstance(state, tuple):  # with slots
        return function, arguments, (state[0], state[1] | replaced)
    return function, arguments, {key: item for key, item in state.items() if key not in caches} | replaced


def _method(method: types.MethodType) -> Recipe | None:
    if is_library(getattr(method.__func__, "__module__", None)):
        return None
    return types.MethodType, (method.__func__, method.__self__)


def _masked_array(array: Any) -> Recipe | None:
    import numpy as np

    if type(array) is not np.ma.MaskedArray:
        return None
    mask = np.ma.getmaskarray(array)
    return _call(type(array), array.data, mask=mask, fill_value=array.copy().fill_value, hard_mask=array.hardmask)


def _named_unit(unit: Any) -> Recipe | None:
    for name in _UNIT_MODULES:
        known: Any = getattr(sys.modules.get(name), unit.name, None)
        if type(known) is type(unit) and known == unit:
            return getattr, (sys.modules[name], unit.name)
    if unit.represents is unit:
        return unit.__reduce__()[:2]  # type: ignore[no-any-return]
    return type(unit), (unit.names, unit.represents)


def _cosmology(cosmology: Any) -> Recipe:
    return _call(type(cosmology), **cosmology.parameters, name=cosmology.name, meta=dict(cosmology.meta))


def _model(model: Any) -> Recipe | None:
    """An astropy model keeps a scratch array of its parameters, uninitialised at first."""
    return _without(model, _parameters=model.parameters) if "_parameters" in vars(model) else None


def _column_info(info: Any) -> Recipe:
    """Its order comes from a set."""
    function, arguments, state = _without(info)
    return function, arguments, dict(sorted(state.items()))


def _estimator(estimator: Any) -> Recipe | None:
    """Its generator may be NumPy's global one, or shared with its trees; saving and loading changes both."""
    if not hasattr(estimator, "_rng"):
        return None
    if getattr(estimator, "random_state", 0) is None:
        return _without(estimator, _rng=importlib.import_module("sklearn.utils").check_random_state(None))
    return _without(estimator, _rng=copy.deepcopy(estimator._rng))


def _spline(spline: Any) -> Recipe | None:
    """FITPACK leaves its work arrays, and the ends of the others, uninitialised."""
    if len(getattr(spline, "_data", ())) != 14 or spline._data[7] is None:
        return None
    data = [item.copy() if hasattr(item, "copy") else item for item in spline._data]
    degree, knots = data[5], data[7]
    for index, start in ((8, knots), (9, knots - degree - 1), (11, 0), (12, 0)):
        if data[index] is not None:
            data[index][start:] = 0
    return _without(spline, _data=tuple(data), _eval_args=(data[8][:knots], data[9][:knots], degree))


def _neighbour_tree(tree: Any) -> Recipe:
    """scikit-learn counts the work of queries in the tree's state."""
    function, arguments, state = tree.__reduce__()
    return function, arguments, (*state[:7], 0, 0, 0, 0, *state[11:])


def _jitted(dispatcher: Any) -> Recipe:
    declared = [] if dispatcher._can_compile else dispatcher.nopython_signatures
    signatures = [f"({each.return_type!r})({', '.join(map(repr, each.args))})" for each in declared]
    options = {**dict(sorted(dispatcher.targetoptions.items())), "locals": dict(dispatcher.locals)}
    return build_decorated, (importlib.import_module("numba").jit, (signatures or None,), options, dispatcher.py_func)


def _jitted_ufunc(ufunc: Any) -> Recipe:
    declared = ufunc._dispatcher.overloads if ufunc._frozen else ()
    signatures = [f"{each.return_type!r}({', '.join(map(repr, each.args))})" for each in declared]
    options = {**dict(sorted(ufunc._dispatcher.targetoptions.items())), "identity": ufunc.identity}
    return build_decorated, (importlib.import_module("numba").vectorize, (signatures,), options, ufunc.__wrapped__)


def _other_compiled(value: Any) -> Recipe:
    raise TypeError("of Numba's decorators, only jit, njit and vectorize can be captured")


# By top-level package and class, so that no library is imported and none of their private modules is named.
_RECIPES: dict[str, Callable[[Any], Recipe | None]] = {
    "builtins.method": _method,
    "builtins.property": lambda value: (type(value), (value.fget, value.fset, value.fdel)),
    "builtins.staticmethod": lambda value: (staticmethod, (value.__func__,)),
    "builtins.classmethod": lambda value: (classmethod, (value.__func__,)),
    "builtins.mappingproxy": lambda value: (types.MappingProxyType, (dict(value),)),
    "dataclasses.Field": lambda value: _without(value, type=None),
    "functools.cached_property": lambda value: (type(value), (value.func,), {"attrname": value.attrname}),
    "functools._lru_cache_wrapper": lambda value: (
        build_decorated,
        (functools.lru_cache, (), value.cache_parameters(), value.__wrapped__),
    ),
    "numpy.vectorize": lambda value: _without(value, *DESCRIPTIVE, _ufunc={}),
    "numpy.MaskedArray": _masked_array,
    "astropy.NamedUnit": _named_unit,
    "astropy.CompositeUnit": lambda unit: (type(unit), (unit.scale, list(unit.bases), list(unit.powers))),
    "astropy.FunctionUnitBase": lambda unit: (type(unit), (unit.physical_unit, unit.function_unit)),
    "astropy.Cosmology": _cosmology,
    "astropy.Model": _model,
    "astropy.DataInfo": _column_info,
    "astropy.BaseCoordinateFrame": lambda frame: _without(frame, "cache"),
    "pandas.DataFrame": lambda frame: frame.copy().__reduce_ex__(4),  # a copy has its blocks merged
    "scipy.UnivariateSpline": _spline,
    "scipy.cKDTree": lambda tree: _call(type(tree), tree.data, tree.leafsize, boxsize=tree.boxsize),  # holds pointers
    "scipy.Delaunay": lambda mesh: _without(
        mesh, _transform=None, _vertex_to_simplex=None, _vertex_neighbor_vertices=None
    ),
    "sklearn.BaseEstimator": _estimator,
    "sklearn.BinaryTree64": _neighbour_tree,
    "sklearn.BinaryTree32": _neighbour_tree,
    "numba.CPUDispatcher": _jitted,
    "numba.DUFunc": _jitted_ufunc,
    "numba.ReduceMixin": _other_compiled,  # its own pickles refer to the user's modules by name
}
