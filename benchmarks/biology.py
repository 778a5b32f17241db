"""Race id mapping against DuckDB and Polars, and the three use cases against Trino.

    python benchmarks/biology.py FOLDER mapping [--rows N] [--format orc]
    python benchmarks/biology.py FOLDER cases --trino HOME [--format orc]
    python benchmarks/biology.py FOLDER commands    (after `mapping`)

FOLDER keeps the simulated inputs, the lakes and the peers' files; `--prepare` only makes them.
Needs `pip install polars trino`, and for `cases` an unpacked Trino server with Java. Each racer
gets the same rows, and must give the same ids or, for Trino, as many rows. "First" is the first
call of a new process, for DuckDB and Polars too, and "again" is the median of later calls, each
for other ids. Trino is always warm.
"""

import itertools
import signal
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import lake_inputs as inputs
import omicwb as ow
import timing
from lake_races import ROUNDS, first, loaded, report, with_all_tables
from timing import timed
from use_cases import cases

SCRIPTS = {
    "DuckDB": """import duckdb, sys
duckdb.execute(f'''COPY (SELECT accession, id FROM '{sys.argv[1]}'
    JOIN read_csv('{sys.argv[2]}', header=false) ON accession = column0 WHERE kind = 'Ensembl')
    TO '/dev/stdout' ''')""",
    "Polars": """import polars as pl, sys
wanted = (pl.col('kind') == 'Ensembl') & pl.col('accession').is_in(open(sys.argv[2]).read().split())
rows = pl.scan_parquet(sys.argv[1]).filter(wanted).select('accession', 'id').collect()
rows.write_csv(sys.stdout)""",
}


def map_list(lake: ow.Lake, ids: list[str], to: str) -> object:
    return ow.biology.map_ids(lake, ids, to=to)


def with_duckdb(plain: Path, ids: list[str], kind: str, key: str, other: str) -> object:
    import duckdb

    connection = duckdb.connect()
    connection.register("wanted", pa.table({"input": ids}))
    return connection.sql(
        f"SELECT {key}, {other} FROM '{plain}' JOIN wanted ON {key} = input WHERE kind = '{kind}'"
    ).df()


def with_polars(plain: Path, ids: list[str], kind: str, key: str, other: str) -> object:
    import polars as pl

    wanted = (pl.col("kind") == kind) & pl.col(key).is_in(ids)
    return pl.scan_parquet(plain).filter(wanted).select(key, other).collect()


PEERS = {"DuckDB": with_duckdb, "Polars": with_polars}
# The type of the ids, how to spell them, the type wanted, and the peers' kind, key and column.
DIRECTIONS = [
    ("uniprot", inputs.accession, "ensembl_gene", ("Ensembl", "accession", "id")),
    ("ensembl_gene", partial(inputs.ensembl, "G"), "uniprot", ("Ensembl", "id", "accession")),
    ("symbol", inputs.symbol, "uniprot", ("Gene_Name", "id", "accession")),
]


def some_proteins(chance: np.random.Generator, rows: int, size: int) -> np.ndarray:
    """One id in twenty is unknown, as in real lists."""
    return chance.choice(int(rows // inputs.ROWS_PER_PROTEIN * 1.05), size, replace=False)


def mapping(folder: Path, rows: int, format: str, prepare: bool, sizes: list[int]) -> None:
    import duckdb

    lake = loaded(folder, "uniprot-idmapping", "idmapping", format, rows)
    plain = folder / f"idmapping-{rows}.parquet"
    if not plain.exists():
        duckdb.execute(
            f"""COPY (SELECT accession, kind, split_part(id, '.', 1) id
            FROM read_csv(?, delim='\t', header=false, quote='', all_varchar=true,
            names=['accession', 'kind', 'id'])) TO '{plain}' (COMPRESSION zstd)""",
            [str(inputs.get(folder, "uniprot-idmapping", rows))],
        )
    chance = np.random.default_rng(0)
    for size, (name, spell, to, peer) in itertools.product(() if prepare else sizes, DIRECTIONS):
        ours, peers = [], {x: [] for x in PEERS}
        for turn in range(ROUNDS):
            ids = spell(some_proteins(chance, rows, size)).to_pylist()
            seconds, found = timed(map_list, lake, ids, to)
            ours.append(seconds)
            if turn >= (1 if rows >= 10**8 else 3):
                continue  # the peers are slow, and steady
            found = found[found["match"] == "exact"]
            for racer, call in PEERS.items():
                seconds, theirs = timed(call, plain, ids, *peer)
                peers[racer].append(seconds)
                assert sorted(theirs[peer[2]].to_list()) == sorted(found["output"].tolist())
        title, warm = (
            f"{size:,} {name} to {to}",
            {x: statistics.median(y) for x, y in peers.items()},
        )
        close = [x for x in PEERS if warm[x] < 1.5 * min(warm.values())]
        cold = {x: first(PEERS[x], plain, ids, *peer, imports=[x.lower()]) for x in close}
        report(title, "first", first(map_list, lake, ids, to), cold)
        report(title, "again", statistics.median(ours), warm)


def commands(folder: Path, format: str, prepare: bool) -> None:
    """Whole processes, from the start of Python to the last line of TSV."""
    lake = with_all_tables(folder, format)
    if not lake.exists("master.gaf"):
        for loader, path in zip(("obo", "gaf"), inputs.go_files(folder), strict=True):
            lake.load(loader, path, name=loader, version="1", format=format)
    if prepare:
        return

    def ours(*words: object) -> float:
        return timing.process("omicwb", *words, "--lake", lake.url)

    chance, path = np.random.default_rng(0), folder / "ids.txt"
    plain = folder / "idmapping-20000000.parquet"
    for size in 1000, 100_000:
        ids = inputs.accession(some_proteins(chance, 20_000_000, size))
        path.write_text("\n".join(ids.to_pylist()))
        peers = {
            x: timing.process(sys.executable, "-c", y, plain, path) for x, y in SCRIPTS.items()
        }
        report(
            f"map {size:,}", "command", ours("map", "--ids", path, "--to", "ensembl_gene"), peers
        )
    path.write_text("\n".join(inputs.ensembl("P", np.arange(inputs.PROTEINS)).to_pylist()))
    four, genes = inputs.ensembl("P", np.arange(4) * 1000), inputs.symbol(np.arange(300))
    for title, *words in (
        ("tissue --among", "tissue", "brain", "--among", path),
        ("tissue --top 100 --interactors", "tissue", "colon", "--top", 100, "--interactors"),
        ("network", "network", *four.to_pylist()),
        ("network --neighbours 1", "network", *four.to_pylist(), "--neighbours", 1),
        ("enrich, 300 symbols", "enrich", *genes.to_pylist()),
    ):
        report(title, "command", ours(*words), {})
    report(
        "import pyarrow.compute",
        "command",
        timing.process(sys.executable, "-c", "import pyarrow.compute"),
        {},
    )


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument("race", choices=["mapping", "cases", "commands"])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--ids", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--format", choices=["parquet", "orc"], default="parquet")
    parser.add_argument("--trino", type=timing.absolute, metavar="HOME")
    parser.add_argument("--prepare", action="store_true")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that Trino is stopped too
    if options.race == "mapping":
        mapping(options.folder, options.rows, options.format, options.prepare, options.ids)
    elif options.race == "commands":
        commands(options.folder, options.format, options.prepare)
    else:
        cases(options.folder, options.trino, options.format, options.prepare)
