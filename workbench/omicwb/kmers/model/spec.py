"""What is counted: k, the alphabet and the strandedness, and all that follows from them.

Opening a table checks its spec, and must load neither NumPy nor the kernels.
"""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from omicwb.errors import StorageError, UsageError, whole_number
from omicwb.kernels import layout
from omicwb.kmers.model import orderings
from omicwb.kmers.model.orderings import Ordering

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

    from omicwb.kernels.loader import Library

PLACES = 1 << 64
"""Every k-mer has a place below this. docs/format.md defines it."""
PLACE_VERSION = 1
ORDERING = orderings.DEFAULT
_HASHED = Ordering()


@dataclass(frozen=True)
class Alphabet:
    letters: str
    bits: int
    largest_k: int
    shortest_minimizer: int
    longest_minimizer: int


ALPHABETS = {
    "dna": Alphabet("ACGT", 2, 256, 6, 15),
    "protein": Alphabet("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 5, 32, 3, 6),
}


@dataclass(frozen=True)
class Spec:
    k: int
    alphabet: str
    canonical: bool
    ordering: Ordering = _HASHED

    @classmethod
    def of(cls, properties: Mapping[str, Any], name: str = "the table") -> "Spec":
        """From a manifest's properties. Two tables line up if their specs are equal."""
        placement = properties["placement"]
        ordering = Ordering(placement.get("ordering"), placement.get("frequencies", ""))
        spec = cls(properties["k"], properties["alphabet"], properties["canonical"], ordering)
        if ordering.name not in orderings.NAMES or placement != spec.placement:
            raise StorageError(
                f"{name} is laid out in a way that this omicwb does not know; upgrade omicwb"
            )
        return spec

    @classmethod
    def checked(
        cls, k: int, alphabet: str, canonical: bool | None, ordering: str = ORDERING
    ) -> "Spec":
        alphabet = str(alphabet).lower()
        if alphabet not in ALPHABETS:
            raise UsageError(f"--alphabet must be dna or protein, not {alphabet!r}")
        if canonical not in (None, True, False):
            raise UsageError(f"canonical must be True or False, not {canonical!r}")
        if canonical and alphabet == "protein":
            raise UsageError("proteins have no reverse strand, so they cannot be canonical")
        k = whole_number("k", k, 1, ALPHABETS[alphabet].largest_k, f" for {alphabet}")
        canonical = alphabet == "dna" if canonical is None else bool(canonical)
        return cls(k, alphabet, canonical, Ordering.checked(ordering, alphabet))

    @property
    def hashed(self) -> bool:
        """Whether this has the default ordering, which kernels compute with no table."""
        return self.ordering.name == ORDERING

    @property
    def placement(self) -> dict[str, Any]:
        placement = {"ordering": self.ordering.name, "version": PLACE_VERSION, "m": self.m}
        if self.ordering.name in orderings.SAMPLED:
            placement["frequencies"] = self.ordering.frequencies
        return placement

    @property
    def properties(self) -> dict[str, Any]:
        """The inverse of `of`."""
        kind = {"k": self.k, "alphabet": self.alphabet, "canonical": self.canonical}
        return kind | {"placement": self.placement}

    @property
    def ranks(self) -> "NDArray[np.uint32]":
        from omicwb.kmers.model.ranks import rank_table

        return rank_table(self.ordering, self.bits, self.m, self.canonical)

    def cutter(self) -> tuple[Any, ...]:
        """The kernel that cuts super-mers, and its arguments between the letters and the output."""
        masks, kernels = self.new_records(self.longest_supermer + 1), self.kernels("supermers")
        kernels.fill_masks(masks, self.k)
        if self.hashed:
            return kernels.cut, self.k, self.m, self.canonical, masks
        return self.kernels("ranked").cut, self.k, self.m, self.ranks, masks

    def find_places(self, stored: "NDArray[np.uint8]", places: "NDArray[np.uint64]") -> None:
        if self.hashed:
            self.kernels("stored").find_places(stored, self.k, self.m, self.canonical, places)
        else:
            self.kernels("ranked").find_places(stored, self.k, self.m, self.ranks, places)

    @property
    def bits(self) -> int:
        return ALPHABETS[self.alphabet].bits

    @property
    def words(self) -> int:
        """64-bit words per k-mer. A super-mer record has twice as many."""
        return -(-self.bits * self.k // 64)

    @property
    def m(self) -> int:
        """The minimizer's length. Part of the table format."""
        if not self.hashed:
            return min(self.k, orderings.MMER_BITS // self.bits)
        alphabet = ALPHABETS[self.alphabet]
        return min(self.k, alphabet.shortest_minimizer + self.k // 4, alphabet.longest_minimizer)

    @property
    def record_bytes(self) -> int:
        return 16 * self.words

    @property
    def longest_supermer(self) -> int:
        """The most k-mers that one record holds."""
        symbols = (128 * self.words - layout.tag_bits(self.words)) // self.bits
        return min(symbols - self.k + 1, (1 << layout.length_bits(self.words)) - 1)

    @property
    def tally_size(self) -> int:
        """The number of possible k-mers if counting in an array of them is faster, or else 0."""
        return 1 << self.bits * self.k if self.bits * self.k <= 24 and self.hashed else 0

    @property
    def stored_bytes(self) -> int:
        return 8 if self.words == 1 else -(-self.bits * self.k // 8)

    @property
    def dtype(self) -> "np.dtype[Any]":
        """Of stored k-mers. Either kind sorts as their text does."""
        import numpy as np

        return np.dtype("u8" if self.words == 1 else f"S{self.stored_bytes}")

    @property
    def schema(self) -> "pa.Schema":
        import pyarrow as pa

        kmer = pa.uint64() if self.words == 1 else pa.binary(self.stored_bytes)
        return pa.schema([pa.field("kmer", kmer, False), pa.field("count", pa.int64(), False)])

    @property
    def glyphs(self) -> "NDArray[np.uint32]":
        return _glyphs(self.alphabet)

    def kernels(self, module: str) -> "Library":
        from omicwb.kernels.loader import load

        return load(module, bits=self.bits, words=self.words)

    def new_records(self, count: int) -> "NDArray[np.uint64]":
        import numpy as np

        return np.empty((count, 2 * self.words), np.uint64)


@functools.cache
def _glyphs(name: str) -> "NDArray[np.uint32]":
    """The text of every group of 4 bases or 2 residues, by its packed value."""
    import numpy as np

    alphabet = ALPHABETS[name]
    letters = alphabet.letters.ljust(1 << alphabet.bits, "?")
    groups = itertools.product(letters, repeat=10 // alphabet.bits // 2 * 2)
    return np.frombuffer("".join("".join(group).ljust(4) for group in groups).encode(), np.uint32)
