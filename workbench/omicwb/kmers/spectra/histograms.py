"""Read a k-mer spectrum from a table, or from the histogram that any counter writes."""

import os
import re
import struct
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from omicwb.errors import InputError, UsageError, whole_number
from omicwb.kmers.model.stored import StoredKmers
from omicwb.lake.fs import files
from omicwb.lake.readers import tabular
from omicwb.lake.readers.sequences import blocks
from omicwb.lake.readers.tabular.text import content

LONGEST_K = 1024
# k, the first count and the last, and the k-mers read up to the first and from the last on.
_FASTK_HEADER = struct.Struct("<iiiqq")
_FASTK_LAST_COUNT = 32_767
_STATED_K = re.compile(rb"(?:\n# Kmer value:|\Ak\tf\tn\n)(\d{1,4})\s")  # by KAT, or ntCard
# The two columns that matter in the wider histograms of BBTools, khmer and ntCard.
_NAMED_COLUMNS = ("depth", "unique_kmers"), ("depth", "count"), ("abundance", "count"), ("f", "n")


@dataclass(frozen=True)
class Spectrum:
    """The distinct k-mers at each count that occurs, in `rows`."""

    name: str
    k: int
    rows: dict[int, int]
    max_count: int | None = None
    """The limit above which k-mers were left out."""
    catch_all: int | None = None
    """The last count, if its row holds all higher counts too."""
    is_scaled: bool = False
    """Whether that row is known to be scaled up, so as to hold all the k-mers read."""


def _check_k(name: str, counted: int, given: int | None) -> None:
    if given is not None and given != counted:
        raise UsageError(f"{name} holds {counted}-mers, not {given}-mers; leave out -k")


def _of_table(table: StoredKmers, k: int | None) -> Spectrum:
    name = table.name
    _check_k(name, table.k, k)
    table.refuse_sketch("a genome's spectrum")
    if table.alphabet != "dna":
        raise InputError(
            f"{name} holds {table.alphabet} k-mers; a genome's spectrum needs DNA reads"
        )
    if not table.canonical:
        raise InputError(
            f"{name} keeps the strands apart, and a genome's spectrum needs canonical k-mers; count"
            " again without --no-canonical"
        )
    limit = table.provenance.get("parameters", {}).get("max_count")
    return Spectrum(name, table.k, table.spectrum(), limit)


def _start_of(path: files.PathLike) -> bytes:
    """Read more of a file than a FastK histogram has, but none of a pipe, which is read once."""
    source, _ = tabular.locate(path)
    if not source.size:
        return b""
    with closing(content(source)) as pieces:
        return blocks.take(pieces, _FASTK_HEADER.size + 8 * _FASTK_LAST_COUNT + 1)


def _of_fastk(name: str, data: bytes, k: int | None) -> Spectrum | None:
    """Read FastK's binary histogram, if this is one. No text has its header's zero bytes."""
    if len(data) < _FASTK_HEADER.size:
        return None
    counted, first, last, _, read_from_last = _FASTK_HEADER.unpack_from(data)
    if not (1 <= counted <= LONGEST_K and 1 <= first <= last <= _FASTK_LAST_COUNT):
        return None
    _check_k(name, counted, k)
    counts = range(first, last + 1)
    if len(data) != _FASTK_HEADER.size + 8 * len(counts):
        raise InputError(f"{name} is a FastK histogram of the wrong length; copy it again")
    numbers = struct.unpack_from(f"<{len(counts)}q", data, _FASTK_HEADER.size)
    rows = dict(zip(counts, numbers, strict=True))
    rows[last] = round(read_from_last / last)
    if first > 1:
        del rows[first]  # it holds all lower counts too
    spectrum = _of_rows(name, counted, ((name, *row) for row in rows.items()))
    return replace(spectrum, catch_all=last if last in spectrum.rows else None, is_scaled=True)


