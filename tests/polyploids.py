"""Simulate the reads of genomes whose ploidy and coverage are known."""

import numpy as np

READ_LENGTH = 150
LETTERS = np.frombuffer(b"ACGT", np.uint8)


def mutated(bases, rate, chance):
    changed = bases.copy()
    places = chance.integers(bases.size, size=chance.poisson(rate * bases.size))
    changed.flat[places] = (changed.flat[places] + chance.integers(1, 4, len(places))) % 4
    return changed


def haplotypes(size, subgenomes, heterozygosity, divergence=0.0, paralogs=0.0, repeats=0.0, seed=0):
    """`subgenomes` has the haplotypes of each: [4] is an autotetraploid, and [2, 2] an allo-.

    `heterozygosity` is the share of bases that vary within a subgenome, and `divergence` between
    them. The share `paralogs` of the genome is in two copies that differ at 0.5 to 4% of bases,
    and the share `repeats` in families of 20 copies.
    """
    chance = np.random.default_rng(seed)
    pieces = [chance.integers(4, size=int(size * (1 - paralogs - repeats)), dtype=np.uint8)]
    for share, copies in (paralogs, 2), (repeats, 20):
        for rate in 0.0025, 0.005, 0.01, 0.02:
            unit = chance.integers(4, size=int(size * share / copies / 4), dtype=np.uint8)
            pieces += [mutated(unit, rate, chance) for _ in range(copies)]
    ancestor = np.concatenate(pieces)
    founders = [mutated(ancestor, divergence / len(subgenomes), chance) for _ in subgenomes]
    return [
        mutated(founder, heterozygosity / copies, chance)
        for founder, copies in zip(founders, subgenomes, strict=True)
        for _ in range(copies)
    ]


def patchy(size, ploidy, heterozygosity, seed=0):
    """Haplotypes as in wild genomes: variants cluster, and a sixth of them change several bases."""
    chance = np.random.default_rng(seed)
    blocks = chance.integers(4, size=(size // 250, 250), dtype=np.uint8)
    rates = chance.exponential(heterozygosity / ploidy, (len(blocks), 1))
    made = []
    for _ in range(ploidy):
        changed = (chance.random(blocks.shape) < rates).ravel()
        changed[1:] |= changed[:-1] & (chance.random(blocks.size - 1) < 1 / 6)
        made.append((blocks.ravel() + changed * chance.integers(1, 4, blocks.size, np.uint8)) % 4)
    return made


def write_reads(path, haplotypes, coverage, k, errors=0.003, bias=0.0, seed=0):
    """Write FASTA in which a haplotype's k-mers are read `coverage` times without an error.

    `bias` is how much the depth varies along the genome, alike in all haplotypes.
    """
    chance = np.random.default_rng(seed)
    depth = coverage / (READ_LENGTH - k + 1) / (1 - errors) ** k
    block = 500  # bases of one depth
    starts = np.arange(0, len(haplotypes[0]) - READ_LENGTH - block, block)
    depths = depth * block * chance.normal(1, bias, len(starts)).clip(0)
    with open(path, "wb") as file:
        for haplotype in haplotypes:
            windows = np.lib.stride_tricks.sliding_window_view(haplotype, READ_LENGTH)
            firsts = np.repeat(starts, chance.poisson(depths))
            for some in np.array_split(firsts, len(firsts) // 100_000 + 1):
                reads = windows[some + chance.integers(block, size=len(some))]
                reads[::2] = 3 - reads[::2, ::-1]
                lines = np.full((len(reads), READ_LENGTH + 4), ord("\n"), np.uint8)
                lines[:, :2] = list(b">r")
                lines[:, 3:-1] = LETTERS[mutated(reads, errors, chance)]
                file.write(lines)
    return path
