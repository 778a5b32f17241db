"""An id in another letter case is found or refused, and never just missed."""

import re

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import omicwb as ow
from omicwb.lake.fs import files

GENES = pa.table({"a": ["TP53", "RIGI", "C3orf70"], "b": ["MDM2", "ATM", "ATM"], "n": [1, 2, 3]})


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """G has official ids, and OLD the same in lower case. FILE, LIST and mine are a user's."""
    folder = tmp_path_factory.mktemp("spelling")
    lake, mine = ow.Lake(folder / "lake"), {"a": ["tp53", "nothing"]}
    lake.save(GENES, "project.genes", ids=["a", "b"])
    lake.save(mine, "project.list")
    pq.write_table(pa.table({"a": ["tp53", "rigi"], "b": ["mdm2", "atm"]}), folder / "old.parquet")
    lake.register(folder / "old.parquet", "project.old", ids=["a", "b"])
    (folder / "ids.csv").write_text("a,x\ntp53,1\n")
    names = {"G": "project.genes", "OLD": "project.old", "LIST": "project.list"}
    names |= {"FILE": f"'{folder}/ids.csv'", "ALL": f"'{folder}/*.csv'"}

    def ask(query, *params):
        query = re.sub(r"\b(G|OLD|LIST|FILE|ALL)\b", lambda x: names[x[0]], query)
        return sorted(lake.sql(query, params or None, tables={"mine": mine}).fetchall(), key=repr)

    return ask


@pytest.mark.parametrize(
    "query",
    [
        "FROM G WHERE (a, b) = ('tp53', 'mdm2')",
        "FROM G WHERE (a, n) <> ('tp53', 1)",
        "FROM G WHERE (a, b) IN (('tp53', 'mdm2'), ('c3orf70', 'atm'), ('rigi', 'mdm2'))",
        "FROM G WHERE (a, b) NOT IN (VALUES ('tp53', 'mdm2'))",
        "FROM G WHERE (a, b) IN [('tp53', 'mdm2')]",
        "FROM G WHERE {'x': a} = {'x': 'tp53'}",
        "FROM G WHERE [a, b] = ['tp53', 'mdm2']",
        "FROM G WHERE a IS NOT DISTINCT FROM 'tp53'",
        "FROM G WHERE a::VARCHAR = 'tp53'::VARCHAR",
        "FROM G WHERE a IN (SELECT 'tp53' UNION SELECT 'rigi')",
        "FROM G WHERE a IN (SELECT unnest(['tp53']))",
        "FROM G WHERE a = (SELECT 'tp53')",
        "FROM G WHERE coalesce(a, b) = 'tp53' OR trim(b) IN ('atm')",
        "FROM G WHERE list_contains([a, b], 'atm')",
        "FROM G WHERE [a, b] && ['tp53', 'rigi']",
        "FROM G WHERE 'atm' IN [a, b]",
        "FROM G WHERE nullif(a, 'tp53') IS NULL",
        "FROM G g(x, y) WHERE x = 'tp53'",
        "FROM (SELECT if(n = 1, a, b) AS other FROM G) WHERE other = 'atm'",
        "SELECT b FROM G GROUP BY b HAVING max(a) = 'rigi'",
        "SELECT n FROM G JOIN (VALUES ('tp53'), ('rigi')) v(x) ON a = x",
        "SELECT n FROM G JOIN (VALUES ('tp53')) v(a) USING (a)",
        "SELECT n FROM G NATURAL JOIN (SELECT 'tp53' AS a)",
        "SELECT n FROM G, unnest(['tp53']) u(x) WHERE a = x",
        "WITH w(x) AS (VALUES ('tp53')) FROM G WHERE a IN (FROM w)",
        "SELECT a FROM G INTERSECT SELECT 'tp53'",
        "PIVOT G ON a IN ('tp53') USING sum(n)",
        "FROM G PIVOT (sum(n) FOR (a, b) IN (('tp53', 'mdm2')))",
        "PIVOT (FROM G WHERE b = 'atm') ON a USING sum(n)",
        "PIVOT G ON b, n USING count(*) FILTER (a = 'tp53') -- on",
        "WITH w AS (FROM G WHERE a IN ('tp53', 'rigi')) PIVOT w ON b ORDER BY a",
        "FROM (PIVOT G ON b USING sum(n) GROUP BY a) WHERE a = 'tp53'",
        "FROM (UNPIVOT G ON a, b INTO NAME side VALUE id) WHERE id = 'atm'",
        "FROM G WHERE a LIKE '%orf%' OR lower(a) = 'tp53' OR b ILIKE 'atm'",
        "FROM G WHERE a NOT LIKE 'zz%'",
        "FROM G WHERE len(list_filter([a, b], lambda x: x = 'tp53')) > 0",
        "FROM G WHERE len([x FOR x IN [a, b] IF x IN ('tp53', 'rigi')]) > 0",
        "FROM G WHERE len(list_filter(['tp53'], lambda x, b: x = a AND b = 1)) > 0",
        "FROM G WHERE 'atm' IN list_transform([a, b], lambda x: trim(x))",
        """FROM G WHERE a = ('{"tp": "RIGI"}'->>'tp')""",
        "FROM G WHERE a.trim() = 'tp53' OR a[1:4] = 'rigi'",
        "FROM G WHERE translate(a, '-', '_') = 'tp53'",
        "FROM G WHERE replace(a, 'TP', 'tp') = 'tp' || 53",
        "FROM G WHERE a || '_ri' = 'RIGI_ri' OR left(a, 2) = 'zz' OR a[3:5] = 'orf'",
        "FROM G WHERE b LIKE 'at%' OR b LIKE 'AT%' OR regexp_matches(b, '[a-z]')",
    ],
)
def test_found_as_if_spelled_officially(ask, query):
    plain = duckdb.connect()
    plain.from_arrow(GENES).create("G")
    official = query.replace("c3orf70", "C3orf70")
    if "lower(" not in query:
        official = re.sub("tp53|mdm2|rigi|atm", lambda x: x[0].upper(), official)
    assert ask(query) == sorted(plain.sql(official).fetchall(), key=repr) != []


