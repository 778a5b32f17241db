"""The notebooks and the script find what was planted in their simulated data."""

import json

import pytest

import notebooks
import studied


def test_the_study_as_a_notebook_and_as_a_script(tmp_path):
    rows = "answer.to_json(orient='records')"
    run = notebooks.run("study.ipynb", answer=rows, markers="len(markers)")
    studied.check(answer := json.loads(run.values["answer"]))
    assert run.values["markers"] == pytest.approx(studied.GENES["Enzyme"], abs=21)
    assert len(run.figures) == 1

    printed, saved = studied.run(tmp_path)
    assert saved == answer
    assert "simulated" in printed and "Enzyme, Linker" in printed
    assert (tmp_path / "distances.png").read_bytes().startswith(b"\x89PNG")


def test_the_survey_goes_from_reads_and_a_genome_to_one_query(tmp_path):
    printed, answer = studied.run(tmp_path, name="survey")
    studied.check_survey(answer)
    assert "simulated" in printed


def test_kmers():
    run = notebooks.run(
        "kmers.ipynb",
        profile="profile.to_dict()",
        kept="cleaned.written",
        phage="phage[top['kmer']].tolist()",
    )
    found = run.values
    assert found["profile"]["genome_size"] == pytest.approx(100_000, rel=0.02)
    assert found["profile"]["heterozygosity"] == pytest.approx(0.01, rel=0.05)
    assert (found["kept"], found["phage"], len(run.figures)) == (50_000, [1] * 5, 2)


def test_genome():
    run = notebooks.run(
        "genome.ipynb",
        ploidy="smudges.ploidy",
        size="profile.genome_size",
        whole="assessment.whole",
        starts="blocks['start'][:3].tolist()",
    )
    found = run.values
    assert (found["ploidy"], len(run.figures)) == (2, 2)
    assert found["size"] == pytest.approx(100_000, rel=0.02)
    assert found["whole"]["qv"] == pytest.approx(37, abs=0.5)
    assert found["whole"]["completeness"] == pytest.approx(0.98, abs=0.005)
    assert found["starts"] == pytest.approx([0, 20_000, 30_000], abs=400)


def test_taxa():
    run = notebooks.run(
        "taxa.ipynb",
        commonest="species.to_pandas().groupby('name')['reads'].sum().idxmax()",
        snps="distances.snps['p1'].tolist()",
        links="links[['a', 'b', 'snps']].values.tolist()",
    )
    assert run.values == {
        "commonest": "Fictum album",
        "snps": [0, 1, 4, 22, 24, 2],
        "links": [["p1", "p6", 2], ["p2", "p6", 3]],
    }
    assert len(run.figures) == 2


def test_the_lake():
    names = {x: f"{x}['molecule_name'].unique().tolist()" for x in ("brain", "only", "colon")}
    saved = "[(x := lake.save(network, 'my.edges')).rows, len(x.provenance['inputs'])]"
    run = notebooks.run("lake.ipynb", **names, lone="network.isolated", saved=saved)
    assert run.values == {
        "brain": ["GFAP", "SEPTIN2", "TP53", "ATM"],
        "only": ["GFAP"],
        "colon": ["SEPTIN2", "CDKN1A", "TP53", "MDM2", "CHEK2", "RIGI", "ATM"],
        "lone": ["RIGI"],
        "saved": [6, 2],
    }
    assert len(run.figures) == 1


def test_annotation():
    run = notebooks.run(
        "annotate.ipynb",
        domains="len(domains)",
        searched="[x.summary.searched['demo'] for x in (matches, again)]",
        genes="genes[['name', 'contig_start']].values.tolist()",
        enzymes="counts.sel(family='SIM00003').to_series().to_dict()",
        term="terms.loc[0, ['description', 'hits', 'term_size']].tolist()",
    )
    # Each gene has a stop and a start codon before its domain.
    genes = [["Sensor", 30_007], ["Linker", 30_226], ["Enzyme", 30_355]]
    assert run.values == {
        "domains": 60,
        "searched": [40, 0],
        "genes": genes,
        "enzymes": {"hardy": 9, "wild": 2},
        "term": ["DNA damage response", 7, 9],
    }
    assert len(run.figures) == 1


def test_a_cell_shows_a_bar_that_goes_and_a_short_error():
    """A cluster reports in the context of the earlier cell that started it."""
    setup = """
import omicwb as ow
from contextvars import copy_context
from omicwb.clusters import progress
progress.BAR_DELAY = 0
earlier = copy_context()
"""
    bar = """
stage = progress.Progress("Counting", 6, " samples", True)
earlier.run(stage.add, 2)
"""
    count = "x = 1\now.kmers.count('absent.fq', 21)"
    notices = "from omicwb.kernels import loader\nloader._announce()\nprogress.announce('Resuming')"
    _, gone, left, [error], said = notebooks.outputs(
        setup, bar + "stage.close()", bar, count, notices
    )
    assert {x["name"] for x in said} == {"stdout"} and "Compiling kernels" in said[0]["text"]
    assert [x["data"]["text/html"] for x in gone] == [""]
    assert '<progress value="2" max="6">' in left[0]["data"]["text/html"]
    assert "2/6" in left[0]["data"]["text/plain"]
    assert error["traceback"] == [
        "Line 2: ow.kmers.count('absent.fq', 21)",
        "InputError: cannot read absent.fq: no such file or folder",
    ]
