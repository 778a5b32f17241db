"""Write and check the bytes of a spill file: an index, then records in bucket order.

For each bucket edge the index holds the number of records before it, and the sum of their
hashes. So any run of buckets can be checked alone, and the index of a merged file is the
sum of its inputs' indexes. Each number is signed with the file's name, which ends in a digest of
the index: zeros or another file's bytes never pass, and the same records get the same name.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import StorageError
from omicwb.kmers.model.spec import Spec
from omicwb.lake.fs import files
from omicwb.lake.scratch.receipts import SCRATCH_REMEDY

Records = NDArray[np.uint64]
Ints = NDArray[np.int64]

BOUND, SUM = 0, 1
_ENTRY_BYTES = 16
_BOUND_MASK = (1 << 40) - 1
_ODD = np.uint64(0x9E3779B97F4A7C15)


class LostSpillError(StorageError):
    """The spill file `url` is missing or damaged. Only making it again can help."""

    lasting = True
    url = ""


def lost(url: str, state: str = "damaged") -> LostSpillError:
    """Make the error for a spill file that cannot be used."""
    error = LostSpillError(
        files.redact(f"the scratch file {url} is {state}; choose a sounder place with --scratch")
    )
    error.url = url
    return error


def _as_bytes(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def bucket_sums(spec: Spec, records: Records, bounds: Ints) -> Ints:
    """Add up the hashes of the records in each bucket."""
    sums = np.empty(len(bounds) - 1, np.int64)
    spec.kernels("buckets").sum_buckets(records, bounds, sums)
    return sums


def make_index(bounds: Ints, sums: Ints) -> Ints:
    """Build a file's index from its buckets' edges and their sums of hashes."""
    index = np.zeros((len(bounds), 2), np.int64)
    index[:, BOUND], index[1:, SUM] = bounds, np.cumsum(sums)
    return index


def _signed(bounds: Ints, urls: Sequence[str], first: int) -> Ints:
    """Sign `bounds[file, edge]`, whose edges are numbered from `first`."""
    edges = np.arange(first + 1, first + 1 + bounds.shape[-1], dtype=np.uint64)
    digests = np.frombuffer(bytes.fromhex("".join(url[-16:] for url in urls)), ">u8")
    mixed = (np.outer(digests | np.uint64(1), edges) + bounds.view(np.uint64)) * _ODD
    signed: Ints = bounds | (mixed.view(np.int64) & ~_BOUND_MASK)
    return signed


def write(prefix: str, index: Ints, records: Iterable[Records]) -> str:
    """Write a spill file whose name begins with `prefix`, and give its URL."""
    url = f"{prefix}-{hashlib.sha256(_as_bytes(index)).hexdigest()[:16]}"
    signed = np.column_stack([_signed(index[:, BOUND], [url], 0)[0], index[:, SUM]])
    with (
        files.explained(f"write scratch file {url}", SCRATCH_REMEDY),
        files.open_write(url) as file,
    ):
        file.write(_as_bytes(signed))
        for batch in records:
            file.write(_as_bytes(batch))
    return url


def _read(urls: Sequence[str], starts: Ints, sizes: Ints, out: NDArray[Any]) -> None:
    """Fill `out` with a range of bytes from each file in turn.

    A large count does this for every pair of a task and a file, so each may cost little Python.
    """
    memory = _as_bytes(out)
    ranges = zip(urls, starts.tolist(), sizes.tolist(), np.cumsum(sizes).tolist(), strict=True)
    requests = [(url, start, memory[end - size : end]) for url, start, size, end in ranges if size]
    with files.explained("read scratch files"):
        try:
            files.read_ranges(requests)
        except files.MissingBytesError as error:
            raise lost(error.filename, "missing or cut short") from None


def _refuse_any(urls: Sequence[str], wrong: NDArray[np.bool_]) -> None:
    """Raise for the first file whose row of `wrong` has a mark."""
    if wrong.any():
        raise lost(urls[int(wrong.any(axis=1).argmax())])


def read_indexes(urls: Sequence[str], first: int, stop: int) -> Ints:
    """Read `[file, edge, BOUND or SUM]` for the edges of buckets `first` to `stop`."""
    indexes = np.empty((len(urls), stop - first + 1, 2), np.int64)
    entry_bytes = np.full(len(urls), _ENTRY_BYTES)
    _read(urls, first * entry_bytes, (stop - first + 1) * entry_bytes, indexes)
    bounds = indexes[..., BOUND] & _BOUND_MASK
    _refuse_any(urls, _signed(bounds, urls, first) != indexes[..., BOUND])
    indexes[..., BOUND] = bounds
    return indexes


def read_records(
    urls: Sequence[str], buckets: int, firsts: Ints, counts: Ints, out: Records
) -> None:
    """Fill `out`, unchecked, with `counts` records from each file, which has so many `buckets`."""
    record_bytes = out.itemsize * out.shape[1]
    starts = _ENTRY_BYTES * (buckets + 1) + firsts * record_bytes
    _read(urls, starts, counts * record_bytes, out)


def check(spec: Spec, urls: Sequence[str], indexes: Ints, records: Records) -> None:
    """Raise unless `records` are the buckets that `indexes` cover, file after file."""
    steps = np.diff(indexes, axis=1)
    bounds = np.concatenate([[0], np.cumsum(steps[..., BOUND])])
    sums = bucket_sums(spec, records, bounds).reshape(steps.shape[:2])
    _refuse_any(urls, sums != steps[..., SUM])
