"""The page on a genome, and the file for MultiQC."""

import base64
import json
import os

import pytest
from bs4 import BeautifulSoup

import omicwb as ow
import trios
from omicwb.cli import main
from omicwb.errors import ConflictError, UsageError
from trios import FROM_MOTHER, SIZE, changed, write, write_reads

ODD_NAME = "<b>a&b $x_$"


def test_one_command_makes_a_page_that_needs_nothing_else(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_reads(tmp_path / f"{ODD_NAME}.fq", trios.CHILD[::2])
    write_reads(tmp_path / "R2.fq", trios.CHILD[1::2])
    write(tmp_path / f"{ODD_NAME}.fa", one=changed(FROM_MOTHER, range(520, SIZE, 1000)))
    words = [f"{ODD_NAME}.fq", "R2.fq", "--assembly", f"{ODD_NAME}.fa", "-o", "r.html", "--json"]
    assert main(["kmers", "report", *words]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["profile"]["genome_size"] == pytest.approx(SIZE, rel=0.05)
    assert found["assessment"]["qv"] == pytest.approx(30, abs=0.1)

    page = BeautifulSoup((tmp_path / "r.html").read_bytes(), "html.parser")
    assert [item.text for item in page("li")][: len(found["verdicts"])] == found["verdicts"]
    assert "looks diploid" in page.text and "1 wrong base in 990" in page.text
    assert "below the usual goal of 40" in page.text and "one whole haplotype" in page.text
    assert page.title.text == ODD_NAME and not page(["b", "script", "link"])
    pictures = [image["src"].removeprefix("data:image/png;base64,") for image in page("img")]
    assert [base64.b64decode(picture)[:4] for picture in pictures] == [b"\x89PNG"] * 3

    [(name, row)] = json.loads((tmp_path / "r_mqc.json").read_text())["data"].items()
    assert name == "_b_a_b $x_$"
    assert row["completeness"] == 100 * found["assessment"]["completeness"]
    assert len(os.listdir()) == 5


def test_an_assembly_is_not_counted_as_reads(tmp_path):
    reads = write_reads(tmp_path / "few.fq", trios.CHILD[:100])
    with pytest.raises(UsageError, match=r"one\.fa is FASTA.*--assembly"):
        ow.kmers.report([reads, write(tmp_path / "one.fa", one=FROM_MOTHER)])


def test_too_few_reads_give_a_page_that_says_so(tmp_path):
    reads = write_reads(tmp_path / "few.fq", trios.CHILD[:100])
    result = ow.kmers.report(reads, tmp_path / "r.html")
    assert (result.profile, result.assessment) == (None, None)
    assert "do not tell the genome's size" in result.verdicts[1]
    assert "scratch" not in result.html

    result.save(tmp_path / "r.html", force=True)
    (tmp_path / "mine.html").write_text("<html>")
    for name, force in ("r.html", False), ("mine.html", True):
        with pytest.raises(ConflictError):
            ow.kmers.report(reads, tmp_path / name, force=force)
    with pytest.raises(UsageError, match=r"end a report's name in \.html"):
        ow.kmers.report(reads, tmp_path / "second.fq")
