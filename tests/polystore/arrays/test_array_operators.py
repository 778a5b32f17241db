"""Random queries on random arrays and chunkings give the cells that the naive operators give."""

import itertools
import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

import naive_arrays as naive
from omicwb.errors import InputError
from omicwb.polystore.arrays import chunking, plans, sources
from omicwb.polystore.arrays.convert import from_xarray, to_rows, to_xarray
from omicwb.polystore.arrays.operators import afl
from omicwb.polystore.arrays.plans import Execution
from omicwb.polystore.tree import Text

START = datetime(2018, 6, 25, tzinfo=UTC)
LABELS = {
    "x": [-2, -1, 0, 1, 2, 3, 4],
    "depth": [0.5, 5.0, 25.25, 100.0, 175.5],
    "site": ["ALOHA", "BATS", "it's", "Øresund"],
    "time": [START + timedelta(hours=7 * x) for x in range(5)],
}
TYPES = {
    "x": pa.int64(),
    "depth": pa.float64(),
    "site": pa.string(),
    "time": pa.timestamp("us", "UTC"),
}
VALUES = {
    "k": (pa.int16(), [-30000, -1, 0, 2, 7, 30000]),
    "v": (pa.float64(), [-1.5, 0.0, 0.25, 3.0, 1e6]),
    "s": (pa.string(), ["", "a", "b", "é"]),
}


def spelled(value):
    if isinstance(value, str | datetime):
        return "'{}'".format(str(value).replace("'", "''"))
    return "null" if value is None else repr(value)


def known(function, *names):
    return lambda c: None if None in (x := [c[y] for y in names]) else function(*x)


def random_array(chance, suffix, execution):
    kinds = chance.sample(sorted(LABELS), chance.randint(1, 2 if suffix else 3))
    some = {x + suffix: chance.sample(LABELS[x], chance.randint(1, 4)) for x in kinds}
    filled, nulls = chance.choice([0.6, 1]), chance.choice([0, 0.3])
    cells = [
        dict(zip(some, place, strict=True))
        | {
            x + suffix: None if chance.random() < nulls else chance.choice(y)
            for x, (_, y) in VALUES.items()
        }
        for place in itertools.product(*some.values())
        if chance.random() < filled
    ]
    chance.shuffle(cells)
    types = [(x + suffix, TYPES[x]) for x in kinds] + [
        (x + suffix, y) for x, (y, _) in VALUES.items()
    ]
    dims, words = {x: sorted({c[x] for c in cells}) for x in some}, list(some)
    if (x := "x" + suffix) in dims:
        low, high = min(some[x]) - chance.randint(0, 1), max(some[x])
        dims[x] = list(range(low, high + 1))
        words[words.index(x)] = f"{x}={low}:{high},{chance.randint(1, 3)},0"
    table = pa.Table.from_pylist(cells, pa.schema(types))
    array = sources.from_table(table.to_reader(3), f"[{', '.join(words)}]", execution)
    return array, naive.Cells(dims, cells)


