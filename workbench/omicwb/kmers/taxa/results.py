"""Give the results of classification as tables: the reads of each taxon, and its abundance."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from omicwb.errors import UsageError, whole_number
from omicwb.kmers.taxa import bracken
from omicwb.kmers.taxa.calls import Rules
from omicwb.kmers.taxa.database.folder import Database
from omicwb.kmers.taxa.report import RANKS, Counts, rows_of
from omicwb.kmers.taxa.samples import Sample
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

log = logging.getLogger("omicwb")

RANK, THRESHOLD = "species", 10  # the defaults, which are Bracken's
FAR_LENGTH = 1.5  # times longer or shorter than the reads
_TAXON = {"sample": pa.string(), "taxon": pa.int64(), "name": pa.string(), "rank": pa.string()}
_REPORTS = _TAXON | {"reads": pa.int64(), "clade_reads": pa.int64(), "fraction": pa.float64()}
_ABUNDANCE = _TAXON | {"assigned_reads": pa.int64(), "reads": pa.int64(), "fraction": pa.float64()}


def check_abundance(
    database: Database, rank: str = RANK, read_length: int | None = None, threshold: int = THRESHOLD
) -> None:
    """Refuse what `Classification.abundance` would, which a command does before it classifies."""
    if rank not in RANKS:
        raise UsageError(f"--rank must be one of {', '.join(RANKS)}, not {rank!r}")
    whole_number("--threshold", threshold, 0)
    database.require_distribution(read_length)


class _Rows:
    """A table with a row for each taxon of each sample, and the samples' metadata beside it."""

    def __init__(
        self,
        types: dict[str, pa.DataType],
        rows: Callable[[], list[tuple[Any, ...]]],
        metadata: dict[str, dict[str, Any]],
        provenance: dict[str, Any],
    ) -> None:
        self._types, self._rows, self._metadata = types, rows, metadata
        self.provenance = provenance

    @property
    def samples(self) -> list[str]:
        """The samples' names, in order."""
        return list(self._metadata)

    def _sheet(self) -> dict[str, list[Any]]:
        """Give each column of metadata. One whose name is taken gets `sample_` in front."""
        names = dict.fromkeys(name for row in self._metadata.values() for name in row)
        return {
            f"sample_{name}" if name.lower() in self._types else name: [
                row.get(name) for row in self._metadata.values()
            ]
            for name in names
        }

    def to_arrow(self) -> pa.Table:
        """Give the rows as an Arrow table."""
        rows = self._rows()
        columns = {
            name: frames.array([row[at] for row in rows], kind)
            for at, (name, kind) in enumerate(self._types.items())
        }
        if sheet := self._sheet():
            places = {sample: place for place, sample in enumerate(self.samples)}
            metadata = frames.in_memory(sheet)
            metadata = frames.conform(metadata, frames.stored_schema(metadata.schema))
            metadata = metadata.take(frames.array([places[x[0]] for x in rows], pa.int64()))
            columns |= dict(zip(metadata.column_names, metadata.columns, strict=True))
        return pa.table(columns)

    def to_pandas(self) -> "pd.DataFrame":
        """Give the rows as a DataFrame."""
        return frames.to_pandas(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def to_xarray(self) -> "xr.Dataset":
        """Give each number as an array of `sample` by `taxon`, with 0 where a taxon is absent."""
        import xarray as xr

        frame = self.to_pandas()
        taxa = frame.drop_duplicates("taxon").sort_values("taxon")
        rows = frame["sample"].map({x: at for at, x in enumerate(self.samples)}).to_numpy(np.int64)
        columns = np.searchsorted(taxa["taxon"], frame["taxon"])
        arrays = {}
        for name in list(self._types)[len(_TAXON) :]:
            values = np.zeros((len(self.samples), len(taxa)), frame[name].dtype)
            values[rows, columns] = frame[name]
            arrays[name] = ("sample", "taxon"), values
        coordinates: dict[str, Any] = {"sample": self.samples, "taxon": taxa["taxon"].to_numpy()}
        coordinates |= {name: ("taxon", taxa[name].tolist()) for name in ("name", "rank")}
        coordinates |= {name: ("sample", values) for name, values in self._sheet().items()}
        return xr.Dataset(arrays, coordinates)


class Abundance(_Rows):
    """The estimated reads of each taxon of one rank, in each sample.

    Its columns are sample, taxon, name, rank, assigned_reads, reads and fraction, and then the
    sheet's. The fractions of a sample leave out its unclassified reads.
    """

    def plot(
        self, output: files.PathLike | None = None, top: int = 12, *, force: bool = False
    ) -> "Figure":
        """Draw a stacked bar for each sample, of the `top` taxa and all others."""
        from omicwb.kmers import plots
        from omicwb.kmers.taxa.stacked_plot import MOST_TAXA, stacked_figure

        top = whole_number("top", top, 1, MOST_TAXA)
        figure = stacked_figure(self.to_xarray()["fraction"], self.provenance["rank"], top)
        return plots.saved(figure, output, force)

    def __repr__(self) -> str:
        taxa = len({row[1] for row in self._rows()})
        rank = self.provenance["rank"]
        return f"<Abundance of {taxa:,} taxa of the rank {rank}, in {len(self.samples):,} samples>"


class Classification(_Rows):
    """The reads of each taxon in each sample, as in their reports. A pair counts as one read.

    Its columns are sample, taxon, name, rank, reads, clade_reads and fraction, and then the
    sheet's. Taxon 0 has the unclassified reads, so `reads` adds up to all of a sample's.
    """

    def __init__(
        self, database: Database, rules: Rules, samples: list[Sample], counts: list[Counts]
    ) -> None:
        self._database = database
        self._counts = {sample.name: own for sample, own in zip(samples, counts, strict=True)}
        metadata = {sample.name: sample.metadata for sample in samples}
        provenance = {"database": files.redact(database.url), **asdict(rules)}
        super().__init__(_REPORTS, self._report_rows, metadata, provenance)

    def _taxon(self, sample: str, node: int) -> tuple[Any, ...]:
        taxonomy = self._database.taxonomy
        name = taxonomy.name(node).encode(errors="replace").decode()
        return sample, int(taxonomy.ids[node]), name, taxonomy.rank(node)

    def _report_rows(self) -> list[tuple[Any, ...]]:
        rows = []
        for sample, counts in self._counts.items():
            total = counts.total
            for row in rows_of(counts, self._database.taxonomy):
                numbers = row.reads, row.clade_reads, row.clade_reads / total
                rows.append((*self._taxon(sample, row.node), *numbers))
        return rows

    @property
    def reads(self) -> int:
        """The number of reads in all samples."""
        return sum(counts.total for counts in self._counts.values())

    @property
    def classified(self) -> int:
        """How many of them got a taxon."""
        return sum(counts.classified for counts in self._counts.values())

    @property
    def summary(self) -> str:
        """A sentence that says how many were classified, and whether they are reads or pairs."""
        sequences = sum(counts.sequences for counts in self._counts.values())
        units = {2 * self.reads: "pairs", self.reads: "reads"}.get(sequences, "reads and pairs")
        share = f" ({self.classified / self.reads:.2%})" if self.reads else ""
        samples = f", in {len(self._counts):,} samples" if len(self._counts) > 1 else ""
        return f"Classified {self.classified:,} of {self.reads:,} {units}{share}{samples}."

    def _nearest_length(self, sample: str) -> int:
        counts, lengths = self._counts[sample], self._database.read_lengths
        if not counts.letters:
            return lengths[0]
        mean = counts.letters / counts.sequences
        nearest = min(lengths, key=lambda length: abs(length - mean))
        if not 1 / FAR_LENGTH <= nearest / mean <= FAR_LENGTH:
            log.warning(
                "The reads of %s have %.0f bases, but the database's nearest distribution is for"
                " %d, so the abundance is rough.",
                *(sample, mean, nearest),
            )
        return nearest

    def abundance(
        self, rank: str = RANK, read_length: int | None = None, threshold: int = THRESHOLD
    ) -> Abundance:
        """Share out the reads that were classified above a rank, by Bracken's method.

        Args:
            rank: From `domain` to `species`.
            read_length: That of one of the database's `kmer_distrib` files. By default, the
                nearest to each sample's reads.
            threshold: A taxon with fewer reads is left out.
        """
        database = self._database
        check_abundance(database, rank, read_length, threshold)
        lengths = {sample: read_length or self._nearest_length(sample) for sample in self.samples}
        shares = {length: database.shares(length) for length in set(lengths.values())}
        rows = []
        for sample, counts in self._counts.items():
            report = rows_of(counts, database.taxonomy)
            code, own = rank[0].upper(), shares[lengths[sample]]
            estimates = bracken.estimate(report, database.taxonomy, own, code, threshold)
            total = sum(int(estimate.reads) for estimate in estimates)
            if not estimates:
                log.warning("%s has no %s with %d reads or more.", sample, rank, threshold)
            for node, assigned, reads in estimates:
                rows.append((*self._taxon(sample, node), assigned, int(reads), int(reads) / total))
        method = {"rank": rank, "read_lengths": sorted(shares), "threshold": threshold}
        return Abundance(_ABUNDANCE, lambda: rows, self._metadata, self.provenance | method)

    def __repr__(self) -> str:
        return f"<{self.summary.removesuffix('.')}>"
