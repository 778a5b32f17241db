"""Run the example scripts, and know the answers that their simulations planted."""

import subprocess
import sys

import pytest

import omicwb as ow
from support import ROOT

LINEAGES = {"iso1", "iso2", "iso4"}, {"iso3", "iso5", "iso6"}
RESISTANT = {"iso1", "iso4", "iso5"}
GENES = {"Sensor": 219, "Linker": 129, "Enzyme": 339}  # in bases


def run(output, *options, name="study"):
    """What it printed, and the rows of the answer that it saved."""
    command = [sys.executable, ROOT / "examples" / f"{name}.py", output, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answer = ow.Lake(f"{output}/lake").sql(f"FROM {name}.answer ORDER BY sample")
    return done.stdout, answer.arrow().to_pylist()


def check(answer):
    assert [row["sample"] for row in answer] == sorted(set.union(*LINEAGES))
    for row in answer:
        name = row["sample"]
        families = ["Enzyme"] * (name in RESISTANT) + ["Linker"] * (name in LINEAGES[1])
        assert row["resistant"] == (name in RESISTANT)
        assert (row["accessory_families"] or "") == ", ".join(families)
        assert any({name, row["nearest"]} <= lineage for lineage in LINEAGES)
        assert row["mash"] == pytest.approx(0.002, abs=0.0005)
        size = 30_000 + sum(GENES[x] for x in ["Sensor", *families])
        assert row["kmers"] == pytest.approx(size, abs=50)


def check_survey(answer):
    assert [row["sample"] for row in answer] == ["p1", "p2", "p3", "p4"]
    for row, share in zip(answer, [60 / 75, 100 / 125, 45 / 60, 75 / 100], strict=True):
        assert row["species"] == ("Exemplum primum" if row["ill"] else "Fictum album")
        assert row["share"] == pytest.approx(share, abs=0.04)
        assert row["term"] == "DNA damage response"
        assert row["genes_of_term"] == (9 if row["ill"] else 2)
        assert row["irradiated"] == row["ill"] == (row["sample"] in ("p1", "p3"))
