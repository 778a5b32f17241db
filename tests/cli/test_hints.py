"""A new user's likely slips get a pointer to the right command."""

import pickle
import shutil
import sys

import pytest

import omicwb as ow
from omicwb.cli import main
from support import ROOT, run_script

READS = str(ROOT / "examples/reads.fastq.gz")


def test_a_command_without_its_group_gets_a_hint(capsys):
    assert main(["count", "reads.fq"]) == main(["load"]) == 2
    said = capsys.readouterr().err
    assert "mean 'omicwb kmers count'?" in said and "or 'omicwb lake load'" in said


def test_reads_in_place_of_a_table_get_a_hint(capsys):
    assert main(["kmers", "stats", str(ROOT / "examples/reads.fastq.gz")]) == 1
    assert "is a file, not a table; `omicwb kmers count`" in capsys.readouterr().err


@pytest.mark.parametrize("kmer", ["kmer", "kmer_text(kmer, 31) AS kmer"])
def test_packed_kmers_on_a_terminal_get_a_hint(kmer, tmp_path, monkeypatch, capsys):
    lake = "--lake", str(tmp_path)
    assert main(["lake", "save", str(ROOT / "tests/format-1/dna31"), "project.x", *lake]) == 0
    for stream in sys.stdout, sys.stderr:
        monkeypatch.setattr(stream, "isatty", lambda: True)
    assert main(["lake", "sql", f"SELECT {kmer} FROM project.x LIMIT 1", *lake]) == 0
    assert ("kmer_text(kmer, k)" in capsys.readouterr().err) == (kmer == "kmer")


def test_a_count_says_what_it_made(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shutil.copy(READS, "copy.fastq.gz")
    assert main(["kmers", "count", READS, "copy.fastq.gz", "-k21", "-o", "counts.tsv"]) == 0
    said = capsys.readouterr().err
    assert "in the folder counts.tsv" in said and "2 inputs are added up; --per-sample" in said
    assert main(["kmers", "compare", "counts.tsv"]) == 2
    assert "count --per-sample" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "ending"),
    [
        ("ow.kmers.count(READS, 21, min_count=5, max_count=2)", "max_count=... for --max-count"),
        ("ow.kmers.count(READS, 21, alphabet='rna')", "alphabet=... for --alphabet"),
        ("[lake.save({'a': [1]}, 'project.a') for _ in 'ab']", "force=True for --force"),
        ("lake.save({'a': [1]}, 'project.a', force=True, mode='append')", '" for --append'),
        ("lake.load('table', READS)", "version=... for --version"),
        ("ow.annotate.scan({'a': 'MKV'}, lake=lake)", "libraries=... for --library"),
        ("ow.Lake()", None),
        ("lake.sql('SELECT nothing --force').df()", None),
    ],
)
def test_python_is_told_its_own_arguments(call, ending, tmp_path):
    with pytest.raises(ow.OmicwbError) as caught:
        eval(call, globals() | {"lake": ow.Lake(tmp_path)})
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        notes = getattr(error, "__notes__", [])
        assert [note.endswith(f"{ending}.") for note in notes] == ([True] if ending else [])
        assert "In Python" not in str(error)


def test_only_python_is_told(tmp_path, capsys):
    assert main(["kmers", "count", READS, "-k21", "-o", str(tmp_path), "--min-count=0"]) == 2
    assert "Python" not in capsys.readouterr().err
    with pytest.raises(AssertionError, match=r"not 0\s+In Python, write min_count="):
        run_script("python", "import omicwb; omicwb.kmers.count('a', 21, min_count=0)", tmp_path)


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["kmers", "count", "-k21", "-o", "a"], "- for a pipe"),
        (["kmers", "query", str(ROOT / "tests/format-1/dna31"), READS], "write --sequences"),
        (["lake", "sql", 'FROM master.sif WHERE interactor_a_id = "P04637"'], "'single quotes'"),
        (["network", "Q13315"], "--neighbours 1 adds"),
        (["tissue", "colon"], "omicwb lake fetch human"),
    ],
)
def test_a_slip_gets_its_remedy(words, hint, tmp_path, monkeypatch, capsys):
    ow.Lake(tmp_path).load("sif", ROOT / "examples/biology/signalling.sif", version=1)
    monkeypatch.setenv("OMICWB_LAKE", str(tmp_path))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    main(words)
    assert hint in capsys.readouterr().err


def test_swapped_arguments_are_named(tmp_path):
    with pytest.raises(ow.UsageError, match=r"^a dict is not a table's name"):
        ow.Lake(tmp_path).save("project.a", {"a": [1]})
