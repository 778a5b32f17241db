import csv
import datetime
import gzip
import random
import re
import shutil
from collections import Counter

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import orc

import omicwb as ow
import support
from omicwb.lake.export import row_files
from omicwb.lake.layout import Layout
from omicwb.lake.sql import views
from omicwb.lake.store.parts import write_file

FORMATS = ["parquet", "orc"]
ENDS = ("interactor_a_id", "interactor_b_id")
USE_CASE_3 = """SELECT interactor_a_id, interactor_b_id

FROM master.omnipath_2020_10_04

WHERE interactor_a_id IN ('o95786', 'q96eq8', 'q6zsz5','q01113')
{} interactor_b_id IN ('o95786', 'q96eq8', 'q6zsz5','q01113');"""


@pytest.fixture
def lake(tmp_path):
    return ow.Lake(tmp_path / "lake's [1]")


def edge_layout(format, **sizes):
    return Layout([ENDS, ENDS[::-1]], ids=ENDS, format=format, **sizes)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("place", ["disk", "s3"])
def test_use_case_3_word_for_word(lake, place, format, request):
    lake = ow.Lake(request.getfixturevalue("bucket")) if place == "s3" else lake
    with gzip.open(support.outside("lake/human/omnipath_signed_uniprot.sif.gz"), "rt") as file:
        edges = sorted({(line.split()[0], line.split()[2]) for line in file})
    rows = pa.table(list(zip(*edges, strict=True)), ENDS)
    lake.save(
        rows, "master.omnipath", version="2020-10-04", layout=edge_layout(format, group_rows=500)
    )
    asked = {"O95786", "Q96EQ8", "Q6ZSZ5", "Q01113"}
    for spell in str, str.upper:
        assert lake.sql(spell(USE_CASE_3.format("AND"))).fetchall() == [("Q96EQ8", "O95786")]
        found = sorted(lake.sql(spell(USE_CASE_3.format("OR"))).fetchall())
        assert found == [edge for edge in edges if asked & set(edge)]
        assert len(found) == 16


def test_lower_case_ids_never_merge_symbols_or_species(lake):
    def find(condition, *params):
        query = f"SELECT gene FROM master.genes WHERE {condition} ORDER BY gene"
        return [gene for (gene,) in lake.sql(query, params or None).fetchall()]

    def save(taxon, genes):
        rows = {"gene": genes, "note": genes, "tax_id": [taxon] * len(genes)}
        lake.save(rows, "master.genes", version=1, taxon=taxon, sort="gene", ids=["gene"])

    save(9606, ["TP53", "C3orf70", "CAP", "Cap", "p21", "P21"])
    before = {
        "gene = 'tp53' AND tax_id = 9606": ["TP53"],
        "gene = 'TP53'": ["TP53"],
        "/* é */ 'c3orf70' = gene": ["C3orf70"],
        "gene IN ('p21', 'nothing')": ["p21"],
        "gene = 'Cap'": ["Cap"],
        "note = 'tp53'": [],
        "gene NOT IN ('tp53', 'CAP', 'Cap', 'p21', 'P21')": ["C3orf70"],
    }
    assert {x: find(x) for x in before} == before
    save(10090, ["Tp53"])
    assert {x: find(x) for x in before} == before
    assert find("gene = 'tp53'") == find("gene IN ?", ["tp53"]) == ["TP53", "Tp53"]
    assert find("('tp53') = gene") == ["TP53", "Tp53"]
    assert find("gene <> 'tp53' AND gene LIKE 'T%'") == []
    with pytest.raises(ow.UsageError, match="'cap' could be 'CAP' or 'Cap'"):
        find("gene = 'cap'")
    through = (
        "WITH g AS (SELECT {} FROM master.genes) SELECT count(*) FROM g WHERE gene = 'c3orf70'"
    )
    for columns in "*", "gene", "lower(gene) AS gene":
        assert lake.sql(through.format(columns)).fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT a AS id FROM G WHERE id = 'tp53'", ["TP53"]),
        ("WITH e(x, id) AS (SELECT 1, g.a FROM G g) SELECT id FROM e WHERE id = 'tp53'", ["TP53"]),
        ("SELECT a FROM (FROM G, range(1) u(x)) WHERE a = ANY(['tp53'])", ["TP53"]),
        ("FROM (SELECT a FROM G UNION SELECT b FROM G) WHERE a = 'atm'", ["ATM"]),
        ("FROM (SELECT a FROM G UNION SELECT 'tp53') WHERE a = 'tp53'", ["TP53", "tp53"]),
        ("SELECT a FROM G x WHERE EXISTS (FROM mine WHERE ('tp53') = x.a)", ["TP53"]),
        ("SELECT a FROM G WHERE 'atm' IN (a, b)", ["RIGI"]),
        ("SELECT a FROM G WHERE CASE a WHEN 'tp53' THEN true END", ["TP53"]),
        ("SELECT a FROM G WHERE NOT a = 'tp53'", ["RIGI"]),
        ("SELECT lower(a) AS a FROM G GROUP BY 1 HAVING a = 'tp53'", ["tp53"]),
        ("SELECT unnest(list_filter(l, lambda a: a = 'tp53')) FROM G", ["tp53"]),
        ("SELECT a FROM (SELECT * REPLACE (l[2] AS a) FROM G) WHERE a = 'tp53'", []),
        ("SELECT a AS note FROM G WHERE note = 'tp53'", []),
        ("WITH RECURSIVE r AS (SELECT a FROM G UNION FROM r) FROM r WHERE a = 'rigi'", ["RIGI"]),
    ],
)
def test_an_id_is_followed_through_a_query(twins, query, expected):
    query = re.sub(r"\bG\b", "project.genes", query)
    found = twins[0].sql(query, tables={"mine": {"a": ["tp53"]}}).fetchall()
    assert sorted(x for (x,) in found) == expected


