"""Write the variable sites as a FASTA alignment.

Tasks find columns, and the file needs rows. So the letters wait in scratch, in tiles of a few
samples by many sites, and no process holds the whole alignment.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omicwb.errors import UsageError
from omicwb.kmers.variants.pair_sums import Sets
from omicwb.lake.arrow.frames import from_numpy
from omicwb.lake.export import outputs
from omicwb.lake.fs import files
from omicwb.lake.scratch import spill

TILE_SAMPLES = 16
STRIP_BYTES = 4 << 20  # of the tiles that cover the same sites
LETTERS = np.frombuffer(b"-ACNGNNNTNNNNNNN", np.uint8)
"""The letter for each set of middle bases, where bit 0 is A."""
MARK = "split_kmer_sites"
"""In each title, so that `--force` can tell an alignment from a genome."""

Letters = NDArray[np.uint8]

_is_alignment = outputs.starts_as(rb">\S+ %s=" % MARK.encode())


def titles_of(samples: Sequence[str]) -> list[str]:
    """Replace blanks, at which FASTA ends a name."""
    titles: dict[str, str] = {}
    for sample in samples:
        other = titles.setdefault(re.sub(r"\s", "_", sample), sample)
        if other != sample:
            raise UsageError(f"{other!r} and {sample!r} are one name in FASTA; rename one")
    return list(titles)


def check_output(output: files.PathLike, force: bool) -> None:
    """Refuse now what `write` would refuse after long work."""
    outputs.check_output(output, force, _is_alignment)


def spell(middles: Sets, samples: int) -> Letters:
    """Turn the sets of `middles[base, site]` into `letters[sample, site]`."""
    bases = np.zeros((middles.shape[1], samples), np.uint8)
    for base, sets in enumerate(middles):
        as_bytes = np.ascontiguousarray(sets).view(np.uint8)
        bases |= np.unpackbits(as_bytes, axis=1, count=samples, bitorder="little") << base
    letters: Letters = LETTERS[bases.T]
    return letters


def _strips(columns: Iterable[Letters]) -> Iterator[Letters]:
    waiting, size = [], 0
    for letters in columns:
        waiting.append(letters)
        size += letters.size
        if size >= STRIP_BYTES:
            yield np.hstack(waiting)
            waiting, size = [], 0
    if size:
        yield np.hstack(waiting)


def keep(columns: Iterable[Letters], url: str) -> list[spill.SpilledBatch]:
    """Write tiles to a scratch file: all those of one strip of sites, then those of the next."""
    tiles = (
        pa.record_batch([from_numpy(strip[first : first + TILE_SAMPLES].reshape(-1))], ["letters"])
        for strip in _strips(columns)
        for first in range(0, len(strip), TILE_SAMPLES)
    )
    return spill.write_batches(url, tiles)


def write(
    tiles: list[spill.SpilledBatch], samples: Sequence[str], output: files.PathLike, force: bool
) -> int:
    """Write a record for each sample, and give the number of sites."""
    titles = titles_of(samples)
    firsts = range(0, len(titles), TILE_SAMPLES)
    sites = sum(tile.rows for tile in tiles) // len(titles)
    with (
        outputs.open_output(output, force, _is_alignment) as raw,
        outputs.compressing(raw, outputs.codec_of(output)) as file,
    ):
        for number, first in enumerate(firsts):
            some = titles[first : first + TILE_SAMPLES]
            pieces = [
                np.frombuffer(tile[0].buffers()[1], np.uint8, len(tile)).reshape(len(some), -1)
                for tile in spill.read_batches(tiles[number :: len(firsts)])
            ]
            for row, title in enumerate(some):
                file.write(f">{title} {MARK}={sites}\n".encode())
                file.write(b"".join(piece[row].data for piece in pieces) + b"\n")
    return sites
