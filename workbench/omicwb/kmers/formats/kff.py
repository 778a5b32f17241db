"""KFF, the k-mer file format, version 1: github.com/Kmer-File-Format/kff-reference."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.kernels import rules as R
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.spec import ALPHABETS, Spec

MAGIC = b"KFF"
OUR_ENCODING = 0b00_01_10_11
BATCH_ROWS = 1 << 17
MOST_BLOCK_KMERS = 1 << 32
LONGEST_NAME = 1024


def _bytes_for(bits: int) -> int:
    return -(-bits // 8)


def _values(**values: int) -> bytes:
    pairs = (name.encode() + struct.pack(">xQ", value) for name, value in values.items())
    return struct.pack(">cQ", b"v", len(values)) + b"".join(pairs)


def _tails(numbers: NDArray[Any], size: int) -> NDArray[np.uint8]:
    return numbers.astype(">u8").view(np.uint8).reshape(-1, 8)[:, 8 - size :]


def encode(
    spec: Spec, rows: int, max_count: int, in_order: Iterable[Rows]
) -> Iterator[tuple[int, Any]]:
    """Pieces of a file, and the k-mers in each.

    It has one sorted section with a k-mer in each block, and an index, as KMC requires.
    """
    kmer_bytes, count_bytes = _bytes_for(2 * spec.k), max(_bytes_for(max_count.bit_length()), 1)
    header = MAGIC + struct.pack(">5BI", 1, 0, OUR_ENCODING, True, spec.canonical, 0)
    values = _values(k=spec.k, max=1, data_size=count_bytes, ordered=1)
    yield 0, header + values + struct.pack(">cQ", b"r", rows)
    for some in in_order:
        wide = some.stored.reshape(-1, spec.stored_bytes)
        kmers = _tails(some.kmers, kmer_bytes) if spec.words == 1 else wide
        yield len(some), np.hstack([kmers, _tails(some.counts, count_bytes)]).ravel()
    index = len(header + values) + 9 + rows * (kmer_bytes + count_bytes)
    layout = ">cQcqcqcqq"  # three sections' types and offsets, and no next index
    end = index + struct.calcsize(layout)
    sections = b"v", len(header) - end, b"r", len(header + values) - end, b"v", 0
    footer = {"first_index": index, "min_count": 1, "max_count": max(max_count, 1)}
    footer["counter_size"] = count_bytes
    yield 0, struct.pack(layout, b"i", 3, *sections, 0)
    yield 0, _values(**footer, footer_size=len(_values(**footer, footer_size=0))) + MAGIC


class Decoder:
    """Reads a file from its start. Its k and strandedness are known once this is made."""

    def __init__(self, name: str, blocks: Iterator[bytes]) -> None:
        self._name, self._blocks = name, blocks
        self._data, self._at, self._dropped = b"", 0, 0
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
        self.canonical, self.k = bool(canonical), 0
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
            pieces, self._dropped = [self._data[self._at :]], self._dropped + self._at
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
        """The type of the next section with k-mers, or None at the end."""
        while (kind := self._take(1)) not in b"rm":
            if kind == b"v":
                self._read_values()
            elif kind == b"i":
                self._take(9 * self._number() + 8)
            elif kind == b"K" and self._take(2) == b"FF" and not self._have(1):
                return None
            else:
                raise self._fault("what follows is neither a section nor the end")
        return kind

    def _layout(self) -> tuple[Any, ...]:
        """Of the blocks in the current section, as `decode_blocks` takes it."""
        k, most = self._value(b"k", self.k, self.k), self._value(b"max", 1, (1 << 64) - 1)
        m = self._value(b"m", 0, k) if self._section == b"m" else 0
        index_bits = min((k + most - 2).bit_length(), 64) * (self._section == b"m")
        minimizer = np.frombuffer(self._take(_bytes_for(2 * m)), np.uint8)
        sizes = _bytes_for((most - 1).bit_length()), _bytes_for(index_bits)
        return minimizer, m, min(most, MOST_BLOCK_KMERS), *sizes, self._value(b"data_size", 0, 8)

    def rows(self, spec: Spec) -> Iterator[Rows]:
        out, state = Rows.blank(spec, BATCH_ROWS), np.zeros(R.NEEDED + 1, np.int64)
        while self._section:
            settings = spec.k, spec.canonical, self._recoded, *self._layout()
            state[R.BLOCKS] = min(self._number(), 1 << 62)
            while state[R.BLOCKS]:
                state[R.AT] = self._at
                status = spec.kernels("reading").decode_blocks(
                    np.frombuffer(self._data, np.uint8), *settings, out.stored, out.counts, state
                )
                self._at, needed = int(state[R.AT]), int(state[R.NEEDED])
                if status == R.NEEDS_BYTES:
                    self._need(needed)
                elif status == R.NEEDS_ROWS:
                    yield out[: state[R.ROWS]]
                    out, state[R.ROWS] = Rows.blank(spec, max(needed, BATCH_ROWS)), 0
                elif status != R.DONE:
                    raise self._fault("a block's length, minimizer or count is out of range")
            self._section = self._next_section()
        yield out[: state[R.ROWS]]