class Queries:
    """Grows a query's text beside its answer. `names` are its attributes, by their first letter."""

    def __init__(self, chance, a, b):
        self.chance, self.text, self.a, self.b = chance, "A", a, b
        self.names, self.fresh = ["k", "v", "s"], itertools.count()

    def pick(self, letters):
        return self.chance.choice([x for x in self.names if x[0] in letters] or [None])

    def step(self, name, args, answer):
        self.text, self.a = f"{name}({', '.join([self.text, *args])})", answer

    def scan(self):
        self.step("scan", [], self.a)

    def project(self):
        self.names = self.chance.sample(self.names, max(len(self.names) - 1, 1))
        self.step("project", self.names, naive.project(self.a, self.names))

    def filter(self):
        if x := self.pick("kv"):
            y = self.pick("kvs")
            text, test = self.chance.choice(
                [
                    (f"{x} > 0.1", known(lambda v: v > 0.1, x)),
                    (f"not {x} in (0, 7)", known(lambda v: v not in (0, 7), x)),
                    (
                        f"{x} < 1.1 or {y} is null",
                        lambda c: c[y] is None or (c[x] is not None and c[x] < 1.1),
                    ),
                ]
            )
            self.step("filter", [text], naive.filter(self.a, test))

    def apply(self):
        if x := self.pick("kv"):
            y, name = self.pick("k") or x, f"v{next(self.fresh)}_"
            text, formula = self.chance.choice(
                [
                    (f"{x} - 3 * {y} / 4", known(lambda p, q: p - 3 * q / 4, x, y)),
                    (f"{y} * 3 + -{x}", known(lambda p, q: q * 3 - p, x, y)),
                    (f"iif({x} > 0.1, {y}, 5)", lambda c: c[y] if (c[x] or 0) > 0.1 else 5),
                ]
            )
            self.names = [*self.names, name]
            self.step("apply", [name, text], naive.apply(self.a, name, formula))

    def between(self):
        bounds = {}
        for name, values in self.a.dims.items():
            low, high = sorted(self.chance.choices(values, k=2)) if values else (None, None)
            bounds[name] = self.chance.choice(
                [(low, high), (low, None), (None, high), (None, None)]
            )
        args = [spelled(x[side]) for side in (0, 1) for x in bounds.values()]
        self.step("between", args, naive.between(self.a, bounds))

    def _wanted(self):
        wanted = {}
        for function in self.chance.sample(sorted(naive.FUNCTIONS), 3):
            column = self.pick("kvs" if function in ("min", "max", "count") else "kv")
            if column is None or (function == "count" and self.chance.random() < 0.5):
                function, column = "count", "*"
            letter = (
                "k"
                if function == "count"
                else column[0]
                if function in ("min", "max", "sum")
                else "v"
            )
            wanted[f"{letter}{next(self.fresh)}_"] = function, column
        self.names = list(wanted)
        return wanted, [f"{f}({x}) as {name}" for name, (f, x) in wanted.items()]

    def aggregate(self):
        wanted, args = self._wanted()
        by = self.chance.sample(list(self.a.dims), self.chance.randint(0, len(self.a.dims)))
        self.step("aggregate", args + by, naive.aggregate(self.a, wanted, by))

    def window(self):
        wanted, args = self._wanted()
        reach = {x: self.chance.choices([0, 1, 2, 3, 6], k=2) for x in self.a.dims}
        sides = [str(y) for x in reach.values() for y in x]
        self.step("window", sides + args, naive.window(self.a, reach, wanted))

    def cross_join(self):
        if "B" not in self.text and len(self.a.cells) < 30:
            pairs = [
                (x, x + "2")
                for x in self.a.dims
                if x + "2" in self.b.dims and self.chance.random() < 0.8
            ]
            self.names = [*self.names, "k2", "v2", "s2"]
            args = ["B as b", *(y for p, q in pairs for y in (p, f"b.{q}"))]
            self.step("cross_join", args, naive.cross_join(self.a, self.b, pairs))

    def sort(self):
        if "sort" not in self.text and (x := self.pick("ks")):
            down = self.chance.random() < 0.5
            self.step("sort", [f"{x} {'desc' if down else 'asc'}"], naive.sort(self.a, [(x, down)]))

    def redimension(self):
        if (x := self.pick("ks")) and len(self.names) > 1:
            dims = [
                x,
                *self.chance.sample(
                    list(self.a.dims), max(len(self.a.dims) - self.chance.randint(0, 1), 0)
                ),
            ]
            self.names = [y for y in self.names if y != x]
            schema = f"<{', '.join(self.names)}> [{', '.join(dims)}]"
            self.step("redimension", [schema], naive.redimension(self.a, self.names, dims))


def assert_cells(array, execution, expected):
    found = pa.Table.from_batches(*reversed(to_rows.read(array, execution))).to_pylist()
    assert array.axes == list(expected.dims)
    assert list(array.shape) == [len(x) for x in expected.dims.values()]
    ours, theirs = (
        sorted(x, key=lambda c: [c[y] for y in expected.dims]) for x in (found, expected.cells)
    )
    assert len(ours) == len(theirs)
    for a, b in zip(ours, theirs, strict=True):
        assert a == {
            x: pytest.approx(y, 1e-6, 1e-3) if isinstance(y, float) else y for x, y in b.items()
        }


def check(seed, monkeypatch, folder, mode):
    chance = random.Random(seed)
    monkeypatch.setattr(
        chunking, "CHUNK_CELLS", chance.choice([2, 3, 5, 8, 20, 1000][2 * (mode == "dask") :])
    )
    monkeypatch.setattr(plans, "SMALL", chance.choice([0, 1000]))
    if chance.random() < 0.3:
        monkeypatch.setattr(Execution, "fits_in_memory", lambda self, size: False)
    execution = Execution(scratch=folder, mode=mode)
    with execution.stack:
        (a, cells_a), (b, cells_b) = (random_array(chance, x, execution) for x in ("", "2"))
        if chance.random() < 0.1:
            a = from_xarray.from_xarray(
                to_xarray.to_xarray(a.changed(execution=execution), lazy=chance.random() < 0.5)
            )
        query = Queries(chance, cells_a, cells_b)
        for operator in chance.choices(sorted(afl.FORMS), k=chance.randint(1, 4)):
            if query.a is not None:
                getattr(query, operator)()
        print(query.text)
        run = afl.Query(Text(query.text), lambda name, at: {"A": a, "B": b}[name], execution).run
        if query.a is None:
            with pytest.raises(InputError, match=r"several rows|missing values"):
                run()
        else:
            result = run().changed(execution=execution)
            assert_cells(result, execution, query.a)
            if chance.random() < 0.2:
                dataset = to_xarray.to_xarray(result, lazy=chance.random() < 0.5).compute()
                assert_cells(from_xarray.from_xarray(dataset), execution, query.a)
    assert not list(folder.iterdir())


@pytest.mark.parametrize(("mode", "seeds"), [("local", range(200)), ("dask", range(200, 220))])
def test_random_queries(mode, seeds, tmp_path):
    for seed in seeds:
        with pytest.MonkeyPatch.context() as patch:
            print("seed", seed)
            check(seed, patch, tmp_path, mode)
