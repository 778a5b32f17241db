"""Print a table: aligned on a terminal, and as TSV in a pipe."""

import csv
import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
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
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def show(
    data: Any, output: str | None = None, force: bool = False, format: str | None = None
) -> None:
    """Write rows to the file `output`, or else print them."""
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
            types = {field.name: str(field.type) for field in schema}
            if types.get("kmer", "").startswith(("uint64", "fixed_size")):
                remark("kmer is packed; in SQL, kmer_text(kmer, k) spells it out.", True)
        else:
            sys.stdout.flush()
            row_files.write_text(sys.stdout.buffer, schema, batches, format or "tsv")


def few(names: Sequence[str], rows: Sequence[Sequence[str | int | None]]) -> None:
    """Print a few rows of texts and whole numbers, without Arrow, which is slow to load."""
    texts = [["" if cell is None else str(cell) for cell in row] for row in rows]
    if sys.stdout.isatty():
        numeric = [any(isinstance(row[at], int) for row in rows) for at in range(len(names))]
        _print(names, texts, numeric)
    else:
        csv.writer(sys.stdout, delimiter="\t", lineterminator="\n").writerows([names, *texts])


def _align(schema: Any, batches: Iterable[Any]) -> None:
    """Print Arrow batches in aligned columns."""
    import pyarrow as pa

    from omicwb.lake.export.row_files import as_text

    def rows() -> Iterator[tuple[str, ...]]:
        for batch in batches:
            columns = [as_text(column).to_pylist() for column in batch.columns]
            yield from zip(*columns, strict=True)

    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    numeric = [any(test(kind) for test in tests) for kind in schema.types]
    _print(schema.names, rows(), numeric)


def _escaped(row: Iterable[str]) -> list[str]:
    """Spell out control characters, which a terminal would obey."""
    return [_CONTROL.sub(lambda found: repr(found[0])[1:-1], cell) for cell in row]


def _print(names: Sequence[str], texts: Iterable[Sequence[str]], numeric: Sequence[bool]) -> None:
    """Print rows in columns that are as wide as the first rows need."""
    rows = map(_escaped, texts)
    first = [_escaped(names), *itertools.islice(rows, MEASURED_ROWS)]
    widths = [min(max(map(len, column)), WIDEST) for column in zip(*first, strict=True)]
    for row in itertools.chain(first, rows):
        cells = [
            cell.rjust(width) if is_number else cell.ljust(width)
            for cell, width, is_number in zip(row, widths, numeric, strict=True)
        ]
        print("  ".join(cells).rstrip())


def used(tables: Iterable[Any]) -> None:
    """Say which versions an answer comes from."""
    if names := ", ".join(str(table.key) for table in tables):
        click.echo(f"Used {names}.", err=True)


def remark(text: str, shown: bool) -> None:
    """Print a closing line, if someone is at a terminal to read it."""
    if shown and sys.stderr.isatty():
        click.echo(text, err=True)
