"""Read genomes, and give a scan the proteins of their genes."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from omicwb.annotate.genes import genomes
from omicwb.annotate.genes.calling import SINGLE, Caller
from omicwb.annotate.genes.genomes import Genome, GffFile
from omicwb.annotate.genes.gff import GeneModels
from omicwb.annotate.genes.translation import translate
from omicwb.annotate.inputs.gene import Gene
from omicwb.annotate.inputs.orfs import Orf
from omicwb.annotate.inputs.proteins import Contig, GenomeFacts, Input, Protein, Tally, md5_of
from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.progress import advance, stage
from omicwb.errors import InputError, some_of
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source

log = logging.getLogger("omicwb")

FROM_GFF = "gff"
_LEAST_CODING = 0.6  # of a prokaryote's bases; most have 0.85 or more
_MOST_BROKEN, _FEW_BROKEN = 0.2, 3  # the share and number of gene models with inner stops


@dataclass(frozen=True)
class Genes:
    """Where the genes of a scan come from. Without a `sheet`, the input files are the genomes."""

    meta: bool
    code: int | None
    mito_code: int | None
    gff: GffFile | None
    sheet: list[Genome] | None

    def read(
        self,
        into: Input,
        sources: Sequence[Source],
        runner: Runner,
        folder: str,
        scratch: files.PathLike | None,
    ) -> None:
        """Read the genomes, find their genes, and keep their proteins."""
        listed = self.sheet or genomes.of_files(sources, self.gff)
        caller = Caller(self.meta, self.code, scratch)
        size = sum(source.size or 0 for genome in listed for source in genome.sources)
        bases = 0
        with stage("Reading", size or None, "B", runner.progress):
            for genome in listed:
                facts = GenomeFacts(name=genome.name, metadata=genome.metadata)
                into.genomes.append(facts)
                contigs = _contigs(into, genome, facts)
                if genome.gff:
                    for _ in contigs:  # which `into` keeps
                        pass
                else:
                    caller.add(genome.name, contigs)
                facts.method = caller.modes.get(genome.name, FROM_GFF)
                bases += facts.bases
        caller.run(runner, folder)
        with stage("Translating", bases, "bp", runner.progress):
            into.keep(self._proteins(into, listed, caller))

    def _proteins(self, into: Input, listed: list[Genome], caller: Caller) -> Iterator[Protein]:
        groups = itertools.groupby(into.contigs, lambda contig: contig.genome)
        for genome, facts, (_, contigs) in zip(listed, into.genomes, groups, strict=True):
            if genome.gff:
                models = GeneModels(genome.gff.source, self.code, self.mito_code)
                yield from _modelled(into, facts, contigs, models)
            else:
                yield from _called(into, facts, contigs, caller)


def _contigs(into: Input, genome: Genome, facts: GenomeFacts) -> Iterator[Contig]:
    """Read a genome's contigs, whose names must differ since they name its genes."""
    names = set()
    for source in genome.sources:
        for contig in into.read_contigs(source, genome.name):
            if contig.id in names:
                raise InputError(
                    f"{source.name}: {genome.name} has two sequences named {contig.id}; give each"
                    " a name of its own"
                )
            names.add(contig.id)
            facts.bases += len(contig.sequence)
            yield contig
    if not names:
        raise InputError(f"{genome.sources[0].name} holds no sequences; leave it out")


def _translated(
    into: Input, facts: GenomeFacts, contig: Contig, genes: list[Gene]
) -> Iterator[Protein]:
    md5 = md5_of(contig.sequence)
    for number, model in enumerate(genes, 1):
        gene, residues = translate(model, contig.sequence)
        if not residues.strip("*"):
            into.empty.add(gene.protein_id)
            continue
        if "*" in residues:
            into.inner_stops.add(gene.protein_id)
            residues = residues.replace("*", "X")
        spans = gene.spans(1, len(residues))
        place = spans[0][0], spans[-1][1], gene.strand
        orf = Orf(contig.record, contig.id, f"orf{number}", *place, md5, gene, contig.genome)
        facts.proteins += 1
        yield Protein(gene.protein_id, orf.describe(len(residues)), md5_of(residues), residues, orf)
    advance(len(contig.sequence))


def _called(
    into: Input, facts: GenomeFacts, contigs: Iterable[Contig], caller: Caller
) -> Iterator[Protein]:
    coding = known = 0
    for contig in contigs:
        known += len(contig.sequence) - contig.sequence.count("N")
        for protein in _translated(into, facts, contig, caller.genes(contig)):
            coding += 3 * len(protein.sequence)
            yield protein
    if facts.method == SINGLE and coding < _LEAST_CODING * known:
        log.warning(
            "Genes cover only %.0f%% of %s. It may be a eukaryote, which needs --gff, or read TGA"
            " as tryptophan, which needs --genetic-code 4.",
            100 * coding / known,
            facts.name,
        )


def _modelled(
    into: Input, facts: GenomeFacts, contigs: Iterable[Contig], models: GeneModels
) -> Iterator[Protein]:
    names, broken_before = Tally(), into.inner_stops.count
    for contig in contigs:
        names.add(contig.id)
        yield from _translated(into, facts, contig, models.take(contig.id, len(contig.sequence)))
    if absent := models.unused_contigs:
        raise InputError(
            f"{models.name} has genes on {some_of(absent)}, but {facts.name} has no such sequence"
            f" (it has {some_of(names.ids)}); give the whole assembly that the genes are of"
        )
    broken = into.inner_stops.count - broken_before
    if broken > max(_FEW_BROKEN, _MOST_BROKEN * facts.proteins):
        raise InputError(
            f"{broken:,} of the {facts.proteins:,} genes of {models.name} have stop codons inside;"
            f" they are of another assembly than {facts.name}, or need --genetic-code"
        )
    facts.circular = sorted(models.circular)
    models.pseudogenes.warn(f"Pseudogenes of {facts.name}, which are left out")
    models.trans_spliced.warn(f"Trans-spliced genes of {facts.name}, which are left out")
