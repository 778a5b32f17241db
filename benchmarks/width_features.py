"""The rows of width.py: a command, the same from Python, and what a user might pick instead.

In each text, {d} is where the inputs are, on a disk or on S3, and {here} is their local copy.
{o} is an empty place beside {d}, and {n} is a name that nothing has yet. Python also has `ow`,
`lake`, `store` for `ow.polystore`, and `lines` to read a local list. Peers run in an empty folder.

Only `lake fetch` and `fetch-pfam`, which wait on downloads, and `cluster script` have no row.
"""

from dataclasses import dataclass, field

from width_inputs import K

# How a peer's text becomes a Python program. Any other peer's text is a command.
LIBRARIES = {
    "DuckDB": "import duckdb; duckdb.execute('''{} ''')",
    "pandas": "import pandas as pd; {}",
    "xarray": "import xarray as xr; {}",
    "SQLite": "import sqlite3, pathlib; db = sqlite3.connect('db'); {}; db.commit()",
}


@dataclass(frozen=True)
class Feature:
    """If the command and a peer both write out.tsv, they must write as many rows."""

    name: str
    command: str
    python: str
    peers: dict[str, str] = field(default_factory=dict)
    before: str = ""  # Python that is not timed


def _count(name: str, file: str, k: int) -> Feature:
    text = f"<(gzip -dc {{here}}/{file})" if file.endswith(".gz") else f"{{here}}/{file}"
    return Feature(
        name,
        f"kmers count {{d}}/{file} -k{k} -o {{o}}/t",
        f"ow.kmers.count('{{d}}/{file}', {k}, '{{o}}/t')",
        {
            "FastK": f"FastK -k{k} -t1 -T{{cores}} -P. -Nt {{here}}/{file}",
            "KMC": f"kmc -k{k} -ci1 -cs65535 -t{{cores}} -m2 -r {{here}}/{file} t .",
            "Jellyfish": f"jellyfish count -C -m{k} -s30M -t{{cores}} -o t {text}",
        },
    )


def _tools(words: str) -> dict[str, str]:
    return {"kmc_tools": f"kmc_tools -t{{cores}} {words}"}


def _operation(name: str, theirs: str) -> Feature:
    return Feature(
        name,
        f"kmers {name} {{d}}/a.kmers {{d}}/b.kmers -o {{o}}/t",
        f"ow.kmers.{name}('{{d}}/a.kmers', '{{d}}/b.kmers').save('{{o}}/t')",
        _tools(f"simple {{here}}/a {{here}}/b {theirs} t -cs65535"),
    )


def _copy(query: str) -> dict[str, str]:
    return {"DuckDB": f"COPY ({query}) TO 'out.tsv' (DELIMITER '\t')"}


def _sql(name: str, table: str, file: str, query: str) -> Feature:
    ours = query.format(f"project.{table}")
    return Feature(
        name,
        f'lake sql "{ours}" {OUT}',
        f'lake.sql("{ours}").write({FILE})',
        _copy(query.format(f"'{{here}}/{file}'")),
    )


def _query(name: str, text: str, peers: dict[str, str]) -> Feature:
    return Feature(
        name, f'query "{text}" {OUT}', f'store.query(lake, "{text}").write({FILE})', peers
    )


def _load(name: str, loader: str, file: str, delimiter: str, order: str) -> Feature:
    """The peer too writes landing and master, but keeps no raw copy, and checks nothing."""
    rows = f"read_csv('{{here}}/{file}', delim='{delimiter}', quote='', all_varchar=true)"
    both_zones = f"""CREATE TABLE rows AS FROM {rows};
        COPY rows TO 'landing.jsonl.zst' (FORMAT json);
        COPY (FROM rows ORDER BY {order}) TO 'a.parquet' (COMPRESSION zstd)"""
    return Feature(
        name,
        f"lake load {loader} {{d}}/{file} --version 1 --taxon 9606 --lake {{o}}/lake",
        f"ow.Lake('{{o}}/lake').load('{loader}', '{{d}}/{file}', version='1', taxon=9606)",
        {"DuckDB": both_zones},
    )


