"""Count k-mers exactly, and answer questions from the tables that result."""

from typing import TYPE_CHECKING

from omicwb.lazy import on_first_use

if TYPE_CHECKING:
    from omicwb.kmers.assembly.assessment import Assessment
    from omicwb.kmers.assembly.pipeline import assess
    from omicwb.kmers.counting.balance import Balance, balance
    from omicwb.kmers.counting.count import count
    from omicwb.kmers.filtering.read_filter import filter
    from omicwb.kmers.importer import load
    from omicwb.kmers.model.spec import KmerCodec
    from omicwb.kmers.model.stored import Stats
    from omicwb.kmers.paths import open
    from omicwb.kmers.range_mapping import map_ranges
    from omicwb.kmers.reporting.genome_report import Report, report
    from omicwb.kmers.samples.count_samples import SamplesError, count_samples
    from omicwb.kmers.samples.distances import Comparison, compare
    from omicwb.kmers.samples.matrices import KmerMatrix, open_matrix
    from omicwb.kmers.samples.matrix_writer import matrix
    from omicwb.kmers.samples.sets import KmerSet, open_set
    from omicwb.kmers.scan.expression import Expression
    from omicwb.kmers.screening.findings import Findings
    from omicwb.kmers.screening.gather import gather
    from omicwb.kmers.screening.search import search
    from omicwb.kmers.set_operations import intersect, subtract, union
    from omicwb.kmers.smudges.inference import Ploidy, ploidy
    from omicwb.kmers.spectra.profile import Profile, profile
    from omicwb.kmers.table import KmerTable
    from omicwb.kmers.taxa.building.library import library
    from omicwb.kmers.taxa.pipeline import classify, classify_samples
    from omicwb.kmers.taxa.results import Abundance, Classification
    from omicwb.kmers.trees import Tree
    from omicwb.kmers.variants.distances import SnpDistances
    from omicwb.kmers.variants.pipeline import snps

_NAMES = {
    "assembly.assessment": ["Assessment"],
    "assembly.pipeline": ["assess"],
    "reporting.genome_report": ["Report", "report"],
    "counting.balance": ["Balance", "balance"],
    "samples.count_samples": ["SamplesError", "count_samples"],
    "samples.distances": ["Comparison", "compare"],
    "counting.count": ["count"],
    "filtering.read_filter": ["filter"],
    "importer": ["load"],
    "samples.matrices": ["KmerMatrix", "open_matrix"],
    "paths": ["open"],
    "range_mapping": ["map_ranges"],
    "scan.expression": ["Expression"],
    "screening.findings": ["Findings"],
    "screening.gather": ["gather"],
    "screening.search": ["search"],
    "trees": ["Tree"],
    "variants.distances": ["SnpDistances"],
    "variants.pipeline": ["snps"],
    "set_operations": ["intersect", "subtract", "union"],
    "smudges.inference": ["Ploidy", "ploidy"],
    "spectra.profile": ["Profile", "profile"],
    "samples.sets": ["KmerSet", "open_set"],
    "table": ["KmerTable"],
    "taxa.building.library": ["library"],
    "taxa.pipeline": ["classify", "classify_samples"],
    "taxa.results": ["Abundance", "Classification"],
    "model.stored": ["Stats"],
    "model.spec": ["KmerCodec"],
    "samples.matrix_writer": ["matrix"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = [
    "Abundance",
    "Assessment",
    "Balance",
    "Classification",
    "Comparison",
    "Expression",
    "Findings",
    "KmerCodec",
    "KmerMatrix",
    "KmerSet",
    "KmerTable",
    "Ploidy",
    "Profile",
    "Report",
    "SamplesError",
    "SnpDistances",
    "Stats",
    "Tree",
    "assess",
    "balance",
    "classify",
    "classify_samples",
    "compare",
    "count",
    "count_samples",
    "filter",
    "gather",
    "intersect",
    "library",
    "load",
    "map_ranges",
    "matrix",
    "open",
    "open_matrix",
    "open_set",
    "ploidy",
    "profile",
    "report",
    "search",
    "snps",
    "subtract",
    "union",
]
__getattr__, __dir__ = on_first_use(__name__, __all__, _HOMES)