@pytest.mark.parametrize(
    "query",
    [
        "SELECT max(f) FROM project.floats",
        "SELECT span FROM project.spans",
        "SELECT f FROM project.floats WHERE f > 100",
        "SELECT i FROM project.orc WHERE b BETWEEN 'c' AND 'd' COLLATE NOCASE",
        "SELECT i FROM project.orc WHERE 'C' IN (a, b) AND n = ANY([0, 1])",
        "SELECT i, (SELECT count(*) FROM query_table('project.orc')) FROM project.orc WHERE n = 1",
    ],
)
def test_odd_queries_equal_plain_duckdb(twins, query):
    found, expected = (sorted(map(repr, x.sql(query).fetchall())) for x in twins)
    assert found == expected != []


def test_a_lower_case_id_is_sought_in_the_partition_asked_for(lake):
    rows = {"type": ["symbol", "synonym", "synonym"], "id": ["CAP", "Cap", "cap"]}
    lake.save(rows, "project.t", partition="type", sort="id", ids="id")
    query = "SELECT id FROM project.t WHERE id = 'cap' AND type = ?"
    assert lake.sql(query, ["symbol"]).fetchall() == [("CAP",)]
    assert lake.sql(query, ["synonym"]).fetchall() == [("cap",)]


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """The same rows in a lake and in plain DuckDB."""
    chance, lake = random.Random(1), ow.Lake(tmp_path_factory.mktemp("twins"))
    words, plain = [None, *"ABCDEFGH"], duckdb.connect()
    plain.execute("CREATE SCHEMA project")
    for format in FORMATS:
        rows = pa.table(
            {"a": chance.choices(words, k=50), "b": chance.choices(words, k=50)}
            | {"n": pa.array(chance.choices([None, -1, 0, 1, 2], k=50), pa.int8()), "i": range(50)}
        )
        layout = Layout([("a", "n"), ("b",)], ["n"] * (format == "orc"), ["a"], format, 2, 8)
        lake.save(rows, f"project.{format}", layout=layout)
        plain.from_arrow(rows).create(f"project.{format}")
    odd = {"floats": {"f": [1, float("nan")]}, "spans": {"span": [datetime.timedelta(1)]}}
    for name, rows in odd.items():
        lake.save(rows, f"project.{name}")
        plain.from_arrow(pa.table(rows)).create(f"project.{name}")
    genes = {"a": ["TP53", "RIGI"], "b": ["MDM2", "ATM"], "l": [["tp53", "TP53"], []]}
    lake.save(genes | {"note": ["TP53"] * 2}, "project.genes", ids=["a", "b"])
    return lake, plain


