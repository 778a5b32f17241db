import gzip
import hashlib
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import omicwb as ow
from omicwb.cli import main
from omicwb.errors import ConflictError, InputError, StorageError, UsageError
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.fs import download
from omicwb.lake.loaders import starter
from omicwb.lake.loaders.stages import landing, master, spill
from omicwb.lake.readers.sequences import blocks
from omicwb.lake.readers.tabular import text
from support import ROOT, console_blocks, run_console, run_script, zipped

MAPPING = "P04637|>Gene_Name|>TP53\nP04637|>Ensembl|>ENSG00000141510.18\n"
EDGES = "P04637\tinhibits\tQ00987\n"
METALINK = """<metalink xmlns="http://www.metalinker.org/" version="3.0">
<version>2025_03</version><files>
<file name="README"><verification><hash type="md5">0</hash></verification></file>
<file name="{}"><verification><hash type="md5">{}</hash></verification></file>
</files></metalink>"""


@pytest.fixture
def tiny():
    """Sizes at which a few thousand rows are cut into many pieces and ranges."""
    with (
        mock.patch.object(text, "PIECE_BYTES", 20_000),
        mock.patch.object(blocks, "BLOCK_SIZE", 4096),
        mock.patch.object(master, "MOST_TASK_MEMORY", 100_000),
        mock.patch.object(spill, "SAMPLE_STEP", 16),
        mock.patch.object(landing, "HELD_BYTES", 40_000),
    ):
        yield


def links(count, proteins=150):
    chance = random.Random(1)
    names = [f"ENSP{i:011d}" for i in range(proteins)]
    pairs = {tuple(sorted(chance.choices(names, k=2))): chance.randrange(999) for _ in range(count)}
    lines = [f"9606.{x} 9606.{y} {n}\n" for (a, b), n in pairs.items() for x, y in ((a, b), (b, a))]
    chance.shuffle(lines)
    expected = [(*pair, n / 1000) for pair, n in sorted(pairs.items())]
    return "protein1 protein2 combined_score\n" + "".join(lines), expected


def tuples(table):
    return list(zip(*table.to_pydict().values(), strict=True))