def _read_file(path: files.PathLike, **options: Any) -> Iterable[tuple[str, Any, Any]]:
    import pyarrow.compute as pc

    rows = tabular.read_table(path, expect=["count"], **options)
    names = [name.lstrip("#").lower() for name in rows.names]
    if pair := next((pair for pair in _NAMED_COLUMNS if set(pair) < set(names)), None):
        rows = replace(rows, columns=rows.columns.select([names.index(name) for name in pair]))
    if len(rows.names) != 2:
        raise InputError(
            f"{rows.name} is no histogram: it must have two columns, the count and how many k-mers"
            " have it. If it holds reads, count them first"
        )
    # ntCard puts its totals first, as rows F1 and F0.
    totals = sum(bool(re.fullmatch("F[01]", str(cell))) for cell in rows.column(rows.names[0])[:2])
    rows = replace(rows, columns=rows.columns[totals:], lines=rows.lines[totals:])
    # Older versions of it write each count as f1, f2...
    counts = pc.replace_substring_regex(rows.columns[0], r"^f(\d+)$", r"\1")
    rows = replace(rows, columns=rows.columns.set_column(0, rows.names[0], counts))
    places = (f"{rows.name}, line {line}" for line in rows.lines)
    # Plain digits need no guess at separators, which would import pandas.
    columns = (
        list(map(int, cells))
        if all(cell and cell.isdecimal() and len(cell) < 20 for cell in cells)
        else rows.numbers(name, whole=True).to_pylist()
        for name, cells in rows.columns.to_pydict().items()
    )
    return zip(places, *columns, strict=True)


def _of_rows(name: str, k: int | None, given: Iterable[tuple[str, Any, Any]]) -> Spectrum:
    rows: dict[int, int] = {}
    for place, *pair in given:
        try:
            count, n = map(int, pair)
            if [count, n] != pair or not 0 <= min(pair) <= max(pair) < 1 << 63:
                raise ValueError
        except (TypeError, ValueError, OverflowError):
            said = " and ".join("a missing value" if cell is None else str(cell) for cell in pair)
            raise InputError(
                f"{place}: a histogram has two whole numbers to a row, not {said}"
            ) from None
        if count in rows:
            raise InputError(
                f"{place}: the count {count} has two rows; give one histogram, with counts in the"
                " first column"
            )
        rows[count] = n
    if (
        len(rows) > 2
        and list(rows) != sorted(rows)
        and all(a < b for a, b in pairwise(rows.values()))
    ):
        raise InputError(
            f"{name}: its second column rises and its first does not, so they seem to be swapped;"
            " put the counts first, in rising order"
        )
    if k is None:
        raise UsageError(f"{name} does not say what k was counted; give it with -k")
    rows = {count: rows[count] for count in sorted(rows) if count and rows[count]}
    last = list(rows)[-2:]
    # A counter with a cap puts all higher counts in the last row, which then stands out.
    is_capped = len(last) == 2 and rows[last[1]] > 2 * rows[last[0]] + 5
    catch_all = last[1] if is_capped else None
    return Spectrum(name, whole_number("k", k, 1, LONGEST_K), rows, catch_all=catch_all)


def _of_file(name: str, path: files.PathLike, k: int | None, **options: Any) -> Spectrum:
    start = _start_of(path)
    if spectrum := _of_fastk(name, start, k):
        return spectrum
    if stated := _STATED_K.search(start):
        _check_k(name, int(stated[1]), k)
        k = int(stated[1])
    return _of_rows(name, k, _read_file(path, **options))


def read_spectrum(source: Any, k: int | None, **options: Any) -> Spectrum:
    """Read a table, a histogram's file, a dict or a DataFrame. `options` are for a file."""
    if isinstance(source, str | os.PathLike):
        name = files.redact(os.fspath(source))
        with files.explained(f"read {name}", kind=InputError):
            is_folder = files.is_folder(files.resolve(source))
        if not is_folder:
            return _of_file(name, source, k, **options)
        source = StoredKmers.open(source)
    if isinstance(source, StoredKmers):
        return _of_table(source, k)
    if isinstance(source, Mapping):
        pairs = source.items()
    elif len(getattr(source, "columns", ())) == 2:
        pairs = source.itertuples(index=False)
    else:
        raise UsageError(f"give a k-mer table or a histogram, not {type(source).__name__}")
    return _of_rows("the histogram", k, (("the histogram", *pair) for pair in pairs))
