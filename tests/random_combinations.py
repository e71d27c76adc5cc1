"""Three small catalogs of one field, definitions of every reach, and random graphs over them."""

import itertools
import statistics
from functools import cache

import numpy as np
import plain_matching
import pyarrow as pa
from astropy.coordinates import SkyCoord
from plain_catalogs import OWN, PlainCatalog
from plain_values import Values

import targets
from targets.model.populations import population

EPOCHS = {"a": 2015.5, "b": "year", "c": 2000.0}
HALF_WIDTH, CROWD_ARCSEC, DEFAULT_Q = 400, 90, 1.5
MOST_SOURCES = 300
_NUMBERS = ["n", "id", "input_row", "shifted", "code", "filled", "centred", "place", "crowd", "nearest_mag", "doubled"]
_TWO_SIDED = 3  # for this many matches, the first, there are calculators that read both sides


def sources(rng, name, first, count, centre, earlier):
    """Some lack a position, and some lie exactly on another source, in this table or an `earlier` one."""

    def holed(values, share=0.12):
        return pa.array(values, mask=rng.random(count) < share)

    table = plain_matching.field(count, *centre, HALF_WIDTH, rng.integers(1000), first)
    positions = np.stack([table["ra"], table["dec"]], axis=1)
    for row in np.flatnonzero(rng.random(count) < 0.2):
        positions[row] = rng.choice([*earlier, *positions])
    earlier += list(positions)
    columns = {
        "id": table["id"],
        "ra": holed(positions[:, 0], 0.03),
        "dec": holed(positions[:, 1], 0.03),
        "mag": holed(rng.normal(18, 1.5, count).round(1).astype("float64" if name == "c" else "float32")),
        "n": holed(rng.integers(0, 30, count, "int16" if name == "b" else "int32")),
        "tag": holed(rng.choice([*"abcdefghijklmnopqrsté", ""], count)),
    }
    if name == "a":
        columns |= {"pmra": holed(rng.normal(0, 3000, count)), "pmdec": holed(rng.normal(0, 3000, count))}
    return pa.table(columns | ({"year": holed(rng.uniform(1990, 2025, count))} if name == "b" else {}))


def define_everything(store):
    store.define("shifted", "mag + 1.5")

    @store.calculator
    def evolved(mag, n, *, q=DEFAULT_Q):
        return mag.astype(float) + q * n

    @store.calculator
    def code(id, n):
        return (id + n) % 8

    @store.calculator(nulls="pass")
    def filled(n, code):
        return (n.filled(9) + code.filled(3)).astype("int64")

    @store.calculator(scope="catalog")
    def centred(evolved):
        return evolved - np.median(evolved)

    @store.calculator(scope="catalog")
    def place(id):
        return np.arange(len(id))

    @store.calculator(scope="neighbours", radius_arcsec=CROWD_ARCSEC)
    def crowd(code, neighbours):
        return code + neighbours.sum(neighbours["code"])

    @store.calculator(scope="neighbours", radius_arcsec=CROWD_ARCSEC, nulls="pass")
    def nearest_mag(evolved, neighbours):
        return neighbours.nth(neighbours["evolved"], 1)

    @store.calculator
    def doubled(crowd):
        return 2 * crowd

    for number in range(_TWO_SIDED):
        inputs = {"ours": "evolved", "theirs": f"p{number}_mag"}
        store.calculator(lambda ours, theirs: ours - theirs.astype(float), provides=f"both{number}", inputs=inputs)
        inputs = {"theirs": f"p{number}_id"}
        store.calculator(lambda theirs: theirs.filled(-1), provides=f"partner{number}", inputs=inputs, nulls="pass")


@cache
def plain_definitions(q):
    """The same again, source by source."""

    def centred(catalog):
        known = [each for each in catalog.values("evolved").rows if each is not None]
        return catalog.row_by_row("float64", lambda value: value - statistics.median(known), "evolved")

    def place(catalog):
        numbers = itertools.count()
        return catalog.row_by_row("int64", lambda _: next(numbers), "id")

    def around(function, name):
        def values(catalog):
            own = catalog.values(name).rows
            each_source = zip(own, catalog.neighbours(CROWD_ARCSEC), strict=True)
            return Values("float64", [None if near is None else function(x, own, near) for x, near in each_source])

        return values

    def crowd(code, codes, near):
        return None if code is None else float(code + sum(codes[at] or 0 for at, _ in near))

    def gal_b(catalog):
        ra, dec = (np.array(catalog.role(name).rows, float) for name in ("ra", "dec"))
        return Values("float64", [None if b != b else b for b in SkyCoord(ra, dec, unit="deg").galactic.b.deg.tolist()])

    def simple(dtype, function, *inputs, nulls=False):
        return lambda catalog: catalog.row_by_row(dtype, function, *inputs, nulls=nulls)

    def filled(n, code):
        return (9 if n is None else n) + (3 if code is None else code)

    definitions = {
        "shifted": lambda catalog: catalog.values("mag + 1.5"),
        "evolved": simple("float64", lambda mag, n: mag + q * n, "mag", "n"),
        "code": simple("int64", lambda id, n: (id + n) % 8, "id", "n"),
        "filled": simple("int64", filled, "n", "code", nulls=True),
        "doubled": simple("float64", lambda value: 2 * value, "crowd"),
        "crowd": around(crowd, "code"),
        "nearest_mag": around(lambda _, own, near: own[near[0][0]] if near else None, "evolved"),
        **{"centred": centred, "place": place, "gal_b": gal_b},
    }
    for number in range(_TWO_SIDED):
        definitions[f"both{number}"] = simple("float64", lambda a, b: a - b, "evolved", f"p{number}_mag")
        definitions[f"partner{number}"] = simple(
            "int64", lambda id: -1 if id is None else id, f"p{number}_id", nulls=True
        )
    return definitions


