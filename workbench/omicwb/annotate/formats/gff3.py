"""GFF3: the proteins that have matches, their matches, and then the sequences of both."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from omicwb.annotate.formats.common import VERSION, by_match, java, scored_by_sequence, today
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.results import Matches
from omicwb.annotate.search.distinct import Result

_ONTOLOGY = "http://song.cvs.sourceforge.net/viewvc/song/ontology/sofa.obo?revision=1.269"


def _seqid(name: str) -> str:
    return quote(name, ".:^*$@!+_?-|")


def _escaped(value: str) -> str:
    return re.sub(r"[;=,&%\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda sign: quote(sign[0]), value)


def _line(*columns: Any, **attributes: Any) -> str:
    """`columns` run from the seqid to the strand."""
    lists = {key: x if isinstance(x, list) else [x] for key, x in attributes.items() if x}
    pairs = (f"{key}={','.join(map(_escaped, values))}" for key, values in lists.items())
    return "\t".join([_seqid(columns[0]), *map(str, columns[1:]), ".", ";".join(pairs)]) + "\n"


def _fasta(name: str, sequence: str) -> str:
    lines = (sequence[at : at + 60] for at in range(0, len(sequence), 60))
    return f">{_seqid(name)}\n" + "\n".join(lines) + "\n"


def _name(result: Result) -> str:
    """GFF3 cannot give two sequences one name. The MD5 is added, and the id becomes an alias."""
    return result.protein.id + f"_{result.protein.record_md5}" * result.ambiguous


def _located(
    results: Iterable[Result], numbers: Iterator[int]
) -> Iterator[tuple[Result, list[tuple[str, Hit]]]]:
    for result in results:
        if result.hits and not result.repeat:
            groups = zip(by_match(result.hits), numbers, strict=False)
            yield result, [(f"match${n}_{x.start}_{x.end}", x) for hits, n in groups for x in hits]


def _features(
    matches: Matches, result: Result, located: list[tuple[str, Hit]], contig: str
) -> Iterator[str]:
    protein, name, orf = result.protein, _name(result), result.protein.orf
    size, whole, date = len(protein.sequence), scored_by_sequence(matches), today()
    if orf:
        place = orf.start, orf.end, ".", orf.strand
        yield _line(contig, "omicwb", "ORF", *place, ID=f"orf_{name}", Name=protein.id)
    yield f"##sequence-region {_seqid(name)} 1 {size}\n"
    yield _line(
        *(name, ".", "polypeptide", 1, size, ".", "+"),
        ID=name,
        Alias=result.ambiguous and protein.id,
        Derives_from=orf and f"orf_{name}",
        md5=protein.md5,
    )
    for feature, hit in located:
        short, description, entry, *_ = matches.interpro.of(hit)
        score = java(hit.sequence_evalue if hit.library in whole else hit.evalue)
        links = entry and [
            f"InterPro:{entry.accession}",
            *(f"{x[0]}:{x[1]}" for x in entry.pathways),
        ]
        about = {
            "Name": hit.accession,
            "Target": f"{name} {hit.start} {hit.end}",
            "signature_desc": description or short,
            "status": "T",
            "date": date,
            "Dbxref": links,
            "Ontology_term": entry and [term[0] for term in entry.go],
        }
        kind = hit.library, "protein_match"
        yield _line(name, *kind, hit.start, hit.end, score, "+", ID=feature, **about)
        if orf:
            bases = *orf.place(hit.start, hit.end), score, orf.strand
            yield _line(contig, *kind, *bases, ID=f"nucleotide_{feature}", **about)


def text(matches: Matches) -> Iterator[str]:
    yield f"##gff-version 3\n##feature-ontology {_ONTOLOGY}\n##interproscan-version {VERSION}\n"
    numbers = itertools.count(1)
    for contig, results in matches.contigs() if matches.summary.nucleotide else ():
        if (first := next(results, None)) is None:
            continue
        # Two contigs with one id both have an ORF with the first number.
        size, md5 = len(contig.sequence), first.protein.record_md5
        name, alias = (f"{contig.id}_{md5}", contig.id) if first.ambiguous else (contig.id, None)
        for at, pair in enumerate(_located(itertools.chain([first], results), numbers)):
            if not at:
                yield f"##sequence-region {_seqid(name)} 1 {size}\n"
                place = "provided_by_user", "nucleic_acid", 1, size, ".", "+"
                yield _line(name, *place, ID=name, Alias=alias, md5=md5)
            yield from _features(matches, *pair, name)
    for pair in () if matches.summary.nucleotide else _located(matches.proteins(), numbers):
        yield from _features(matches, *pair, "")
    for at, (result, located) in enumerate(_located(matches.proteins(), itertools.count(1))):
        yield "##FASTA\n" * (not at) + _fasta(_name(result), result.protein.sequence)
        for feature, hit in located:
            yield _fasta(feature, result.protein.sequence[hit.start - 1 : hit.end])
