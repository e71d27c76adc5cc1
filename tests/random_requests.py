"""A small survey, definitions of every kind over it, and random requests for them."""

import json

import numpy as np
import pyarrow as pa

CATALOG_WIDE = ("centred", "scaled", "rank")  # their values change when rows are appended
_RANGES = {  # of the numeric attributes
    **{"mag": (15, 21), "redshift": (0, 0.5), "n": (-3, 8), "level": (0, 200), "ra": (0, 360), "dec": (-80, 80)},
    **{"flux[1]": (0, 9), "colour": (-5, 5), "shifted": (15, 23), "twice": (30, 46), "mixed": (10, 25)},
    **{"evolved": (15, 22), "low": (14, 20), "high": (16, 22), "bands[2]": (0, 18), "code": (0, 7)},
    **{"filled": (-3, 9), "centred": (-3, 3), "scaled": (-6, 6), "rank": (0, 150), "input_row": (0, 200)},
    **{"comoving_distance": (0, 2000), "abs_mag": (-26, -18), "gal_b": (-60, 60)},
}
_STORED = ["mag", "redshift", "n", "level", "ra", "dec"]
_OTHERS = ["id", "kind", "flag", "flux", "bands", "tag", "bright", "wanted", "input_row"]


def galaxies(seed, first, count):
    """`id` is the row's number. Some rows lack one or both coordinates, and `level` widens with an append."""
    rng = np.random.default_rng([seed, first])

    def holed(values, share=0.1):
        return pa.array(values, mask=rng.random(len(values)) < share)

    dec = np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    return pa.table(
        {
            "id": np.arange(first, first + count),
            "ra": holed(rng.uniform(0, 360, count), 0.04),
            "dec": holed(dec, 0.04),
            "redshift": holed(rng.uniform(-0.02, 0.5, count).round(2)),
            "mag": holed(rng.normal(18, 1.5, count).round(1).astype("float32")),
            "n": holed(rng.integers(-3, 9, count, "int32"), rng.choice([0, 0.3])),
            "level": holed((dec + 90).astype("int16" if first else "uint8")),
            "flag": holed(dec > 10, rng.choice([0.1, 0.7])),
            "kind": holed(rng.choice(["star", "galaxy", "quasar", ""], count)),
            "flux": pa.FixedSizeListArray.from_arrays(holed(rng.uniform(0, 9, 3 * count), 0.3), 3),
        }
    )


def note(log, name, q, ids):
    with open(log, "a") as file:
        file.write(json.dumps([name, q, ids.tolist()]) + "\n")


def define_everything(store, log):
    """Gives the live calculators. Each notes the sources that it sees, and takes `q` if its inputs depend on it."""
    store.define("colour", "flux[0] - flux[2]")
    store.define("shifted", "mag + offset", parameters={"offset": 1.0})
    store.define("twice", "2 * shifted")
    store.define("bright", "mag <= 17.3")
    store.define("mixed", "CASE WHEN n > 2 THEN evolved ELSE coalesce(low, shifted) END")
    store.define("wanted", "evolved < 19 AND dec > -30")

    @store.calculator
    def evolved(id, mag, redshift, *, q=1.5):
        note(log, "evolved", q, id)
        return mag + q * redshift

    @store.calculator(provides=["low", "high"], inputs={"spread": "abs(colour) / 4"})
    def limits(id, evolved, spread, *, q=1.5):
        note(log, "limits", q, id)
        return evolved - spread, evolved + spread

    @store.calculator
    def bands(id, flux):
        note(log, "bands", None, id)
        return flux[:, ::-1] * 2

    @store.calculator
    def tag(id, kind, flag):
        note(log, "tag", None, id)
        return np.where(flag, np.strings.upper(kind), kind)

    @store.calculator
    def code(id, n):
        note(log, "code", None, id)
        return (id + n) % 8

    @store.calculator(nulls="pass")
    def filled(id, n, code):
        note(log, "filled", None, id)
        return np.ma.MaskedArray(n.filled(9), code.filled(1) == 0)

    @store.calculator(scope="catalog")
    def centred(id, evolved, *, q=1.5):
        note(log, "centred", q, id)
        return evolved - np.median(evolved)

    @store.calculator
    def scaled(id, centred, *, q=1.5):
        note(log, "scaled", q, id)
        return centred * 2

    @store.calculator(scope="catalog", nulls="pass")
    def rank(id, scaled, *, q=1.5):
        note(log, "rank", q, id)
        return np.argsort(np.argsort(scaled.filled(99), kind="stable"))

    return {each.__name__: each for each in (evolved, limits, bands, tag, code, filled, centred, scaled, rank)}