TESTS = st.sampled_from(
    [
        *("{}a = 'C'", "{}b IN ('A', 'H', 'Z')", "{}b NOT IN ('A')", "{}a <> 'B'", "{}a IS NULL"),
        *("{}n = -1", "0 < {}n", "{}n BETWEEN 0 AND 1", "{}n <= 0.5", "{}n = '1'", "{}n = 1000"),
        *("{}b >= 'F'", "{}a < 'C'", "{}a IN ['D', NULL]", "{}b IN ['B']", "{}i IN (3, 40)"),
        *("{}b COLLATE NOCASE = 'b'", "{}n IS DISTINCT FROM 1", "{}b NOT BETWEEN 'B' AND 'G'"),
    ]
)


def filters(*owners):
    single = st.builds(str.format, TESTS, st.sampled_from(owners))
    return st.recursive(
        single,
        lambda x: st.builds("({} {} {})".format, x, st.sampled_from(["AND", "OR", "AND NOT"]), x),
        max_leaves=4,
    )


QUERIES = st.one_of(
    st.builds(
        "SELECT {} FROM T WHERE {}".format,
        st.sampled_from(["*", "i", "count(*)", "b.lower()"]),
        filters(""),
    ),
    st.builds(
        "SELECT x.i, y.i FROM T x {} JOIN {} y ON x.a = y.b AND {} WHERE {}".format,
        st.sampled_from(["", "LEFT", "RIGHT", "FULL"]),
        st.sampled_from(["T", "U"]),
        filters("x.", "y."),
        filters("x.", "y.") | st.just("true"),
    ),
    st.builds(
        "SELECT x.i, y.i FROM T x FULL JOIN U y USING (a, b, n) WHERE {}".format,
        filters("x.", "").filter(lambda x: "i IN" not in x),
    ),
    st.builds("SELECT x.i, y.i FROM T x ASOF JOIN U y ON x.i > y.i WHERE {}".format, filters("y.")),
    st.builds("SELECT x.i FROM T x ANTI JOIN U y ON x.i = y.i + 9 WHERE {}".format, filters("")),
    st.builds(
        "SELECT i FROM T x WHERE {} AND EXISTS (FROM T WHERE a = x.b AND {})".format,
        filters(""),
        filters("", "x."),
    ),
    st.builds("SELECT i FROM T t(b, a) WHERE {}".format, filters("")),
    st.builds("SELECT t FROM T t WHERE {}".format, filters("")),
    st.builds("SELECT i FROM (FROM T ORDER BY i LIMIT 20) WHERE {}".format, filters("")),
)


@settings(max_examples=150)
@given(QUERIES, st.permutations(FORMATS), st.sampled_from([0, 1000]))
def test_pruned_queries_equal_plain_duckdb(twins, query, formats, held):
    lake, plain = twins
    for letter, format in zip("TU", formats, strict=True):
        query = query.replace(f" {letter} ", f" project.{format} ")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(views, "HELD_ROWS", held)
        found = lake.sql(query).fetchall()
    assert Counter(map(repr, found)) == Counter(map(repr, plain.sql(query).fetchall()))


@pytest.mark.parametrize("format", FORMATS)
def test_one_proteins_neighbours_read_little_of_s3(bucket, format, monkeypatch):
    query = """SELECT 'P' || hash(range) % 20000 AS interactor_a_id,
        'P' || hash(-range) % 20000 AS interactor_b_id, hash(range + 1) / 7 AS score
        FROM range(500000)"""
    rows = duckdb.sql(query).to_arrow_table()
    layout = edge_layout(format, group_rows=2000, part_rows=40_000)
    table = ow.Lake(bucket).save(rows, "master.edges", version=1, layout=layout)
    fetched, call = [], s3fs.S3FileSystem._call_s3

    async def counted(self, method, *args, **options):
        reply = await call(self, method, *args, **options)
        fetched.append(reply["ContentLength"] if method == "get_object" else 0)
        return reply

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counted)
    where = " WHERE interactor_a_id = '{0}' OR interactor_b_id = '{0}'"
    found = ow.Lake(bucket).sql("FROM master.edges" + where.format("p77")).fetchall()
    assert sorted(found) == sorted(duckdb.sql("FROM rows" + where.format("P77")).fetchall())
    assert 0 < sum(fetched) < 0.02 * table.bytes
    assert ow.Lake(bucket).sql("SELECT max(score) FROM master.edges").fetchall() == (
        duckdb.sql("SELECT max(score) FROM rows").fetchall()
    )


