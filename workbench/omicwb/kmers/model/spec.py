"""Describe what a table counts, and where it places each k-mer.

Opening a table checks its spec, so NumPy and the kernels are imported late.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from omicwb.errors import StorageError, UsageError, whole_number
from omicwb.kernels import layout
from omicwb.kmers.model import orderings
from omicwb.kmers.model.orderings import Ordering
from omicwb.lake.kmer_codec import ALPHABETS as ALPHABETS
from omicwb.lake.kmer_codec import KmerCodec as KmerCodec

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

PLACES = 1 << 64
"""Every k-mer has a place below this. docs/format.md defines it."""
PLACE_VERSION = 1
SKETCH_VERSION = 2  # of the placement, so that a release which knows no sketches refuses them
SECOND_HASHES = 1 << 32
MOST_SCALED = 1 << 24
ORDERING = orderings.DEFAULT
SHORTEST_MINIMIZER = {"dna": 6, "protein": 3}
LONGEST_MINIMIZER = {"dna": 15, "protein": 6}


@dataclass(frozen=True)
class Spec(KmerCodec):
    """Which k-mers a table holds, and in which ordering. Tables with equal specs line up."""

    ordering: Ordering = field(default_factory=Ordering)
    scaled: int = 1
    """Above 1, the table is a sketch: it holds one k-mer in this many, chosen by a fixed hash."""

    @classmethod
    def of(cls, properties: Mapping[str, Any], name: str = "the table") -> "Spec":
        """Read the spec from a manifest's properties."""
        placement = properties["placement"]
        ordering = Ordering(placement.get("ordering"), placement.get("frequencies", ""))
        kind = properties["k"], properties["alphabet"], properties["canonical"]
        spec = cls(*kind, ordering, placement.get("scaled", 1))
        if ordering.name not in orderings.NAMES or placement != spec.placement:
            raise StorageError(
                f"{name} is laid out in a way that this omicwb does not know; upgrade omicwb"
            )
        return spec

    @classmethod
    def checked(
        cls,
        k: int,
        alphabet: str,
        canonical: bool | None,
        ordering: str = ORDERING,
        scaled: int = 1,
    ) -> "Spec":
        """Make a spec from a user's options. By default, DNA is canonical."""
        alphabet = str(alphabet).lower()
        if alphabet not in ALPHABETS:
            raise UsageError(f"--alphabet must be dna or protein, not {alphabet!r}")
        if canonical not in (None, True, False):
            raise UsageError(f"canonical must be True or False, not {canonical!r}")
        k = whole_number("k", k, 1, ALPHABETS[alphabet].largest_k, f" for {alphabet}")
        canonical = alphabet == "dna" if canonical is None else bool(canonical)
        scaled = whole_number("--scaled", scaled, 1, MOST_SCALED)
        spec = cls(k, alphabet, canonical, Ordering.checked(ordering, alphabet), scaled)
        if scaled > 1 and not spec.hashed:
            raise UsageError("a sketch has no super-mers to order; leave out --ordering")
        return spec

    @property
    def hashed(self) -> bool:
        """Whether this has the default ordering, which kernels compute with no table."""
        return self.ordering.name == ORDERING

    @property
    def placement(self) -> dict[str, Any]:
        """How k-mers get their places, as a manifest records it."""
        placement = {"ordering": self.ordering.name, "version": PLACE_VERSION, "m": self.m}
        if self.ordering.name in orderings.SAMPLED:
            placement["frequencies"] = self.ordering.frequencies
        if self.scaled > 1:
            placement |= {"version": SKETCH_VERSION, "scaled": self.scaled}
        return placement

    @property
    def properties(self) -> dict[str, Any]:
        """The manifest's properties that `of` reads."""
        kind = {"k": self.k, "alphabet": self.alphabet, "canonical": self.canonical}
        return kind | {"placement": self.placement}

    @property
    def ranks(self) -> "NDArray[np.uint32]":
        """The rank of each packed m-mer."""
        from omicwb.kmers.model.ranks import rank_table

        return rank_table(self.ordering, self.bits, self.m, self.canonical)

    @property
    def hash_limit(self) -> int:
        """The second hash from which on a sketch leaves k-mers out."""
        return SECOND_HASHES // self.scaled

    def keeps(self, kmers: "NDArray[Any]") -> "NDArray[np.bool_]":
        """Tell for each packed k-mer whether it is among those that such a table can hold."""
        import numpy as np

        marks = np.ones(len(kmers), np.uint8)
        if self.scaled > 1:
            stored = kmers.view(np.uint8)
            self.kernels("sketching").mark_kept(stored, self.k, self.hash_limit, marks)
        return marks.view(np.bool_)

    def cutter(self) -> tuple[Any, ...]:
        """Give the kernel that cuts super-mers, and its arguments between letters and output."""
        if self.scaled > 1:
            return self.kernels("sketching").cut, self.k, self.m, self.canonical, self.hash_limit
        masks = self.new_records(self.longest_supermer + 1)
        kernels = self.kernels("supermers")
        kernels.fill_masks(masks, self.k)
        if self.hashed:
            return kernels.cut, self.k, self.m, self.canonical, masks
        return self.kernels("ranked").cut, self.k, self.m, self.ranks, masks

    def find_places(self, stored: "NDArray[np.uint8]", places: "NDArray[np.uint64]") -> None:
        """Fill `places` with the place of each packed k-mer."""
        if self.hashed:
            self.kernels("stored").find_places(stored, self.k, self.m, self.canonical, places)
        else:
            self.kernels("ranked").find_places(stored, self.k, self.m, self.ranks, places)

    @property
    def m(self) -> int:
        """The minimizer's length, which is part of the table format."""
        if not self.hashed:
            return min(self.k, orderings.MMER_BITS // self.bits)
        wanted = SHORTEST_MINIMIZER[self.alphabet] + self.k // 4
        return min(self.k, wanted, LONGEST_MINIMIZER[self.alphabet])

    @property
    def record_bytes(self) -> int:
        """The size of a super-mer record, which has twice the words of a k-mer."""
        return 16 * self.words

    @property
    def longest_supermer(self) -> int:
        """The most k-mers that one record holds."""
        letters = (8 * self.record_bytes - layout.tag_bits(self.words)) // self.bits
        return min(letters - self.k + 1, (1 << layout.length_bits(self.words)) - 1)

    @property
    def schema(self) -> "pa.Schema":
        """The columns of a stored table."""
        import pyarrow as pa

        kmer = pa.field("kmer", self.arrow_type, nullable=False)
        return pa.schema([kmer, pa.field("count", pa.int64(), nullable=False)])

    def new_records(self, count: int) -> "NDArray[np.uint64]":
        """Allocate room for super-mer records."""
        import numpy as np

        return np.empty((count, 2 * self.words), np.uint64)
