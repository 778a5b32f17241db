"""Say which files make each genome: by their names, or from a sample sheet."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from omicwb.errors import InputError, some_of
from omicwb.lake.fs import files
from omicwb.lake.readers import sample_sheets
from omicwb.lake.readers.sequences.sources import Source, find_sources, unpacked_name
from omicwb.lake.readers.tabular import locate
from omicwb.lake.readers.tabular.headers import find

_ENDING = re.compile(r"\.(fasta|fas?|fna|fsa)$", re.I)
_FASTA = "fasta", "fna", "file", "files", "path", "filename", "contigs", "assembly", "genome"
_NAME = *sample_sheets.SAMPLE, "genome", "assembly", "strain", "bin"
_GFF = "gff", "gff3", "gtf", "gff_file", "gff_path", "gtf_file", "gtf_path"
_GFF_FILE = re.compile(r"\.(gff3?|gtf)(\.\w+)?$", re.I)


class GffFile(NamedTuple):
    """A file of gene models."""

    source: Source
    stamp: tuple[object, ...]
    """Changes with the file, so that Dask does not take an old result for a new one."""

    @classmethod
    def at(cls, path: files.PathLike) -> "GffFile":
        """Find the file."""
        source, _ = locate(path)
        return cls(source, () if source.size is None else files.stamp(source.url))


class Genome(NamedTuple):
    """A genome or a metagenome. Without a `gff`, its genes are called."""

    name: str
    sources: list[Source]
    gff: GffFile | None
    metadata: dict[str, Any]


def _stem(source: Source) -> str:
    return _ENDING.sub("", unpacked_name(os.path.basename(source.name))) or "genome"


def _folder_name(source: Source) -> str:
    return os.path.basename(os.path.dirname(os.path.abspath(source.name)))


def of_files(sources: Sequence[Source], gff: GffFile | None) -> list[Genome]:
    """Make each file a genome. The files that one `gff` describes are one genome."""
    if all(source.is_sealed for source in sources):  # the parts of a table or a Dask bag
        return [Genome("genome", list(sources), gff, {})]
    if gff:
        return [Genome(_stem(sources[0]), list(sources), gff, {})]
    names = list(map(_stem, sources))
    if len(names) > 1 and len(set(names)) == 1:  # as a/contigs.fa and b/contigs.fa
        names = list(map(_folder_name, sources))
    if twice := [name for name, uses in Counter(names).items() if uses > 1]:
        raise InputError(
            f"several files would be the genome {some_of(twice)}; name each in a sheet, with"
            " --samples"
        )
    return [Genome(name, [one], None, {}) for name, one in zip(names, sources, strict=True)]


def _columns(sheet: sample_sheets.Sheet) -> tuple[str, str, str | None]:
    """Find the columns of the names, of the FASTA files, and of any gene models."""
    columns = list(sheet.text)
    name = find(columns, _NAME)
    fasta = find([column for column in columns if column != name], _FASTA)
    if name is None or fasta is None:
        raise InputError(
            f"{sheet.name} needs the columns sample and fasta, and gff for gene models; it has"
            f" {some_of(columns)}"
        )
    gff = find(columns, _GFF)
    for column, cells in sheet.text.items():
        if column != gff and any(cell and _GFF_FILE.search(cell) for cell in cells):
            raise InputError(
                f"{sheet.name}: the column {column} names gene models, which would not be read;"
                " put them all in a column called gff"
            )
    return name, fasta, gff


def _read_sheet(given: Any) -> sample_sheets.Sheet:
    """Read a sheet, without advising the reader's options, which `annotate` lacks.

    A row of totals or units is kept, and is then refused as any row without a genome is.
    """
    try:
        return sample_sheets.read(given, expect=(*_NAME[:3], *_FASTA[:2]), suspect_rows="keep")
    except InputError as error:
        cause, _, advice = str(error).rpartition("; ")
        if not cause or " --" not in advice:
            raise
        raise InputError(f"{cause}; begin the sheet with a header, such as sample,fasta") from None


def of_sheet(given: Any) -> list[Genome]:
    """Read a sheet with a row for each genome. Its other columns are metadata."""
    sheet = _read_sheet(given)
    names, fastas, gffs = _columns(sheet)
    others = [column for column in sheet.text if column not in (names, fastas, gffs)]
    genomes: dict[str, Genome] = {}
    for row, name in enumerate(sheet.text[names]):
        if not name or name in genomes:
            cause = f"{name} is above too" if name else f"{names} is empty"
            raise sheet.error(row, f"{cause}; give each genome one row and a name of its own")
        fasta, gff = sheet.path(row, fastas), gffs and sheet.path(row, gffs)
        if fasta is None:
            raise sheet.error(row, f"{name} has no file in {fastas}; give one, or remove the row")
        models = GffFile.at(gff) if gff else None
        genomes[name] = Genome(name, find_sources(fasta), models, sheet.values(row, others))
    if not genomes:
        raise InputError(f"{sheet.name} lists no genomes")
    return list(genomes.values())
