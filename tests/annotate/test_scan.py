"""The pipeline: input as it comes, the look-up, and results that do not depend on batches."""

import gzip
import itertools
import shutil

import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyhmmer import easel, plan7

import omicwb as ow
from annotating import AMINO, DOMAINS, protein, proteins, saved_fasta, write_fasta, write_models
from naive import reverse_complement
from omicwb.annotate.hmm import screen
from omicwb.annotate.inputs import orfs
from omicwb.annotate.inputs import proteins as reading
from omicwb.annotate.inputs.records import Records
from omicwb.annotate.libraries import find
from omicwb.annotate.libraries.base import Library
from omicwb.annotate.search import job
from omicwb.cli import main
from omicwb.lake.fs import files
from support import ROOT, dna, outside

PROTEINS = proteins(24)
EXPECTED = [(f"p{i}", name) for i in range(24) for b, name in enumerate(DOMAINS) if i >> b & 1]
CODONS = ["".join(x) for x in itertools.product("TCAG", repeat=3)]
CODE = dict(
    zip(CODONS, "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG", strict=True)
)


def found(matches):
    return [(row["id"], row["name"]) for row in matches.to_arrow().to_pylist()]


def test_screen_loses_nothing(tmp_path):
    """Filter by filter, and then hit by hit, against HMMER left to itself."""
    with gzip.open(outside("annotate/pfam_golden/pfam35_subset.hmm.gz")) as file:
        hmms = list(itertools.islice(plan7.HMMFile(file), 120))
    real = list(saved_fasta("proteins/test.faa").values())[:25]
    sequences = [*real, *(x[:40] for x in real), "M", "X" * 90, "BZJOU" * 30, "KE" * 2000]
    sequences += [x.replace("D", "B").replace("L", "J").replace("G", "X") for x in real[:5]]
    # Short pieces of the models score on both sides of the cutoffs.
    sequences += [
        f"{protein(20, i)}{x.consensus.upper()[: 10 + i % 14]}" for i, x in enumerate(hmms)
    ]
    targets = [
        easel.TextSequence(name=str(i), sequence=x).digitize(AMINO) for i, x in enumerate(sequences)
    ]
    sieve, pipeline, ours, theirs = (
        screen.Screen(sequences),
        plan7.Pipeline(AMINO, F2=0, F3=0),
        0,
        0,
    )

    def past(stage, hmm, chosen):
        pipeline.clear()
        block = easel.DigitalSequenceBlock(AMINO, [targets[i] for i in chosen])
        return pipeline.search_hmm(hmm, block).__getstate__()["pipeline"][f"n_past_{stage}"]

    screened = []
    for group in screen.packed([hmm.M for hmm in hmms]):
        some, slots = [hmms[x] for x in group], [*group.values()]
        tiles = screen.tiles_of([*map(screen.scores_of, some)], slots).ravel()
        bars = np.array([*map(screen.bars_of, some)])
        screened += zip(some, sieve.passing(tiles, np.array(slots), bars), strict=True)
    assert sorted(x.name for x, _ in screened) == sorted(x.name for x in hmms)
    for hmm, spare in screened:
        kept = {i for some, _ in sieve.groups(hmm, spare, 25) for i in some}
        assert past("msv", hmm, np.flatnonzero(spare < 0)) == 0
        assert past("bias", hmm, set(range(len(targets))) - kept) == 0
        ours, theirs = ours + len(kept), theirs + past("bias", hmm, kept)
    assert 300 < theirs <= ours < 1.5 * theirs

    with (tmp_path / "m.hmm").open("wb") as file:
        for hmm in hmms:
            hmm.write(file, binary=True)
    block = easel.DigitalSequenceBlock(AMINO, targets)
    for options in {}, {"evalue": 1e-6}:
        library = find("m", tmp_path / "m.hmm", options)
        pipeline, expected = plan7.Pipeline(AMINO, **library.search_options(hmms[0], 120)), []
        for hmm in hmms:
            domains = (
                x for y in pipeline.search_hmm(hmm, block).reported for x in y.domains.reported
            )
            expected += [
                (int(x.hit.name), hmm.name, x.env_from, round(x.score, 1)) for x in domains
            ]
            pipeline.clear()
        hits = ((i, x) for i, some in enumerate(library.search(sequences)) for x in some)
        assert sorted((i, x.name, x.envelope_start, x.score) for i, x in hits) == sorted(expected)
        assert sum(x[3] < 30 for x in expected) > 10


