"""Time `propagate` and `modules` as whole commands, on simulated links of STRING's size.

STRING lists each pair twice, so its 14 million rows are 7 million pairs. With `--networkx`, that
library's PageRank is timed too, and must give the same scores. It needs 4 GB for the full size.
"""

import os
import sys
import time

import numpy as np
import pandas as pd

import lake_inputs as inputs
import timing
from lake_races import loaded

SEEDS = 200


def measure(*words):
    """Print the wall time, CPU time and peak memory of a command."""
    start = time.perf_counter()
    child = os.posix_spawnp("omicwb", ["omicwb", *map(str, words), "--force"], os.environ)
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit(f"{words[0]} failed")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{words[0]}: {wall:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss >> 10} MB")


def compare(lake, seeds, ours):
    import networkx as nx

    columns = ["interactor_a_id", "interactor_b_id", "score"]
    links = lake.table("master.string").to_pandas(columns)
    start = time.process_time()
    graph = nx.from_pandas_edgelist(links, *columns)
    theirs = nx.pagerank(graph, 0.5, dict.fromkeys(seeds, 1), tol=1e-15, weight="score")
    print(f"networkx, without reading or p-values: {time.process_time() - start:.1f} s of CPU")
    np.testing.assert_allclose(ours["score"], ours["id"].map(theirs), atol=1e-10)


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument("--rows", type=int, default=14_000_000)
    parser.add_argument("--networkx", action="store_true")
    options = parser.parse_args()
    lake = loaded(options.folder, "string-links", "string", "parquet", options.rows)
    chosen = np.random.default_rng(0).choice(inputs.PROTEINS, SEEDS, replace=False)
    seeds = inputs.ensembl("P", chosen).to_pylist()
    for command in "propagate", "modules":
        measure(command, *seeds, "--lake", lake.url, "-o", options.folder / f"{command}.parquet")
    if options.networkx:
        compare(lake, seeds, pd.read_parquet(options.folder / "propagate.parquet"))
