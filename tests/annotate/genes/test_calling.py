"""Genes are called as Prodigal calls them, in one genome or many, here or on a cluster."""

import gzip
import subprocess
import sys

import pandas as pd
import pytest

import omicwb as ow
from annotating import write_fasta
from omicwb.annotate import stages
from omicwb.annotate.genes import calling
from omicwb.cli import main
from omicwb.lake.fs import files
from simulated_genes import eukaryote, gff_lines, prokaryote
from support import outside, program


def genes_of(matches):
    proteins = (result.protein for result in matches.proteins())
    return {x.id: (*x.gene.pieces[0], x.gene.strand, x.gene.partial, x.sequence) for x in proteins}


@pytest.mark.parametrize("mode, bases", [("single", 150_000), ("meta", 30_000)])
def test_equal_to_prodigal(tmp_path, models, monkeypatch, mode, bases):
    monkeypatch.setattr(calling, "TASK_BASES", 9000)
    text = gzip.decompress(outside("ocean/prochlorococcus/MIT9301.fna.gz").read_bytes()).decode()
    genome = "".join(text.split("\n")[1:])
    contigs = {f"c{at}": genome[at : at + 5000] for at in range(0, bases, 5000)}
    fasta = write_fasta(tmp_path / "genome.fna", contigs)
    command = [program("prodigal"), "-q", "-p", mode, "-i", fasta, "-a", tmp_path / "theirs"]
    subprocess.run(command, check=True, capture_output=True)
    theirs = {}
    for record in (tmp_path / "theirs").read_text().split(">")[1:]:
        title, *lines = record.split("\n")
        name, start, end, strand, about = title.split(" # ")
        place = int(start), int(end), "+" if strand == "1" else "-"
        theirs[name] = *place, about.split("partial=")[1][:2], "".join(lines).rstrip("*")
    output = tmp_path / "out.gff3"
    matches = ow.annotate.scan(fasta, models, output, genes=True, meta=mode == "meta")
    assert genes_of(matches) == theirs
    assert {gene[3] for gene in theirs.values()} >= {"00", "01", "10"}
    assert matches.summary.genomes[0].method == mode
    subprocess.run([program("gt"), "gff3validator", "-typecheck", "so", output], check=True)


@pytest.fixture
def genomes(tmp_path, monkeypatch):
    """Their contigs have one name, and b begins with all of a."""
    monkeypatch.chdir(tmp_path)
    for name, bases in {"a": prokaryote(1, 4), "b": prokaryote(1, 9), "none": "ACGT" * 5}.items():
        write_fasta(tmp_path / f"{name}.fna", {"contig": bases})
    return ["a.fna", "b.fna", "none.fna"]


COUNTS = [[1, 1, 1], [3, 2, 2], [0, 0, 0]]


def test_many_genomes(genomes, models, tmp_path, lake):
    command = ["annotate", *genomes, "--genes", "-l", f"sim={models['sim']}", "-q"]
    outputs = ["-o", "out/{genome}.gff3", "-o", "out/{genome}.json", "--families", "families.csv"]
    assert main([*command, *outputs, "--save", "project.domains"]) == 0
    table = pd.read_csv("families.csv", index_col="family")
    assert table[["a", "b", "none"]].T.to_numpy().tolist() == COUNTS
    array = ow.annotate.families(ow.Lake(lake).table("project.domains"))
    assert array.to_numpy().tolist() == COUNTS
    assert array.sel(genome="b", family="SIM1") == 3
    for name in "a", "b", "none":
        ow.annotate.scan(
            f"{name}.fna", models, ["alone.gff3", "alone.json"], genes=True, force=True
        )
        for ending in "gff3", "json":
            alone = (tmp_path / f"alone.{ending}").read_text()
            assert (tmp_path / f"out/{name}.{ending}").read_text() == alone
    assert main([*command, "-o", "out/{genome}.gff3"]) == 1
    assert main([*command, "-o", "out/{genome}.gff3", "--force"]) == 0


def test_a_sheet_mixes_called_genes_and_gene_models(genomes, models, tmp_path, monkeypatch):
    contig, genes = eukaryote(1, 5)
    write_fasta(tmp_path / "e.fa", {"chr": contig})
    (tmp_path / "e.gtf").write_text("".join(gff_lines(genes, "ensembl.gtf")))
    (tmp_path / "sheet.csv").write_text("Sample;FASTA;GFF;depth\n01;a.fna;;5\nyeast;e.fa;e.gtf;7\n")
    monkeypatch.chdir("/")
    matches = ow.annotate.scan(libraries=models, samples=tmp_path / "sheet.csv")
    assert [genome.method for genome in matches.summary.genomes] == ["meta", "gff"]
    array = ow.annotate.families(matches)
    assert array.sum("family").to_series().to_dict() == {"01": 3, "yeast": 5}
    assert array["depth"].to_numpy().tolist() == [5, 7]


