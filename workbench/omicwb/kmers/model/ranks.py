"""Compute each ordering as a table of ranks.

Both strands of an m-mer share its rank, and the low 20 bits of a rank tell m-mers apart. These
definitions are part of the table format (docs/format.md), and must never change.
"""

import base64
import functools
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.kmers.model.orderings import DEFAULT, MMER_BITS, SAMPLED, Ordering

Codes = NDArray[Any]  # of uint32

MMER_MASK = (1 << MMER_BITS) - 1
NO_SYNCMER_BIT = 28  # above the 8 bits of an m-mer's frequency class
CLASSES_PER_DOUBLING = 8  # of a count: enough to order by, and small enough for a manifest
AA, ACA, TGT, TT = 0b00_00, 0b00_01_00, 0b11_10_11, 0b11_11


def pack_frequencies(counts: NDArray[np.int64], m: int, canonical: bool) -> str:
    """Encode the count of each m-mer as a frequency class, in compressed text."""
    if canonical:
        codes, other = np.arange(len(counts)), _reverse_complements(m)
        counts = np.where(codes <= other, counts + counts[other] * (codes != other), 0)
    classes = np.minimum(CLASSES_PER_DOUBLING * np.log2(1 + counts), 255).astype(np.uint8)
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return base64.b64encode(packer.compress(classes.data) + packer.flush()).decode()


def _reverse_complements(m: int) -> Codes:
    others: Codes = np.zeros(1, np.uint32)
    for _ in range(m):
        others = (others << 2 | np.arange(3, -1, -1, dtype=np.uint32)[:, None]).reshape(-1)
    return others


def _hashed(codes: Codes) -> Codes:
    return (codes ^ np.uint32(0xA5C3965A)) * np.uint32(0x9E3779B1)


def _letters(codes: Codes, last: int, length: int, bits: int = 2) -> Codes:
    """Take `length` letters of each m-mer, which end `last` letters before its end."""
    return (codes >> (bits * last)) & ((1 << (bits * length)) - 1)


def _is_no_signature(codes: Codes, m: int) -> NDArray[np.bool_]:
    """Apply KMC's rule: no AA but at the start, no AAA or ACA there, no TGT or TT? at the end."""
    barred = np.zeros(len(codes), np.bool_)
    for last in range(m - 2):
        barred |= _letters(codes, last, 2) == AA
    if m >= 3:
        barred |= _letters(codes, m - 3, 3) == ACA
        barred |= _letters(codes, 0, 3) == TGT
        barred |= _letters(codes, 1, 2) == TT
    return barred


def _is_closed_syncmer(codes: Codes, bits: int, m: int, canonical: bool) -> NDArray[np.bool_]:
    """Tell if an m-mer has its least s-mer at an end. Any m - s in a row include one."""
    s = min(m, 3 if bits == 2 else 1)
    smers = np.arange(1 << bits * s, dtype=np.uint32)
    order = _hashed(np.minimum(smers, _reverse_complements(s)) if canonical else smers)
    ranks = (order[_letters(codes, last, s, bits)] for last in range(m - s + 1))
    ends = np.minimum(order[_letters(codes, 0, s, bits)], order[_letters(codes, m - s, s, bits)])
    closed: NDArray[np.bool_] = functools.reduce(np.minimum, ranks) == ends
    return closed


@functools.lru_cache(8)
def rank_table(ordering: Ordering, bits: int, m: int, canonical: bool) -> Codes:
    """Compute the rank of each packed m-mer."""
    codes = np.arange(1 << bits * m, dtype=np.uint32)
    other = _reverse_complements(m) if canonical else codes
    if ordering.name == "signature":
        ranks: Codes = codes | _is_no_signature(codes, m).astype(np.uint32) << MMER_BITS
        np.minimum(ranks, ranks[other], out=ranks)
        return ranks
    least: Codes = np.minimum(codes, other)
    if ordering.name not in SAMPLED:
        return _hashed(least) if ordering.name == DEFAULT else least
    classes = np.frombuffer(zlib.decompress(base64.b64decode(ordering.frequencies)), np.uint8)
    ranks = classes[least].astype(np.uint32) << MMER_BITS | (_hashed(least) & MMER_MASK)
    if ordering.name == "universal-frequency":
        ranks |= (~_is_closed_syncmer(codes, bits, m, canonical)).astype(
            np.uint32
        ) << NO_SYNCMER_BIT
    return ranks