def test_batches_change_nothing(models, monkeypatch):
    options = {"use_lookup": False, "options": {"sim": {"evalue": 1.0}}}
    whole = ow.annotate.scan(PROTEINS, models, threads=1, **options)
    assert set(found(whole)) >= set(EXPECTED)
    monkeypatch.setattr(job, "LEAST_RESIDUES", 1)
    for batch, chunk, threads in (1, 100, 1), (500, 1500, 3):
        monkeypatch.setattr(Library, "BATCH_RESIDUES", batch)
        monkeypatch.setattr(reading, "CHUNK", chunk)
        pieces = ow.annotate.scan(PROTEINS, models, threads=threads, **options)
        assert pieces.to_arrow() == whole.to_arrow()


def test_look_up(models, lake, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK", 1500)
    half = ow.annotate.scan(dict(list(PROTEINS.items())[:10]), models)
    rest = ow.annotate.scan(PROTEINS | {"copy": PROTEINS["p0"]}, models)
    again = ow.annotate.scan(PROTEINS, {"sim": shutil.copy(models["sim"], tmp_path)})
    counts = [(x.summary.cached["sim"], x.summary.searched["sim"]) for x in (half, rest, again)]
    assert counts == [(0, 10), (10, 14), (24, 0)]
    assert (rest.summary.records, rest.summary.distinct, rest.summary.matched) == (25, 24, 21)
    assert again.to_arrow() == ow.annotate.scan(PROTEINS, models, use_lookup=False).to_arrow()
    assert found(again) == EXPECTED

    lake = ow.Lake(lake)
    lake.save(again, "project.mine")
    query = """SELECT count(*), count(DISTINCT m.md5), count(p.id) FROM annotate.matches m
        JOIN annotate.libraries USING (key) LEFT JOIN project.mine p USING (md5, accession)"""
    assert lake.sql(query).df().values.tolist() == [[39, 24, 36]]


def test_any_change_is_a_new_key(tmp_path, monkeypatch):
    path = write_models(tmp_path / "a.hmm")
    (tmp_path / "a.dat").write_text("#=GF ID a\n#=GF AC A\n//\n")
    keys = [find("pfam", path, {}).key, find("pfam", path, {"overlap": "clan"}).key]
    (tmp_path / "a.dat").write_text("#=GF ID b\n#=GF AC A\n//\n")
    keys.append(find("pfam", path, {}).key)
    keys.append(find("pfam", write_models(path, cutoff=26), {}).key)
    for name, value in ("FILTER_VERSION", 0), ("engine", lambda _: "another"):
        monkeypatch.setattr(Library, name, value)
        keys.append(find("pfam", path, {}).key)
    assert len(set(keys)) == 6


def test_no_lake_set_up(models, tmp_path, monkeypatch):
    monkeypatch.delenv("OMICWB_LAKE")
    monkeypatch.setenv("OMICWB_CACHE", str(tmp_path))
    runs = [ow.annotate.scan(PROTEINS, models).summary for _ in range(2)]
    assert [run.cached["sim"] for run in runs] == [0, 24]
    assert ow.Lake(tmp_path / "lake").table("annotate.matches").rows == 39


def test_stored_format_opens(tmp_path, monkeypatch):
    lake = shutil.copytree(ROOT / "tests/annotate/format-1", tmp_path / "old")
    monkeypatch.setattr(Library, "engine", lambda _: "pyhmmer 0.12.3")
    inputs = {"new": PROTEINS["p0"]} | {
        "old": (ROOT / "examples/proteins.faa").read_text().split()[2]
    }
    matches = ow.annotate.scan(inputs, ROOT / "examples/families.hmm.gz", lake=lake)
    assert matches.summary.cached == {"families": 1}
    assert sorted(found(matches)) == [("old", "Enzyme"), ("old", "Linker"), ("old", "Sensor")]
    tables = [
        ow.Lake(lake).table(f"annotate.{x}") for x in ("attempts", "dead_letters", "libraries")
    ]
    assert [table.to_arrow()["library"][0].as_py() for table in tables] == ["families"] * 3


def test_input_as_it_comes(models, tmp_path, caplog):
    a, b = PROTEINS["p1"], PROTEINS["p2"]
    records = [("a one", a), ("star", a.lower() + "*"), ("none", ""), ("a again", a), ("twin", a)]
    records += [("twin", b), ("inner", f"{b[:5]}*{b[6:]}")]
    matches = ow.annotate.scan(write_fasta(tmp_path / "p.faa", records), models)
    ids = [
        ("a", "alpha"),
        ("star", "alpha"),
        ("twin", "alpha"),
        ("twin", "beta"),
        ("inner", "beta"),
    ]
    assert found(matches) == ids
    assert matches.to_arrow()["md5"][4].as_py() == reading.md5_of(f"{b[:5]}X{b[6:]}")
    assert str(matches.summary).startswith(
        "Records: 7 (1 empty, 1 repeated, 1 with a final * removed, 1 with an inner * read as X)."
        " Distinct sequences: 3,"
    )
    assert all(f"1 ({name})" in caplog.text for name in ("none", "inner", "twin"))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (("bad x", "MKV12"), "record 2, bad: '1' is not a letter"),
        (("bad", "MK-V"), "record 2, bad: '-' at position 3 is a gap"),
        (("bad", dna(70)), "record 2, bad: it is DNA"),
        (("", "MKV"), "record 2: the title is empty"),
    ],
)
def test_refusals(models, tmp_path, record, message):
    path = write_fasta(tmp_path / "p.faa", [("good", protein(500, 1)), record])
    with pytest.raises(ow.InputError, match=message):
        ow.annotate.scan(path, models, tmp_path / "out.tsv")
    assert not list(tmp_path.glob("*out*"))


