"""The simulated inputs of pathways.ipynb. They are the same on every run."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

PATHWAY_SIZE = 20
# Each pathway has the letters that begin its symbols, and the mean of its genes' Wald statistics.
PATHWAYS = {"DNA repair": ("REP", 3.6), "Lipid transport": ("LIP", -3.2)}
PATHWAYS |= {f"Pathway {number}": (f"P{number}G", 0) for number in range(3, 31)}
UNMAPPED = 3  # genes, the last
SILENT_IN_COLON = ["REP1", "LIP1", "LIP2"]


def _genes():
    rows = [
        (f"{letters}{number + 1}", pathway, effect)
        for pathway, (letters, effect) in PATHWAYS.items()
        for number in range(PATHWAY_SIZE)
    ]
    genes = pd.DataFrame(rows, columns=["symbol", "pathway", "effect"])
    numbers = genes.index + 1
    return genes.assign(
        accession=numbers.map("Q{:05d}".format),
        gene=numbers.map("ENSG9{:010d}".format),
        protein=numbers.map("ENSP9{:010d}".format),
    )


def _results(genes, chance):
    """Make a table with DESeq2's columns."""
    wald = chance.normal(genes["effect"])
    p_values = 2 * stats.norm.sf(abs(wald))
    adjusted = stats.false_discovery_control(p_values)
    columns = {"log2FoldChange": 0.4 * wald, "stat": wald, "pvalue": p_values, "padj": adjusted}
    return genes[["gene"]].assign(**columns)


def _mapping(genes):
    for gene in genes[:-UNMAPPED].itertuples():
        yield f"{gene.accession}\tGene_Name\t{gene.symbol}"
        yield f"{gene.accession}\tEnsembl\t{gene.gene}"
        yield f"{gene.accession}\tEnsembl_PRO\t{gene.protein}"


def _links(genes, chance):
    """Link a pathway's proteins often and confidently, and others seldom and weakly."""
    yield "protein1 protein2 combined_score"
    for a, b in itertools.combinations(genes.itertuples(), 2):
        share, least, most = (0.3, 600, 1000) if a.pathway == b.pathway else (0.01, 150, 650)
        if chance.random() < share:
            yield f"9606.{a.protein} 9606.{b.protein} {chance.integers(least, most)}"


def _expression(genes, chance):
    yield "Gene\tGene name\tTissue\tnTPM"
    for gene, tissue in itertools.product(genes.itertuples(), ["colon", "liver"]):
        is_silent = tissue == "colon" and gene.symbol in SILENT_IN_COLON
        level = 0 if is_silent else 1 + chance.lognormal(2)
        yield f"{gene.gene}\t{gene.symbol}\t{tissue}\t{level:.1f}"


def _pathways(genes):
    for pathway, symbols in genes.groupby("pathway")["symbol"]:
        yield "\t".join([pathway, "simulated", *symbols])


def write(folder):
    """Write a results table, and the files of four databases."""
    genes, chance = _genes(), np.random.default_rng(1)
    _results(genes, chance).to_csv(Path(folder, "deseq2.csv"), index=False)
    files = {
        "idmapping.dat": _mapping(genes),
        "links.txt": _links(genes, chance),
        "expression.tsv": _expression(genes, chance),
        "pathways.gmt": _pathways(genes),
    }
    for name, lines in files.items():
        Path(folder, name).write_text("\n".join(lines) + "\n")