A, OUT, FILE = "ow.kmers.open('{d}/a.kmers')", "-o {o}/out.tsv", "'{o}/out.tsv'"
GRID, CRUISE = "xr.open_dataset('{here}/grid.nc')", "read_csv('{here}/cruise.sfl', delim='\t')"
STREAM, IDS = "store.streams.Stream", "SELECT column0 FROM read_csv('{here}/%s.txt', header=false)"
TO_TSV = ".to_dataframe().to_csv('out.tsv', sep='\\t')"
SOME = "SELECT * FROM project.long WHERE site < 3"
HEAT = "aggregate(filter(project.grid, rain > 20), avg(heat), lat, lon)"
FTS5 = """db.execute('CREATE VIRTUAL TABLE t USING fts5(x)')
db.executemany('INSERT INTO t VALUES (?)', %s)"""

KMERS = [
    _count("count", "a.fq", K),
    _count("count-gzip-75", "c.fq.gz", 75),
    Feature(
        "count-samples",
        f"kmers count --per-sample '{{d}}/samples/*' -k{K} -o {{o}}/t",
        f"ow.kmers.count_samples('{{d}}/samples/*', {K}, '{{o}}/t', by='name')",
        {
            "KMC": f"for x in {{here}}/samples/*; do kmc -k{K} -ci1 -t{{cores}} "
            "-m2 -r -fm $x t .; done"
        },
    ),
    Feature("stats", "kmers stats {d}/a.kmers", f"{A}.stats()", _tools("info {here}/a")),
    Feature(
        "histo",
        "kmers histo {d}/a.kmers",
        f"{A}.histogram()",
        _tools("transform {here}/a histogram h"),
    ),
    Feature("top", "kmers top {d}/a.kmers -n 100", f"{A}.top(100)"),
    Feature("profile", "kmers profile {d}/deep.kmers", "ow.kmers.profile('{d}/deep.kmers')"),
    Feature(
        "profile, ploidy 6",
        "kmers profile {d}/deep.kmers --ploidy 6",
        "ow.kmers.profile('{d}/deep.kmers', ploidy=6)",
    ),
    Feature(
        "library",
        "kmers library '{d}/samples/*.fa' --taxonomy {d}/taxonomy --map {d}/taxa.map -o {o}/db",
        "ow.kmers.library('{d}/samples/*.fa', '{d}/taxonomy', '{o}/db', map='{d}/taxa.map')",
    ),
    Feature(
        "classify",
        "kmers classify {d}/a.fq --db {d}/taxa.db -o {o}/lines --report {o}/report",
        "ow.kmers.classify('{d}/a.fq', '{d}/taxa.db', '{o}/lines', report='{o}/report')",
        {"Kraken 2": "kraken2 --db {here}/taxa.db --threads {cores} --report r {here}/a.fq > l"},
    ),
    Feature(
        "snps",
        "kmers snps '{d}/samples/*.fa' --min-overlap 0 --alignment {o}/sites.fa",
        "ow.kmers.snps('{d}/samples/*.fa', min_overlap=0, alignment='{o}/sites.fa')",
    ),
    Feature("ploidy", "kmers ploidy {d}/deep.kmers", "ow.kmers.ploidy('{d}/deep.kmers')"),
    Feature(
        "assess",
        "kmers assess {d}/deep.kmers {d}/deep.fa",
        "ow.kmers.assess('{d}/deep.kmers', '{d}/deep.fa')",
    ),
    Feature(
        "report",
        "kmers report {d}/deep.kmers --assembly {d}/deep.fa -o {o}/r.html",
        "ow.kmers.report('{d}/deep.kmers', '{o}/r.html', assembly='{d}/deep.fa')",
    ),
    Feature(
        "dump",
        f"kmers dump {{d}}/b.kmers {OUT}",
        f"ow.kmers.open('{{d}}/b.kmers').dump({FILE})",
        _tools("transform {here}/b dump out.tsv"),
    ),
    Feature(
        "dump-sorted",
        f"kmers dump {{d}}/b.kmers --sorted {OUT}",
        f"ow.kmers.open('{{d}}/b.kmers').dump({FILE}, sorted=True)",
        _tools("transform {here}/b dump -s out.tsv"),
    ),
    Feature(
        "import", "kmers import {d}/solid.txt -o {o}/t", "ow.kmers.load('{d}/solid.txt', '{o}/t')"
    ),
    _operation("union", "union"),
    _operation("intersect", "intersect"),
    _operation("subtract", "kmers_subtract"),
    Feature(
        "where",
        "kmers where {d}/a.kmers --min-count 3 -o {o}/t",
        f"{A}.where(3).save('{{o}}/t')",
        _tools("transform {here}/a -ci3 reduce t"),
    ),
    Feature(
        "look-up",
        f"kmers query {{d}}/a.kmers --kmers {{here}}/asked.txt {OUT}",
        f"{A}.query(lines('asked'))",
        {"Jellyfish": "jellyfish query -s {here}/asked.fa -o out.tsv {here}/a.jf"},
    ),
    Feature(
        "filter",
        "kmers filter {d}/b.kmers {d}/d.fq --min-hits 40 -o {o}/out.tsv",
        f"ow.kmers.filter('{{d}}/b.kmers', '{{d}}/d.fq', {FILE}, min_hits=40)",
        _tools("filter {here}/b {here}/d.fq -ci40 out.tsv"),
    ),
    Feature("compare", "kmers compare {d}/all.set", "ow.kmers.compare('{d}/all.set')"),
    Feature(
        "compare-files",
        "kmers compare '{d}/samples/*.fa' --tree {o}/t.nwk",
        "ow.kmers.compare('{d}/samples/*.fa').tree().save('{o}/t.nwk')",
    ),
    Feature(
        "count-sketch",
        f"kmers count {{d}}/a.fq -k{K} --scaled 1000 -o {{o}}/t",
        f"ow.kmers.count('{{d}}/a.fq', {K}, '{{o}}/t', scaled=1000)",
    ),
    Feature(
        "gather",
        "kmers gather {d}/a.fq '{d}/samples/*.fa'",
        "ow.kmers.gather('{d}/a.fq', '{d}/samples/*.fa')",
    ),
    Feature(
        "search",
        "kmers search {d}/samples/s13.fa {d}/all.set",
        "ow.kmers.search('{d}/samples/s13.fa', '{d}/all.set')",
    ),
    Feature(
        "compare-plot",
        "kmers compare {d}/all.set --plot {o}/t.png",
        "ow.kmers.compare('{d}/all.set').plot('{o}/t.png')",
    ),
    *(
        Feature(
            name,
            f"kmers matrix {{d}}/all.set --min-samples 5 -o {{o}}/{output}",
            f"ow.kmers.matrix('{{d}}/all.set', min_samples=5, output='{{o}}/{output}')",
        )
        for name, output in (("matrix", "t"), ("matrix-zarr", "t.zarr"))
    ),
    Feature("balance", f"kmers balance {{d}}/d.fq -k{K}", f"ow.kmers.balance('{{d}}/d.fq', {K})"),
    Feature(
        "annotate",
        f"annotate {{d}}/proteins.faa -l own={{here}}/families.hmm --lake {{o}}/lake {OUT}",
        f"ow.annotate.scan('{{d}}/proteins.faa', ['own={{here}}/families.hmm'], output={FILE},"
        " lake='{o}/lake')",
        {
            "hmmsearch": "hmmsearch --cut_ga --noali --cpu {cores} -o /dev/null --domtblout t"
            " {here}/families.hmm {here}/proteins.faa"
        },
    ),
    Feature(
        "annotate-coils",
        f"annotate {{d}}/proteins.faa -l coils=/usr/share/ncoils --lake {{o}}/lake {OUT}",
        f"ow.annotate.scan('{{d}}/proteins.faa', ['coils=/usr/share/ncoils'], output={FILE},"
        " lake='{o}/lake')",
        {"ncoils": "ncoils -f < {here}/proteins.faa > t"},
    ),
    Feature(
        "annotate-fast",
        f"annotate {{d}}/proteins.faa -l own={{here}}/families.hmm --fast --lake {{o}}/lake {OUT}",
        f"ow.annotate.scan('{{d}}/proteins.faa', ['own={{here}}/families.hmm'], output={FILE},"
        " fast=True, lake='{o}/lake')",
    ),
    Feature("cluster-check", "cluster check processes --scratch {o}", ""),
]

