"""A simulated trio, small enough to check k-mer by k-mer."""

import random

import support

K = 21
READ_LENGTH = 100
SIZE = 12_000
OTHER_BASE = str.maketrans("ACGT", "CGTA")


def changed(text, places):
    letters = list(text)
    for at in places:
        letters[at] = letters[at].translate(OTHER_BASE)
    return "".join(letters)


def reads_of(haplotypes, depth=25, seed=0):
    """From circles, so that no end is thinly read. One read in five has a wrong base."""
    chance = random.Random(seed)
    reads = []
    for genome in haplotypes:
        circle = genome + genome[:READ_LENGTH]
        for _ in range(depth * len(genome) // READ_LENGTH):
            start = chance.randrange(len(genome))
            wrong = [chance.randrange(READ_LENGTH)] if chance.random() < 0.2 else []
            reads.append(changed(circle[start : start + READ_LENGTH], wrong))
    return reads


ANCESTOR = support.dna(SIZE, seed=18)
# The child's haplotypes differ at every 100th base.
FROM_MOTHER = changed(ANCESTOR, range(50, SIZE, 200))
FROM_FATHER = changed(ANCESTOR, range(150, SIZE, 200))
CHILD = reads_of([FROM_MOTHER, FROM_FATHER])
MOTHER = reads_of([FROM_MOTHER] * 2, seed=1)
FATHER = reads_of([FROM_FATHER] * 2, seed=2)


def write(path, **scaffolds):
    text = "".join(f">{name} x\n{support.wrapped(x, 60)}\n" for name, x in scaffolds.items())
    path.write_text(text)
    return path


def write_reads(path, reads):
    path.write_text("".join(f"@r\n{read}\n+\n{'I' * len(read)}\n" for read in reads))
    return path