@pytest.mark.parametrize(
    "test",
    [
        *("a = 'Tp53'", "a = lower('TP53')", "('t') || 'P53' = a", "a = ('tP53')::VARCHAR"),
        *("a IN ('Tp53', lower('x'))", "a IN (SELECT unnest(string_split('tp53,x', ',')))"),
        *("a IN string_split('Tp53,x', ',')", "format('{}', a) IN ('tp53')", "a = $1"),
        *("a LIKE 'Tp5%'", "a LIKE 'tp' || '%'", "a LIKE 'tp53' ESCAPE '!'", "a GLOB 'tp*'"),
        *("starts_with(a, 'tp')", "ends_with(a, 'p53')", "contains(a, 'p5')", "instr(a, 'p5') > 0"),
        *("a SIMILAR TO 'tp\\d+'", "a NOT LIKE 'r%' AND a NOT LIKE 'c%'", "a = upper(a) AND n = 1"),
        "COLUMNS('a') = 'Tp53'",
        "len(list_filter([a], lambda x: x LIKE 'tp%')) > 0",
    ],
)
def test_every_spelling_of_a_text_finds_the_id(ask, test):
    assert ask(f"SELECT a FROM G WHERE {test}", *["Tp53"] * ("$1" in test)) == [("TP53",)]


@pytest.mark.parametrize(
    "query",
    [
        *("FROM fly WHERE a = 'dl'", "FROM fly WHERE a = lower('Dl')", "FROM fly WHERE b = 'dl'"),
        *(
            "FROM fly WHERE a IN ('Dl', 'N')",
            "FROM fly WHERE a LIKE 'd%'",
            "FROM fly WHERE a <> 'Dl'",
        ),
        *("SELECT a, count(*) FROM fly GROUP BY a", "SELECT DISTINCT a FROM fly"),
        *("SELECT a FROM fly UNION FROM delta", "SELECT a FROM fly EXCEPT FROM delta"),
        *("FROM fly x JOIN fly y ON x.a = y.b", "FROM fly JOIN delta USING (a)"),
        "FROM fly JOIN (VALUES ('dl')) v(a) USING (a)",
    ],
)
def test_ids_that_differ_only_by_case_stay_apart(tmp_path, query):
    lake, plain = ow.Lake(tmp_path), duckdb.connect()
    plain.execute("CREATE SCHEMA project")
    tables = {"fly": {"a": ["Dl", "dl", "N"], "b": ["N", "twi", "Dl"]}, "delta": {"a": ["Dl"]}}
    for name, rows in tables.items():
        lake.save(rows, f"project.{name}", ids=list(rows))
        plain.from_arrow(pa.table(rows)).create(f"project.{name}")
    query = re.sub("fly|delta", r"project.\g<0>", query)
    assert sorted(lake.sql(query).fetchall()) == sorted(plain.sql(query).fetchall())


def test_parameters_and_a_table_in_lower_case(ask):
    assert ask("SELECT n FROM G WHERE (a, b) = (?, ?)", "tp53", "mdm2") == [(1,)]
    assert ask("FROM OLD WHERE (a, b) = ('TP53', 'MDM2')") == [("tp53", "mdm2")]
    assert ask("SELECT n FROM G g JOIN OLD o ON upper(g.a) = upper(o.a)") == [(1,), (2,)]
    assert ask("SELECT n FROM G g JOIN OLD o ON g.a = o.a COLLATE C") == []
    assert ask("SELECT b FROM OLD JOIN mine USING (a)") == [("mdm2",)]


