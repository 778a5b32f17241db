"""Make reads.fastq.gz: 2,000 simulated 100-base reads, at 20x, of a random 10 kb genome."""

import gzip
import random
from pathlib import Path

chance = random.Random(1)
genome = "".join(chance.choices("ACGT", k=10_000))
records = []
for number in range(2000):
    start = chance.randrange(len(genome) - 100)
    read = genome[start : start + 100]
    if chance.random() < 0.5:
        read = read.translate(str.maketrans("ACGT", "TGCA"))[::-1]
    calls = [(chance.choice("ACGT"), "+") if chance.random() < 0.005 else (x, "I") for x in read]
    letters, quality = map("".join, zip(*calls, strict=True))
    records.append(f"@simulated.{number}\n{letters}\n+\n{quality}\n")
data = gzip.compress("".join(records).encode(), mtime=0)
Path(__file__).with_name("reads.fastq.gz").write_bytes(data)
