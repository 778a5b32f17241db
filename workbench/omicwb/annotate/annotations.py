"""Hold what a scan has found, in the form that the output formats read."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from omicwb.annotate.analysis import Analysis
from omicwb.annotate.inputs.proteins import Contig, GenomeFacts
from omicwb.annotate.inputs.records import Records
from omicwb.annotate.interpro import InterPro
from omicwb.annotate.search.distinct import Result, Results
from omicwb.clusters.progress import advance

_PROGRESS_STEP = 1000  # proteins
_METHODS = {
    "single": "by Prodigal, trained on the genome",
    "meta": "by Prodigal's ready models",
    "gff": "from gene models",
}


@dataclass(frozen=True)
class Summary:
    """The counts of a scan.

    `proteins` counts ORFs or genes for nucleotides. From `distinct` on, each sequence counts once.
    """

    run: str
    nucleotide: bool
    records: int
    empty: int
    repeated: int
    final_stops: int
    inner_stops: int
    proteins: int
    distinct: int
    matched: int
    cached: dict[str, int]
    searched: dict[str, int]
    fast: list[str]
    """The analyses that ran in fast mode."""
    genomes: list[GenomeFacts] = field(default_factory=list)

    def __str__(self) -> str:
        oddities = {
            "empty": self.empty,
            "repeated": self.repeated,
            "with a final * removed": self.final_stops,
            "with an inner * read as X": self.inner_stops,
        }
        note = ", ".join(f"{count:,} {what}" for what, count in oddities.items() if count)
        counts = [f"Records: {self.records:,} ({note})." if note else f"Records: {self.records:,}."]
        if self.genomes:
            counts.append(self._about_genes())
        elif self.nucleotide:
            counts.append(f"ORFs: {self.proteins:,}.")
        counts.append(f"Distinct sequences: {self.distinct:,}, of which {self.matched:,} match.")
        lines = [" ".join(counts)]
        for name, count in self.cached.items():
            label = f"{name}, in fast mode" if name in self.fast else name
            lines.append(f"{label}: {count:,} from the look-up, {self.searched[name]:,} searched.")
        return "\n".join(lines)

    def _about_genes(self) -> str:
        proteins = Counter[str]()
        for genome in self.genomes:
            proteins[_METHODS[genome.method]] += genome.proteins
        found = "; ".join(f"{count:,} {how}" for how, count in proteins.items())
        return f"Genomes: {len(self.genomes):,}. Proteins: {found}."

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True, repr=False, eq=False)
class Annotations:
    """The proteins of a scan and their matches, which wait in temporary files."""

    summary: Summary
    _results: Results
    _contigs: Records[Contig]
    libraries: list[Analysis]
    interpro: InterPro
    failures: list[dict[str, Any]]
    """The `id`, `md5`, `library` and `error` of each protein that could not be searched."""

    def proteins(self) -> Iterator[Result]:
        """Read each record or ORF, with or without matches, in input order."""
        for number, result in enumerate(self._results, 1):
            if not number % _PROGRESS_STEP:
                advance(_PROGRESS_STEP)
            yield result

    def contigs(self) -> Iterator[tuple[Contig, Iterator[Result]]]:
        """Read each nucleotide record, with its ORFs."""
        groups = itertools.groupby(self.proteins(), _record_number)
        record, orfs = next(groups, (None, iter(())))
        for contig in self._contigs:
            if contig.record != record:
                yield contig, iter(())
                continue
            yield contig, orfs
            record, orfs = next(groups, (None, iter(())))

    def each_genome(self) -> Iterator["Annotations"]:
        """Give the part of each genome in turn. It can be read once, and only before the next."""
        groups = itertools.groupby(self.contigs(), lambda pair: pair[0].genome)
        for genome, (_, contigs) in zip(self.summary.genomes, groups, strict=True):
            summary = replace(self.summary, genomes=[genome])
            shared = self._results, self._contigs, self.libraries, self.interpro, self.failures
            yield _OneGenome(summary, *shared, contigs)


@dataclass(frozen=True, repr=False, eq=False)
class _OneGenome(Annotations):
    _own: Iterator[tuple[Contig, Iterator[Result]]]

    def proteins(self) -> Iterator[Result]:
        return itertools.chain.from_iterable(results for _, results in self._own)

    def contigs(self) -> Iterator[tuple[Contig, Iterator[Result]]]:
        return self._own


def _record_number(result: Result) -> int | None:
    orf = result.protein.orf
    return orf.record if orf else None