def test_only_named_tables_and_matching_partitions_are_opened(lake):
    table = lake.save({"p": [1, 2], "x": [3, 4]}, "master.a", version=2, partition="p")
    for other in lake.save({"x": [0]}, "master.a", version=1), lake.save({"x": [0]}, "project.b"):
        with open(f"{other.url}/_manifests/00000001.json", "w") as file:
            file.write("damaged")
    with open(table.files[0], "r+b") as file:
        file.truncate(10)
    result = ow.Lake(lake.url).sql("SELECT x, 'project.b' FROM master.a WHERE p = 2")
    assert result.fetchall() == [(4, "project.b")]
    used = [{"table": "master.a_2", "version": "2", "taxon": None, "commit": 1}]
    assert result.df().attrs["omicwb"]["inputs"] == used
    assert lake.save(result, "project.c").provenance["inputs"] == used
    for query in "FROM master.a", "FROM master.a WHERE p = 1":
        with pytest.raises(ow.StorageError, match="part-000000-0000"):
            lake.sql(query).arrow()


def test_the_greatest_float_of_one_file_is_not_nan(lake):
    lake.save({"x": [8.0, 0.5], "s": [{"f": 2.0}, {"f": 1.0}], "n": [1, 2]}, "project.t")
    lake.save({"x": [8.0, 0.5], "File_Row_Number": [-1, -2]}, "project.u")
    for query in (
        "max(x) FROM project.t",
        "max(x) FROM project.t WHERE n > 0",
        "max(x) FROM project.u",
    ):
        assert lake.sql(f"SELECT {query}").fetchall() == [(8,)]
    assert lake.sql("SELECT max(s.f) FROM project.t").fetchall() == [(2,)]


def test_parameters_own_tables_pivots_and_streams(lake):
    lake.save({"a": ["it's", "b", "b"], "n": [1, 2, 3]}, "project.t", sort="a", format="orc")
    assert lake.sql("SELECT n FROM project.t WHERE a = $a", {"a": "it's"}).fetchall() == [(1,)]
    assert lake.sql("SELECT 1 -?, ?", [-2, "'; --\0"]).fetchall() == [(3, "'; --\0")]
    mine = {"mine": pa.table({"a": ["b"]}).to_pandas()}
    frame = lake.sql("SELECT sum(n) AS n FROM project.t JOIN mine USING (a)", tables=mine).df()
    assert (frame["n"].tolist(), frame["n"].dtype) == ([5], "int64")
    span = "SELECT unnest([TIMESTAMP '2020-01-03 00:00:01', NULL]) - TIMESTAMP '2020-01-01' AS x"
    assert lake.save(span, "project.s").to_arrow()[0].to_pylist() == [
        datetime.timedelta(2, 1),
        None,
    ]
    assert lake.sql("SELECT a.upper(), t.to_json() FROM project.t WHERE n = 2").fetchall() == [
        ("B", '{"a":"b","n":2}')
    ]
    assert lake.sql("SELECT a.upper() FROM project.t WHERE n = 2").fetchall() == [("B",)]
    assert lake.sql("PIVOT project.t ON a USING sum(n)").fetchall() == [(5, 1)]
    assert [x[0] for x in lake.sql("DESCRIBE project.t").fetchall()] == ["a", "n"]
    assert lake.sql("EXPLAIN FROM project.t").fetchall()
    endless = lake.sql("FROM range(1000000000000)").batches()
    assert endless.read_next_batch()[0][5].as_py() == 5
    assert lake.sql("SELECT count(*) FROM project.t").fetchall() == [(3,)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELEC 1", 'near "SELEC"'),
        ("SELECT gen FROM project.t WHERE gene = 'A'", '"gene"'),
        ("FROM project.t WHERE gene = \u2018brain\u2019", "curly quotes"),
        ("DROP VIEW project.t", "only a query"),
        ("WITH x AS (SELECT 1) INSERT INTO project.t FROM x", "only a query"),
        ("SELECT 1; SELECT 2", "one query, not 2"),
        ("", "one query, not 0"),
        ("SELECT ?", "parameters"),
        ("SHOW TABLES", "lake ls"),
        ("FROM t", "project.t"),
        ("SELECT gene::INTEGER FROM project.t", "Could not convert"),
    ],
)
def test_a_bad_query_gets_one_clear_error(lake, query, message):
    lake.save({"gene": ["A"]}, "project.t", sort="gene")
    with pytest.raises(ow.OmicwbError, match=message):
        lake.sql(query).arrow()