def assert_links(table, expected):
    columns = ["interactor_a_id", "interactor_b_id", "score"]
    assert tuples(table.to_arrow(columns)) == expected
    some = expected[len(expected) // 2][1]
    found = table.read({"interactor_b_id": some}, columns)
    assert tuples(found) == [row for row in expected if row[1] == some]


def test_a_file_passes_through_every_zone(lake, load, tmp_path):
    data = gzip.compress(MAPPING.replace("|>", "\t").encode())
    table = load("uniprot-idmapping", data, "HUMAN_9606_idmapping.dat.gz", name=None, version="1.0")
    assert (table.id, table.taxon, table.role) == ("master.uniprot_idmapping_1_0", 9606, "mapping")
    assert tuples(table.to_arrow()) == [
        ("ensembl_gene", "uniprot", "ENSG00000141510", "P04637", 9606),
        ("symbol", "uniprot", "TP53", "P04637", 9606),
        ("uniprot", "ensembl_gene", "P04637", "ENSG00000141510", 9606),
        ("uniprot", "symbol", "P04637", "TP53", 9606),
    ]
    [raw] = lake["raw.uniprot_idmapping"].parts()
    assert Path(raw.url).read_bytes() == data and raw.url.endswith("/HUMAN_9606_idmapping.dat.gz")
    assert raw.part.properties["sha256"] == hashlib.sha256(data).hexdigest()
    assert raw.part.properties["url"] == str(tmp_path / "HUMAN_9606_idmapping.dat.gz")
    [landed] = lake["landing.uniprot_idmapping"].files
    records = map(json.loads, pa.input_stream(landed).read().splitlines())
    assert [x["to_id"] for x in records] == ["TP53", "ENSG00000141510"]
    assert lake.verify() == [] and lake.clean(dry_run=True) == []


@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_pairs_are_merged_and_sorted_across_pieces_and_ranges(tiny, lake, load, format):
    content, expected = links(3000)
    table = load("string-links", content, name="links", format=format)
    assert len(table.parts()) > 5 and len(table.parts(1)) > 5
    assert_links(table, expected)
    counts = table.provenance["counts"]
    assert (counts["read"], counts["merged"]) == (2 * len(expected), len(expected))
    assert lake.sql("SELECT count(*) FROM landing.links").arrow()[0][0].as_py() == counts["read"]


def test_coded_and_plain_pieces_of_several_species_are_merged_alike(tiny, lake, load):
    """A piece with a malformed id is not coded. One id can be of two species, or need escapes."""
    chance = random.Random(3)
    ids = [*(f"ENSP{i:011d}" for i in range(30)), "b0001", "B0001", "a\\b.1", "é"]
    ends = [(taxon, x) for taxon in (9606, 10090) for x in ids]
    rows = [(*chance.choices(ends, k=2), chance.randrange(999)) for _ in range(4000)]
    lines = ["{}.{} {}.{} {}\n".format(*a, *b, n) for a, b, n in rows]
    lines.insert(2000, "nameless 9606.b0001 5\n")
    content = "protein1 protein2 combined_score\n" + "".join(lines)
    packed = gzip.compress(content.encode())  # so small that the first blocks stay in memory
    table = load("string-links", packed, name="links", allow_rejects=True)
    best = {}
    for a, b, n in sorted(rows, key=lambda row: row[2]):
        a, b = (b, a) if a[1] > b[1] else (a, b)
        best[*a, *b] = n
    columns = [*(f"interactor_{x}_{y}" for x in "ab" for y in ("tax_id", "id")), "combined_score"]
    for order, key in enumerate([1, 3]):
        stored = tuples(pq.read_table([x.url for x in table.parts(order)], columns=columns))
        assert sorted(stored) == sorted((*pair, n) for pair, n in best.items())
        assert (keys := [x[key].encode().upper() for x in stored]) == sorted(keys)
    assert tuples(lake["landing.links"].to_arrow(columns)) == [(*a, *b, n) for a, b, n in rows]


def test_mappings_are_sorted_whatever_their_case_and_skew(tiny, load):
    chance = random.Random(2)
    rows = [
        (
            f"P{i:05d}",
            *chance.choice([("GI", "7"), ("Gene_Name", "".join(chance.sample("aBcDe", 3)))]),
        )
        for i in chance.sample(range(9000), 9000)
    ]
    table = load("uniprot-idmapping", "".join("\t".join(row) + "\n" for row in rows))
    stored = tuples(table.to_arrow(["from_id_type", "to_id_type", "from_id", "to_id"]))
    assert sorted(x[2:] for x in stored) == sorted(y for a, _, b in rows for y in ((a, b), (b, a)))
    keys = [(*row[:2], row[2].upper()) for row in stored]
    assert keys == sorted(keys)
    found = table.read({"from_id": "ABC"}, ["to_id"], fold=True)["to_id"].to_pylist()
    assert sorted(found) == sorted(a for a, _, b in rows if b == "aBc")


def test_a_load_runs_on_workers_and_s3(tiny, client, bucket, tmp_path):
    content, expected = links(1500)
    (tmp_path / "links.txt").write_text(content)
    lake = ow.Lake(f"{bucket}/lake")
    assert_links(lake.load("string-links", tmp_path / "links.txt", version=12), expected)
    assert lake.verify() == []
    assert lake["landing.string_links"].rows == 2 * len(expected)


def test_a_malformed_row_fails_with_its_line_or_is_kept(tiny, lake, load):
    lines = links(1000)[0].encode().splitlines()
    bad = {700: b"9606.A 9606.B", 900: b"9606.A 9606.B high", 1500: b"9606.\xff 9606.B 1"}
    content = b"\r\n".join(bad.get(i, line) for i, line in enumerate(lines, 1))
    with pytest.raises(InputError, match=r"input.txt, line 700: it has 2 cells.*--allow-rejects"):
        load("string-links", content)
    assert not Path(lake.url).exists() or lake.all() == []
    counts = load("string-links", content, name="x", allow_rejects=True).provenance["counts"]
    assert (counts["read"], counts["rejected"]) == (len(lines) - 1, 3)
    assert tuples(lake.sql("SELECT line, text FROM landing.x_rejects ORDER BY 1").arrow()) == [
        (700, "9606.A 9606.B"),
        (900, "9606.A 9606.B high"),
        (1500, "9606.\\xff 9606.B 1"),
    ]


@pytest.mark.parametrize("count", [3, 9000])
def test_titles_units_and_totals_are_kept_and_counted(tiny, lake, load, tmp_path, count):
    edges = {1: "Cruise of May", 3: ",m", count + 4: f"Total,{2 * count}", count + 5: "Mean,2"}
    rows = [edges[1], "cast,depth", edges[3], *(f"c{i},2" for i in range(count))]
    content = "\n".join([*rows, edges[count + 4], edges[count + 5]])
    with pytest.raises(InputError, match=r"line 3: .*--suspect-rows"):
        load("table", content)
    table = load("table", content, suspect_rows="drop")
    assert table.provenance["counts"]["set_aside"] == 4
    for made in table, lake.save(tmp_path / "input.txt", "project.casts", suspect_rows="drop"):
        assert made.to_arrow()["depth"].to_pylist() == [2] * count
        assert {x["line"]: x["text"] for x in lake.show(made.id)["lineage"]["set_aside"]} == edges
    assert load("table", content, suspect_rows="keep").rows == count + 3
    assert (
        load("sif", "My net\nsource,target\nA,B\n").provenance["set_aside"][0]["text"] == "My net"
    )


def test_other_species_stay_in_landing(lake, load):
    content = "protein1 protein2 combined_score\n9606.A 9606.B 1\n10090.C 10090.D 2\n"
    table = load("string-links", content, name="x", taxon=10090)
    assert table.to_arrow()["interactor_a_id"].to_pylist() == ["C"]
    kept = lake.sql("SELECT interactor_a_id FROM landing.x WHERE left_out NOTNULL").arrow()
    assert tuples(kept) == [("A",)]
    assert load("string-links", content).taxon is None
    with pytest.raises(InputError, match="every row is of another species"):
        load("string-links", content, taxon=7227)
    with pytest.raises(InputError, match="taxon 10090, and --taxon is 9606"):
        load("uniprot-idmapping", "P02340|>NCBI_TaxID|>10090\n", taxon=9606)
    assert load("uniprot-idmapping", "P02340|>NCBI_TaxID|>10090\n").taxon == 10090


def test_of_racing_loads_one_wins_in_every_zone(lake, tmp_path):
    def race(i):
        (path := tmp_path / f"{i}.sif").write_text(f"A pp B{i}\n")
        try:
            return lake.load("sif", path, version=1) and i
        except ConflictError:
            return None

    with ThreadPoolExecutor(3) as pool:
        [winner] = [x for x in pool.map(race, range(3)) if x is not None]
    for zone in "master", "landing":
        assert lake[f"{zone}.sif"].to_arrow()["interactor_b_id"].to_pylist() == [f"B{winner}"]
    assert lake["raw.sif"].files[0].endswith(f"/{winner}.sif")


def test_an_interrupted_load_leaves_nothing(lake, load):
    load("sif", EDGES, name="old")
    with (
        mock.patch.object(master, "write_all", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        load("sif", EDGES)
    assert {key.name for key in lake.all()} == {"old"}


def test_damaged_scratch_is_never_loaded(load):
    def damaged(target, slices, runner, write_all=master.write_all):
        path = Path(slices[0].batch.url)
        path.write_bytes(path.read_bytes().replace(b"TP53", b"TP63"))
        return write_all(target, slices, runner)

    with (
        mock.patch.object(master, "write_all", damaged),
        mock.patch.object(landing, "HELD_BYTES", 0),
        pytest.raises(StorageError, match="damaged"),
    ):
        load("sif", "A pp TP53\nB pp MDM2\n")


def before_master(action):
    """Run `action` once, when raw and landing are committed and master is not."""
    publish, pending = Writer.publish, [action]

    def hooked(self, content):
        if self.key.namespace == "master" and pending:
            pending.pop()()
        return publish(self, content)

    return mock.patch.object(Writer, "publish", hooked)


def test_a_load_that_stops_between_commits_can_be_run_again(lake, load):
    def interrupt():
        with pytest.raises(ConflictError, match="another run is loading"):
            load("sif", "X pp Y\n", name="net")
        assert "raw.net" not in lake and lake.clean() == []
        raise KeyboardInterrupt

    load("sif", "A pp B\n", name="old")
    with before_master(interrupt), pytest.raises(KeyboardInterrupt):
        load("sif", "A pp B\nC D\n", name="net", allow_rejects=True)
    assert {key.name for key in lake.all()} == {"old"}
    load("sif", "A pp C\n", name="net")
    assert "landing.net_rejects" not in lake and lake.verify() == []
    assert lake["landing.net"].to_arrow()["interactor_b_id"].to_pylist() == ["C"]


def test_several_files_make_one_table(lake, tmp_path):
    for folder, line in ("a", "A pp B\n"), ("b", "B pp A\nB pp C\n"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "net.sif").write_text(line)
    assert lake.load("sif", tmp_path / "*" / "net.sif", version=1).rows == 2
    assert [Path(x).name for x in lake["raw.sif"].files] == ["1-net.sif", "2-net.sif"]


def test_a_download_is_tried_again_and_keeps_no_secret(lake, site):
    folder, url, asked = site
    (folder / "net.zip").write_bytes(zipped({"table.tsv": EDGES}))
    secret = url.replace("//", "//ana:hunter2@") + "/flaky/net.zip?token=hunter2&datasets=all"
    table = lake.load("sif", secret, version=1)
    assert table.rows == 1 and len(asked) == 2
    assert table.provenance["sources"][0]["url"] == f"{url}/flaky/net.zip?datasets=all"
    assert not any(b"hunter2" in x.read_bytes() for x in Path(lake.url).rglob("*.json"))
    with pytest.raises(InputError, match="404"):
        lake.load("sif", f"{url}/none.sif", version=2)
    with pytest.raises(InputError, match="sha256 checksum"):
        lake.load("sif", f"{url}/net.zip", version=2, sha256="0" * 64)


@pytest.mark.parametrize(
    ("source", "content", "options", "error", "message"),
    [
        ("omnipat", EDGES, {}, UsageError, "try omnipath"),
        ("sif", EDGES, {"version": None}, UsageError, "--version"),
        ("sif", EDGES, {"decimal": ","}, UsageError, "no option --decimal"),
        ("oma", "A|>B|>1:1\n", {}, UsageError, "--to-taxon"),
        ("gaf", "", {}, InputError, "no rows"),
        ("table", "", {}, InputError, "no rows"),
        ("hpa", "a,b\n1,2\n", {}, InputError, "line 1: hpa needs the column gene"),
        ("sif", gzip.compress(EDGES.encode())[:-9], {}, InputError, "cut short"),
        ("sif", EDGES.encode("utf-16"), {}, InputError, "UTF-16"),
        ("signalink", EDGES * 9, {}, InputError, "not SignaLink's"),
        ("obo", "<?xml version='1.0'?>\n", {}, InputError, "line 1"),
    ],
)
def test_refusals(load, source, content, options, error, message):
    with pytest.raises(error, match=message):
        load(source, content, **options)


def test_fetch_loads_what_the_lake_lacks(lake, site, capsys, caplog, monkeypatch):
    folder, url, asked = site
    contents = {
        "uniprot_idmapping": MAPPING,
        "uniprot_secondary": "Secondary AC  Primary AC\n____________  __________\nQ15086  P04637\n",
        "string_aliases": "#string_protein_id|>alias|>source\n9606.ENSP1|>P04637|>UniProt_AC\n",
        "string_links": links(9)[0],
        "omnipath": "source|>target|>is_directed|>is_stimulation|>is_inhibition\nA|>B|>1|>1|>0\n",
        "hpa": "Gene|>Gene name|>Tissue|>nTPM\nENSG00000141510|>TP53|>colon|>20.5\n",
        "uberon": "[Term]\nid: UBERON:0001155\nname: colon\n",
        "go": "[Term]\nid: GO:0005634\nname: nucleus\n",
        "gaf": "UniProtKB|>P04637|>TP53|>|>GO:0005634|>x|>IDA|>|>C|>|>|>|>taxon:9606|>2024|>x\n",
    }
    paths = {x.table: folder / x.url.partition("://")[2] for x in starter.SETS["human"]}
    for table, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(contents[table].replace("|>", "\t"))
        if table.startswith("uniprot"):
            md5 = hashlib.md5(path.read_bytes()).hexdigest()
            path.with_name("RELEASE.metalink").write_text(METALINK.format(path.name, md5))
    needed = {folder / x.partition("://")[2] for x in starter.listing("human")["url"].to_pylist()}
    assert needed == {x for x in folder.rglob("*") if x.is_file()}
    faults = {
        "uniprot_idmapping": "P04637|>Gene_Name|>OF_THE_NEXT_RELEASE\n",
        "string_links": contents["string_links"] + "9606.A 9606.B high\n",
        "hpa": contents["hpa"] + "ENSG00000141510|>TP53|>liver|>1\n" * 100 + "odd\n",
    }
    for table, content in faults.items():
        paths[table].write_text(content.replace("|>", "\t"))
    paths.pop("gaf").unlink()
    command = ["lake", "fetch", "human", "--lake", lake.url, "--mirror", url]
    assert main(command) == 1
    said = capsys.readouterr().err + caplog.text
    assert "could not fetch uniprot_idmapping, string_links, gaf;" in said
    assert "md5 checksum" in said and "1 of 19 rows are malformed, which is over 1%" in said
    assert (
        lake["master.hpa"].provenance["counts"]["rejected"] == lake["landing.hpa_rejects"].rows == 1
    )
    mended = [x for x in starter.SETS["human"] if f"master.{x.table}" not in lake]
    for release in mended:
        path = folder / release.url.partition("://")[2]
        path.write_text(contents[release.table].replace("|>", "\t"))
    asked.clear()
    assert main(command) == 0
    assert [x for x in asked if "metalink" not in x] == [x.url[len("https:/") :] for x in mended]
    assert "master.uniprot_idmapping_2025_03\t9606\t2\t0\t0\t0\t4\t0\n" in capsys.readouterr().out
    assert {table.name for table in lake.find()} == set(contents)

    # The manual's way to fill a mirror, with a curl that copies from the site's folder.
    [block] = (x for x in console_blocks("docs/loaders.md") if "--mirror mirror" in x)
    curl = f'curl() {{ install -D "{folder}/${{5#*://}}" "$4"; }}\n'
    (offline := folder.with_name("offline")).mkdir()
    run_script("sh", curl + re.sub(r"(?m)^[$>] ", "", block), offline)
    assert {table.name for table in ow.Lake(offline / "lake").find()} == set(contents)

    # With no mirror, each request for a publisher's address goes to the site instead.
    request = download._request
    monkeypatch.setattr(download, "_request", lambda x: request(f"{url}/{x.partition('://')[2]}"))
    (online := folder.with_name("online")).mkdir()
    monkeypatch.chdir(online)
    monkeypatch.setenv("OMICWB_LAKE", "lake")
    run_console("docs/loaders.md", "fetch human --lake")
    run_console("docs/biology.md", "fetch human")
    assert {table.name for table in ow.Lake("lake").find()} == set(contents)
    assert "https://v23.proteinatlas.org/" in str(ow.Lake("lake")["master.hpa"].provenance)


def test_a_stored_load_still_opens():
    """Never write this lake again."""
    lake = ow.Lake(ROOT / "tests/loaders/lake-1")
    assert lake.verify() == [] and lake["master.sif"].provenance["counts"]["rejected"] == 1
    edge = lake.sql("SELECT sign, evidence FROM master.sif WHERE interactor_b_id = 'q00987'")
    assert tuples(edge.arrow()) == [(-1, ["inhibits"])]
    assert tuples(lake["landing.sif"].to_arrow(["interactor_a_id"])) == [("P04637",), ("P38398",)]
    assert tuples(lake["landing.sif_rejects"].to_arrow(["file", "line"])) == [("stdin", 2)]
