"""Give SQL the functions that convert between text and k-mers as they are stored."""

import contextlib
import math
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
from omicwb.lake.kmer_codec import KmerCodec
from omicwb.lake.stored import LakeTable

NUMBER_BYTES = 8
MACROS = """
CREATE TEMP MACRO reverse_complement(text) AS
    reverse(translate(upper(text), 'ACGTURYKMBVDH', 'TGCAAYRMKVBHD'));
CREATE TEMP MACRO kmer_canonical(text) AS
    least(replace(upper(text), 'U', 'T'), reverse_complement(text));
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


def _codec(k: int, alphabet: Any) -> KmerCodec:
    return KmerCodec(k, _one(alphabet, "the alphabet").lower())


def _matrix(column: Any) -> NDArray[np.uint8]:
    """View values of one length as rows of bytes."""
    width = _one(pc.binary_length(column), "the length of a k-mer")
    fixed = column.combine_chunks().cast(pa.binary()).cast(pa.binary(width))
    data = np.frombuffer(fixed.buffers()[1], np.uint8, len(fixed) * width, fixed.offset * width)
    return data.reshape(len(fixed), width)


def _column(matrix: NDArray[np.uint8]) -> pa.Array:
    return frames.from_numpy(matrix, pa.binary(matrix.shape[1])).cast(pa.binary())


def _spell(packed: NDArray[Any], k: Any, alphabet: Any) -> pa.Array:
    return _column(_codec(_one(k, "k"), alphabet).spell(packed)).cast(pa.string())


def _spell_number(kmer: Any, k: Any, alphabet: Any) -> pa.Array:
    return _spell(np.asarray(kmer), k, alphabet)


def _spell_bytes(kmer: Any, k: Any, alphabet: Any) -> pa.Array:
    stored = _matrix(kmer)
    width = stored.shape[1]
    if width > NUMBER_BYTES:
        return _spell(stored.view(f"S{width}").ravel(), k, alphabet)
    padded = np.pad(stored, [(0, 0), (NUMBER_BYTES - width, 0)])
    return _spell(padded.view(">u8").ravel(), k, alphabet)


def _pack_number(text: Any, alphabet: Any) -> pa.Array:
    letters = _matrix(text)
    codec = _codec(letters.shape[1], alphabet)
    if codec.words > 1:
        raise UsageError(f"a {codec.k}-mer needs more than 64 bits; use kmer_pack_long")
    return frames.from_numpy(codec.pack_letters(letters))


def _pack_bytes(text: Any, alphabet: Any) -> pa.Array:
    """Pack k-mers into the fewest bytes that hold them."""
    letters = _matrix(text)
    codec = _codec(letters.shape[1], alphabet)
    packed = codec.pack_letters(letters)
    if codec.words == 1:
        packed = packed.astype(">u8")
    width = math.ceil(codec.bits * codec.k / 8)
    stored = packed.view(np.uint8).reshape(len(packed), -1)[:, -width:]
    return _column(np.ascontiguousarray(stored))


@contextlib.contextmanager
def installed(connection: Any) -> Iterator[None]:
    """Install the functions. DuckDB turns their errors into text, and leaving turns them back."""
    functions: list[tuple[Any, list[str], str]] = [
        (_spell_number, ["UBIGINT", "INTEGER", "VARCHAR"], "VARCHAR"),
        (_spell_bytes, ["BLOB", "INTEGER", "VARCHAR"], "VARCHAR"),
        (_pack_number, ["VARCHAR", "VARCHAR"], "UBIGINT"),
        (_pack_bytes, ["VARCHAR", "VARCHAR"], "BLOB"),
    ]
    for function, takes, gives in functions:
        connection.create_function(function.__name__, function, takes, gives, type="arrow")
    connection.execute(MACROS)
    try:
        yield
    except Exception as error:
        if cause := re.search("(?:Usage|BadKmer)Error: (.+)", str(error)):
            raise UsageError(cause[1]) from None
        raise


def stored_literal(table: LakeTable, text: str) -> str:
    """Write a k-mer as `table` stores it: packed, and on its canonical strand if the table is."""
    codec = KmerCodec(*(table.properties[name] for name in ("k", "alphabet", "canonical")))
    if len(text) != codec.k:
        raise UsageError(f"{text!r} is not a {codec.k}-mer, as those of {table.id} are")
    packed = codec.pack(text)
    return f"{packed[0]}::UBIGINT" if codec.words == 1 else connections.literal(packed.tobytes())
