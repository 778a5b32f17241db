"""A table on standard output: aligned on a terminal, and TSV in a pipe."""

import itertools
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

output = click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Write here: .tsv, .csv, .jsonl, .parquet, .orc or .xlsx; text also as .gz.",
)
format = click.option(
    "--format",
    type=click.Choice(["tsv", "csv", "jsonl", "parquet", "orc", "xlsx"]),
    help="The format of the rows.  [default: by -o]",
)
MEASURED_ROWS = 1000
WIDEST = 60  # a longer cell pushes its own row aside, and not every row


def show(
    data: Any, output: str | None = None, force: bool = False, format: str | None = None
) -> None:
    from omicwb.lake.arrow import frames
    from omicwb.lake.export import row_files

    if output not in (None, "-"):
        row_files.export(data, str(output), force, format)
        return
    if format not in (None, *row_files.FORMATS[:3]):
        raise click.UsageError(f"{format} is not text; name a file for it with -o")
    with frames.reading(data) as (schema, batches):
        if sys.stdout.isatty() and not format:
            _align(schema, batches)
            if re.match("uint64|fixed_size", str({x.name: x.type for x in schema}.get("kmer"))):
                remark("kmer is packed; in SQL, kmer_text(kmer, k) spells it out.", True)
        else:
            sys.stdout.flush()
            row_files.write_text(sys.stdout.buffer, schema, batches, format or "tsv")


def few(names: Sequence[str], rows: Sequence[Sequence[str | int | None]]) -> None:
    """As `show`, for texts and whole numbers in hand. It needs no Arrow, which is slow to load."""
    texts = [["" if x is None else str(x) for x in row] for row in rows]
    if sys.stdout.isatty():
        _print(
            names, texts, [any(isinstance(x[at], int) for x in rows) for at in range(len(names))]
        )
    else:
        import csv

        csv.writer(sys.stdout, delimiter="\t", lineterminator="\n").writerows([names, *texts])


def _align(schema: Any, batches: Iterable[Any]) -> None:
    import pyarrow as pa

    from omicwb.lake.export.row_files import as_text

    columns = ([as_text(column).to_pylist() for column in batch.columns] for batch in batches)
    numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    rows = (row for some in columns for row in zip(*some, strict=True))
    _print(schema.names, rows, [any(test(x) for test in numeric) for x in schema.types])


def _print(names: Sequence[str], texts: Iterable[Sequence[str]], numeric: Sequence[bool]) -> None:
    def cells(row: Iterable[str]) -> list[str]:
        return [re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda x: repr(x[0])[1:-1], cell) for cell in row]

    rows = map(cells, texts)
    first = [cells(names), *itertools.islice(rows, MEASURED_ROWS)]
    widths = [min(max(map(len, column)), WIDEST) for column in zip(*first, strict=True)]
    pads = [str.rjust if x else str.ljust for x in numeric]
    for row in itertools.chain(first, rows):
        print("  ".join(pad(x, n) for pad, x, n in zip(pads, row, widths, strict=True)).rstrip())


def used(tables: Iterable[Any]) -> None:
    """Say which versions an answer comes from."""
    if names := ", ".join(str(table.key) for table in tables):
        click.echo(f"Used {names}.", err=True)


def remark(text: str, shown: bool) -> None:
    """A closing line for someone at a terminal."""
    if shown and sys.stderr.isatty():
        click.echo(text, err=True)
