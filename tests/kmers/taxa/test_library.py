"""A database that we build works as that of Kraken 2's builder does, and in Kraken 2."""

import gzip
import math
import os
import shutil
from collections import Counter
from fractions import Fraction
from unittest import mock

import pytest

import krakens
import omicwb as ow
from omicwb.errors import ConflictError, InputError
from omicwb.kmers.taxa.building import library as building
from omicwb.kmers.taxa.building import sizing
from omicwb.kmers.taxa.database import distributions
from omicwb.kmers.taxa.database.minimizers import Scheme
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.records import read_records
from omicwb.lake.readers.sequences.sources import find_sources
from support import fasta


def build(library, output, genomes="genomes.fa", **options):
    options.setdefault("map", library / "taxa.map")
    return ow.kmers.library(library / genomes, library, output, **options)


def lines_of(db, library, tmp_path):
    return krakens.classify(db, tmp_path, library / "r1.fq", library / "genomes.fa")


def test_kraken_finds_the_same_in_it(library, tmp_path, either_way):
    """Its fast builder is the model, as the other adds a few minimizers where it cuts genomes."""
    theirs = krakens.build(library, tmp_path / "theirs", "-F")
    database = build(library, tmp_path / "db", mask=False)
    assert lines_of(tmp_path / "db", library, tmp_path) == lines_of(theirs, library, tmp_path)
    assert (tmp_path / "db/taxo.k2d").read_bytes() == (theirs / "taxo.k2d").read_bytes()
    assert database.table.used == int.from_bytes((theirs / "hash.k2d").read_bytes()[8:16], "little")
    assert 0.5 < database.table.used / database.table.capacity < 0.72
    assert ow.kmers.classify(library / "genomes.fa", tmp_path / "db").classified == 44


def plainly_masked(text):
    """Every interval of up to 64 bases that scores above 2, and no lower than any of its parts."""
    best, letters = {}, list(text)
    for size in range(4, 65):
        for start in range(len(text) - size + 1):
            own = text[start : start + size].upper()
            counts = Counter(own[at : at + 3] for at in range(size - 2))
            score = Fraction(sum(math.comb(count, 2) for count in counts.values()), size - 3)
            parts = max(best.get((start, size - 1), 0), best.get((start + 1, size - 1), 0))
            best[start, size] = max(score, parts)
            if score > 2 and score >= parts and "N" not in own:
                letters[start : start + size] = "N" * size
    return "".join(letters)


def test_low_complexity_is_masked(library, tmp_path):
    dna = krakens.dna
    repeats = "A" * 7, "c" * 6, "CA" * 40, krakens.mutated("GAT" * 30, 0.1, 0), "TTTTNTTTT"
    texts = [dna(50, x) + repeat + dna(x * 9, 9) for x, repeat in enumerate(repeats)]
    texts += [dna(150, 0, "AAAAAT"), dna(150, 0, "AAACGT"), "AA", ""]
    (tmp_path / "g.fa").write_bytes(fasta(texts))
    [records] = read_records(find_sources(tmp_path / "g.fa")[0])
    found = [text.decode() for text in sizing.masked(records).sequences.to_pylist()]
    assert found == list(map(plainly_masked, texts)) != texts
    (tmp_path / "read.fa").write_bytes(fasta(["CA" * 30]))
    for mask in True, False:
        build(library, tmp_path / "db", tmp_path / "g.fa", map={"g": 21}, mask=mask, force=True)
        result = ow.kmers.classify(tmp_path / "read.fa", tmp_path / "db", minimum_hit_groups=1)
        assert result.classified == (not mask)


def test_a_smaller_table_of_another_k(library, tmp_path):
    database = build(library, tmp_path / "db", k=25, minimizer_spaces=2, max_db_size="100kB")
    assert (tmp_path / "db/hash.k2d").stat().st_size <= 100_000
    assert 0.5 < database.table.used / database.table.capacity < 0.72
    ow.kmers.classify(library / "genomes.fa", tmp_path / "db", tmp_path / "lines")
    lines = (tmp_path / "lines").read_bytes()
    assert lines == krakens.classify(tmp_path / "db", tmp_path, library / "genomes.fa")[0]
    assert [int(line.split(b"\t")[2]) for line in lines.splitlines()] == list(krakens.genomes())


