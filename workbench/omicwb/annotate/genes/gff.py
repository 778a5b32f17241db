"""Read gene models from GFF3 or GTF, as NCBI, Ensembl, Prokka, Prodigal and AUGUSTUS write them.

The lake's loaders read the lines. This module joins the lines of each coding sequence.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.annotate.genes.calling import BACTERIAL_CODE
from omicwb.annotate.genes.translation import STANDARD_CODE
from omicwb.annotate.inputs import orfs
from omicwb.annotate.inputs.gene import Gene
from omicwb.annotate.inputs.proteins import Tally
from omicwb.annotate.spans import Span, size
from omicwb.errors import InputError, UsageError
from omicwb.lake.loaders import registry
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.loaders.loader import Loader, Options
from omicwb.lake.loaders.stages import validation
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import cells, text
from omicwb.lake.readers.tabular.cells import Cells

_SELENOCYSTEINE = "selenocysteine", "stop_codon_redefined_as_selenocysteine"
_CODING = "cds", "stop_codon", *_SELENOCYSTEINE
_NEVER_PARENTS = "^(exon|intron|start_codon|biological_region|repeat_region)$|utr$|match"
_NOT_TRANSCRIPTS = "protein", "polypeptide"  # which TAIR makes a CDS's second parent
_GTF_PAIR = r'^[^\s;="]+\s+[^\s;=]'
_ID_PREFIX = re.compile(r"^((gene|rna|cds)-|(gene|transcript|CDS):)")  # NCBI's and Ensembl's
_MITOCHONDRION = re.compile(r"chrm|(chr)?(mt|mtdna|mito|mitochondri\w*)", re.I)
_PRODIGAL = re.compile("p(r|yr)odigal", re.I)
_EXCEPTION = re.compile(r"pos:\D*(\d+)[^:]*aa:(Sec|Pyl)")
_RECODED = {"Sec": "U", "Pyl": "O"}
_MOST_SLIPPAGE = 4  # the bases that a ribosome reads twice when it changes frame


class _Line(NamedTuple):
    """A feature, with the attributes that matter here. Those that it lacks are None."""

    chr: str
    source: str | None
    type: str
    start: int
    end: int
    strand: str | None
    phase: int | None
    id: str | None
    parent: list[str] | None
    name: str | None
    gene: str | None
    gene_id: str | None
    gene_name: str | None
    locus_tag: str | None
    transcript_id: str | None
    protein_id: str | None
    product: str | None
    transl_table: str | None
    transl_except: str | None
    exception: str | None
    pseudo: str | None
    partial: str | None
    start_range: str | None
    end_range: str | None
    tag: list[str] | None
    is_circular: str | None


def _wanted(given: Cells) -> tuple[Loader, Cells]:
    """Tell GTF from GFF3, and keep the lines that are coding, or may be the parents of those."""
    types = pc.utf8_lower(given.columns["type"]).fill_null("")
    attributes = given.columns["attributes"]
    is_coding = pc.is_in(types, pa.array(_CODING))
    if pc.any(pc.match_substring_regex(attributes.filter(is_coding), _GTF_PAIR)).as_py():
        name, wanted = "gtf", is_coding  # whose every line names its gene and transcript
    else:
        has_id = pc.match_substring(attributes, "ID=", ignore_case=True).fill_null(False)
        may_be_parent = pc.and_not(has_id, pc.match_substring_regex(types, _NEVER_PARENTS))
        name, wanted = "gff", pc.or_(is_coding, may_be_parent)
    kept = Cells(given.columns.filter(wanted), given.lines[wanted.to_numpy()])
    return registry.find(name), kept


def _values(block: Block, name: str) -> list[Any]:
    """List a field of each line. Equal texts are one object, as most repeat and all are held."""
    if name not in block.values:
        return [None] * block.rows
    column = block.column(name)
    if name in ("start", "end"):
        column = column.cast(pa.int64())
    elif name == "type":
        column = pc.utf8_lower(column)
    if not pa.types.is_string(column.type):
        return list(column.to_pylist())
    coded = column.dictionary_encode(null_encoding="encode")
    distinct = coded.dictionary.to_pylist()
    return [distinct[code] for code in coded.indices.to_numpy().tolist()]


def _lines(source: Source) -> Iterator[_Line]:
    """Read and check the lines that make gene models."""
    gff = registry.find("gff")
    layout, pieces = gff.read(gff, source, Options())
    for piece in pieces:
        given = cells.cut(piece, layout)
        text.refuse(source.name, given.faults)
        loader, kept = _wanted(given)
        if not len(kept.lines):
            continue
        rows, faults = validation.check(kept, loader, layout)
        text.refuse(source.name, faults)
        assert callable(loader.convert)
        for block in loader.convert(rows, Options()):
            yield from map(_Line, *(_values(block, name) for name in _Line._fields))


def _bare(name: str | None) -> str | None:
    return name and _ID_PREFIX.sub("", name)


def _is_true(value: str | None) -> bool:
    return value is not None and value.lower() != "false"


def _overlap(lines: list[_Line]) -> bool:
    ordered = sorted((line.start, line.end) for line in lines)
    return any(
        end - start >= _MOST_SLIPPAGE for (_, end), (start, _) in itertools.pairwise(ordered)
    )


def _grouped(lines: Iterable[_Line], field: str) -> list[list[_Line]]:
    groups = defaultdict(list)
    for line in lines:
        groups[getattr(line, field)].append(line)
    return list(groups.values())


def _coding_sequences(lines: list[_Line]) -> Iterator[list[_Line]]:
    """Part the CDS lines of one parent, which in a virus may have several proteins.

    IDs alone cannot tell, as some programs give each exon of a CDS its own.
    """
    for group in _grouped(lines, "protein_id"):
        group = list({(line.id, line.start, line.end): line for line in group}.values())
        yield from _grouped(group, "id") if _overlap(group) else [group]


def _with_stop(cds: list[_Line], stops: list[_Line], strand: str) -> list[Span]:
    """List the pieces of a CDS and of its stop codon, which GTF gives apart, perhaps in two."""
    pieces = [(line.start, line.end) for line in cds]
    left, right = pieces[0][0], pieces[-1][1]
    for start, end in sorted({(line.start, line.end) for line in stops}, reverse=strand == "-"):
        if strand == "+" and start > right:
            is_adjacent = start == pieces[-1][1] + 1
            pieces.append((pieces.pop()[0] if is_adjacent else start, end))
        elif strand == "-" and end < left:
            is_adjacent = end == pieces[0][0] - 1
            pieces.insert(0, (start, pieces.pop(0)[1] if is_adjacent else end))
    return pieces


def _lacks_start(line: _Line) -> bool:
    """Tell whether the first line of a CDS says that the start is missing."""
    is_forward = line.strand == "+"
    if line.start_range or line.end_range:  # NCBI's GFF3
        return bool(line.start_range if is_forward else line.end_range)
    if line.partial and re.fullmatch("[01]{2}", line.partial):  # Prodigal's
        return line.partial[0 if is_forward else 1] == "1"
    return _is_true(line.partial) or "cds_start_NF" in (line.tag or ())


def _reaches_both_ends(lines: list[_Line], length: int) -> bool:
    """Tell whether one line of a CDS begins its contig, and another ends it."""
    at_start = [line for line in lines if line.start == 1]
    at_end = [line for line in lines if line.end == length]
    return bool(at_start and at_end) and at_start != at_end


def _across_origin(lines: list[_Line], cds: list[_Line], length: int) -> list[_Line]:
    """Count on past the end of a circular contig, for the lines that come after its origin.

    Those lie left of the widest gap in the `cds`, which is the rest of the circle.
    """
    ordered = sorted(cds, key=lambda line: line.start)
    gaps = [(one.end, other.start) for one, other in itertools.pairwise(ordered)]
    middle = sum(max(gaps, key=size)) / 2
    return [
        line._replace(start=line.start + length, end=line.end + length)
        if line.start < middle
        else line
        for line in lines
    ]


class GeneModels:
    """The gene models of one genome, by contig. The codes are for those that state none."""

    def __init__(self, source: Source, code: int | None, mito_code: int | None = None) -> None:
        self.name, self._code, self._mito_code = source.name, code, mito_code
        self._parents: dict[tuple[str, str], _Line] = {}
        self._coding: dict[str, dict[Any, list[_Line]]] = defaultdict(lambda: defaultdict(list))
        self.circular: set[str] = set()
        self.pseudogenes, self.trans_spliced = Tally(), Tally()
        for number, line in enumerate(_lines(source)):
            if line.type in _CODING:
                for key in self._keys(line, number):
                    self._coding[line.chr][key].append(line)
            elif _is_true(line.is_circular):
                self.circular.add(line.chr)
            elif line.id:
                self._parents[line.chr, line.id] = line
        groups = (lines for contig in self._coding.values() for lines in contig.values())
        if not any(line.type == "cds" for lines in groups for line in lines):
            raise InputError(
                f"{self.name} has no CDS lines, and so no proteins; give GFF3 or GTF with coding"
                " sequences"
            )

    @staticmethod
    def _keys(line: _Line, number: int) -> list[tuple[str | None, Any]]:
        """List what a line belongs to: each time the ID of any parent, and what else it shares."""
        if line.parent:
            return [(parent, None) for parent in line.parent]
        if line.transcript_id or line.gene_id:
            return [(None, (line.gene_id, line.transcript_id, line.id))]
        return [(None, line.id or line.protein_id or number)]

    @property
    def unused_contigs(self) -> list[str]:
        """The contigs that have genes, but were never asked for."""
        return list(self._coding)

    def take(self, contig: str, length: int) -> list[Gene]:
        """List the coding sequences of a contig from left to right, and forget them."""
        genes = {}
        for (parent_id, _), lines in self._coding.pop(contig, {}).items():
            parent = self._parents.get((contig, parent_id))
            if parent and parent.type in _NOT_TRANSCRIPTS:
                continue
            signals = [line for line in lines if line.type != "cds"]
            for cds in _coding_sequences([line for line in lines if line.type == "cds"]):
                names = self._names(cds[0], parent_id)
                if any(_is_true(line.pseudo) for line in cds):
                    self.pseudogenes.add(names["id"])
                elif len(_grouped(cds, "strand")) > 1 or "trans-splic" in (cds[0].exception or ""):
                    self.trans_spliced.add(names["id"])
                else:
                    gene = self._gene(cds, signals, names, length)
                    genes[gene.protein_id, gene.pieces] = gene
        return sorted(genes.values(), key=lambda gene: min(gene.pieces))

    def _names(self, cds: _Line, parent_id: str | None) -> dict[str, Any]:
        """Name the gene, the transcript and the protein of a CDS."""
        parent = self._parents.get((cds.chr, parent_id or ""))
        gene, transcript = None, cds.transcript_id or _bare(parent_id)
        if parent and parent.parent:
            gene = self._parents.get((cds.chr, parent.parent[0]))
            gene_id = _bare(parent.parent[0])
            transcript = parent.transcript_id or transcript
        elif parent and parent.type.endswith("gene"):
            gene, gene_id, transcript = parent, _bare(parent.id), None
        else:
            gene_id = parent.gene_id if parent else None
        own_id = _bare(cds.id) or f"{cds.chr}_{cds.start}_{cds.end}"
        if not parent_id and _PRODIGAL.match(cds.source or "") and re.fullmatch(r"\d+_\d+", own_id):
            own_id = f"{cds.chr}_{own_id.partition('_')[2]}"  # as in Prodigal's own proteins
        stated = cds.gene_id or cds.locus_tag or (gene and (gene.gene_id or gene.locus_tag))
        gene_id = stated or gene_id or transcript or own_id
        protein_id = transcript or (own_id if cds.id else gene_id)
        if own_id == gene_id:  # as Prokka names a CDS
            protein_id = own_id
        return {
            "id": gene_id,
            "protein_id": re.sub(r"\s", "_", cds.protein_id or protein_id),
            "transcript": transcript,
            "name": cds.gene or cds.gene_name or (gene and gene.name),
        }

    def _code_of(self, cds: _Line) -> int:
        if cds.transl_table is None and _MITOCHONDRION.fullmatch(cds.chr):
            if self._mito_code is None:
                cause = (
                    "is mitochondrial, and states no genetic code; give --mito-code, which is 2 for"
                    " vertebrates, 5 for most invertebrates, 3 for yeasts and 1 for plants"
                )
                raise self._error(cds, cause)
            return self._mito_code
        if cds.transl_table is None:
            is_prokaryote = _PRODIGAL.match(cds.source or "")
            return self._code or (BACTERIAL_CODE if is_prokaryote else STANDARD_CODE)
        try:
            code = int(cds.transl_table)
            orfs.codon_tables(code)
        except (ValueError, UsageError):
            cause = f"has transl_table={cds.transl_table}, which is no code that can be translated"
            raise self._error(cds, cause) from None
        return code

    def _error(self, cds: _Line, cause: str) -> InputError:
        return InputError(f"{self.name}: the CDS at {cds.chr}:{cds.start}-{cds.end} {cause}")

    def _gene(
        self, cds: list[_Line], signals: list[_Line], names: dict[str, Any], length: int
    ) -> Gene:
        contig, is_divided = cds[0].chr, _reaches_both_ends(cds, length)
        if is_divided and cds[0].transl_table == str(BACTERIAL_CODE):
            self.circular.add(contig)  # which GTF cannot say, but bacteria have no such introns
        is_circular = contig in self.circular
        stops = [line for line in signals if line.type == "stop_codon"]
        if is_circular and is_divided:
            stops = _across_origin(stops, cds, length)
            cds = _across_origin(cds, cds, length)
        cds = sorted(cds, key=lambda line: (line.start, line.end))
        strand = cds[0].strand
        if strand is None:
            raise self._error(cds[0], "has no strand; write + or -")
        if _overlap(cds):
            raise self._error(cds[0], "overlaps itself; give each transcript an id of its own")
        pieces = _with_stop(cds, stops, strand)
        if max(end for _, end in pieces) > length * (2 if is_circular else 1):
            cause = f"ends past the contig's {length:,} bases; is it of another assembly?"
            raise self._error(cds[-1], cause)
        first = cds[0] if strand == "+" else cds[-1]
        recoded = [(line.start, "U") for line in signals if line.type in _SELENOCYSTEINE]
        for position, residue in _EXCEPTION.findall(first.transl_except or ""):
            recoded.append((int(position), _RECODED[residue]))
        return Gene(
            strand=strand,
            pieces=tuple(pieces if strand == "+" else reversed(pieces)),
            code=self._code_of(first),
            source=first.source or ".",
            lacks_start=_lacks_start(first),
            phase=first.phase or 0,
            product=first.product,
            recoded=tuple(recoded),
            **names,
        )
