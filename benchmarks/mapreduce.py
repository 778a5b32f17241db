"""The baseline for protein k-mers: `mapreduce.py map K < FASTA | sort | mapreduce.py reduce`."""

import sys
from itertools import groupby

if sys.argv[1] == "map":
    k = int(sys.argv[2])
    for line in sys.stdin:
        if not line.startswith(">"):
            for run in line.strip().split("X"):
                for at in range(len(run) - k + 1):
                    sys.stdout.write(f"{run[at : at + k]}\t1\n")
else:
    pairs = (line.split("\t") for line in sys.stdin)
    for kmer, group in groupby(pairs, lambda pair: pair[0]):
        sys.stdout.write(f"{kmer}\t{sum(int(count) for _, count in group)}\n")
