"""Run the stages of a scan: read, look up, search, join and write.

`pipeline` calls them one after another, and `lazy` makes Dask tasks of them.
"""

import contextlib
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from omicwb.annotate import formats
from omicwb.annotate.analysis import Analysis
from omicwb.annotate.annotations import Annotations, Summary
from omicwb.annotate.genes.reading import Genes
from omicwb.annotate.inputs.proteins import Input
from omicwb.annotate.interpro import InterPro
from omicwb.annotate.results import IncompleteError, Matches, only_sequence
from omicwb.annotate.search import job, lookup
from omicwb.annotate.search.attempts import Workspace
from omicwb.annotate.search.distinct import Distinct, Results
from omicwb.annotate.search.lookup import Lookup
from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.progress import stage
from omicwb.lake.catalog import Catalog
from omicwb.lake.export import plot_files
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source


class Plan(NamedTuple):
    """What a run has to search, and where it keeps the results."""

    run: str
    lake: Catalog
    folder: str
    batches: list[job.Batch]


@dataclass(frozen=True)
class Reader:
    """How the input is read."""

    kind: str | None
    genetic_code: int
    min_orf: int
    genes: Genes | None
    scratch: files.PathLike | None
    progress: bool

    def read(self, sources: Sequence[Source], runner: Runner, folder: str) -> Distinct:
        """Read and check the input, and sort its proteins so that equal ones meet.

        Any genes are called by `runner`, whose workers must reach `folder`.
        """
        source = Input(self.kind, self.genetic_code, self.min_orf, self.scratch)
        if self.genes:
            self.genes.read(source, sources, runner, folder, self.scratch)
        else:
            size = sum(one.size or 0 for one in sources)
            with stage("Reading", size or None, "B", self.progress):
                source.read(sources)
        with stage("Sorting", source.proteins, " proteins", self.progress):
            return Distinct(source, self.scratch)


@dataclass(frozen=True)
class Search:
    """Which analyses are run, and where their results are kept."""

    analyses: list[Analysis]
    interpro: InterPro
    lake: Catalog | None
    """That of the look-up, or None if the results are to last only for this run."""
    scratch: files.PathLike | None
    progress: bool

    @property
    def urls(self) -> list[str]:
        """The files that every worker must reach."""
        return [file.url for analysis in self.analyses for file in analysis.files.values()]

    def plan(self, distinct: Distinct, threads: int, folder: str) -> Plan:
        """Write the proteins that the look-up lacks to `folder`, in batches for so many threads."""
        store = Lookup(self.lake or Catalog(f"{folder}/lake"))
        with stage("Looking up", None, " proteins", self.progress):
            missing = distinct.missing(store, self.analyses, self.scratch)
        batches = job.write_batches(missing, threads, folder)
        if batches:
            store.describe([lacking.analysis for lacking in missing if lacking.count])
        return Plan(uuid.uuid4().hex[:12], store.lake, folder, batches)

    def join(self, distinct: Distinct, plan: Plan, errors: job.Errors) -> Matches:
        """Give each protein its matches from the look-up, and record those that have no result."""
        store = Lookup(plan.lake)
        with stage("Joining", distinct.source.proteins, " proteins", self.progress):
            results = Results(distinct, store, self.analyses, self.scratch)
        failures = _failures(results, plan.run, errors)
        if failures:
            rows = (failure | {"time": lookup.now()} for failure in failures)
            store.append(lookup.DEAD_LETTERS, [lookup.json_lines(rows)])
        summary = self._summary(distinct, plan, results)
        contigs = distinct.source.contigs
        return Matches(summary, results, contigs, self.analyses, self.interpro, failures)

    def _summary(self, distinct: Distinct, plan: Plan, results: Results) -> Summary:
        searched = {analysis.name: 0 for analysis in self.analyses}
        for batch in plan.batches:
            searched[batch.analysis.name] += batch.sequences
        source = distinct.source
        return Summary(
            run=plan.run,
            records=source.records,
            empty=source.empty.count,
            repeated=distinct.repeats,
            proteins=source.proteins,
            distinct=results.sequences,
            matched=results.matched,
            final_stops=source.final_stops,
            inner_stops=source.inner_stops.count,
            nucleotide=source.kind == "nucleotide",
            cached={name: results.sequences - count for name, count in searched.items()},
            searched=searched,
            fast=[analysis.name for analysis in self.analyses if analysis.fast],
            genomes=source.genomes,
        )


def search(plan: Plan, runner: Runner, folder: str) -> job.Errors:
    """Search a plan's batches, and move their results through `folder` into the look-up."""
    if not plan.batches:
        return {}
    workspace = Workspace(plan.run, plan.folder, folder)
    return job.Job(plan.batches, Lookup(plan.lake), runner, workspace).run()


def _failures(results: Results, run: str, errors: job.Errors) -> list[dict[str, Any]]:
    return [
        {
            "run": run,
            "library": analysis.name,
            "key": analysis.key,
            "md5": md5,
            "id": name,
            "length": length,
            "error": errors.get((analysis.key, md5), "its results left the lake during the run"),
        }
        for analysis, md5, name, length in results.absent
    ]


@dataclass(frozen=True)
class Outputs:
    """The files that a scan writes."""

    paths: list[files.PathLike]
    plot: tuple[str, files.PathLike] | None
    one_genome: bool
    """Whether the caller will write a format that cannot hold several."""
    force: bool
    progress: bool

    def check(self) -> None:
        """Refuse now the names that could not be written."""
        for path in self.paths:
            formats.check(path, self.force)
        if self.plot:
            plot_files.check(self.plot[1], self.force)

    def check_input(self, distinct: Distinct) -> None:
        """Refuse files that do not suit the genomes, and to plot an id that is not one sequence."""
        genomes = [genome.name for genome in distinct.source.genomes]
        if self.one_genome:
            formats.refuse_several(len(genomes))
        for path in self.paths:
            formats.check_genomes(path, self.force, genomes)
        if self.plot:
            only_sequence(distinct.source.chunks, self.plot[0])

    @contextlib.contextmanager
    def opened(self) -> Iterator[formats.Writer]:
        """Claim the files, and give a function that fills them all."""
        with contextlib.ExitStack() as stack:
            writers = [stack.enter_context(formats.opened(path, self.force)) for path in self.paths]

            def write_all(annotations: Annotations) -> None:
                for write in writers:
                    with stage("Writing", annotations.summary.proteins, " proteins", self.progress):
                        write(annotations)

            yield write_all

    def draw(self, matches: Matches) -> None:
        """Save the plot, if one was asked for."""
        if self.plot:
            matches.plot(*self.plot, force=self.force)


def require_complete(matches: Matches, stored: bool) -> Matches:
    """Give the matches, or raise `IncompleteError` if some proteins could not be searched."""
    if matches.failures:
        raise IncompleteError.of(matches, stored)
    return matches