LAKE = [
    _load("load-ids", "uniprot-idmapping", "ids.gz", "\t", "#2, #1"),
    _load("load-links", "string-links", "links.gz", " ", "1, 2"),
    Feature(
        "save-wide",
        "lake save {d}/wide.csv project.{n}",
        "lake.save('{d}/wide.csv', 'project.{n}')",
        {
            "pandas": "pd.read_csv('{here}/wide.csv').to_parquet('t', compression='zstd')",
            "DuckDB": "COPY (FROM '{here}/wide.csv') TO 't.parquet' (COMPRESSION zstd)",
        },
    ),
    Feature(
        "save-long",
        "lake save {d}/long.csv project.{n}",
        "lake.save('{d}/long.csv', 'project.{n}')",
        {
            "pandas": "pd.read_csv('{here}/long.csv').to_parquet('t', compression='zstd')",
            "DuckDB": "COPY (FROM '{here}/long.csv') TO 't.parquet' (COMPRESSION zstd)",
        },
    ),
    Feature(
        "save-sorted",
        f"lake save '{SOME}' project.{{n}} --sort taxon",
        f"lake.save('{SOME}', 'project.{{n}}', sort=['taxon'])",
        {
            "DuckDB": "COPY (FROM '{here}/long/0.parquet' WHERE site < 3 ORDER BY taxon)"
            " TO 't.parquet' (COMPRESSION zstd)"
        },
    ),
    Feature(
        "register",
        "lake register {d}/long master.{n} --version 1",
        "lake.register('{d}/long', 'master.{n}', version='1')",
    ),
    _sql("sql-group", "long", "long/0.parquet", "SELECT taxon, avg(score) FROM {} GROUP BY 1"),
    _sql("sql-export", "long", "long/0.parquet", "FROM {} WHERE site < 12"),
    _sql(
        "sql-wide", "wide", "lake/project/project/wide/*/*.parquet", "FROM {} WHERE sample_7 > 100"
    ),
    Feature("ls", "lake ls", "lake.ls()"),
    Feature("show", "lake show project.wide", "lake.show('project.wide')"),
    Feature(
        "rm",
        "lake rm project.{n}",
        "lake.remove('project.{n}')",
        {},
        "lake.save('SELECT 1 n', 'project.{n}')",
    ),
    Feature("clean", "lake clean --dry-run", "lake.clean(dry_run=True)"),
    Feature("verify", "lake verify 'master.*'", "lake.verify('master.*')"),
    Feature(
        "publish",
        "lake publish project.t --catalog {here}/iceberg.db --namespace {n} --lake {o}/lake",
        "own.publish('project.t', catalog='{here}/iceberg.db', namespace='{n}')",
        before="own = ow.Lake('{o}/lake'); own.save(lake.sql('FROM project.long'), 'project.t')",
    ),
    Feature("backup", "lake backup {o}/copy 'master.*'", "lake.backup('{o}/copy', 'master.*')"),
    Feature(
        "restore",
        "lake restore {d}/lake 'master.*' --lake {o}/lake",
        "ow.Lake('{o}/lake').restore('{d}/lake', 'master.*')",
    ),
    Feature(
        "map",
        f"map --ids {{here}}/accessions.txt --to entrez {OUT}",
        "ow.biology.map_ids(lake, lines('accessions'), to='entrez')",
        _copy(
            f"FROM ({IDS % 'accessions'}) LEFT JOIN '{{here}}/ids.parquet'"
            " ON column0 = accession AND kind = 'GeneID'"
        ),
    ),
    Feature(
        "tissue",
        f"tissue liver --top 50 {OUT}",
        "ow.biology.tissue(lake, 'liver', top=50)",
        _copy(
            "FROM '{here}/hpa.parquet' WHERE Tissue = 'liver' AND nTPM >= 1"
            " ORDER BY nTPM DESC LIMIT 50"
        ),
    ),
    Feature(
        "network",
        f"network --ids {{here}}/proteins.txt --neighbours 1 {OUT}",
        "ow.biology.network(lake, lines('proteins'), neighbours=1).edges",
        _copy(
            f"WITH x AS ({IDS % 'proteins'}) FROM '{{here}}/links.parquet'"
            " WHERE a IN (FROM x) OR b IN (FROM x)"
        ),
    ),
    Feature(
        "propagate",
        f"propagate --ids {{here}}/proteins.txt {OUT}",
        "ow.biology.propagate(lake, lines('proteins'))",
    ),
    Feature(
        "modules",
        f"modules --ids {{here}}/proteins.txt {OUT}",
        "ow.biology.modules(lake, lines('proteins'))",
    ),
    Feature(
        "enrich",
        f"enrich --ids {{here}}/symbols.txt {OUT}",
        "ow.biology.enrich(lake, lines('symbols'))",
    ),
    Feature(
        "annotate --genes",
        "annotate {d}/genome.fna --genes -l own={here}/families.hmm --no-lookup -o {o}/out.gff3",
        "ow.annotate.scan('{d}/genome.fna', ['own={here}/families.hmm'], '{o}/out.gff3',"
        " genes=True, use_lookup=False)",
    ),
    Feature(
        "annotate --gff",
        "annotate {d}/genome.fna --gff {d}/genome.gff -l own={here}/families.hmm --no-lookup"
        " -o {o}/out.gff3",
        "ow.annotate.scan('{d}/genome.fna', ['own={here}/families.hmm'], '{o}/out.gff3',"
        " gff='{d}/genome.gff', use_lookup=False)",
    ),
    Feature(
        "enrich --annotations",
        f"enrich p0 p8 p16 p24 --annotations project.t --terms domains --lake {{o}}/lake {OUT}",
        "ow.biology.enrich(own, 'p0 p8 p16 p24', annotations='project.t', terms='domains')",
        before="own = ow.Lake('{o}/lake'); own.save(ow.annotate.scan('{here}/proteins.faa',"
        " ['own={here}/families.hmm'], lake=own), 'project.t')",
    ),
    Feature(
        "enrich --sets",
        f"enrich --ids {{here}}/symbols.txt --sets {{d}}/sets.gmt {OUT}",
        "ow.biology.enrich(lake, lines('symbols'), sets='{d}/sets.gmt')",
    ),
    Feature(
        "enrich --ranks",
        f"enrich --ranks {{d}}/genes.rnk --sets {{d}}/sets.gmt {OUT}",
        "ow.biology.enrich(lake, ranks='{d}/genes.rnk', sets='{d}/sets.gmt')",
    ),
    Feature("snp", f"snp --ids {{here}}/places.txt {OUT}", "ow.biology.snp(lake, lines('places'))"),
    Feature(
        "overlap",
        "overlap {d}/peaks.bed {d}/genes.bed -o {o}/pairs.tsv",
        "ow.biology.overlap('{d}/peaks.bed', '{d}/genes.bed')",
        {"bedtools": "bedtools intersect -wo -a {here}/peaks.bed -b {here}/genes.bed > pairs.tsv"},
    ),
    Feature(
        "overlap --nearest",
        "overlap {d}/peaks.bed {d}/genes.bed --nearest -o {o}/pairs.tsv",
        "ow.biology.overlap('{d}/peaks.bed', '{d}/genes.bed', nearest=True)",
        {
            "bedtools": "bedtools closest -d -a <(LC_ALL=C sort -k1,1 -k2,2n {here}/peaks.bed)"
            " -b <(LC_ALL=C sort -k1,1 -k2,2n {here}/genes.bed) > pairs.tsv"
        },
    ),
]

