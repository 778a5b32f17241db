"""Write GFF3: the proteins that have matches, their matches, and then the sequences of both.

A genome with genes is written by `gff3_genome`.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from omicwb.annotate.analysis import Match
from omicwb.annotate.annotations import Annotations
from omicwb.annotate.formats import gff3_genome
from omicwb.annotate.formats.common import (
    by_model,
    layouts_of,
    main_score,
    status,
    today,
    version_of,
)
from omicwb.annotate.formats.gff3_lines import line, links, seqid
from omicwb.annotate.search.distinct import Result

START = rb"##gff-version 3\n.*\n##interproscan-version omicwb"
"""How a file of ours begins."""
_ONTOLOGY = "http://song.cvs.sourceforge.net/viewvc/song/ontology/sofa.obo?revision=1.269"
_FASTA_WIDTH = 60

_Features = list[tuple[str, Match]]
"""The matches of one protein, each with the ID of its feature."""


def _fasta(name: str, sequence: str) -> str:
    rows = (sequence[at : at + _FASTA_WIDTH] for at in range(0, len(sequence), _FASTA_WIDTH))
    return f">{seqid(name)}\n" + "\n".join(rows) + "\n"


def _name(result: Result) -> str:
    """Name a protein. GFF3 cannot give two sequences one name, so a shared id gets the MD5."""
    protein = result.protein
    return f"{protein.id}_{protein.record_md5}" if result.ambiguous else protein.id


def _with_features(
    results: Iterable[Result], numbers: Iterator[int]
) -> Iterator[tuple[Result, _Features]]:
    """Keep the proteins that are written, and give their matches IDs from `numbers`."""
    for result in results:
        if result.hits and not result.repeat:
            features = [
                (f"match${number}_{match.start}_{match.end}", match)
                for group, number in zip(by_model(result.hits), numbers, strict=False)
                for match in group
            ]
            yield result, features


def _protein_lines(
    annotations: Annotations, result: Result, features: _Features, contig: str = ""
) -> Iterator[str]:
    protein, name, orf = result.protein, _name(result), result.protein.orf
    layouts, date = layouts_of(annotations), today()
    if orf:
        place = orf.start, orf.end, ".", orf.strand
        yield line(contig, "omicwb", "ORF", *place, ID=f"orf_{name}", Name=protein.id)
    yield f"##sequence-region {seqid(name)} 1 {len(protein.sequence)}\n"
    about: dict[str, Any] = {
        "ID": name,
        "Alias": protein.id if result.ambiguous else None,
        "Derives_from": f"orf_{name}" if orf else None,
        "md5": protein.md5,
    }
    yield line(name, ".", "polypeptide", 1, len(protein.sequence), ".", "+", **about)
    for feature, match in features:
        signature = annotations.interpro.of(match)
        about = {
            "Name": match.accession,
            "Target": f"{name} {match.start} {match.end}",
            "signature_desc": signature.description or signature.name,
            "status": status(match),
            "date": date,
            **links(signature.entry),
        }
        kind = match.library, "protein_match"
        score = main_score(match, layouts[match.library], absent=".")
        yield line(name, *kind, match.start, match.end, score, "+", ID=feature, **about)
        if orf:
            bases = *orf.place(match.start, match.end), score, orf.strand
            yield line(contig, *kind, *bases, ID=f"nucleotide_{feature}", **about)


def _contig_lines(annotations: Annotations) -> Iterator[str]:
    numbers = itertools.count(1)
    for contig, results in annotations.contigs():
        first = next(results, None)
        if first is None:
            continue
        # Two contigs with one id both have an ORF with the first number.
        size, md5 = len(contig.sequence), first.protein.record_md5
        name = f"{contig.id}_{md5}" if first.ambiguous else contig.id
        alias = contig.id if first.ambiguous else None
        written = _with_features(itertools.chain([first], results), numbers)
        for position, (result, features) in enumerate(written):
            if position == 0:
                yield f"##sequence-region {seqid(name)} 1 {size}\n"
                place = "provided_by_user", "nucleic_acid", 1, size, ".", "+"
                yield line(name, *place, ID=name, Alias=alias, md5=md5)
            yield from _protein_lines(annotations, result, features, name)


def _sequences(annotations: Annotations) -> Iterator[str]:
    written = _with_features(annotations.proteins(), itertools.count(1))
    for position, (result, features) in enumerate(written):
        if position == 0:
            yield "##FASTA\n"
        sequence = result.protein.sequence
        yield _fasta(_name(result), sequence)
        for feature, match in features:
            yield _fasta(feature, sequence[match.start - 1 : match.end])


def text(annotations: Annotations) -> Iterator[str]:
    """Yield the file, a line or a sequence at a time."""
    yield f"##gff-version 3\n##feature-ontology {_ONTOLOGY}\n"
    yield f"##interproscan-version {version_of(annotations)}\n"
    if annotations.summary.genomes:
        yield from gff3_genome.lines(annotations)
        return
    if annotations.summary.nucleotide:
        yield from _contig_lines(annotations)
    else:
        for result, features in _with_features(annotations.proteins(), itertools.count(1)):
            yield from _protein_lines(annotations, result, features)
    yield from _sequences(annotations)
