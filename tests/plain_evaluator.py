"""The persistent graph, computed on whole columns: no planner, blocks, chunks or cache. Plans are held to this."""

import numpy as np
from astropy import cosmology
from astropy.coordinates import SkyCoord
from plain_values import Values, from_arrow, is_null, literal, operate, without_nan
from plain_views import pixels, reduced

from targets.expressions.tree import Call, Literal, Name
from targets.model.calculations import Calculate
from targets.model.catalogs import Filter, Ingested, Ordered
from targets.model.definitions import Formula


class PlainEvaluator:
    """For the Targets over one ingested catalog. A source is its place in that catalog's row order."""

    def __init__(self, catalog, table, functions):
        """`table` is what was ingested, appends included; `functions` are the live calculators, by name."""
        order = catalog.pull(["input_row"], save=False).to_arrow()["input_row"].to_pylist()
        assert sorted(order) == list(range(len(table)))
        self.count, self._functions = len(order), functions
        self.columns = {name: from_arrow(table[name].take(order)) for name in table.column_names}
        self.columns["input_row"] = Values("int64", order)
        self._calculated, self._values = {}, {}

    def table(self, node):
        sources = self.sources(node)
        return {name: [self.values(expr).rows[source] for source in sources] for name, expr in node.outputs.items()}

    def grids(self, view, edges):
        """Flat, for each reduction."""
        sources = self.sources(view.parent)
        axes = [(self._floats(key, sources), own) for key, own in zip(view.keys, edges, strict=True)]
        for (values, own), axis in zip(axes, view.axes, strict=True):
            for end in () if axis.range else own[[0, -1]]:  # these are values, and astropy's differ in the last digits
                values[np.isclose(values, end, 1e-7, 0)] = end
        cells = pixels(*axes)
        return self._reduced(view, sources, cells, np.prod([len(own) - 1 for own in edges]))

    def groups(self, aggregate):
        """The keys of each group, and the values of each reduction."""
        sources = self.sources(aggregate.grouped)
        keys = [tuple(self.values(key).rows[source] for key in aggregate.keys) for source in sources]
        distinct = sorted(set(keys), key=lambda key: [(each is None, each) for each in key]) if aggregate.by else [()]
        cells = np.array([distinct.index(key) for key in keys], int)
        return distinct, self._reduced(aggregate, sources, cells, len(distinct))

    def _reduced(self, view, sources, cells, size):
        return [
            reduced(each.function, self._floats(each.expression or Literal(1), sources), cells, size)
            for each in view.reductions
        ]

    def _floats(self, expr, sources):
        rows = self.values(expr).rows
        return np.array([rows[source] for source in sources], float)

    def sources(self, node):
        if isinstance(node, Ingested):
            return list(range(self.count))
        sources = self.sources(node.parent)
        if isinstance(node, Filter):
            passes = self.values(node.criterion).rows
            return [source for source in sources if passes[source] is True]
        if isinstance(node, Ordered):
            for expr, descending in reversed(node.keys):
                key = self.values(expr).rows
                known = sorted((s for s in sources if key[s] is not None), key=key.__getitem__, reverse=descending)
                sources = known + [source for source in sources if key[source] is None]
            return sources[: node.limit]
        return sources

    def values(self, expr):
        if expr not in self._values:
            self._values[expr] = self._evaluate(expr, {})
        return self._values[expr]

    def _evaluate(self, expr, names):
        if isinstance(expr, Literal):
            return literal(expr.value, self.count)
        if isinstance(expr, Name):
            return names[expr]
        if isinstance(expr, Call):
            return operate(expr.op, *(self._evaluate(arg, names) for arg in expr.args))
        if not isinstance(expr.owner, Calculate):
            return self.columns[expr.name]
        if expr.owner not in self._calculated:
            self._calculated[expr.owner] = self._calculate(expr.owner)
        return self._calculated[expr.owner][expr.name]

    def _function(self, definition):
        return (_BUILT_IN if definition.is_builtin else self._functions)[definition.name]

    def _calculate(self, node):
        definition, parameters = node.definition, dict(node.parameters)
        inputs, provided = [self.values(expr) for expr in node.inputs], [each.name for each in definition.provides]
        if isinstance(definition, Formula):
            names = dict(zip(definition.needs, inputs, strict=True))
            names |= {Name(name): literal(value, self.count) for name, value in parameters.items()}
            return {provided[0]: self._evaluate(definition.expression, names)}
        masked = definition.nulls == "pass"
        live = [s for s in range(self.count) if masked or not any(is_null(each.rows[s]) for each in inputs)]
        if not live:
            return dict.fromkeys(provided, Values("null", [None] * self.count))
        arguments = {
            name: _array(each, live, masked) for (name, _), each in zip(definition.inputs, inputs, strict=True)
        }
        result = self._function(definition)(**arguments, **parameters)
        results = result if isinstance(result, tuple) else [result]
        return {name: _scattered(array, live, self.count) for name, array in zip(provided, results, strict=True)}


def _array(values, live, masked):
    rows = [values.rows[source] for source in live]
    if values.dtype == "text":
        array = np.array([text or "" for text in rows])
    elif "float" in values.dtype or values.dtype == "null":
        array = np.array(rows, float).astype(values.dtype.replace("null", "float64"))
    else:
        array = np.array([value or 0 for value in rows], values.dtype)
    return np.ma.MaskedArray(array, np.equal(np.array(rows, object), None)) if masked else array


def _scattered(array, live, count):
    found = dict(zip(live, without_nan(array.tolist()), strict=True))
    null = [None] * array.shape[1] if array.ndim == 2 else None
    dtype = "text" if array.dtype.kind == "U" else array.dtype.name
    return Values(dtype, [found.get(source, null) for source in range(count)])


def _from_astropy(method):
    def distance(redshift, **parameters):
        distances, positive = np.full(len(redshift), np.nan), redshift > 0
        if positive.any():
            distances[positive] = getattr(getattr(cosmology, parameters["cosmology"]), method)(redshift[positive]).value
        return distances

    return distance


def _galactic(ra, dec):
    position = SkyCoord(ra, dec, unit="deg").galactic
    return position.l.deg, position.b.deg


_BUILT_IN = {
    "comoving_distance": _from_astropy("comoving_distance"),
    "luminosity_distance": _from_astropy("luminosity_distance"),
    "distance_modulus": _from_astropy("distmod"),
    "galactic": _galactic,
}