def test_their_illegal_file(models, capsys):
    path = outside("annotate/proteins/test.illegal.faa.gz")
    assert main(["annotate", str(path), "-l", str(models["sim"])]) == 1
    assert "tr|A0A000|A0A000_STRVD: '1' is not a letter" in capsys.readouterr().err


def test_empty_input(models, tmp_path):
    (tmp_path / "none.faa").touch()
    frame = ow.annotate.scan(tmp_path / "none.faa", models).to_pandas()
    assert (len(frame), frame.columns[0]) == (0, "id")


def translated(bases, code=CODE):
    return "".join(code[bases[at : at + 3]] for at in range(0, len(bases) - 2, 3))


@settings(max_examples=60)
@given(st.integers(0, 400), st.integers(), st.integers(1, 30), st.sampled_from([1, 4]))
def test_orfs(size, seed, shortest, number):
    bases, code = dna(size, seed), CODE | ({"TGA": "W"} if number == 4 else {})
    frames = [
        translated(text[at:], code)
        for text in (bases, reverse_complement(bases))
        for at in range(3)
    ]
    ours = list(orfs.find(bases, number, shortest))
    assert [x[0] for x in ours] == [x for f in frames for x in f.split("*") if len(x) >= shortest]
    for text, start, end, strand in ours:
        piece = bases[start - 1 : end]
        assert translated(piece if strand == "+" else reverse_complement(piece), code) == text


def test_unknown_bases():
    assert next(orfs.find("GGNNNNUUUTAR", 1, 1)) == ("GXF", 1, 9, "+")
    assert max(len(x[0]) for x in orfs.find("GGC" * 30 + "N" * 400_000, 1, 20)) <= 30


