"""Write InterProScan 5's output formats. Each module's `text` yields a file piece by piece."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from omicwb.annotate.annotations import Annotations
from omicwb.annotate.formats import fasta, gff3, json, tsv, xml
from omicwb.errors import UsageError
from omicwb.lake.export import outputs
from omicwb.lake.fs import files

__all__ = ["Writer", "check", "check_genomes", "files_of", "opened", "refuse_several", "write_to"]

Writer = Callable[[Annotations], None]

_FORMATS = {"tsv": tsv, "gff3": gff3, "gff": gff3, "json": json, "xml": xml, "faa": fasta}
GENOME = "{genome}"
"""In an output's name, this stands for each genome's, and gives each a file."""
_PIECES_PER_WRITE = 256


def _format_of(path: files.PathLike, format: str | None) -> str:
    name = (format or outputs.format_of(path)).lower()
    if name not in _FORMATS:
        raise UsageError(
            f"{files.redact(os.fspath(path))}: end the name in .tsv, .gff3, .json, .xml or .faa"
        )
    return name


def refuse_several(genomes: int) -> None:
    """Refuse to put several genomes in one file."""
    if genomes > 1:
        raise UsageError(
            f"these formats have no column for the genome; write a file for each of the {genomes:,}"
            f" with -o '{GENOME}.gff3', or one table with --save or without -o"
        )


def _file_of(path: files.PathLike, genome: str) -> str:
    if "/" in genome or "\0" in genome or not genome.strip("."):
        raise UsageError(f"the genome {genome!r} cannot be part of a file's name; rename it")
    return os.fspath(path).replace(GENOME, genome)


def files_of(path: files.PathLike, genomes: Sequence[str]) -> list[str]:
    """List the files that an output's name stands for."""
    if GENOME not in os.fspath(path):
        return [os.fspath(path)]
    if not genomes:
        raise UsageError(f"{GENOME} in an output's name needs --genes, --gff or --samples")
    return [_file_of(path, genome) for genome in genomes]


def write_to(file: Any, annotations: Annotations, format: str) -> None:
    """Write one format to an open binary file."""
    refuse_several(len(annotations.summary.genomes))
    pieces = _FORMATS[format].text(annotations)
    while group := list(itertools.islice(pieces, _PIECES_PER_WRITE)):
        file.write("".join(group).encode())


def check(path: files.PathLike, force: bool) -> None:
    """Refuse now what `opened` would."""
    is_ours = outputs.starts_as(_FORMATS[_format_of(path, None)].START)
    if GENOME not in os.fspath(path):
        outputs.check_output(path, force, is_ours)


def _make_folder_of(file: str) -> None:
    """Make the folder of a genome's file, which may be named for the genome too."""
    with files.explained(f"write {files.redact(file)}"):
        files.make_folder(os.path.dirname(files.resolve(file)))


def check_genomes(path: files.PathLike, force: bool, genomes: Sequence[str]) -> None:
    """Refuse what `opened` would, now that the names of the genomes are known."""
    if GENOME in os.fspath(path):
        for file in files_of(path, genomes):
            _make_folder_of(file)
            check(file, force)
    else:
        refuse_several(len(genomes))


def _write_each(path: files.PathLike, force: bool, format: str, annotations: Annotations) -> None:
    paths = files_of(path, [genome.name for genome in annotations.summary.genomes])
    for file, genome in zip(paths, annotations.each_genome(), strict=True):
        _make_folder_of(file)
        with _opened_file(file, force, format) as write:
            write(genome)


def opened(
    path: files.PathLike, force: bool, format: str | None = None
) -> contextlib.AbstractContextManager[Writer]:
    """Claim a file before the work is done, and give a function that fills it."""
    name = _format_of(path, format)
    if GENOME in os.fspath(path):
        return contextlib.nullcontext(functools.partial(_write_each, path, force, name))
    return _opened_file(path, force, name)


@contextlib.contextmanager
def _opened_file(path: files.PathLike, force: bool, name: str) -> Iterator[Writer]:
    with (
        outputs.open_output(path, force, outputs.starts_as(_FORMATS[name].START)) as file,
        outputs.compressing(file, outputs.codec_of(path)) as stream,
    ):
        yield lambda annotations: write_to(stream, annotations, name)
