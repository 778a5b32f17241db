"""Race ranked enrichment against fgsea, and compare the results.

`python benchmarks/ranked_enrichment.py RANKS.rnk SETS.gmt` needs R with fgsea, and a header in the
ranking. Both programs read the files, and test the sets of 15 to 500 genes on one thread.
"""

import io
import subprocess
import sys
import time

import numpy as np
import pandas as pd

import omicwb as ow

FGSEA = """
suppressMessages(library(fgsea))
files <- commandArgs(TRUE)
start <- proc.time()
rows <- read.delim(files[1], colClasses = c("character", "numeric"))
found <- fgsea(gmtPathways(files[2]), setNames(rows[[2]], rows[[1]]), minSize = 15, maxSize = 500,
    BPPARAM = BiocParallel::SerialParam())
spent <- proc.time() - start
message(sprintf("fgsea %s: %.2f CPU s, %.2f s", packageVersion("fgsea"), sum(spent[1:2]), spent[3]))
data.table::fwrite(found, "", sep = "\\t")
"""


def main(ranks: str, sets: str) -> None:
    """Time both programs after their imports, and print how far apart they are."""
    for run in "first", "again":
        cpu, wall = time.process_time(), time.perf_counter()
        ours = ow.biology.enrich(ranks=ranks, sets=sets, threads=1, progress=False)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        print(f"omicwb, {run}: {cpu:.2f} CPU s, {wall:.2f} s")
    printed = subprocess.check_output(["Rscript", "-e", FGSEA, ranks, sets], text=True)
    theirs = pd.read_csv(io.StringIO(printed), sep="\t").rename(columns={"pathway": "term"})
    both = ours.merge(theirs, on="term")
    edges = zip(both["leading_edge"], both["leadingEdge"], strict=True)
    equal = sum(list(edge) == str(other).split("|") for edge, other in edges)
    print(f"{len(both)} sets, {equal} with equal leading edges")
    print(f"greatest difference in es: {(both['es'] - both['ES']).abs().max():.1g}")
    print(f"greatest difference in nes: {(both['nes'] / both['NES'] - 1).abs().max():.1%}")
    ratios = np.log2(both["p_value"] / both["pval"])
    print("log2 of our p-value over fgsea's, by fgsea's:")
    print(ratios.groupby(pd.cut(both["pval"], [0, 1e-15, 1e-8, 1e-4, 0.01, 1])).describe())


if __name__ == "__main__":
    main(*sys.argv[1:])
