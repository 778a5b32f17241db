"""Read and write `opts.k2d`, which says how minimizers are chosen, and find those of reads."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.kernels.loader import load
from omicwb.kmers.taxa.database.taxonomy import damaged
from omicwb.lake.readers.sequences.records import Records, unpack

LONGEST_K = 1024
LONGEST_MINIMIZER = 31
TOGGLE = 0xE37E28C4271B5A2D  # Kraken 2's, which keeps runs of A from ranking first
PHRED_OFFSET = 33
_OPTIONS = struct.Struct("<4Q?7xQi12x")
_SIZES = 40, 48, 56, _OPTIONS.size  # releases have added fields, which are 0 where absent
_NOT_A_BASE = 4
CODES = np.full(256, _NOT_A_BASE, np.uint8)
CODES[list(b"ACGTacgt")] = [0, 1, 2, 3] * 2


class Scan(NamedTuple):
    """The minimizers of some reads, as `kernels.kraken_scan` gives them."""

    runs: NDArray[np.uint16]
    run_edges: NDArray[np.int64]
    hashes: NDArray[np.uint64]
    hash_edges: NDArray[np.int64]


@dataclass(frozen=True)
class Scheme:
    """How a database chooses and keeps minimizers."""

    k: int
    length: int
    """Of a minimizer."""
    seed: int = 0
    """The bits of a minimizer that count, or 0 for all."""
    toggle: int = TOGGLE
    least_hash: int = 0
    """A down-sampled database has no minimizer with a lower hash."""
    is_old: bool = False
    """Whether it has the faulty reverse complement of Kraken 2.0.7 and before."""

    @classmethod
    def parse(cls, data: bytes, name: str) -> "Scheme":
        """Read and check the bytes of the file called `name`."""
        if len(data) not in _SIZES:
            raise damaged(name, "is not a file of Kraken 2's options")
        fields = _OPTIONS.unpack(data.ljust(_OPTIONS.size, b"\0"))
        k, length, seed, toggle, is_dna, least_hash, strand_version = fields
        if not 1 <= length <= min(k, LONGEST_MINIMIZER) or k > LONGEST_K:
            raise damaged(name, f"is damaged: it gives k = {k} and minimizers of {length}")
        if not is_dna:
            raise InputError(
                f"{name} is of a protein database, for translated search; give one of DNA"
            )
        return cls(k, length, seed, toggle, least_hash, not strand_version)

    def to_bytes(self) -> bytes:
        """Write what `parse` reads."""
        masks = self.seed, self.toggle
        return _OPTIONS.pack(self.k, self.length, *masks, True, self.least_hash, not self.is_old)

    @property
    def density(self) -> float:
        """How often the minimizer changes, for each letter of a random sequence."""
        return 2 / (self.k - self.length + 2)

    def scan(self, mates: Sequence[Records], min_quality: int = 0) -> Scan:
        """Find the minimizers of reads. With pairs, all second mates follow all first ones."""
        count = len(mates[0])
        texts = [unpack(records.sequences) for records in mates]
        room = sum(len(letters) for _, letters in texts) + 1
        runs, hashes = np.empty(room, np.uint16), np.empty(room, np.uint64)
        run_edges, hash_edges = np.zeros((2, len(mates) * count + 1), np.int64)
        mask = (1 << 2 * self.length) - 1
        for mate, (offsets, letters) in enumerate(texts):
            if min_quality:
                is_good = unpack(mates[mate].qualities)[1] >= PHRED_OFFSET + min_quality
                letters = letters * is_good
            load("kraken_scan").scan(
                letters, offsets, CODES, self.k, self.length, self.seed or mask,
                self.toggle & mask, self.is_old, self.least_hash,
                runs, run_edges[mate * count :], hashes, hash_edges[mate * count :],
            )  # fmt: skip
        return Scan(runs[: run_edges[-1]], run_edges, hashes[: hash_edges[-1]], hash_edges)