class Version:
    """Of an ingested catalog."""

    inputs, method = (), "ingest"

    def __init__(self, name, real, tables):
        self.name, self.real, self.tables = name, real, tables
        order = real.pull(["input_row"], save=False).to_arrow()["input_row"]
        table = pa.concat_tables(tables).take(order).append_column("input_row", order)
        self.under = cache(lambda q: PlainCatalog.ingested(real.id, table, EPOCHS[name], plain_definitions(q)))
        self.q, self.plain = DEFAULT_Q, self.under(DEFAULT_Q)

    def __repr__(self):
        return f"{self.name}{list(map(len, self.tables))}"


class Request:
    """A method of the first input, called on the real catalogs and on the plain ones."""

    def __init__(self, method, *inputs, save=False, **options):
        self.method, self.inputs, self.options = method, inputs, options
        first, *rest = (each.real for each in inputs)
        if method == "concatenate":
            self.real = targets.concatenate([first, *rest], save=save)
        else:
            self.real = getattr(first, method)(
                *rest, **options, **{"save": save} if method != "with_parameters" else {}
            )
        self.q, self.under = self.real.parameters.get("q", DEFAULT_Q), cache(self._under)
        self.plain = self.under(self.q)

    def _under(self, q):
        first, *rest = (each.under(q) for each in self.inputs)
        match self.method:
            case "with_parameters":
                return first
            case "crossmatch" | "join" | "concatenate":
                return getattr(first, self.method)(population(self.real._node).id, *rest, **self.options)
            case "sample":
                return first.sample(**self.options, round_=self.real._node.criterion.args[-1].value)
            case "take":
                keys = {self.inputs[0].plain.keys()[row] for row in self.options["rows"]}
                return first.where([source.key in keys for source in first.population.sources])
            case "within" | "difference" | "union":  # what no criterion describes was picked when it was asked for
                itself, other = (
                    each.plain if now.has_limit or first.population.flags(now.population, ()) is None else now
                    for each, now in zip(self.inputs, (first, *rest), strict=True)
                )
                return first.union(other, itself) if self.method == "union" else getattr(first, self.method)(other)
        return getattr(first, self.method)(**self.options)

    def __repr__(self):
        arguments = [*map(repr, self.inputs[1:]), *(f"{name}={value!r}" for name, value in self.options.items())]
        return f"{self.inputs[0]}\n.{self.method}({', '.join(arguments)})"


def steps(request):
    return list(dict.fromkeys([request, *(each for below in request.inputs for each in steps(below))]))


def again(request, latest):
    """The same graph on the latest versions; None if it names rows or other versions, or has grown too large."""
    done = {}
    for step in sorted(steps(request), key=lambda each: len(steps(each))):
        if step.method == "take" or any(len(done[each].plain.rows) > MOST_SOURCES for each in step.inputs):
            return None
        inputs = [done[each] for each in step.inputs]
        done[step] = Request(step.method, *inputs, **step.options) if inputs else latest[step.name]
    return done[request]


