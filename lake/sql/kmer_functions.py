"""SQL functions between text and k-mers as they are stored."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections
from omicwb.lake.stored import LakeTable

ALPHABETS = {"dna": (b"ACGT", 2), "protein": (b"ABCDEFGHIJKLMNOPQRSTUVWXYZ", 5)}
_MACROS = """
CREATE TEMP MACRO reverse_complement(text) AS
    reverse(translate(upper(text), 'ACGTURYKMBVDH', 'TGCAAYRMKVBHD'));
CREATE TEMP MACRO kmer_canonical(text) AS least(upper(text), reverse_complement(text));
CREATE TEMP MACRO kmer_text
    (kmer UBIGINT, k, alphabet := 'dna') AS _spell_number(kmer, k::INTEGER, alphabet),
    (kmer BLOB, k, alphabet := 'dna') AS _spell_bytes(kmer, k::INTEGER, alphabet);
CREATE TEMP MACRO kmer_pack(text, alphabet := 'dna') AS _pack_number(text, alphabet);
CREATE TEMP MACRO kmer_pack_long(text, alphabet := 'dna') AS _pack_bytes(text, alphabet);
"""


def are_called(query: str) -> bool:
    """Tell whether some SQL may call one of these functions."""
    return bool(re.search(r"(kmer_\w+|reverse_complement)\s*\(", query, re.I))


def _one(column: Any, name: str) -> Any:
    if len(values := column.unique()) != 1:
        raise UsageError(f"{name} must be the same in every row")
    return values[0].as_py()


def _alphabet(name: str) -> tuple[bytes, int]:
    if name.lower() not in ALPHABETS:
        raise UsageError(f"the alphabet must be 'dna' or 'protein', not {name!r}")
    return ALPHABETS[name.lower()]


def _matrix(column: Any) -> NDArray[np.uint8]:
    """Values of one length, as rows of bytes."""
    width = _one(pc.binary_length(column), "the length of a k-mer")
    fixed = column.combine_chunks().cast(pa.binary()).cast(pa.binary(width))
    data = np.frombuffer(fixed.buffers()[1], np.uint8, len(fixed) * width, fixed.offset * width)
    return data.reshape(len(fixed), width)


def _column(matrix: NDArray[np.uint8]) -> pa.Array:
    return frames.from_numpy(matrix, pa.binary(matrix.shape[1])).cast(pa.binary())


def _spell(stored: NDArray[np.uint8], k: int, alphabet: str) -> pa.Array:
    letters, bits = _alphabet(alphabet)
    unpacked = np.unpackbits(stored, axis=1)
    spare = unpacked.shape[1] - k * bits
    # Bytes are the fewest that hold k symbols, so a wrong k often shows.
    if k < 1 or spare < 0 or unpacked[:, :spare].any() or (stored.shape[1] > 8 and spare > 7):
        raise UsageError(f"these are not {k}-mers of {alphabet}; give the table's k and alphabet")
    codes = unpacked[:, spare::bits].copy()
    for bit in range(1, bits):
        codes += codes + unpacked[:, spare + bit :: bits]
    return _column(np.frombuffer(letters.ljust(32, b"?"), np.uint8)[codes]).cast(pa.string())


def _pack(text: NDArray[np.uint8], alphabet: str, width: int | None) -> NDArray[np.uint8]:
    letters, bits = _alphabet(alphabet)
    table = np.full(256, 255, np.uint8)
    table[list(letters)] = table[list(letters.lower())] = np.arange(len(letters))
    codes, used = table[text], text.shape[1] * bits
    if (bad := (codes == 255).any(axis=1)).any():
        word = text[bad][0].tobytes().decode(errors="replace")
        raise UsageError(
            f"{word!r} is not a k-mer of {alphabet}, whose letters are {letters.decode()}"
        )
    if width and used > 64:
        raise UsageError(f"a {text.shape[1]}-mer needs more than 64 bits; use kmer_pack_long")
    unpacked = np.zeros((len(text), 8 * (width or -(-used // 8))), np.uint8)
    for bit in range(bits):
        unpacked[:, unpacked.shape[1] - used + bit :: bits] = codes >> (bits - 1 - bit) & 1
    return np.packbits(unpacked, axis=1)


def _spell_number(kmer: Any, k: Any, alphabet: Any) -> pa.Array:
    stored = np.asarray(kmer).astype(">u8").view(np.uint8).reshape(-1, 8)
    return _spell(stored, _one(k, "k"), _one(alphabet, "the alphabet"))


def _spell_bytes(kmer: Any, k: Any, alphabet: Any) -> pa.Array:
    return _spell(_matrix(kmer), _one(k, "k"), _one(alphabet, "the alphabet"))


def _pack_number(text: Any, alphabet: Any) -> pa.Array:
    packed = _pack(_matrix(text), _one(alphabet, "the alphabet"), 8)
    return pa.array(packed.view(">u8").ravel().astype(np.uint64))


def _pack_bytes(text: Any, alphabet: Any) -> pa.Array:
    return _column(_pack(_matrix(text), _one(alphabet, "the alphabet"), None))


@contextlib.contextmanager
def installed(connection: Any) -> Iterator[None]:
    """DuckDB turns what a function raises into text, and leaving the context turns it back."""
    functions: list[tuple[Any, list[str], str]] = [
        (_spell_number, ["UBIGINT", "INTEGER", "VARCHAR"], "VARCHAR"),
        (_spell_bytes, ["BLOB", "INTEGER", "VARCHAR"], "VARCHAR"),
        (_pack_number, ["VARCHAR", "VARCHAR"], "UBIGINT"),
        (_pack_bytes, ["VARCHAR", "VARCHAR"], "BLOB"),
    ]
    for function, takes, gives in functions:
        connection.create_function(function.__name__, function, takes, gives, type="arrow")
    connection.execute(_MACROS)
    try:
        yield
    except Exception as error:
        if cause := str(error).partition("UsageError: ")[2]:
            raise UsageError(cause.splitlines()[0]) from None
        raise


def stored_literal(table: LakeTable, text: str) -> str:
    """A k-mer as `table` stores it: packed, and on its canonical strand if the table is."""
    k, alphabet, text = table.properties["k"], table.properties["alphabet"], text.upper()
    if len(text) != k or not text.isascii():
        raise UsageError(f"{text!r} is not a {k}-mer, as those of {table.id} are")
    if table.properties["canonical"]:
        text = min(text, text.translate(str.maketrans("ACGT", "TGCA"))[::-1])
    packed = _pack(np.frombuffer(text.encode(), np.uint8)[None], alphabet, None).tobytes()
    if table.schema.field("kmer").type == pa.uint64():
        return f"{int.from_bytes(packed)}::UBIGINT"
    return connections.literal(packed)
