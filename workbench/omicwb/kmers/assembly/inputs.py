"""Open or count the reads, find the assemblies, and refuse any that would spoil the measures."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import InputError, UsageError, whole_number
from omicwb.kmers.counting.count import count_sources
from omicwb.kmers.counting.request import Request
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.scan.operations import Combination
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.reader import has_qualities
from omicwb.lake.readers.sequences.sources import Source, find_sources, unpacked_name
from omicwb.lake.readers.sequences.spooling import spooled

DEFAULT_K = 21
MOST_ASSEMBLIES = 2
MOST_SOLID = 30_000
LEAST_ERRORS = 20  # k-mers at a table's lowest count, for them to be more than chance

Reads = StoredKmers | files.PathLike | Iterable[files.PathLike]


@dataclass(frozen=True)
class Inputs:
    """What a user gave, checked. Each individual's reads are a table, or files yet to count."""

    reads: StoredKmers | list[Source]
    parents: list[StoredKmers | list[Source]]
    """The mother's and the father's, or none."""
    assemblies: dict[str, Source]
    k: int
    solid: int | None


def find(
    reads: Reads,
    assemblies: Sequence[Any],
    k: int | None,
    maternal: Reads | None,
    paternal: Reads | None,
    solid: int | None,
    runner: Runner,
    folder: str,
) -> Inputs:
    """Check all that can be checked before any count. There may be no assembly."""
    parents = [parent for parent in (maternal, paternal) if parent is not None]
    if len(parents) == 1:
        raise UsageError("give both --maternal and --paternal, or neither")
    if solid is not None:
        solid = whole_number("--solid", solid, 1, MOST_SOLID)
    sources = _find_assemblies(assemblies, runner, folder) if assemblies else {}
    child, *found = map(_find_reads, [reads, *parents])
    k = _common_k([child, *found], k)
    if sources and isinstance(child, StoredKmers):
        _refuse_filtered(child)
    return Inputs(child, found, sources, k, solid)


def _is_folder(given: Any) -> bool:
    if not isinstance(given, str | os.PathLike):
        return False
    with files.explained(f"read {os.fspath(given)}", kind=InputError):
        return files.is_folder(files.resolve(given))


def _find_reads(given: Any) -> StoredKmers | list[Source]:
    """Open a table of reads' k-mers, or else find the files of the reads."""
    if isinstance(given, Combination):
        raise UsageError("an expression or a lazy table has no rows yet; call its .compute() first")
    if isinstance(given, list | tuple) and len(given) == 1:
        [given] = given
    if _is_folder(given):
        given = StoredKmers.open(given)
    if not isinstance(given, StoredKmers):
        sources = find_sources(given)
        _refuse_assembly_among(sources)
        return sources
    given.refuse_sketch("judging a genome")
    if given.alphabet != "dna":
        raise InputError(f"{given.name} holds protein k-mers; give the DNA reads, or their table")
    if not given.canonical:
        raise InputError(
            f"{given.name} keeps the strands apart, but reads come from both; count them again"
            " without --no-canonical"
        )
    return given


def _common_k(many: Sequence[StoredKmers | list[Source]], k: int | None) -> int:
    """Find the k of the tables among some reads, which must agree with each other and with `k`."""
    tables = [reads for reads in many if isinstance(reads, StoredKmers)]
    if not tables:
        return Spec.checked(DEFAULT_K if k is None else k, "dna", True).k
    first = tables[0]
    if k is not None and k != first.k:
        raise UsageError(f"{first.name} holds {first.k}-mers, not {k}-mers; leave out -k")
    for other in tables:
        if other.k != first.k:
            raise UsageError(
                f"{first.name} holds {first.k}-mers, and {other.name} holds {other.k}-mers;"
                " count both with the same k"
            )
    return first.k


def counted(
    reads: StoredKmers | list[Source], k: int, runner: Runner, folder: str, name: str
) -> StoredKmers:
    """Count files into a table in the scratch `folder`. A table stays as it is."""
    if isinstance(reads, StoredKmers):
        return reads
    request = Request(Spec.checked(k, "dna", True))
    table = count_sources(reads, request, runner, f"{folder}/{name}", folder, resume=False)
    if not len(table):
        raise InputError(f"{reads[0].name} has no {k}-mers; it is empty, or k is too large")
    return table


def count_filter(table: StoredKmers) -> str | None:
    """Name the option by which a table has lost its rare or its frequent k-mers, if it has."""
    parameters = table.provenance.get("parameters", {})
    expression = parameters.get("expression", "")
    if parameters.get("max_count") or re.search(r"max_count=\d+\)", expression):
        return "--max-count"
    if parameters.get("min_count", 1) > 1 or re.search(r"\(min_count=\d", expression):
        return "--min-count"
    if table.provenance.get("operation") == "kmers.count":
        return None
    # Another tool's table tells nothing of its filter, but its errors then begin above 1.
    rows = table.spectrum()
    least = min(rows, default=1)
    is_falling = rows.get(least, 0) > rows.get(least + 1, 0) > 0
    return "--min-count" if least > 1 and is_falling and rows[least] >= LEAST_ERRORS else None


def _refuse_filtered(table: StoredKmers) -> None:
    """Refuse reads' k-mers of which some were left out, as those would be taken for errors."""
    if option := count_filter(table):
        lost = "rare" if option == "--min-count" else "frequent"
        raise InputError(
            f"{table.name} lacks the reads' {lost} k-mers, as after {option}, so an assembly's"
            " would be taken for errors; count the reads with no limit, or give the reads"
        )


def _find_assemblies(given: Sequence[Any], runner: Runner, folder: str) -> dict[str, Source]:
    """Find one or two FASTA files, by short names. Pipes are copied, since each is read twice."""
    paths = [path for one in given for path in (one if isinstance(one, list | tuple) else [one])]
    for path in paths:
        if isinstance(path, StoredKmers) or _is_folder(path):
            name = path.name if isinstance(path, StoredKmers) else files.redact(os.fspath(path))
            raise UsageError(f"{name} is not a FASTA file; give the reads first, then the assembly")
    sources = spooled(find_sources(paths), folder, runner)
    for source in sources:
        if has_qualities(source):
            raise UsageError(
                f"{source.name} holds reads, not an assembly. The reads come first, as one"
                " argument; for several files, quote a pattern such as 'reads/*.fastq.gz'"
            )
    if len(sources) > MOST_ASSEMBLIES:
        raise UsageError(
            f"give one assembly or its two haplotypes, not {len(sources)} files; join the files"
            " of one haplotype, and assess rival assemblies one at a time"
        )
    names = [os.path.splitext(unpacked_name(os.path.basename(s.name)))[0] for s in sources]
    if len(set(names)) < len(names):
        names = [source.name for source in sources]
    # Each is an input of its own.
    return {name: replace(source, number=0) for name, source in zip(names, sources, strict=True)}


def _refuse_assembly_among(reads: list[Source]) -> None:
    """Refuse FASTA beside FASTQ. It is most likely the assembly, which would support itself."""
    by_kind = {has_qualities(source): source for source in reads}
    if True in by_kind and False in by_kind:
        raise UsageError(
            f"{by_kind[False].name} is FASTA, but is given among FASTQ reads; name an assembly"
            " apart from them, in a report with --assembly, or count mixed reads first"
        )
