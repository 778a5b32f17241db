"""Race `kmers assess` against FastK and MerquryFK, from simulated reads to figures and plots.

The genome is diploid, and is read at 40x in all. FastK, Logex, HAPmaker and MerquryFK must be on
PATH, and R must have ggplot2, argparse, scales and viridis. Every figure is compared.
"""

import json
import os
from pathlib import Path

import numpy as np

import timing

K = 21
DEPTH = 40
READ_LENGTH = 150
BATCH_READS = 200_000
READ_ERRORS, ASSEMBLY_ERRORS, DIVERGENCE = 0.003, 0.0001, 0.002
SCAFFOLDS = 8
BASES = np.frombuffer(b"ACGT", np.uint8)
HAPLOTYPES = "hap1", "hap2"


def mutated(bases, rate, chance):
    bases = bases.copy()
    places = chance.integers(bases.size, size=round(rate * bases.size))
    bases.flat[places] = (bases.flat[places] + chance.integers(1, 4, len(places))) % 4
    return bases


def write_reads(path, haplotypes, chance):
    head = np.frombuffer(b"@simulated\n", np.uint8)
    tail = np.frombuffer(b"\n+\n" + b"I" * READ_LENGTH + b"\n", np.uint8)
    with open(path, "wb") as file:
        for genome in haplotypes:
            windows = np.lib.stride_tricks.sliding_window_view(genome, READ_LENGTH)
            total = DEPTH * len(genome) // 2 // READ_LENGTH
            for done in range(0, total, BATCH_READS):
                reads = windows[chance.integers(len(windows), size=min(BATCH_READS, total - done))]
                reads[::2] = 3 - reads[::2, ::-1]
                text = BASES[mutated(reads, READ_ERRORS, chance)]
                rows = len(reads), 1
                file.write(np.hstack([np.tile(head, rows), text, np.tile(tail, rows)]).data)


