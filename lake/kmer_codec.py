"""Convert k-mers between text and the packed form that tables store.

Python and SQL share this codec. Opening a table imports it, so NumPy and Arrow are imported late.
"""

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from omicwb.errors import UsageError, whole_number
from omicwb.kernels import layout, rules

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

    from omicwb.kernels.loader import Library

LINE_FEED = ord("\n")
LONGEST_QUOTE = 300  # letters of a bad k-mer that a message shows


class BadKmerError(UsageError):
    """Some text cannot be a k-mer of the length and alphabet at hand."""


@dataclass(frozen=True)
class Alphabet:
    """The letters in the order of their codes, and the bits that each takes."""

    letters: str
    bits: int
    largest_k: int


ALPHABETS = {
    "dna": Alphabet("ACGT", 2, 256),
    "protein": Alphabet("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 5, 32),
}


@dataclass(frozen=True)
class KmerCodec:
    """Pack and unpack the k-mers of one length and alphabet. A table's own is `table.codec`.

    A k-mer of up to 64 bits is a `uint64`, and a longer one is fixed-width bytes. Either kind sorts
    as its text does. A `canonical` codec packs the lesser of a k-mer's two strands.
    """

    k: int
    alphabet: str = "dna"
    canonical: bool = False

    def __post_init__(self) -> None:
        if self.alphabet not in ALPHABETS:
            raise UsageError(f"the alphabet must be 'dna' or 'protein', not {self.alphabet!r}")
        if self.canonical and self.alphabet == "protein":
            raise UsageError("proteins have no reverse strand, so they cannot be canonical")
        whole_number("k", self.k, 1, ALPHABETS[self.alphabet].largest_k, f" for {self.alphabet}")

    def pack(self, kmers: Iterable[str | bytes]) -> "NDArray[Any]":
        """Pack k-mers as counting reads them: in either case, and in DNA with U as T."""
        return self.pack_letters(
            self.as_lines([kmers] if isinstance(kmers, str | bytes) else kmers)
        )

    def unpack(self, packed: Any) -> "NDArray[np.str_]":
        """Spell packed k-mers, as an array of text."""
        import numpy as np

        return self.spell(packed).view(f"S{self.k}").ravel().astype(np.str_)

    def as_lines(self, kmers: Iterable[Any], before: int = 0) -> "NDArray[np.uint8]":
        """Make a row for each k-mer: its letters and a line feed.

        Messages number the k-mers as if `before` others had come first.
        """
        import numpy as np

        texts = as_list(kmers)
        try:
            joined = "\n".join([*texts, ""]).encode("ascii", "replace")
        except TypeError:
            joined = b"\n".join([*map(as_bytes, texts), b""])
        letters = np.frombuffer(joined, np.uint8)
        width = self.k + 1
        if len(letters) != len(texts) * width or (letters[self.k :: width] != LINE_FEED).any():
            number = next(i for i, kmer in enumerate(texts) if len(kmer) != self.k)
            raise self._refusal(as_bytes(texts[number]), before + number, before + len(texts))
        return letters.reshape(-1, width)

    def pack_letters(self, letters: "NDArray[np.uint8]", before: int = 0) -> "NDArray[Any]":
        """Pack the first k letters of each row of a matrix. `before` is as in `as_lines`."""
        import numpy as np

        count, width = letters.shape
        packed = np.empty(count + 1, self.dtype)  # the kernel may write past the last
        good = self.kernels("reading").pack_kmers(
            letters.ravel(), width, self.k, self.canonical, self.letter_codes,
            packed.view(np.uint8), count,
        )  # fmt: skip
        if good < count:
            raise self._refusal(letters[good, : self.k].tobytes(), before + good, before + count)
        return packed[:count]

    def spell(self, packed: Any) -> "NDArray[np.uint8]":
        """Spell packed k-mers as a matrix, with a row of k letters for each."""
        import numpy as np

        kmers = self._checked(packed)
        size = len(kmers) * self.k
        letters = np.empty(size + layout.PADDING, np.uint8)
        self.kernels("stored").spell(kmers.view(np.uint8), len(kmers), self.k, self.glyphs, letters)
        return letters[:size].reshape(-1, self.k)

    def _checked(self, packed: Any) -> "NDArray[Any]":
        """Make an array of `dtype`, refusing values that no k-mer of this length packs to."""
        import numpy as np

        is_sequence = isinstance(packed, list | tuple)
        given = np.array(packed, object) if is_sequence else np.atleast_1d(packed)
        if given.dtype.kind == "O":
            values = given.tolist()
            # Left to itself, NumPy would make floats of a mix of small and large numbers.
            are_words = all(isinstance(x, int | np.integer) and 0 <= x < 1 << 64 for x in values)
            given = np.array(values, np.uint64 if are_words else None)
        if not len(given):
            return np.empty(0, self.dtype)
        used_bits = self.bits * self.k
        if self.words == 1:
            is_valid = given.dtype.kind in "ui" and given.min() >= 0
            is_valid = is_valid and not int(given.max()) >> used_bits
        else:
            is_valid = given.dtype == self.dtype
            if is_valid:
                first_bytes = np.ascontiguousarray(given).view(np.uint8)[:: self.stored_bytes]
                is_valid = not int(first_bytes.max()) >> (used_bits % 8 or 8)
        if not is_valid or given.ndim > 1:
            raise UsageError(
                f"these are not {self.k}-mers of {self.alphabet}; give the table's k and alphabet"
            )
        return np.ascontiguousarray(given, self.dtype)

    def _refusal(self, kmer: bytes, number: int, total: int) -> BadKmerError:
        name = repr(kmer[:LONGEST_QUOTE].decode("latin-1"))
        if total > 1:
            name += f" (k-mer {number + 1:,})"
        if len(kmer) == self.k:
            letter = next(x for x in kmer if self.letter_codes[x] == rules.NO_CODE)
            return BadKmerError(f"{name} holds {chr(letter)!r}, which no {self.alphabet} k-mer can")
        message = f"{name} has {len(kmer)} letters, but the table holds {self.k}-mers"
        if len(kmer) > self.k:
            message += "; for each k-mer of a sequence, use --sequences or counts_along"
        return BadKmerError(message)

    @property
    def bits(self) -> int:
        """The bits of each letter."""
        return ALPHABETS[self.alphabet].bits

    @property
    def words(self) -> int:
        """The 64-bit words of each k-mer."""
        return math.ceil(self.bits * self.k / 64)

    @property
    def stored_bytes(self) -> int:
        """The bytes of each packed k-mer."""
        return 8 if self.words == 1 else math.ceil(self.bits * self.k / 8)

    @property
    def dtype(self) -> "np.dtype[Any]":
        """The NumPy type of packed k-mers."""
        import numpy as np

        return np.dtype("u8" if self.words == 1 else f"S{self.stored_bytes}")

    @property
    def arrow_type(self) -> "pa.DataType":
        """The Arrow type of packed k-mers."""
        import pyarrow as pa

        return pa.uint64() if self.words == 1 else pa.binary(self.stored_bytes)

    @property
    def letter_codes(self) -> "NDArray[np.uint8]":
        """The code of each byte of text, or `NO_CODE` for one that no k-mer holds."""
        return _letter_codes(self.alphabet)

    @property
    def glyphs(self) -> "NDArray[np.uint32]":
        """The text of every group of 4 bases or 2 residues, by its packed value."""
        return _glyphs(self.alphabet)

    def kernels(self, module: str) -> "Library":
        """Load a module of kernels, as compiled for k-mers of this size."""
        from omicwb.kernels.loader import load

        return load(module, bits=self.bits, words=self.words)


def as_bytes(text: Any) -> bytes:
    """Encode a k-mer or a sequence, with one byte for each letter."""
    if isinstance(text, str):
        return text.encode("ascii", "replace")
    if isinstance(text, bytes | bytearray):
        return bytes(text)
    raise UsageError(f"a k-mer or a sequence must be text, not {text!r}")


def as_list(texts: Any) -> list[Any]:
    """List some texts. Arrays and columns give plain text quickest through their own methods."""
    for method in "to_pylist", "tolist":
        if hasattr(texts, method):
            return list(getattr(texts, method)())
    return texts if isinstance(texts, list) else list(texts)


@functools.cache
def _letter_codes(alphabet: str) -> "NDArray[np.uint8]":
    import numpy as np

    known = {letter: code for code, letter in enumerate(ALPHABETS[alphabet].letters)}
    if alphabet == "dna":
        known["U"] = known["T"]
    else:
        del known["X"]  # an unknown residue, as N is an unknown base
    codes = np.full(256, rules.NO_CODE, np.uint8)
    for letter, code in known.items():
        codes[[ord(letter), ord(letter.lower())]] = code
    return codes


@functools.cache
def _glyphs(name: str) -> "NDArray[np.uint32]":
    import numpy as np

    alphabet = ALPHABETS[name]
    letters = alphabet.letters.ljust(1 << alphabet.bits, "?")
    groups = itertools.product(letters, repeat=4 if name == "dna" else 2)
    return np.frombuffer("".join("".join(group).ljust(4) for group in groups).encode(), np.uint32)
