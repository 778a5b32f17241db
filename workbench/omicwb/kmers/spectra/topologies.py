"""Work out how many k-mers a genome has at each number of copies, from how its haplotypes differ.

A *form* says which haplotypes agree: `aabb` is a base, or a k-mer, that comes in two versions with
two haplotypes each. A *topology* is a list of the forms that may occur.
"""

from collections import Counter
from itertools import product

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import whole_number

Floats = NDArray[np.float64]

TOPOLOGIES = {
    1: ["", ""],
    2: ["ab", "ab"],
    3: ["aab abc", "aab abc"],
    4: ["aaab aabb aabc abcd", "aaab aabc abcd", "aabb aabc abcd"],
    5: [
        "aaaab aaabb aaabc aabbc aabcd abcde",
        "aaaab aaabc aabcd abcde",
        "aaaab aabbc aabcd abcde",
        "aaabb aaabc aabcd abcde",
        "aaabb aabcc aabcd abcde",
        "aaabb aabcc abcdd abcde",
    ],
    6: [
        "aaaaab aaaabb aaabbb aaaabc aaabbc aabbcc aaabcd aabbcd aabcde abcdef",
        "aaaaab aaaabc aaabcd aabcde abcdef",
        "aaaaab aaaabc aabbcd aabcde abcdef",
        "aaaaab aaabbc aaabcd aabcde abcdef",
        "aaaaab aaabbc aabccd aabcde abcdef",
        "aaaaab aaabbc aabccd abcdde abcdef",
        "aaaabb aaaabc aaabcd aabcde abcdef",
        "aaaabb aaaabc aabbcd aabcde abcdef",
        "aaaabb aaabcc aaabcd aabcde abcdef",
        "aaaabb aaabcc aabcdd aabcde abcdef",
        "aaaabb aaabcc aabcdd abcdee abcdef",
        "aaaabb aabbcc aabbcd aabcde abcdef",
        "aaaabb aabbcc aabcdd aabcde abcdef",
        "aaaabb aabbcc aabcdd abcdee abcdef",
        "aaabbb aaabbc aaabcd aabcde abcdef",
        "aaabbb aaabbc aabccd aabcde abcdef",
        "aaabbb aaabbc aabccd abcdde abcdef",
    ],
}
"""The heterozygous forms of each ploidy's topologies, as GenomeScope 2 numbers them.

Topology 0 allows every form. Each of the others is one order in which the haplotypes parted.
"""


def _allows(kmer: str, base: str) -> bool:
    """Tell whether a k-mer of one form can hold a base of another.

    Haplotypes that agree in the k-mer must agree in the base.
    """
    return len(set(zip(kmer, base, strict=True))) == len(set(kmer))


class Topology:
    """The forms of one topology, with the tables that turn their rates into the sizes of peaks."""

    def __init__(self, ploidy: int, number: int = 0) -> None:
        self.ploidy = whole_number("--ploidy", ploidy, 1, max(TOPOLOGIES))
        last = len(TOPOLOGIES[self.ploidy]) - 1
        self.number = whole_number(f"--topology, at ploidy {ploidy},", number, 0, last)
        self.forms = TOPOLOGIES[self.ploidy][self.number].split()
        forms = ["a" * self.ploidy, *self.forms]
        allowed = np.array([[_allows(kmer, base) for base in forms] for kmer in forms], float)
        self._forbidden = 1 - allowed[:, 1:]
        self._exactly = np.linalg.inv(allowed)

        copies = [list(Counter(form).values()) for form in forms]
        self._once = np.array([self._tally(versions) for versions in copies])
        # The two places of a duplicated k-mer share version `a`, and no other.
        joined = ([a[0] + b[0], *a[1:], *b[1:]] for a, b in product(copies, repeat=2))
        self._twice = np.array([self._tally(versions) for versions in joined])

    def _tally(self, copies: list[int]) -> NDArray[np.intp]:
        return np.bincount(copies, minlength=2 * self.ploidy + 1)[1:]

    def kmers(self, rates: Floats, k: int) -> tuple[Floats, Floats]:
        """Give the distinct k-mers in 1, 2... copies, for one unique k-mer and one duplicated.

        `rates` has the share of the genome's bases that are of each heterozygous form.
        """
        no_forbidden_base = np.maximum(1 - self._forbidden @ rates, 0) ** k
        shares = self._exactly @ no_forbidden_base
        return shares @ self._once, np.outer(shares, shares).ravel() @ self._twice