class Combinations:
    """Each method gives a new Request, or None if the draw does not suit the catalog."""

    def __init__(self, rng, centre):
        self.rng, self._centre, self._numbers = rng, centre, itertools.count()
        self._matches = itertools.count()
        # A few at a time, so that requests overlap and the cache is partly filled
        self._names = [*rng.sample(_NUMBERS, 4), "mag", "evolved"]
        self._radii = rng.sample([0, 30, 70, 70, 120, 120, 700], 2)

    def pull(self, base):
        rng, attributes = self.rng, None
        if rng.random() < 0.7:
            attributes = [self.name(base) for _ in range(rng.randint(1, 3))] + rng.sample(["id", "tag", "gal_b"], 1)
            attributes = [*dict.fromkeys(attributes), f"{self.number(base)} AS alias{next(self._numbers)}"]
        keys = [self.number(base) + rng.choice(["", " DESC"]) for _ in range(rng.choice([0, 0, 0, 1, 2]))]
        where = self.criterion(base, rng.randrange(2)) if rng.random() < 0.7 else None
        limit = rng.choice([0, 3, 12, 12, 25, 1000]) if rng.random() < 0.25 else None
        return self._ask("pull", base, attributes=attributes, where=where, order_by=keys, limit=limit)

    def filter(self, base):
        return self._ask("pull", base, where=self.criterion(base, 0))

    def crossmatch(self, base, other):
        rng = self.rng
        options = {"radius_arcsec": rng.choice(self._radii), "find": rng.choice(plain_matching.FINDS)}
        options["include_self"] = rng.random() < 0.2
        options["propagate"] = rng.random() < 0.25 and any(each.plain.population.can_move for each in (base, other))
        return self._pair("crossmatch", base, other, **options)

    def join(self, base, other):
        keys = self.rng.choice([("n", "n"), ("tag", "tag"), ("id", "id"), ("filled", "n + 1"), ("n", "code")])
        return self._pair("join", base, other, on=keys)

    def concatenate(self, *members):
        if self._disagree(members):
            return None
        name = f"alias{next(self._numbers)}"
        pulled = [
            self._ask(
                "pull",
                each,
                attributes=["id", "mag", f"{self.rng.choice([self.name(each)] * 5 + ['NULL'])} / 2 AS {name}"],
            )
            for each in members
        ]
        return self._ask("concatenate", *pulled)

    def sample(self, base):
        return self._ask("sample", base, fraction=self.rng.choice([0.4, 0.8]), seed=self.rng.randrange(2))

    def take(self, base):
        rows = range(len(base.plain.rows))
        return self._ask("take", base, rows=self.rng.sample(rows, self.rng.randint(len(rows) // 3, len(rows))))

    def rename(self, base):
        return self._ask("rename", base, names={self.rng.choice(base.plain.outputs): f"renamed{next(self._numbers)}"})

    def with_parameters(self, base):
        return Request("with_parameters", base, q=5.5 - base.q) if "q" in base.real.parameters else None

    def set_operation(self, base, other):
        """With a selection of its own population, of a side's, or of one that stems from it."""
        if any(step.method == "with_parameters" for each in (base, other) for step in steps(each)):
            return None
        bottom, methods = base.plain.population, ["within", "difference"]
        if bottom.sides or not {s.stem for s in bottom.sources} & {s.stem for s in other.plain.population.sources}:
            made_of = (step for step in steps(base) if bottom.flags(step.plain.population, ()) is not None)
            other = self.rng.choice(list(made_of))
        other = self.rng.choice([self.pull, self.filter, self.filter])(other)
        methods += ["union"] * 2 * (other.plain.population.name == bottom.name)
        return self._ask(self.rng.choice(methods), base, other)

    def criterion(self, base, depth):
        rng = self.rng
        if depth:
            parts = [self.criterion(base, depth - 1) for _ in range(2)]
            return rng.choice(["{} AND {}", "{} AND {}", "({} OR {})", "NOT ({} AND {})"]).format(*parts)
        if rng.random() < 0.25:
            (near,) = plain_matching.field(1, *self._centre, HALF_WIDTH / 2, rng.randrange(3)).to_pylist()
            return f"{rng.choice(['', '', 'NOT '])}cone({near['ra']}, {near['dec']}, {rng.choice([0.06, 0.1, 0.13])})"
        name = self.name(base)
        known = [each for each in base.plain.column(name) if each is not None] or [0]
        value = round(rng.choice(known), 1) + 0.013 * (not name.endswith(("mag", "n", "code")) or "near" in name)
        value += 0.013 * name.endswith("separation")
        tests = [f"{name} {op} {value}" for op in (">", ">=", "<", "<=", "!=")]
        return rng.choice([*tests, *tests, f"{name} IS NULL", f"{name} IS NOT NULL", f"coalesce({name}, 0) <= {value}"])

    def number(self, base):
        first, second = self.name(base), self.name(base)
        return self.rng.choice([first, first, f"{first} + {second}", f"coalesce({first}, {second})"])

    def name(self, base):
        """Of a number that the catalog has or can derive."""
        rng = self.rng
        while True:
            prefix, catalog = "", base.plain
            while catalog.population.sides and rng.random() < 0.65:
                side = rng.choice([0, 1, 1]) if catalog.population.prefix else 0
                prefix += catalog.population.prefix if side else ""
                catalog = catalog.population.sides[side]
            both = [f"{kind}{number}" for kind in ("both", "partner") for number in range(_TWO_SIDED)]
            held = [each for each in catalog.scope if "alias" in each or each.endswith(tuple(OWN))]
            name = prefix + rng.choice(rng.choice([self._names, self._names, both, held or both]))
            try:
                base.plain.values(name)
            except KeyError:
                continue
            return name

    def _pair(self, method, base, other, **options):
        if self._disagree([base, other]) or base.plain.population.bits > 32:
            return None
        how = self.rng.choice([*plain_matching.HOWS, "left", "outer"])
        return self._ask(method, base, other, how=how, prefix=f"p{next(self._matches)}_", **options)

    def _ask(self, method, *inputs, **options):
        return Request(method, *inputs, save=self.rng.random() < 0.4, **options)

    @staticmethod
    def _disagree(requests):
        return len({each.q for each in requests if "q" in each.real.parameters}) > 1