def test_contigs(models, tmp_path):
    codon = {residue: key for key, residue in CODE.items()}
    genes = ["".join(codon[x] for x in f"*{PROTEINS[f'p{i}']}*") for i in (1, 2, 4) * 4]
    contig = "".join(dna(i) + (reverse_complement(x) if i % 2 else x) for i, x in enumerate(genes))
    path = write_fasta(tmp_path / "c.fna", {"short": "ACGT", "c1": contig.lower()})
    rows = ow.annotate.scan(path, models).to_arrow().to_pylist()
    assert len(rows) == 12
    assert {x["strand"] for x in rows} == {"+", "-"}
    for row in rows:
        piece = contig[row["contig_start"] - 1 : row["contig_end"]]
        text = translated(piece if row["strand"] == "+" else reverse_complement(piece))
        assert text == DOMAINS[row["name"]][row["hmm_start"] - 1 : row["hmm_end"]]
        assert row["id"] == f"{row['source_id']}_{row['orf']}"
    with pytest.raises(ow.UsageError, match="genetic-code"):
        ow.annotate.scan(path, models, genetic_code=7)
    with pytest.raises(ow.InputError, match=r"p0: '.' at position \d+ is not a nucleotide"):
        ow.annotate.scan(PROTEINS, models, sequence_type="nucleotide")


FRAME = pd.DataFrame({"ID": list(PROTEINS), "Sequence": list(PROTEINS.values())})
COLLECTIONS = {
    "bag": lambda lake: dask.bag.from_sequence(list(PROTEINS.items()), npartitions=3),
    "bag of dicts": lambda lake: dask.bag.from_sequence(FRAME.to_dict("records")).filter(bool),
    "dask": lambda lake: dd.from_pandas(FRAME, 3).query("ID != ''"),
    "pandas": lambda lake: FRAME,
    "series": lambda lake: pd.Series(PROTEINS),
    "arrow": lambda lake: pa.table(FRAME),
    "lake": lambda lake: lake.save(FRAME, "project.proteins"),
    "query": lambda lake: lake.sql("FROM t", tables={"t": FRAME}),
}


@pytest.mark.parametrize("kind", COLLECTIONS)
def test_collections(models, lake, kind):
    inputs = COLLECTIONS[kind](ow.Lake(lake))
    assert found(ow.annotate.scan(inputs, models)) == EXPECTED
    assert found(ow.annotate.scan(inputs, models, compute=False).compute()) == EXPECTED


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a b": "MKV"}, "row 1: the id 'a b' is not one word"),
        ({"a": "MKV\n>b\nMKV"}, "'>' is in the sequence"),
        ({"a": 5}, "must be text"),
        (pd.DataFrame({"x": ["MKV"]}), "name the column"),
    ],
)
def test_bad_collections(models, inputs, message):
    with pytest.raises(ow.OmicwbError, match=message):
        ow.annotate.scan(inputs, models)


def test_workers_and_s3(models, client, bucket):
    with files.open_write(f"{bucket}/models/sim.hmm.gz") as file:
        file.write(gzip.compress(models["sim"].read_bytes()))
    libraries, lake = {"sim": f"{bucket}/models/sim.hmm.gz"}, ow.Lake(f"{bucket}/lake")
    first = ow.annotate.scan(COLLECTIONS["bag"](lake), libraries, f"{bucket}/out.tsv", lake=lake)
    again = ow.annotate.scan(PROTEINS, libraries, lake=lake)
    assert found(first) == found(again) == EXPECTED
    assert again.summary.cached == {"sim": 24}
    assert files.read_bytes(f"{bucket}/out.tsv").count(b"\n") == 36
    assert set(lake.table("annotate.attempts").to_pandas().outcome) == {"done"}


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_missing_ids_are_numbered(models, kind):
    columns = {"id": ["a", np.nan, pd.NA, "d"], "sequence": [*DOMAINS.values(), None]}
    matches = ow.annotate.scan(pd.DataFrame(columns, dtype=kind), models)
    assert [name for name, _ in found(matches)] == ["a", "sequence_1_2", "sequence_1_3"]
    assert matches.summary.empty == 1


def test_damage_to_the_drivers_records_is_an_error(tmp_path):
    records, long = Records(tmp_path), "MKV" + "A" * 300_000
    for partition, record in (0, long), (1, "other"), (0, "MKL"):
        records.add(partition, [record])
    assert list(records) == [long, "MKL", "other"]
    file = records._spill._file
    file.seek(0)
    damaged = file.read().replace(b"MKV", b"MKA")
    file.seek(0)
    file.write(damaged)
    file.flush()
    with pytest.raises(ow.StorageError, match="is damaged"):
        list(records)