def test_symbols_tissues_terms_and_the_landing_zone(tmp_path):
    lake = ow.Lake(tmp_path / "lake")
    (tmp_path / "hpa.tsv").write_text(
        "Gene\tGene name\tTissue\tnTPM\nENSG00000141510\tTP53\tBrain\t5\n"
    )
    (tmp_path / "go.obo").write_text(
        "[Term]\nid: GO:1\nname: a\n[Term]\nid: GO:2\nname: b\nis_a: GO:1\n"
    )
    lake.load("hpa", tmp_path / "hpa.tsv", version="1", taxon=9606)
    lake.load("obo", tmp_path / "go.obo", name="go", version="1")
    for query in (
        "FROM master.hpa WHERE molecule_name = 'tp53' AND tissue_name = 'brain'",
        "FROM landing.hpa WHERE molecule_id = 'ensg00000141510'",
        "FROM master.go WHERE 'go:1' IN all_parents AND 'go:1' = ANY(direct_parents)",
        "FROM master.go WHERE len([x FOR x IN all_parents IF x LIKE 'go:%']) > 0",
        "FROM (SELECT unnest(all_children) AS child FROM master.go) WHERE child = 'go:2'",
    ):
        assert len(lake.sql(query).fetchall()) == 1, query


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM G WHERE left(a, 2) = 'tp'", "would match TP53"),
        ("FROM G WHERE a || '_' || b = 'tp53_mdm2'", "would match TP53"),
        ("FROM G JOIN FILE f ON genes.a = lower(f.a)", "upper"),
        ("FROM G JOIN (SELECT 'TP53' x) ON a = lower(x)", "has tp53 where"),
        ("FROM G JOIN ALL USING (a)", "upper"),
        ("FROM G JOIN read_csv([FILE]) USING (a)", "upper"),
        ("FROM G JOIN mine USING (a)", "a has tp53 where project.genes has TP53"),
        ("FROM G WHERE a IN (FROM LIST)", "upper"),
        ("FROM G g JOIN FILE f ON g.a = f.a", "upper"),
        ("FROM G JOIN read_csv(FILE) USING (a)", "upper"),
        ("FROM G JOIN OLD USING (b)", "upper"),
        ("FROM G g JOIN OLD o ON g.b = o.b WHERE o.a = 'TP53'", "b has mdm2"),
        ("WITH w AS (SELECT 'tp53' x) FROM w, G g, OLD o WHERE g.a = x AND o.a = x", "as 'TP53'"),
        ("PIVOT (FROM G WHERE a = 'tp53') ON b IN (SELECT b FROM G)", "as 'TP53'"),
    ],
)
def test_refused_with_the_remedy(ask, query, message):
    with pytest.raises(ow.UsageError, match=message):
        ask(query)


@pytest.mark.parametrize(
    ("filler", "kind"), [("X{}", pa.dictionary(pa.int32(), pa.string())), ("x{}", pa.string())]
)
def test_a_lower_case_id_far_down_a_list(tmp_path, filler, kind):
    lake = ow.Lake(tmp_path / "lake")
    lake.save(GENES, "project.genes", ids=["a"])
    mine = pa.table({"a": pa.array([*map(filler.format, range(140_000)), None, "tp53"], kind)})
    lake.save(mine, "project.list")
    pq.write_table(mine, tmp_path / "m.parquet")
    (tmp_path / "m.csv").write_text("\n".join(["a", *filter(None, mine["a"].to_pylist())]))
    sources = (
        "mine",
        "stream",
        "project.list",
        f"'{tmp_path}/m.csv'",
        f"parquet_scan('{tmp_path}/m.parquet')",
    )
    for name in sources:
        own = {"mine": mine, "stream": mine.to_reader()}
        with pytest.raises(ow.errors.UsageError, match="has tp53 where"):
            lake.sql(f"FROM project.genes JOIN {name} USING (a)", tables=own)
    query = "SELECT n FROM project.genes g JOIN stream s ON g.a = upper(s.a)"
    assert lake.sql(query, tables={"stream": mine.to_reader()}).fetchall() == [(1,)]


def test_a_join_to_a_remote_file(tmp_path, bucket):
    lake = ow.Lake(tmp_path / "lake")
    lake.save(GENES, "project.genes", ids=["a"])
    with files.open_write(url := f"{bucket}/ids.csv") as file:
        file.write(b"low,high\ntp53,TP53\n")
    for source in f"'{url}'", f"read_csv('{bucket}/*.csv') f":
        with pytest.raises(ow.UsageError, match="low has tp53 where"):
            lake.sql(f"FROM project.genes JOIN {source} ON a = low")
        assert lake.sql(f"SELECT n FROM project.genes JOIN {source} ON a = high").fetchall() == [
            (1,)
        ]


def test_one_id_that_is_stored_in_lower_case_excuses_no_other(tmp_path):
    lake = ow.Lake(tmp_path / "lake")
    lake.save({"a": ["TP53", "let-7"]}, "project.genes", ids=["a"])
    query = "FROM project.genes JOIN mine USING (a)"
    assert len(lake.sql(query, tables={"mine": {"a": ["let-7", "TP53"]}}).fetchall()) == 2
    with pytest.raises(ow.UsageError, match="has tp53 where"):
        lake.sql(query, tables={"mine": {"a": ["let-7", "tp53"]}})
    with pytest.raises(ow.UsageError, match="has Tp53 where"):
        lake.sql(query, tables={"mine": {"a": ["Tp53"]}})