def test_landing_is_read_with_its_declared_types(lake):
    schema = pa.schema({"chr": pa.string(), "pmids": pa.list_(pa.int32()), "day": pa.date32()})
    day = datetime.date(2024, 1, 15)
    with lake.writer("landing.x", version=1) as writer:
        with write_file(writer.destination, "rows.jsonl.gz") as rows:
            rows.write(
                gzip.compress(b'{"chr": "1", "pmids": [2]}\n{"chr": "X", "day": "2024-01-15"}\n')
            )
        with write_file(writer.destination, "rejects.txt") as rejects:
            rejects.write(b"not JSON")
        table = writer.finish([rows.part(2), rejects.part(1, aside=True)], schema, kind="jsonl")
    assert lake.sql("FROM landing.x").fetchall() == [("1", [2], None), ("X", None, day)]
    assert table.to_arrow()["day"].to_pylist() == [None, day]
    assert table.to_dask()["chr"].compute().tolist() == ["1", "X"]


@pytest.mark.parametrize(("k", "alphabet"), [(21, "dna"), (41, "dna"), (5, "protein")])
def test_kmer_tables_are_lake_tables(lake, tmp_path, k, alphabet):
    letters = "ACGT" if alphabet == "dna" else "ACDEFGHIKLMNPQRSTVWY"
    data = support.fasta([support.dna(300, letters=letters)] * 2)
    kmers = support.count_bytes(tmp_path, data, k, alphabet=alphabet)
    counts = support.counts_of(kmers)
    table = lake.save(kmers, "project.kmers")
    shutil.rmtree(kmers.path)
    assert support.counts_of(ow.kmers.open(table.url)) == counts
    text = f"kmer_text(kmer, {k}, '{alphabet}')"
    assert dict(lake.sql(f"SELECT {text}, count FROM project.kmers").fetchall()) == counts
    pack = "kmer_pack_long" if k > 32 else "kmer_pack"
    same = f"SELECT bool_and({pack}(lower({text}), '{alphabet}') = kmer) FROM project.kmers"
    assert lake.sql(same).fetchall() == [(True,)]
    asked = kmer = next(iter(counts))
    if alphabet == "dna":
        asked = kmer.translate(str.maketrans("ACGT", "tgca"))[::-1]
        assert lake.sql("SELECT kmer_canonical(?)", [asked]).fetchall() == [(kmer,)]
    query = "SELECT count FROM project.kmers WHERE kmer = ?"
    assert lake.sql(query, [asked]).fetchall() == [(counts[kmer],)]
    for bad, message in (f"kmer_text(kmer, {k - 4})", "not .*-mers"), ("kmer_pack('AN')", "'AN'"):
        with pytest.raises(ow.UsageError, match=message):
            lake.sql(f"SELECT {bad} FROM project.kmers").arrow()