def write_assembly(path, own, other, chance):
    """With wrong bases, switches of every length, gaps, and a stretch that is missing."""
    genome = own.copy()
    for start in chance.integers(len(own), size=len(own) // 30_000):
        stretch = slice(start, start + int(10 ** chance.uniform(2, 4.3)))
        genome[stretch] = other[stretch]
    text = BASES[mutated(genome, ASSEMBLY_ERRORS, chance)][: len(own) * 49 // 50]
    for start in chance.integers(len(text), size=SCAFFOLDS):
        text[start : start + 100] = ord("N")
    with open(path, "wb") as file:
        for number, scaffold in enumerate(np.array_split(text, SCAFFOLDS)):
            lines = (scaffold[at : at + 80].tobytes() for at in range(0, len(scaffold), 80))
            file.write(b">%d simulated\n%b\n" % (number, b"\n".join(lines)))


def simulate(folder, bases, trio):
    chance = np.random.default_rng(1)
    ancestor = chance.integers(4, size=bases // DEPTH, dtype=np.uint8)
    one, two = (mutated(ancestor, DIVERGENCE, chance) for _ in range(2))
    write_assembly(folder / "hap1.fasta", one, two, chance)
    write_assembly(folder / "hap2.fasta", two, one, chance)
    write_reads(folder / "child.fastq", [one, two], chance)
    for parent, given in [("mother", one), ("father", two)] if trio else []:
        write_reads(
            folder / f"{parent}.fastq", [given, mutated(ancestor, DIVERGENCE, chance)], chance
        )


def commands(folder, trio):
    """Each counts the reads, and writes the figures, the BED and the plots."""
    assemblies = " ".join(f"{folder}/{name}.fasta" for name in HAPLOTYPES)
    ours = f"{timing.OMICWB} kmers assess {folder}/child.fastq {assemblies} -k {K} --scratch ."
    threads = f"-T{timing.CORES}"
    family = ["child", "mother", "father"] if trio else ["child"]
    peer = [f"FastK -k{K} -t1 {threads} -P. {folder}/{name}.fastq -N./{name}" for name in family]
    if trio:
        ours += f" --maternal {folder}/mother.fastq --paternal {folder}/father.fastq"
        peer.append(f"HAPmaker {threads} mother father child")
    # -f draws one style of each plot, as omicwb does, and not three.
    peer.append(f"MerquryFK -f {threads} -P. {' '.join(family)} {assemblies} out")
    return f"{ours} --bed out.bed --plot out.png --json > out.json", " && ".join(peer)


def cells(path):
    return [line.split("\t") for line in Path(path).read_text().splitlines()]


def compare(ours, peer, trio):
    """Stop at the first figure that differs in the digits that MerquryFK prints."""
    found = json.loads((ours / "out.json").read_text())
    rows = [*found["assemblies"], found]
    coverage = cells(peer / "out.completeness.stats")[1:4]
    for row, qv, covered in zip(rows, cells(peer / "out.qv")[1:], coverage, strict=True):
        form = "{unsupported_kmers} {kmers} {error_rate:.4%} {qv:.1f}"
        assert form.format(**row).replace("%", "").split() == qv[1:], (row, qv)
        form = "{solid_kmers_found} {solid_kmers} {completeness:.2%}"
        assert form.format(**row).replace("%", "").split() == covered[2:], (row, covered)
    for name, row in zip(HAPLOTYPES, found["assemblies"], strict=True):
        form = "{unsupported_kmers} {kmers} {error_rate:.4f} {qv:.1f}"
        own = [form.format(**x).split() for x in found["scaffolds"] if x["assembly"] == name]
        for mine, theirs in zip(own, cells(peer / f"out.{name}.qv")[1:], strict=True):
            assert mine == theirs or (mine[:2], theirs[3]) == (theirs[:2], "inf"), (mine, theirs)
        bed = [line[:3] for line in cells(ours / "out.bed") if line[3] == name]
        assert bed == cells(peer / f"out.{name}_only.bed")
        if trio:
            total = cells(peer / f"out.{name}.phased_block.bed")[-1][-3:]
            form = "{switch_error_rate:.3%} {switches} {markers}"
            assert form.format(**row).replace("%", "").split() == total, (row, total)
            blocks, bases, _, _, n50, _ = cells(peer / f"out.{name}.phased_block.stats")[1]
            form = "{phase_blocks} {phase_block_bases} {phase_block_n50}"
            assert form.format(**row).split() == [blocks, bases, n50], (row, blocks, bases, n50)
    print("All figures are equal.")


def main():
    parser = timing.parser(__doc__)
    parser.add_argument("--gbp", type=float, default=0.4, help="of each individual's reads")
    parser.add_argument("--trio", action="store_true", help="with the parents' reads")
    parser.add_argument("--alone", action="store_true", help="without the peer")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    data = args.folder / f"{args.gbp}-{'trio' if args.trio else 'child'}"
    if not data.exists():
        draft = timing.folder(f"{data}-draft")
        simulate(draft, round(args.gbp * 1e9), args.trio)
        os.rename(draft, data)
    racers = [
        timing.Racer(name, f"({command})", lambda _: 0)
        for name, command in zip(["omicwb", "MerquryFK"], commands(data, args.trio), strict=True)
    ][: 1 if args.alone else 2]
    for _ in range(args.rounds):
        for racer in racers:
            before = timing.clocks()
            racer.run(args.folder / racer.name, limit=36_000)
            cpu = (timing.clocks() - before)[1]
            took = racer.note or f"{racer.seconds[-1]:.2f} s"
            print(f"{racer.name:10} {took}, {cpu:.2f} s of CPU, {racer.peak_mb:.0f} MB", flush=True)
    if not args.alone:
        print(f"{racers[1].median / racers[0].median:.1f} times as fast")
        compare(*(args.folder / racer.name for racer in racers), args.trio)


if __name__ == "__main__":
    main()
