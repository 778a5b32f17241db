"""A small command spends its time on imports, so each loads only what it uses."""

import pkgutil
import subprocess
import sys

import click
import pytest

import omicwb as ow
from omicwb.cli import MODULES, cli
from support import dna, fasta

# `run` leaves by `os._exit`, so that is where the modules are listed.
LISTING = """
import os, sys
os._exit = lambda status: (print(*sys.modules, file=sys.stderr), sys.exit(status))
from omicwb.cli import run
run()
"""
NEVER = {"pandas", "distributed", "numba", "scipy", "matplotlib", "fsspec"}
NO_GRAPH = NEVER | {"dask", "pyarrow.compute"}
NO_ROWS = NO_GRAPH | {"numpy", "pyarrow", "llvmlite", "isal"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imports")
    (folder / "a.fa").write_bytes(fasta([dna(500)]))
    ow.kmers.count(folder / "a.fa", 21, folder / "a")
    (folder / "ids.tsv").write_text("P04637\tGene_Name\tTP53\nP04637\tGeneID\t7157\n")
    ow.Lake(folder / "lake").load("uniprot-idmapping", folder / "ids.tsv", version=1, taxon=9606)
    (folder / "a.bed").write_text("chr1\t1\t5\tfirst peak\n")
    return folder


@pytest.mark.parametrize(
    ("words", "barred"),
    [
        ("--help", NO_ROWS),
        ("kmers stats a", NO_ROWS | {"omicwb.cli.lake"}),
        ("kmers histo a", NO_ROWS),
        ("kmers dump a", NO_GRAPH),
        ("kmers count a.fa -k21 -o counted", NEVER | {"pyarrow.compute"}),
        ("kmers where a -o kept", NEVER | {"pyarrow.compute"}),
        ("kmers balance a.fa -k21 --scratch .", NEVER - {"pandas"}),
        ("map TP53 tp53 P04637.2 NOSUCH --to entrez --lake lake", NEVER | {"duckdb"}),
        ("overlap a.bed a.bed", NEVER),
    ],
)
def test_libraries_that_a_command_must_not_load(folder, words, barred):
    command = [sys.executable, "-c", LISTING, *words.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    loaded = set(done.stderr.split())
    assert "click" in loaded
    assert not barred & loaded


def test_every_command_is_found_in_the_modules_listed_for_it():
    for module in pkgutil.walk_packages(ow.cli.__path__, "omicwb.cli."):
        for command in getattr(pkgutil.resolve_name(module.name), "COMMANDS", ()):
            assert module.name.removeprefix("omicwb.cli.") in MODULES[command.name]
    for name, command in cli.commands.items():
        for inner in command.commands.values() if isinstance(command, click.Group) else ():
            assert inner.callback.__module__.removeprefix("omicwb.cli.") in MODULES[name]
