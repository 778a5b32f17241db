"""Read and write KFF, the k-mer file format, version 1.

It is defined at github.com/Kmer-File-Format/kff-reference.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.kernels import rules
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.spec import ALPHABETS, Spec

MAGIC = b"KFF"
OUR_ENCODING = 0b00_01_10_11
BATCH_ROWS = 1 << 17
MOST_BLOCK_KMERS = 1 << 32
LONGEST_NAME = 1024
INDEX_ENTRY_BYTES = 9  # a section's type and offset
INDEX_LAYOUT = ">cQcqcqcqq"  # three sections' types and offsets, and no next index


def _bytes_for(bits: int) -> int:
    return -(-bits // 8)


def _values(**values: int) -> bytes:
    pairs = (name.encode() + struct.pack(">xQ", value) for name, value in values.items())
    return struct.pack(">cQ", b"v", len(values)) + b"".join(pairs)


def _tails(numbers: NDArray[Any], size: int) -> NDArray[np.uint8]:
    """Take the last `size` bytes of each number, most significant first."""
    return numbers.astype(">u8").view(np.uint8).reshape(-1, 8)[:, 8 - size :]


def encode(
    spec: Spec, rows: int, max_count: int, in_order: Iterable[Rows]
) -> Iterator[tuple[int, Any]]:
    """Yield the pieces of a file, each after the number of k-mers in it.

    The file has one sorted section with a k-mer in each block, and an index, as KMC requires.
    """
    kmer_bytes = _bytes_for(2 * spec.k)
    count_bytes = max(_bytes_for(max_count.bit_length()), 1)
    header = MAGIC + struct.pack(">5BI", 1, 0, OUR_ENCODING, True, spec.canonical, 0)
    values = _values(k=spec.k, max=1, data_size=count_bytes, ordered=1)
    opening = header + values + struct.pack(">cQ", b"r", rows)
    yield 0, opening

    for batch in in_order:
        if spec.words == 1:
            kmers = _tails(batch.kmers, kmer_bytes)
        else:
            kmers = batch.stored.reshape(-1, spec.stored_bytes)
        yield len(batch), np.hstack([kmers, _tails(batch.counts, count_bytes)]).ravel()

    index = len(opening) + rows * (kmer_bytes + count_bytes)
    end = index + struct.calcsize(INDEX_LAYOUT)  # from which offsets are counted
    sections = b"v", len(header) - end, b"r", len(header + values) - end, b"v", 0
    yield 0, struct.pack(INDEX_LAYOUT, b"i", 3, *sections, 0)

    footer = {"first_index": index, "min_count": 1, "max_count": max(max_count, 1)}
    footer["counter_size"] = count_bytes
    footer_size = len(_values(**footer, footer_size=0))
    yield 0, _values(**footer, footer_size=footer_size) + MAGIC


class Decoder:
    """A reader of one file. Its k and strandedness are known once it is made."""

    def __init__(self, name: str, blocks: Iterator[bytes]) -> None:
        self._name = name
        self._blocks = blocks
        self._data = b""
        self._at = 0  # within `_data`
        self._dropped = 0  # the bytes before `_data`
        self._scope: dict[bytes, int] = {}
        major, _, encoding, _, canonical, free = struct.unpack(">3x5BI", self._take(12))
        codes = [encoding >> shift & 3 for shift in (6, 4, 2, 0)]
        if major != 1:
            raise InputError(f"{name} is KFF version {major}, and omicwb reads version 1")
        if len(set(codes)) < 4:
            raise self._fault("two bases have the same code")
        self._take(free)
        ours, byte = np.argsort(codes), np.arange(256)
        self._recoded = np.sum([ours[byte >> s & 3] << s for s in (0, 2, 4, 6)], 0, np.uint8)
        self.canonical = bool(canonical)
        self.k = 0
        self._section = self._next_section()
        if not self.k:
            raise self._fault("it gives no k")

    def _fault(self, cause: str) -> InputError:
        return InputError(
            f"{self._name}, byte {self._dropped + self._at:,}: not valid KFF, since {cause};"
            " copy or make the file again"
        )

    def _have(self, size: int) -> bool:
        if len(self._data) - self._at < size:
            self._dropped += self._at
            pieces = [self._data[self._at :]]
            held = len(pieces[0])
            while held < size and (block := next(self._blocks, b"")):
                pieces.append(block)
                held += len(block)
            self._data, self._at = b"".join(pieces), 0
        return len(self._data) - self._at >= size

    def _need(self, size: int) -> None:
        if not self._have(size):
            raise self._fault("it is cut short")

    def _take(self, size: int) -> bytes:
        self._need(size)
        self._at += size
        return self._data[self._at - size : self._at]

    def _number(self) -> int:
        return int.from_bytes(self._take(8))

    def _read_values(self) -> None:
        self._scope = {}
        for _ in range(self._number()):
            self._have(LONGEST_NAME)
            if (end := self._data.find(b"\0", self._at, self._at + LONGEST_NAME)) < 0:
                raise self._fault("a value's name has no end")
            name = self._take(end + 1 - self._at)[:-1]
            self._scope[name] = self._number()
        if not self.k and b"k" in self._scope:
            self.k = self._value(b"k", 1, ALPHABETS["dna"].largest_k)

    def _value(self, name: bytes, least: int, most: int) -> int:
        if name not in self._scope:
            raise self._fault(f"a section has no value for {name.decode()}")
        if not least <= self._scope[name] <= most:
            allowed = least if least == most else f"{least} to {most}"
            raise InputError(
                f"{self._name} has a section with {name.decode()}={self._scope[name]}, and a table"
                f" needs {allowed}"
            )
        return self._scope[name]

    def _next_section(self) -> bytes | None:
        """Go to the next section with k-mers and give its type, or None at the end."""
        while (kind := self._take(1)) not in b"rm":
            if kind == b"v":
                self._read_values()
            elif kind == b"i":
                self._take(INDEX_ENTRY_BYTES * self._number() + 8)
            elif kind == b"K" and self._take(2) == b"FF" and not self._have(1):
                return None
            else:
                raise self._fault("what follows is neither a section nor the end")
        return kind

    def _layout(self) -> tuple[Any, ...]:
        """Read the layout of the current section's blocks, as `decode_blocks` takes it."""
        k = self._value(b"k", self.k, self.k)
        most = self._value(b"max", 1, (1 << 64) - 1)
        m = index_bits = 0
        if self._section == b"m":
            m = self._value(b"m", 0, k)
            index_bits = min((k + most - 2).bit_length(), 64)
        minimizer = np.frombuffer(self._take(_bytes_for(2 * m)), np.uint8)
        sizes = _bytes_for((most - 1).bit_length()), _bytes_for(index_bits)
        return minimizer, m, min(most, MOST_BLOCK_KMERS), *sizes, self._value(b"data_size", 0, 8)

    def rows(self, spec: Spec) -> Iterator[Rows]:
        """Decode the k-mers of every section, in batches."""
        out = Rows.blank(spec, BATCH_ROWS)
        state = np.zeros(rules.NEEDED + 1, np.int64)
        while self._section:
            settings = spec.k, spec.canonical, self._recoded, *self._layout()
            state[rules.BLOCKS] = min(self._number(), 1 << 62)
            while state[rules.BLOCKS]:
                state[rules.AT] = self._at
                status = spec.kernels("reading").decode_blocks(
                    np.frombuffer(self._data, np.uint8), *settings, out.stored, out.counts, state
                )
                self._at, needed = int(state[rules.AT]), int(state[rules.NEEDED])
                if status == rules.NEEDS_BYTES:
                    self._need(needed)
                elif status == rules.NEEDS_ROWS:
                    yield out[: state[rules.ROWS]]
                    out = Rows.blank(spec, max(needed, BATCH_ROWS))
                    state[rules.ROWS] = 0
                elif status != rules.DONE:
                    raise self._fault("a block's length, minimizer or count is out of range")
            self._section = self._next_section()
        yield out[: state[rules.ROWS]]