POLYSTORE = [
    Feature(
        "array-load",
        "array load {d}/grid.nc project.{n}",
        "store.arrays.save(lake, '{d}/grid.nc', 'project.{n}')",
        {"xarray": f"{GRID}.to_zarr('t')"},
    ),
    _query(
        "bdarray",
        f"bdarray({HEAT})",
        {
            "xarray": f"x = {GRID}; x.heat.where(x.rain > 20).mean('day')"
            f".stack(at=['lat', 'lon']).dropna('at'){TO_TSV}"
        },
    ),
    _query(
        "bdcast-to-table",
        "bdrel(SELECT day, median(heat) FROM bdcast(bdarray(project.grid), g) GROUP BY 1)",
        {"xarray": f"{GRID}.heat.median(['lat', 'lon']){TO_TSV}"},
    ),
    Feature(
        "sql-array",
        f'lake sql "SELECT day, median(heat) FROM project.grid GROUP BY 1" {OUT}',
        f'lake.sql("SELECT day, median(heat) FROM project.grid GROUP BY 1").write({FILE})',
        {"xarray": f"{GRID}.heat.median(['lat', 'lon']){TO_TSV}"},
    ),
    _query(
        "bdcast-to-array",
        "bdarray(aggregate(bdcast(bdrel(SELECT id, score FROM project.long), g), avg(score)))",
        {
            "pandas": "pd.read_parquet('{here}/long', columns=['id', 'score'])"
            ".set_index('id').to_xarray().mean()"
        },
    ),
    Feature(
        "stream-load",
        "stream load cruise.{n} {d}/cruise.sfl",
        f"{STREAM}(lake, 'cruise.{{n}}').load('{{d}}/cruise.sfl')",
        {
            "pandas": "pd.read_csv('{here}/cruise.sfl', sep='\\t', parse_dates=['date'])"
            ".to_parquet('t')",
            "DuckDB": f"COPY (FROM {CRUISE}) TO 't.parquet'",
        },
    ),
    Feature(
        "stream-follow",
        "stream follow cruise.{n} {here}/cruise.sfl --once",
        f"{STREAM}(lake, 'cruise.{{n}}').follow('{{here}}/cruise.sfl', once=True)",
    ),
    Feature(
        "stream-windows",
        f"stream windows cruise.flow 1min 'avg(par)' {OUT}",
        f"{STREAM}(lake, 'cruise.flow').tumble('1min', 'avg(par)')",
        _copy(f"SELECT time_bucket(INTERVAL 1 MINUTE, date), avg(par) FROM {CRUISE} GROUP BY 1"),
    ),
    Feature(
        "stream-status", "stream status cruise.flow", f"{STREAM}(lake, 'cruise.flow').status()"
    ),
    Feature(
        "text-load",
        "text load {d}/reports text.{n}",
        "store.text.load(lake, '{d}/reports', 'text.{n}')",
        {"SQLite": FTS5 % "([x.read_text()] for x in pathlib.Path('{here}/reports').iterdir())"},
    ),
    Feature(
        "text-save",
        f"text save '{SOME}' text.{{n}}",
        f"store.text.save(lake, '{SOME}', 'text.{{n}}')",
    ),
    Feature(
        "text-search",
        "text search text.reports bloom front",
        "store.text.search(lake, 'text.reports', 'bloom front')",
    ),
    Feature(
        "text-scan",
        "text scan text.reports --prefix 1",
        "store.text.scan(lake, 'text.reports', prefix='1')",
    ),
    Feature("text-terms", "text terms text.reports", "store.text.terms(lake, 'text.reports')"),
    Feature(
        "postgres-write",
        f"postgres write '{SOME}' pg.{{n}} --env WIDTH_DB",
        f"store.postgres.write(lake, '{SOME}', 'pg.{{n}}', env='WIDTH_DB')",
    ),
    Feature(
        "postgres-link",
        "postgres link {n} --env WIDTH_DB",
        "store.postgres.link(lake, '{n}', env='WIDTH_DB')",
    ),
    Feature(
        "postgres-sql",
        f"postgres sql 'SELECT * FROM {{n}}' --on {{n}} {OUT}",
        f"store.postgres.sql(lake, 'SELECT * FROM {{n}}', on='{{n}}').write({FILE})",
        {},
        f"store.postgres.write(lake, '{SOME}', '{{n}}.{{n}}', env='WIDTH_DB')",
    ),
]

FEATURES = {x.name: x for x in KMERS + LAKE + POLYSTORE}
# These reach workers and S3 just as a neighbouring row does.
VARIANTS = {"count-gzip-75", "intersect", "subtract", "compare-plot", "matrix-zarr", "load-links"}