class Requests:
    def __init__(self, rng):
        self.rng, self._aliases = rng, 0
        # A few at a time, so that requests overlap and the cache is partly filled
        self._numbers = rng.sample(list(_RANGES), 7) + rng.sample(_STORED, 2) + ["evolved"]

    def pull(self, catalog):
        rng = self.rng
        numbers = self._numbers + [name for name in catalog.attributes if name.startswith("alias")]
        attributes = None
        if rng.random() < 0.85:
            names = [name.partition("[")[0] for name in rng.sample(numbers, 2)] + rng.sample(_OTHERS, 2)
            attributes = list(dict.fromkeys(rng.sample(names, rng.randint(1, 4))))
            if rng.random() < 0.4:
                self._aliases += 1
                attributes.append(f"{self._number(numbers)} AS alias{self._aliases}")
        keys = [
            rng.choice([self._number(numbers)] * 4 + ["kind", "tag", "flag"]) for _ in range(rng.choice([0, 0, 1, 2]))
        ]
        request = {
            "attributes": attributes,
            "where": self.criterion(numbers, rng.randrange(3)) if rng.random() < 0.7 else None,
            "order_by": [key + rng.choice(["", " DESC"]) for key in keys],
            "limit": rng.choice([0, 1, 5, 20, 20, 60, 60, 1000]) if rng.random() < 0.35 else None,
            "save": rng.random() < 0.3,
        }
        pulled = catalog.pull(**request)
        if rng.random() < 0.25:  # only those that this pull itself takes may be given
            steps = [pulled._node, pulled._node.parent, pulled._node.parent and pulled._node.parent.parent]
            own = steps[: steps.index(catalog._node)] if catalog._node in steps else steps
            taken = {name for step in own for each in step.dependencies[1:] for name in each.parameter_values}
            pulled = catalog.pull(**request, parameters=self.parameters(taken))
        return pulled

    def view(self, catalog):
        rng = self.rng
        (x, x_range), (y, y_range) = map(self._axis, rng.sample(self._numbers, 2))
        bins, rest = rng.choice([1, 6, 16]), self._reducing()
        if rng.random() < 0.5:
            return catalog.histogram(x, bins, x_range, *rest)
        return catalog.density(x, y, bins, rng.choice([3, 8]), x_range, y_range, *rest)

    def aggregate(self, catalog):
        reductions, where = self._reducing()
        keys = self.rng.sample(
            ["kind", "tag", "flag", "code", "level", "wanted", "floor(evolved)"], self.rng.randrange(3)
        )
        return catalog.aggregate(reductions, keys, where)

    def _axis(self, name):
        low, high = _RANGES[name]
        return name, self.rng.choice([None, (low, high), (low, (low + high) / 2)])

    def _reducing(self):
        """Reductions, and a criterion."""
        rng = self.rng
        functions = rng.sample(["count", "sum", "mean", "std", "min", "max", "median"], rng.randrange(3))
        reductions = [f"{function}({self._number(self._numbers)})" for function in functions]
        return reductions or ["count"], self.criterion(self._numbers, 1) if rng.random() < 0.3 else None

    def parameters(self, names):
        choices = {"q": [1.5, 4.0], "offset": [1.0, -0.5], "cosmology": ["Planck18", "WMAP9"]}
        return {name: self.rng.choice(choices[name]) for name in sorted(names) if self.rng.random() < 0.7}

    def criterion(self, numbers, depth):
        rng = self.rng
        if depth:
            parts = [self.criterion(numbers, depth - 1 - rng.randrange(depth)) for _ in range(2)]
            return rng.choice(["{} AND {}", "{} AND {}", "({} OR {})", "NOT ({} AND {})"]).format(*parts)
        if (form := rng.random()) < 0.2:
            return rng.choice(["", "", "NOT "]) + self._region()
        if form < 0.35:
            plain = ["bright", "wanted", "flag", "coalesce(flag, TRUE)", "kind LIKE '%a%'", "tag != 'STAR'"]
            return rng.choice([*plain, "code IN (1, 2, 5)", "ra IS NULL", "dec IS NULL", "bands IS NOT NULL"])
        name = rng.choice(numbers)
        low, high = sorted(round(rng.uniform(*_RANGES.get(name, (0, 20))), 1) for _ in range(2))
        tests = [f"> {low}", f">= {low}", f"< {high}", f"<= {high}", f"BETWEEN {low} AND {high}", "IS NOT NULL"]
        return f"{name} {rng.choice(tests * 3 + ['IS NULL', f'!= {low}'])}"

    def _region(self):
        rng = self.rng
        ra, dec = rng.choice([0, 359, rng.uniform(0, 360)]), rng.choice([-90, 88, rng.uniform(-60, 60)])
        corners = ", ".join(f"{(ra + east) % 360}, {north}" for east, north in [(-50, -40), (50, -30), (0, 0), (9, 60)])
        return rng.choice(
            [
                f"cone({ra}, {dec}, {rng.uniform(20, 110)})",
                f"box({rng.uniform(0, 360)}, {ra}, {min(dec, 0) - 0.5 * (dec > -90)}, {rng.uniform(20, 90)})",
                f"CONTAINS(POINT(ra, dec), POLYGON({corners})) = 1",
                f"distance(ra, dec, {ra}, {dec}) < {rng.uniform(20, 110)}",
            ]
        )

    def _number(self, numbers):
        first, second = self.rng.sample(numbers, 2)
        return self.rng.choice([first, first, f"{first} - {second}", f"coalesce({first}, {second})", f"floor({first})"])
