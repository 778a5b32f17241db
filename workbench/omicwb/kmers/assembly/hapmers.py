"""Derive hap-mers: the solid k-mers of one parent only that the child has inherited."""

from dataclasses import dataclass

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import InputError
from omicwb.kmers.assembly.thresholds import kmers_from, solid_of, subset_threshold
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.scan.operations import Combination, combine, limit, write_result
from omicwb.kmers.scan.placement import scratch_destination
from omicwb.kmers.spectra.solid import Solid
from omicwb.lake.store.table import Table

PARENTS = "maternal", "paternal"


@dataclass(frozen=True)
class Hapmers:
    """One parent's hap-mers are the k-mers of `inherited` with a count of `threshold` or more."""

    inherited: StoredKmers
    threshold: int

    def __len__(self) -> int:
        return kmers_from(self.inherited.spectrum(), self.threshold)


def _saved(combination: Combination, runner: Runner, folder: str, name: str) -> StoredKmers:
    tables = combination.stored_tables()
    destination = scratch_destination(folder, name)
    content = write_result(combination.formula, tables, tables, runner, destination)
    return StoredKmers(Table(folder, content))


def derive(
    child: StoredKmers, solid: Solid, parents: list[StoredKmers], runner: Runner, folder: str
) -> list[Hapmers]:
    """Find the hap-mers of the mother and of the father. All the tables have one placement."""
    found = []
    for role, own, other in zip(PARENTS, parents, reversed(parents), strict=True):
        own_solid = solid_of(own)
        if own_solid is None:
            raise InputError(
                f"the --{role} k-mers show no peak of coverage, so hap-mers cannot be told from"
                " errors; give that parent's reads or their table, at 15x or more"
            )
        private = _saved(combine("subtract", [own, other], "left"), runner, folder, f"only-{role}")
        reliable = limit(private, subset_threshold(private, own_solid), None)
        in_child = combine("intersect", [child, reliable], "left")
        inherited = _saved(in_child, runner, folder, f"inherited-{role}")
        hapmers = Hapmers(inherited, subset_threshold(inherited, solid))
        if not len(hapmers):
            raise InputError(
                f"the reads have no k-mer of the --{role} parent alone; give the reads or tables"
                " of two different parents of this individual"
            )
        found.append(hapmers)
    return found
