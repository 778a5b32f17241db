"""What a scan returns."""

import html
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from omicwb.annotate import formats
from omicwb.annotate.inputs.proteins import Contig, Protein
from omicwb.annotate.inputs.records import Piles
from omicwb.annotate.interpro import InterPro
from omicwb.annotate.libraries.base import Library
from omicwb.annotate.search import lookup
from omicwb.annotate.search.distinct import Distinct, Result
from omicwb.clusters.progress import advance
from omicwb.errors import OmicwbError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_PROTEIN = lookup.schema_of(text="id md5", int="length")
_INTERPRO = lookup.schema_of(text="interpro interpro_description go_terms pathways")
_CONTIG = lookup.schema_of(
    text="source_id orf strand", long="orf_start orf_end contig_start contig_end"
)


def only_sequence(proteins: Iterable[Protein], id: str) -> str:
    """The MD5 of the sequence that an id, or an MD5, names."""
    found = {x.md5 for x in proteins if id in (x.id, x.md5)}
    if not found:
        raise UsageError(f"no protein has the id or MD5 {id!r}")
    if len(found) > 1:
        raise UsageError(f"{id} names several sequences; give one's MD5, such as {min(found)}")
    return found.pop()


@dataclass(frozen=True)
class Summary:
    """`proteins` counts ORFs for nucleotides. From `distinct` on, each sequence counts once."""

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

    def __str__(self) -> str:
        notes = {
            "empty": self.empty,
            "repeated": self.repeated,
            "with a final * removed": self.final_stops,
            "with an inner * read as X": self.inner_stops,
        }
        note = ", ".join(f"{count:,} {what}" for what, count in notes.items() if count)
        lines = [
            f"Records: {self.records:,}{note and f' ({note})'}."
            + f" ORFs: {self.proteins:,}." * self.nucleotide
            + f" Distinct sequences: {self.distinct:,}, of which {self.matched:,} match."
        ]
        for name, count in self.cached.items():
            lines.append(f"{name}: {count:,} from the look-up, {self.searched[name]:,} searched.")
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True, repr=False, eq=False)
class Matches:
    """The results of a scan. They wait in temporary files, and are read in input order."""

    summary: Summary
    _results: Distinct
    _contigs: Piles[Contig]
    libraries: list[Library]
    interpro: InterPro
    failures: list[dict[str, Any]]
    """The `id`, `md5`, `library` and `error` of each protein that could not be searched."""

    def proteins(self) -> Iterator[Result]:
        """Each record or ORF, with or without hits."""
        for number, result in enumerate(self._results, 1):
            if not number % 1000:
                advance(1000)
            yield result

    def contigs(self) -> Iterator[tuple[Contig, Iterator[Result]]]:
        """Each nucleotide record, and its ORFs."""
        groups = itertools.groupby(
            self.proteins(), lambda x: x.protein.orf and x.protein.orf.record
        )
        record, group = next(groups, (None, iter(())))
        for contig in self._contigs:
            if contig.record != record:
                yield contig, iter(())
                continue
            yield contig, group
            record, group = next(groups, (None, iter(())))

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(
            [*_PROTEIN, *lookup.HIT, *_INTERPRO, *list(_CONTIG) * self.summary.nucleotide]
        )

    @property
    def provenance(self) -> dict[str, Any]:
        libraries = [x.identity | {"key": x.key, "version": x.version} for x in self.libraries]
        return {"operation": "annotate.scan", "libraries": libraries, **asdict(self.summary)}

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        for protein, hits, _, repeat, _ in self.proteins():
            for hit in () if repeat else hits:
                name, description, entry, *_ = self.interpro.of(hit)
                row: tuple[Any, ...] = (protein.id, protein.md5, len(protein.sequence), *hit[:3])
                row += name, description, *hit[5 : len(lookup.HIT)]
                if entry:
                    go = "|".join(term[0] for term in entry.go)
                    pathways = "|".join(f"{x[0]}:{x[1]}" for x in entry.pathways)
                    row += entry.accession, entry.description, go or None, pathways or None
                else:
                    row += (None,) * len(_INTERPRO)
                if orf := protein.orf:
                    row += orf.source_id, orf.id, orf.strand, orf.start, orf.end
                    row += orf.place(hit.start, hit.end)
                yield row

    def batches(self, columns: Sequence[str] | None = None) -> pa.RecordBatchReader:
        """One row for each id and location, streamed; by default with all columns."""
        rows, schema = self._rows(), self.schema
        pieces = iter(lambda: list(itertools.islice(rows, 1 << 14)), [])
        arrays = (list(map(pa.array, zip(*x, strict=True), schema.types)) for x in pieces)
        names = schema.names if columns is None else list(columns)
        if unknown := [x for x in names if x not in schema.names]:
            raise UsageError(f"there is no column {unknown[0]}; use {', '.join(schema.names)}")
        batches = (pa.record_batch(x, schema).select(names) for x in arrays)
        return pa.RecordBatchReader.from_batches(pa.schema(map(schema.field, names)), batches)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.batches().__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> pa.Table:
        """As `to_pandas`."""
        return self.batches().read_all()

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each id and location, all in memory."""
        return frames.to_pandas(self.to_arrow())

    def write(self, path: files.PathLike, force: bool = False, format: str | None = None) -> None:
        """As InterProScan's TSV, GFF3, JSON or XML; by default, as the name's ending says."""
        with formats.opened(path, force, format) as write:
            write(self)

    def plot(self, id: str, output: files.PathLike | None = None, force: bool = False) -> "Figure":
        """A protein's domains, with a track for each library. `id` may be its MD5."""
        from omicwb.annotate.plots import domains_figure
        from omicwb.lake.export.plot_files import save

        md5 = only_sequence((x.protein for x in self.proteins()), id)
        chosen = (x for x in self.proteins() if x.protein.md5 == md5 and id in (x.protein.id, md5))
        figure = domains_figure(next(chosen), self.interpro)
        if output is not None:
            save(figure, output, force)
        return figure

    def __repr__(self) -> str:
        names, counts = ", ".join(self.summary.cached), self.summary
        return f"<Matches: {counts.matched:,} of {counts.distinct:,} distinct proteins, in {names}>"

    @property
    def main_columns(self) -> list[str]:
        """Those that a screen has room for."""
        library, interpro = (
            ["library"] * (len(self.libraries) > 1),
            ["interpro"] * bool(self.interpro.files),
        )
        return ["id", *library, "accession", "name", "start", "end", "evalue", *interpro]

    def _repr_html_(self) -> str:
        import pandas as pd

        columns = self.main_columns
        places = [self.schema.names.index(column) for column in columns]
        rows = [[row[at] for at in places] for row in itertools.islice(self._rows(), 11)]
        frame = pd.DataFrame(rows[:10], columns=columns, dtype=object).dropna(axis=1, how="all")
        table = frame.map(str).mask(frame.isna(), "").to_html(index=False) if rows else ""
        more = "<p>These are the first 10 rows; <code>.to_pandas()</code> has all.</p>"
        return f"<pre>{html.escape(str(self.summary))}</pre>{table}{more * (len(rows) > 10)}"


class IncompleteError(OmicwbError):
    """Some proteins could not be searched. `matches` has the results of all the others."""

    matches: Matches

    @classmethod
    def of(cls, matches: Matches, stored: bool) -> "IncompleteError":
        lines = [f"\n  {x['id']} in {x['library']}: {x['error']}" for x in matches.failures]
        rest = f"\n  and {len(lines) - 20:,} more" * (len(lines) > 20)
        table = f" and in the table {lookup.DEAD_LETTERS}" * stored
        error = cls(
            f"the results lack the searches that failed, named here{table}; all others are kept:"
            + "".join(lines[:20])
            + rest
        )
        error.matches = matches
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args
