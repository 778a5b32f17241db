"""Give a user the results of a scan: as a table, as files and as pictures."""

import html
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from omicwb.annotate import formats
from omicwb.annotate.annotations import Annotations
from omicwb.annotate.formats.common import modes_of
from omicwb.annotate.inputs.proteins import Protein
from omicwb.annotate.interpro import Entry
from omicwb.annotate.search import lookup
from omicwb.errors import OmicwbError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.export import plot_files
from omicwb.lake.fs import files

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_PROTEIN = [*lookup.fields(pa.string(), "id md5"), *lookup.fields(pa.int32(), "length")]
_INTERPRO = lookup.fields(pa.string(), "interpro interpro_description go_terms pathways")
_CONTIG = [
    *lookup.fields(pa.string(), "source_id orf strand"),
    *lookup.fields(pa.int64(), "orf_start orf_end contig_start contig_end"),
]
_GENE = [
    *lookup.fields(pa.string(), "genome gene gene_name transcript partial"),
    *lookup.fields(pa.int32(), "genetic_code"),
]
_FIRST_NUMBER = lookup.MATCH.names.index("start")
_FIRST_DETAIL = len(lookup.MATCH)
_BATCH_ROWS = 1 << 14
_SHOWN_ROWS = 10
_SHOWN_FAILURES = 20


def only_sequence(proteins: Iterable[Protein], id: str) -> str:
    """Find the MD5 of the one sequence that an id, or an MD5, names."""
    md5s = {protein.md5 for protein in proteins if id in (protein.id, protein.md5)}
    if not md5s:
        raise UsageError(f"no protein has the id or MD5 {id!r}")
    if len(md5s) > 1:
        raise UsageError(f"{id} names several sequences; give one's MD5, such as {min(md5s)}")
    return md5s.pop()


def _interpro_cells(entry: Entry | None) -> tuple[str | None, ...]:
    if entry is None:
        return (None,) * len(_INTERPRO)
    go_terms = "|".join(term.id for term in entry.go)
    pathways = "|".join(pathway.reference for pathway in entry.pathways)
    return entry.accession, entry.description, go_terms or None, pathways or None


