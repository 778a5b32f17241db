"""Count k-mers exactly, and answer questions from the tables that result."""

from typing import TYPE_CHECKING

from omicwb.lazy import on_first_use

if TYPE_CHECKING:
    from omicwb.kmers.counting.balance import Balance as Balance
    from omicwb.kmers.counting.balance import balance as balance
    from omicwb.kmers.counting.count import count as count
    from omicwb.kmers.filtering.read_filter import filter as filter
    from omicwb.kmers.formats.load import load as load
    from omicwb.kmers.paths import open as open
    from omicwb.kmers.samples.count_samples import SamplesError as SamplesError
    from omicwb.kmers.samples.count_samples import count_samples as count_samples
    from omicwb.kmers.samples.distances import Comparison as Comparison
    from omicwb.kmers.samples.distances import compare as compare
    from omicwb.kmers.samples.matrices import KmerMatrix as KmerMatrix
    from omicwb.kmers.samples.matrices import open_matrix as open_matrix
    from omicwb.kmers.samples.matrix_writer import matrix as matrix
    from omicwb.kmers.samples.sets import KmerSet as KmerSet
    from omicwb.kmers.samples.sets import open_set as open_set
    from omicwb.kmers.scan.operations import Expression as Expression
    from omicwb.kmers.scan.operations import intersect as intersect
    from omicwb.kmers.scan.operations import subtract as subtract
    from omicwb.kmers.scan.operations import union as union
    from omicwb.kmers.spectra.profile import Profile as Profile
    from omicwb.kmers.spectra.profile import profile as profile
    from omicwb.kmers.table import KmerTable as KmerTable
    from omicwb.kmers.table import Stats as Stats

_NAMES = {
    "counting.balance": ["Balance", "balance"],
    "samples.count_samples": ["SamplesError", "count_samples"],
    "samples.distances": ["Comparison", "compare"],
    "counting.count": ["count"],
    "filtering.read_filter": ["filter"],
    "formats.load": ["load"],
    "samples.matrices": ["KmerMatrix", "open_matrix"],
    "paths": ["open"],
    "scan.operations": ["Expression", "intersect", "subtract", "union"],
    "spectra.profile": ["Profile", "profile"],
    "samples.sets": ["KmerSet", "open_set"],
    "table": ["KmerTable", "Stats"],
    "samples.matrix_writer": ["matrix"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)
__getattr__, __dir__ = on_first_use(__name__, __all__, _HOMES)
