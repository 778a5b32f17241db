"""Find the taxon of each sequence of the genomes: in its name, a user's table, or NCBI's maps."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from omicwb.errors import InputError, some_of
from omicwb.kmers.taxa.building.lineages import Dump
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.readers import tabular
from omicwb.lake.readers.sequences.sources import unpacked_name
from omicwb.lake.readers.tabular.headers import find

_IN_NAME = re.compile(r"(?:^|\|)kraken:taxid\|(\d{1,18})(?!\d)", re.ASCII)
_ID = re.compile(r"(\d{1,18})(\.0)?", re.ASCII)
_TAXON = "taxon", "taxid", "tax_id", "taxon_id", "taxonomy_id", "ncbi_taxid"


class Named(NamedTuple):
    """A sequence's name, and that of its file."""

    sequence: str
    file: str

    def aliases(self) -> list[str]:
        """List what a table may call it: its name or an accession in that, and then its file."""
        file = os.path.basename(self.file)
        stem = os.path.splitext(unpacked_name(file))[0]
        return [self.sequence, *self.accessions(), self.file, file, stem]

    def accessions(self) -> list[str]:
        """List the parts of its name that may be accessions, with and without their versions."""
        parts = [part for part in self.sequence.split("|") if re.match(r"[A-Z].*\d", part)]
        return [*parts, *(part.partition(".")[0] for part in parts)]


def read_map(given: Any) -> dict[str, int]:
    """Read a table of names and taxa, with or without a header, or take a dict of them."""
    if isinstance(given, Mapping):
        pairs = [(str(name), str(taxon)) for name, taxon in given.items()]
        return _checked(pairs, lambda _, cause: InputError(f"in the map, {cause}"))
    # A row of totals can do no harm, as it names no sequence.
    rows = tabular.read_table(given, header=False, text="*", suspect_rows="keep")
    columns = list(rows.columns.to_pydict().values())
    titled = [at for at, cells in enumerate(columns) if cells and find([cells[0] or ""], _TAXON)]
    if len(columns) < 2 or len(titled) > 1 or (len(columns) > 2 and not titled):
        raise InputError(
            f"{rows.name} needs a first column with the names of sequences or files, and their"
            " taxa's ids in the only other column, or in one that is called taxid"
        )
    taxa = columns.pop(titled[0] if titled else 1)
    first_row = 1 if titled else 0
    pairs = list(zip(columns[0], taxa, strict=True))[first_row:]
    return _checked(pairs, lambda row, cause: rows.error(first_row + row, cause))


def _checked(
    pairs: Iterable[tuple[Any, Any]], error: Callable[[int, str], InputError]
) -> dict[str, int]:
    taxa: dict[str, int] = {}
    for row, (name, text) in enumerate(pairs):
        found = _ID.fullmatch(text or "")
        if not name or not found:
            raise error(row, f"{name or ''!r} and {text or ''!r} are not a name and a taxon's id")
        if taxa.setdefault(name, int(found[1])) != int(found[1]):
            raise error(row, f"{name} has the taxon {text} here and {taxa[name]} above; keep one")
    return taxa


def _from_ncbi(url: str, accessions: set[str]) -> dict[str, int]:
    """Find accessions in one of NCBI's maps, which is too large to hold."""
    from xopen import xopen

    wanted = frames.array(sorted(accessions), pa.string())
    types = {"accession.version": pa.string(), "taxid": pa.int64()}
    converting = csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[])
    taxa: dict[str, int] = {}
    name = files.redact(url)
    with files.explained(f"read {name}", kind=InputError), files.open_read(url, True) as file:
        try:
            with xopen(file, "rb", threads=0) as text:
                parsing = csv.ParseOptions(delimiter="\t", quote_char=False)
                for batch in csv.open_csv(text, None, parsing, converting):
                    bare = pc.list_element(pc.split_pattern(batch.column(0), "."), 0)
                    is_wanted = pc.is_in(bare, wanted)
                    found = bare.filter(is_wanted), batch.column(1).filter(is_wanted)
                    taxa |= dict(zip(*(column.to_pylist() for column in found), strict=True))
        except (pa.ArrowException, EOFError) as error:
            raise InputError(f"{name} cannot be read ({error}); download it again") from None
    return taxa


def find_taxa(sequences: Sequence[Named], table: dict[str, int], dump: Dump) -> list[int]:
    """Give each sequence its taxon's id. One that has none is refused, and never left out."""

    def known(named: Named) -> int | None:
        if in_name := _IN_NAME.search(named.sequence):
            return table.get(named.sequence, int(in_name[1]))
        return next((table[key] for key in named.aliases() if key in table), None)

    taxa = list(map(known, sequences))
    for url in dump.listed:
        unknown = [named for named, taxon in zip(sequences, taxa, strict=True) if taxon is None]
        if unknown and unpacked_name(url).endswith(".accession2taxid"):
            found = _from_ncbi(url, {key for named in unknown for key in named.accessions()})
            for at, named in enumerate(sequences):
                if taxa[at] is None:
                    taxa[at] = next(filter(None, map(found.get, named.accessions())), None)
    pairs = list(zip(sequences, taxa, strict=True))
    if unknown := [named for named, taxon in pairs if taxon is None]:
        names = list(dict.fromkeys(named.sequence for named in unknown))
        raise InputError(
            f"no taxon is known for {some_of(names)}, first in {unknown[0].file}; give --map a"
            " table of sequences or files and their taxa, or start each name with kraken:taxid|562|"
        )
    today = dump.current(filter(None, taxa))
    for named, taxon in pairs:
        if taxon not in today:
            raise InputError(
                f"{named.sequence} in {named.file} is of the taxon {taxon}, which {dump.name}"
                " lacks; correct it, or give a newer taxonomy"
            )
    return [today[taxon] for taxon in filter(None, taxa)]