class Matches(Annotations):
    """The results of a scan. They wait in temporary files, and are read in input order.

    A row's protein is its `id`, `md5` and `length`. The signature is its `library`, `accession`,
    `name` and `description`, and `model` is the model that found it. The match lies from `start` to
    `end`, in `fragments` such as `35-147,256-345`.

    `evalue` and `score` are of the domain, and `sequence_evalue` and `sequence_score` of the whole
    protein. `hmm_start`, `hmm_end`, `hmm_length`, `envelope_start` and `envelope_end` are as in
    HMMER. `interpro`, `interpro_description`, `go_terms` and `pathways` come from the signature's
    InterPro entry.

    Nucleotides add the contig as `source_id`, and `orf`, `strand`, `orf_start`, `orf_end`,
    `contig_start` and `contig_end`.

    PROSITE, HAMAP, SFLD and PIRSR add three columns, which JSON and XML have too. `alignment` has
    the residues, with insertions and a pattern's `x` in lower case, and deletions as `-`. `level`
    is `STRONG` for a confirmed pattern, or `NONE` for an unconfirmed one. `sites` is a JSON list,
    with each site's `description` and its `residues` as start, end and letters.
    """

    @property
    def _has_details(self) -> bool:
        return any(analysis.HAS_DETAILS for analysis in self.libraries)

    @property
    def schema(self) -> pa.Schema:
        """The columns of the table of matches."""
        contig = _CONTIG if self.summary.nucleotide else []
        genes = _GENE if self.summary.genomes else []
        details = lookup.DETAILS if self._has_details else []
        mode = lookup.fields(pa.string(), "mode") if modes_of(self) else []
        return pa.schema([*_PROTEIN, *lookup.MATCH, *_INTERPRO, *contig, *genes, *details, *mode])

    @property
    def provenance(self) -> dict[str, Any]:
        """What a lake records about the matches when they are saved."""
        libraries = [
            {**analysis.identity, "key": analysis.key, "version": analysis.version}
            for analysis in self.libraries
        ]
        return {"operation": "annotate.scan", "libraries": libraries, **asdict(self.summary)}

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        has_details = self._has_details
        modes = modes_of(self)
        for result in self.proteins():
            if result.repeat:
                continue
            protein, orf = result.protein, result.protein.orf
            for match in result.hits:
                signature = self.interpro.of(match)
                row: tuple[Any, ...] = (protein.id, protein.md5, len(protein.sequence))
                row += match.library, match.accession, match.model
                row += signature.name, signature.description, *match[_FIRST_NUMBER:_FIRST_DETAIL]
                row += _interpro_cells(signature.entry)
                if orf:
                    row += orf.source_id, orf.id, orf.strand, orf.start, orf.end
                    row += orf.place(match.start, match.end)
                if orf and (gene := orf.gene):
                    row += orf.genome, gene.id, gene.name, gene.transcript, gene.partial, gene.code
                if has_details:
                    row += match[_FIRST_DETAIL:]
                if modes:
                    row += (modes[match.library],)
                yield row

    def _batches(self) -> Iterator[pa.RecordBatch]:
        rows, schema = self._rows(), self.schema
        while group := list(itertools.islice(rows, _BATCH_ROWS)):
            columns = zip(*group, strict=True)
            yield pa.record_batch(list(map(pa.array, columns, schema.types)), schema)

    def batches(self, columns: Sequence[str] | None = None) -> pa.RecordBatchReader:
        """Stream one row for each id and location; by default with all columns."""
        schema = self.schema
        names = schema.names if columns is None else list(columns)
        if unknown := [name for name in names if name not in schema.names]:
            raise UsageError(f"there is no column {unknown[0]}; use {', '.join(schema.names)}")
        batches = (batch.select(names) for batch in self._batches())
        return pa.RecordBatchReader.from_batches(pa.schema(map(schema.field, names)), batches)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.batches().__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> pa.Table:
        """Read one row for each id and location into an Arrow table."""
        return self.batches().read_all()

    def to_pandas(self) -> "pd.DataFrame":
        """Read one row for each id and location into a DataFrame."""
        return frames.to_pandas(self.to_arrow())

    def write(self, path: files.PathLike, force: bool = False, format: str | None = None) -> None:
        """Write InterProScan's TSV, GFF3, JSON or XML; by default, as the name's ending says.

        The TSV has no header. Its columns are id, MD5, length, library, accession, description,
        start, end, E-value, `T`, date, InterPro accession and description, GO terms and pathways.
        Nucleotides add the contig, the ORF, the start and end on the contig, and the strand.
        """
        with formats.opened(path, force, format) as write:
            write(self)

    def plot(self, id: str, output: files.PathLike | None = None, force: bool = False) -> "Figure":
        """Draw a protein's domains, with a track for each library. `id` may be its MD5."""
        from omicwb.annotate.plots import domains_figure  # which loads Matplotlib

        only_sequence((result.protein for result in self.proteins()), id)
        chosen = next(one for one in self.proteins() if id in (one.protein.id, one.protein.md5))
        figure = domains_figure(chosen, self.interpro)
        if output is not None:
            plot_files.save(figure, output, force)
        return figure

    def __repr__(self) -> str:
        names, counts = ", ".join(self.summary.cached), self.summary
        return f"<Matches: {counts.matched:,} of {counts.distinct:,} distinct proteins, in {names}>"

    @property
    def main_columns(self) -> list[str]:
        """The columns that a screen has room for."""
        library = ["library"] if len(self.libraries) > 1 else []
        interpro = ["interpro"] if self.interpro.files else []
        layouts = {analysis.LAYOUT for analysis in self.libraries}
        scores = ["evalue", "score"] if "profilescan" in layouts else ["evalue"]
        if self._has_details and "patternscan" in layouts:
            scores.append("level")
        genome = ["genome"] if len(self.summary.genomes) > 1 else []
        return [*genome, "id", *library, "accession", "name", "start", "end", *scores, *interpro]

    def _repr_html_(self) -> str:
        import pandas as pd

        text = f"<pre>{html.escape(str(self.summary))}</pre>"
        rows = list(itertools.islice(self._rows(), _SHOWN_ROWS + 1))
        if rows:
            frame = pd.DataFrame(rows[:_SHOWN_ROWS], columns=self.schema.names, dtype=object)
            frame = frame[self.main_columns].dropna(axis=1, how="all")
            text += frame.map(str).mask(frame.isna(), "").to_html(index=False)
        if len(rows) > _SHOWN_ROWS:
            text += (
                f"<p>These are the first {_SHOWN_ROWS} rows; <code>.to_pandas()</code> has all.</p>"
            )
        return text


class IncompleteError(OmicwbError):
    """Some proteins could not be searched. `matches` has the results of all the others."""

    matches: Matches

    @classmethod
    def of(cls, matches: Matches, stored: bool) -> "IncompleteError":
        """Name the failures of a scan, and their table if they are `stored` in a lake."""
        table = f" and in the table {lookup.DEAD_LETTERS}" if stored else ""
        lines = [
            f"the results lack the searches that failed, named here{table}; all others are kept:"
        ]
        for failure in matches.failures[:_SHOWN_FAILURES]:
            lines.append(f"  {failure['id']} in {failure['library']}: {failure['error']}")
        if len(matches.failures) > _SHOWN_FAILURES:
            lines.append(f"  and {len(matches.failures) - _SHOWN_FAILURES:,} more")
        error = cls("\n".join(lines))
        error.matches = matches
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        """Take the matches to another process only if it can read their files."""
        is_shared = hasattr(self, "matches") and self.matches._contigs.is_shared
        return type(self), self.args, {"matches": self.matches} if is_shared else None