@pytest.mark.parametrize("read_length", [[35], [36, 100]])
def test_every_read_of_every_genome_is_classified(library, tmp_path, by_ranges, read_length):
    genomes = {x: krakens.genomes()[x] for x in (211, 212, 23)} | {22: krakens.dna(20_000)}
    some = tmp_path / "some.fa"
    some.write_text("".join(f">kraken:taxid|{x}|g\n{s}\n" for x, s in genomes.items()))
    build(library, tmp_path / "db", some, read_length=read_length, mask=False)
    expected = Counter()
    lines = krakens.classify(tmp_path / "db", tmp_path, some)[0].splitlines()
    for genome, taxa in zip(genomes, map(krakens.kmer_taxa, lines), strict=True):
        for length in read_length:
            windows = Counter(
                tuple(taxa[x : x + length - 34]) for x in range(len(taxa) - length + 35)
            )
            for window, count in windows.items():
                expected[length, krakens.call(window), genome] += count
    found = {}
    for length in read_length:
        for line in (
            (tmp_path / "db" / distributions.file_name(length)).read_text().splitlines()[1:]
        ):
            taxon, *words = line.split()
            for genome, reads, total in (map(int, word.split(":")) for word in words):
                found[length, int(taxon), genome] = reads
                assert total == len(genomes[genome]) - length + 1
    assert found == expected


@pytest.mark.parametrize(
    "table",
    ["a.fna.gz\t21\nc\t999\n", "Taxon ID;Name\n21;a\n22;c\n", "id,x,taxid\r\nb,,21\r\nc,,22.0\r\n"],
)
def test_taxa_come_from_names_tables_and_ncbi(library, tmp_path, table):
    for name in "nodes.dmp", "names.dmp":
        shutil.copy(library / name, tmp_path)
    (tmp_path / "merged.dmp").write_text("999\t|\t22\t|\n")
    ncbi = "accession\taccession.version\ttaxid\tgi\nX1\tX1.1\t3\t1\nNC_01\tNC_01.2\t23\t2\n"
    (tmp_path / "nucl_gb.accession2taxid.gz").write_bytes(gzip.compress(ncbi.encode()))
    names = {"b": 21, "c": 22, "gi|5|ref|NC_01.1|": 23, "x|kraken:taxid|100": 100}
    first, *rest = (f">{name} y\n{krakens.dna(200, x)}\n" for name, x in names.items())
    (tmp_path / "a.fna.gz").write_bytes(gzip.compress(first.encode()))
    (tmp_path / "rest.fna").write_text("".join(rest))
    (tmp_path / "taxa.map").write_text(table)
    build(tmp_path, tmp_path, "*.fna*")
    ow.kmers.classify(tmp_path / "*.fna*", tmp_path, tmp_path / "lines")
    rows = (line.split("\t") for line in (tmp_path / "lines").read_text().splitlines())
    assert {row[1]: int(row[2]) for row in rows} == names


@pytest.mark.parametrize(
    ("text", "taxa", "cause"),
    [
        (">a\nACGT\n>b\nACGT\n", {"a": 21}, "no taxon is known for b, first in .*g.fa"),
        (">a\nACGT\n", {"a": 77}, "a in .* is of the taxon 77, which .* lacks"),
        (">a\nACGT\n", {"a": "Parva"}, "are not a name and a taxon's id"),
        (">a\nACGT\n", {"a": 21}, "no 35 unmasked bases in a row"),
        (">a\nMEEPQSDPSVEPPLSQETFSDLWKLL\n", {"a": 21}, "holds proteins"),
        ("", {}, "holds no sequences"),
    ],
)
def test_bad_genomes_leave_nothing(library, tmp_path, text, taxa, cause):
    (tmp_path / "g.fa").write_text(text)
    with pytest.raises(InputError, match=cause):
        build(library, tmp_path / "db", tmp_path / "g.fa", map=taxa)
    assert os.listdir(tmp_path) == ["g.fa"]


def test_force_replaces_all_of_a_database_and_nothing_else(library, db, tmp_path):
    old = shutil.copytree(db, tmp_path / "db")
    (old / "notes").touch()
    with pytest.raises(ConflictError, match="--force"):
        build(library, old)
    with pytest.raises(InputError):
        build(library, old, map={}, force=True)
    assert len(os.listdir(old)) == 6
    assert build(library, old, k=33, force=True).scheme.k == 33
    assert sorted(os.listdir(old)) == ["hash.k2d", "notes", "opts.k2d", "taxo.k2d"]


def test_a_cluster_and_s3(library, db, bucket, client):
    files.write_bytes(f"{bucket}/g.fa", (library / "genomes.fa").read_bytes())
    given = f"{bucket}/g.fa", library, f"{bucket}/db"
    ow.kmers.library(*given, map=library / "taxa.map", read_length=100)
    for name in "taxo.k2d", "opts.k2d", "database100mers.kmer_distrib":
        assert files.read_bytes(f"{bucket}/db/{name}") == (db / name).read_bytes()
    assert sorted(files.names_in(bucket)) == ["db", "g.fa"]


def test_an_interrupted_build_resumes(library, db, tmp_path):
    with (
        mock.patch.object(building, "_publish", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        build(library, tmp_path / "db", read_length=[60, 100])
    with mock.patch.object(Scheme, "scan", None):
        build(library, tmp_path / "db", read_length=[60, 100])
    for path in db.iterdir():
        assert (tmp_path / "db" / path.name).read_bytes() == path.read_bytes()
    assert os.listdir(tmp_path) == ["db"]
