"""Each row of docs/equivalents.md runs, and gives what the peer's command gives."""

import gzip
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import naive
import omicwb as ow
from omicwb.cli import main
from support import ROOT, counts_of, dna, fasta, fastq, parse_dump, program, reads, run_console

PAGE = (ROOT / "docs/equivalents.md").read_text()
DUMPS = {
    "KMC": "kmc_tools transform {} dump peer.txt",
    "Jellyfish": "jellyfish dump -c -t {} -o peer.txt",
}


def rows_of(tool):
    section = PAGE.partition(f"\n## {tool}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (.*) \| `(omicwb [^`]*)`", section, re.MULTILINE)
    assert len(rows) == section.count("\n| ") - 1
    return [(theirs.strip("`"), ours) for theirs, ours in rows]


def records(text, line):
    """What the two must agree on, in any order."""
    lines = [x.split() for x in text.splitlines()]
    if " stats " in line:
        numbers = re.findall(r"\d+", text)
        return sorted(numbers[-5:-1] if "scaled" in text else numbers[-4:])
    if " query " in line:
        return [(min(kmer, naive.reverse_complement(kmer)), count) for kmer, count in lines]
    if " histo " in line:
        return [x for x in lines if x[1] != "0"]
    size = 4 if " filter " in line else 2 if "fasta" in line else 1
    return sorted(lines[at : at + size] for at in range(0, len(lines), size))


# KMC opens more files at once than macOS allows by default.
@pytest.mark.parametrize("tool", [pytest.param("KMC", marks=pytest.mark.linux), "Jellyfish"])
def test_a_counter_agrees(tool, tmp_path, monkeypatch, capfd):
    program(tool.lower())
    peer, own = tmp_path / "peer", tmp_path / "own"
    peer.mkdir()
    (peer / "reads.fq").write_bytes(fastq(reads(150), scores="I" * 40 + "45"))
    (peer / "host.fa").write_bytes(fasta([dna(1000), dna(200, seed=1)], width=60))
    monkeypatch.chdir(shutil.copytree(peer, own))

    def run(line):
        return subprocess.check_output(line.split(), cwd=peer, text=True, stderr=subprocess.DEVNULL)

    for theirs, line in rows_of(tool):
        command, _, name = line.partition(" > ")
        expected, words = run(theirs), shlex.split(command)
        assert main(words[1:]) == 0, line
        found = capfd.readouterr().out
        if "-o" in words and Path(name := words[-1]).is_dir():
            run(DUMPS[tool].format(name))
            counts = parse_dump((peer / "peer.txt").read_text())
            assert counts and counts_of(ow.kmers.open(name)) == counts, line
            continue
        if name:
            expected, found = (peer / name).read_text(), found or Path(name).read_text()
        assert expected and records(found, line) == records(expected, line), line


def test_sherlocks_tasks_run(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/biology", tmp_path / "work"))
    monkeypatch.setenv("OMICWB_LAKE", "lake")
    for _, line in rows_of("Sherlock"):
        assert main(shlex.split(line)[1:]) == 0, line


def test_interproscans_folder_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (release := tmp_path / "data/pfam/37.0").mkdir(parents=True)
    models = gzip.decompress((ROOT / "examples/families.hmm.gz").read_bytes()).decode()
    names = re.findall(r"^NAME +(\S+)\nACC +(\S+)", models, re.MULTILINE)
    (release / "pfam_a.hmm").write_text(models)
    (release / "pfam_a.dat").write_text(
        "".join(f"#=GF ID {x}\n#=GF AC {y}\n//\n" for x, y in names)
    )
    shutil.copy(ROOT / "examples/proteins.faa", tmp_path)
    monkeypatch.setenv("OMICWB_LAKE", "lake")
    run_console("docs/equivalents.md", "annotate proteins")
    assert "\tPfam\tSIM00001\t" in Path("proteins.tsv").read_text()