def test_workers_s3_and_lazy_scans(genomes, models, client, bucket):
    for name in genomes:
        files.write_bytes(f"{bucket}/{name}", files.read_bytes(name))
    settings = {"genes": True, "lake": f"{bucket}/lake", "output": bucket + "/{genome}.tsv"}
    urls = [f"{bucket}/{name}" for name in genomes]
    matches = ow.annotate.scan(urls, models, **settings)
    assert ow.annotate.families(matches).to_numpy().tolist() == COUNTS
    assert files.read_bytes(f"{bucket}/b.tsv").count(b"\n") == 7
    lazy = ow.annotate.scan(urls, models, **settings, force=True, compute=False)
    assert lazy.compute().to_arrow() == matches.to_arrow()


@pytest.mark.parametrize(
    "words, cause",
    [
        ("a.fna b.fna --genes -o all.gff3", "a file for each of the 2"),
        ("a.fna -o {genome}.gff3", "needs --genes"),
        ("a.fna --families f.tsv", "needs --genes"),
        ("a.fna --genes --families {genome}.tsv", "one table of all genomes"),
        ("a.fna --genes --gff a.fna", "choose one"),
        ("a.fna --meta --genetic-code 4", "leave out --genetic-code"),
        ("a.fna --genes --genetic-code 4", "too few to train on"),
        ("a.fna --genes --min-orf 30", "not for genes"),
        ("proteins.faa --genes", "genes are found in DNA"),
        ("twice.fna --genes", "two sequences named c"),
        ("a.fna empty.fna --genes", "holds no sequences"),
        ("--genes", "either some FASTA files"),
        ("--samples twice.csv", "line 3: x is above too"),
        ("--samples models.csv", "column models names gene models"),
        ("--samples up.csv -o {genome}.gff3", "part of a file's name"),
    ],
)
def test_refusals(genomes, models, tmp_path, capsys, words, cause):
    texts = {
        "proteins.faa": ">p\nMKELLQF\n",
        "twice.fna": ">c\nACGT\n>c\nAAAA\n",
        "empty.fna": "",
        "twice.csv": "sample,fasta\nx,a.fna\nx,b.fna\n",
        "models.csv": "sample,fasta,models\nx,a.fna,a.gff\n",
        "up.csv": "sample,fasta\n../x,a.fna\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    assert main(["annotate", *words.split(), "-l", f"sim={models['sim']}"])
    assert cause in capsys.readouterr().err


def test_what_is_no_prokaryote_is_refused(genomes, models, monkeypatch):
    monkeypatch.setattr(calling, "MOST_TO_TRAIN", 1000)
    with pytest.raises(ow.InputError, match="--meta for a metagenome"):
        ow.annotate.scan("a.fna", models, genes=True)


def test_the_extra_is_named(genomes, models, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrodigal", None)
    with pytest.raises(ow.UsageError, match="pip install pyrodigal"):
        ow.annotate.scan("a.fna", models, genes=True)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("sample,fasta,mb\na,a.fna,1\nb,b.fna,2\nTotal,,3\n", "line 4: Total has no file"),
        ("sample,fasta,size\n,,Mb\na,a.fna,1\nb,b.fna,2\n", "line 2: sample is empty"),
        ("one,a.fna\ntwo,b.fna\n", "sample.*fasta"),
    ],
)
def test_a_sheet_gets_no_advice_of_options_that_are_lacking(genomes, models, tmp_path, text, cause):
    (tmp_path / "sheet.csv").write_text(text)
    with pytest.raises(ow.InputError, match=cause) as caught:
        ow.annotate.scan(samples="sheet.csv", libraries=models)
    assert " --" not in str(caught.value)


def test_one_format_for_several_is_refused_before_the_search(genomes, models, monkeypatch, capfd):
    command = ["annotate", "--genes", "--format", "gff3", "-l", f"sim={models['sim']}"]
    assert main([*command, "a.fna"]) == 0
    assert "protein_match" in capfd.readouterr().out
    monkeypatch.setattr(stages, "search", lambda *_: pytest.fail("the search began"))
    assert main([*command, *genomes]) == 2
    assert "a file for each of the 3" in capfd.readouterr().err