def test_sets_matrices_and_expressions_are_lake_tables(lake, tmp_path):
    for seed, name in enumerate("ab"):
        (tmp_path / f"{name}.fa").write_bytes(
            support.fasta([support.dna(60), support.dna(40, seed + 1)])
        )
    (tmp_path / "sheet.csv").write_text("sample,r1,depth\na,a.fa,5\nb,b.fa,\n")
    samples = ow.kmers.count_samples(tmp_path / "sheet.csv", 21, tmp_path / "set", progress=False)
    counts = {name: support.counts_of(table) for name, table in samples.items()}
    cells = sorted((name, *row) for name in counts for row in counts[name].items())
    lake.save(samples.path, "project.samples")
    lake.save(ow.kmers.matrix(samples, progress=False), "project.matrix")
    for name in "project.samples", "project.matrix":
        query = f"SELECT sample, kmer_text(kmer, 21), count FROM {name} ORDER BY ALL"
        assert lake.sql(query).fetchall() == cells
        assert len(lake.table(name).to_dask()) == len(cells)
    depths = "SELECT DISTINCT sample, depth FROM project.samples WHERE sample {} ORDER BY 1"
    assert lake.sql(depths.format("> ''")).fetchall() == [("a", 5), ("b", None)]
    assert lake.sql(depths.format("LIKE '_'")).fetchall() == [("a", 5), ("b", None)]
    lake.save(samples["a"] - samples["b"], "project.only_a")
    only = lake.sql("SELECT kmer_text(kmer, 21) FROM project.only_a").fetchall()
    assert {kmer for (kmer,) in only} == counts["a"].keys() - counts["b"].keys() != set()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("place", ["disk", "s3"])
def test_sherlocks_folders_are_registered_where_they_lie(lake, tmp_path, place, format, request):
    folder = tmp_path / "master_zone"
    for taxon, ends in (9606, ["q96eq8", "o95786"]), (10090, ["q9d9r0", "q6q899"]):
        (part := folder / f"interactor_a_tax_id={taxon}" / "source=a%2Fb c").mkdir(parents=True)
        rows = pa.table([[x] for x in ends], ENDS)
        (pq if format == "parquet" else orc).write_table(rows, part / "20201004_00001_bucket-0")
    (folder / "_SUCCESS").write_text("done")
    if place == "s3":
        url = request.getfixturevalue("bucket") + "/master_zone"
        s3fs.S3FileSystem().put(str(folder), url, recursive=True)
    table = lake.register(url if place == "s3" else folder, "master.omnipath", version="2020_10_04")
    for spell in str, str.upper:
        assert lake.sql(spell(USE_CASE_3.format("AND"))).fetchall() == [("q96eq8", "o95786")]
    mouse = ("q9d9r0", "q6q899", 10090, "a/b c")
    assert lake.sql("FROM master.omnipath").fetchall()[0] == mouse
    assert lake.sql("FROM master.omnipath WHERE interactor_a_tax_id > 9999").fetchall() == [mouse]
    assert len(table.to_dask()) == 2
    assert lake.verify(progress=False) == []
    (part / "notes.txt").write_text("text")
    with pytest.raises(ow.InputError, match="txt is neither Parquet nor ORC"):
        lake.register(folder, "project.x")
    (folder / "_delta_log").mkdir()
    (folder / "_delta_log" / "0.json").write_text("{}")
    with pytest.raises(ow.InputError, match="Delta table"):
        lake.register(folder, "project.x")


def test_lists_and_quotes_survive_a_long_result(tmp_path, monkeypatch):
    """Each block picks its own way to be written, and equal lists are spelled and held once."""
    monkeypatch.setattr(row_files, "BLOCK_CELLS", 1)
    result = ow.Lake(tmp_path).sql("""SELECT if(range = 1500, 'a\t"b', 'a') t, ['x', 'y'] same,
        if(range = 2500, [1], [1, 1]) nearly, []::INT[] none, nullif(range % 3, 0) / 2 half
        FROM range(3000)""")
    rows = result.fetchall()
    result.write(tmp_path / "t.tsv")
    with open(tmp_path / "t.tsv", newline="") as file:
        assert list(csv.reader(file, delimiter="\t"))[1:] == [
            [t, *("|".join(map(str, x)) for x in lists), f"{half:g}" if half else ""]
            for t, *lists, half in rows
        ]
    frame = result.df()
    for at in 1, 2, 3:
        assert [list(x) for x in frame.iloc[:, at]] == [row[at] for row in rows]
