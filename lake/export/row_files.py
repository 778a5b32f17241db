"""Write rows to a user's file, in the format of its extension."""

import contextlib
import decimal
import functools
import io
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.resources import Resources
from omicwb.errors import InputError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.arrow.time_limits import infinities
from omicwb.lake.export.outputs import (
    check_output,
    codec_of,
    compressing,
    format_of,
    open_output,
    starts_as,
)
from omicwb.lake.fs import files
from omicwb.lake.readers import formulas
from omicwb.lake.scratch import temporary
from omicwb.lake.store.parts import Sink
from omicwb.lake.tables.keys import holding

TEXT_FORMATS = ("tsv", "csv", "jsonl")
FORMATS = (*TEXT_FORMATS, "parquet", "orc", "xlsx")
SHEET_ROWS, SHEET_COLUMNS, CELL_LETTERS = 1_048_575, 16_384, 32_767
SHEET_DIGITS = 15  # Excel rounds a number that has more
BLOCK_CELLS = 1 << 17  # whose text stays in the cache
LEAST_BLOCK_ROWS = 1024
MOST_THREADS = 4  # that turn blocks into text
_ALIASES = {"txt": "tsv", "tab": "tsv", "": "tsv", "ndjson": "jsonl", "pq": "parquet"}
_PLAIN = {pa.string(), pa.bool_(), pa.float64(), pa.float32(), pa.int64(), pa.int32(), pa.int8()}
_MAGIC = {"parquet": b"PAR1", "orc": b"ORC", "xlsx": b"PK", "jsonl": b"{"}

Batches = Iterable[pa.RecordBatch]


@functools.cache
def _word(text: str) -> pa.Scalar:
    return frames.array([text], pa.string())[0]


def _plain(value: Any) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def _json(value: Any) -> str:
    return json.dumps(_finite(value), default=_plain, ensure_ascii=False, separators=(",", ":"))


def _finite(value: Any) -> Any:
    """Replace NaN and the infinities, which JSON lacks, with null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_text(column: pa.Array) -> pa.Array:
    """Spell a column. Missing values are empty, lists are joined by `|`, and the rest is JSON."""
    if len(column) > frames.TRIAL_ROWS and frames.has_one_list(column):
        return pa.repeat(as_text(column[:1])[0], len(column))
    kind = frames.stored_schema(pa.schema([("x", column.type)])).field(0).type
    column = column if column.type == kind else column.cast(kind)
    if pa.types.is_list(kind) and not pa.types.is_nested(kind.value_type):
        start, stop = column.offsets[0], column.offsets[-1]  # it may be a slice
        items = as_text(column.values[start.as_py() : stop.as_py()])
        lists = pa.ListArray.from_arrays(pc.subtract(column.offsets, start), items)
        joined = pc.binary_join(lists, _word("|"))
        return pc.if_else(column.is_valid(), joined, _word(""))
    if named := infinities(column):  # Arrow would make up a year
        ticks, text = column.cast(f"int{kind.bit_width}"), column.cast(pa.string())
        for value, name in named.items():
            text = pc.if_else(pc.equal(ticks, value), name, text)
        return pc.coalesce(text, _word(""))
    if "binary" not in str(kind) and not pa.types.is_duration(kind):
        with contextlib.suppress(pa.ArrowNotImplementedError):
            return pc.coalesce(column.cast(pa.string()), _word(""))
    spell = _json if pa.types.is_nested(kind) else _plain
    texts = ["" if value is None else spell(value) for value in column.to_pylist()]
    return frames.array(texts, pa.string())


def _quoted(text: pa.Array, separator: str) -> pa.Array:
    if not len(holding(text, f'{separator}"\r\n'.encode())):
        return text
    quote, doubled = _word('"'), pc.replace_substring(text, '"', '""')
    needed = pc.match_substring_regex(text, f'[{separator}"\r\n]')
    return pc.if_else(needed, pc.binary_join_element_wise(quote, doubled, quote, _word("")), text)


def _block(batch: pa.RecordBatch, separator: str) -> Any:
    """Spell rows as lines. Arrow's writer is tried first, but it quotes every text or none."""
    from pyarrow import csv

    cells = [column if column.type in _PLAIN else as_text(column) for column in batch.columns]
    if separator == ",":
        cells = [
            formulas.escape(column) if column.type == pa.string() else column for column in cells
        ]
    options = csv.WriteOptions(
        include_header=False, batch_size=len(batch), delimiter=separator, quoting_style="none"
    )
    with contextlib.suppress(pa.ArrowInvalid):
        file = pa.BufferOutputStream()
        csv.write_csv(pa.RecordBatch.from_arrays(cells, batch.schema.names), file, options)
        return file.getvalue()
    cells = [_quoted(as_text(column), separator) for column in cells]
    rows = pc.binary_join_element_wise(*cells, _word(separator))
    rows = pc.binary_join_element_wise(rows, _word(""), _word("\n"))
    return rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py()]


def lines(schema: pa.Schema, batches: Batches, separator: str = "\t") -> Iterator[Any]:
    """Spell a header and rows as blocks of bytes. Only a cell that needs quotes gets them."""
    step = max(BLOCK_CELLS // max(len(schema), 1), LEAST_BLOCK_ROWS)
    rest = (batch[at : at + step] for batch in batches for at in range(0, len(batch), step))
    first = next(rest, None)  # so that a query which fails at once prints no header
    header = frames.array(schema.names, pa.string())
    if separator == ",":
        header = formulas.escape(header)
    names = _quoted(header, separator).to_pylist()
    yield f"{separator.join(names)}\n".encode()
    if first is not None:
        threads = min(Resources.given().threads, MOST_THREADS)
        block = functools.partial(_block, separator=separator)
        yield from map_ahead(block, itertools.chain([first], rest), threads, threads)


def _records(batch: pa.RecordBatch) -> Any:
    """Give rows as dicts. Python has no infinite time, so a column with one is given as text."""
    for at, column in enumerate(batch.columns):
        if infinities(column):
            text = pc.if_else(column.is_valid(), as_text(column), None)
            batch = batch.set_column(at, batch.schema.names[at], text)
    return batch.to_pylist()


def write_text(file: Any, schema: pa.Schema, batches: Batches, format: str) -> None:
    """Write rows to an open binary file as TSV, CSV or JSON Lines."""
    if format == "jsonl":
        frames.stored_schema(schema)  # refuses repeated names, of which JSON would keep one
        blocks: Iterable[Any] = (
            "".join(_json(row) + "\n" for row in _records(batch)).encode() for batch in batches
        )
    else:
        blocks = lines(schema, batches, "," if format == "csv" else "\t")
    for block in blocks:
        file.write(memoryview(block))


def _write_columns(file: BinaryIO, schema: pa.Schema, batches: Batches, format: str) -> None:
    import pyarrow.parquet as pq
    from pyarrow import orc

    schema = frames.stored_schema(schema, format).with_metadata(schema.metadata or {})
    sink = Sink(file, "", "")
    with (
        orc.ORCWriter(sink, compression="zstd")
        if format == "orc"
        else pq.ParquetWriter(sink, schema, compression="zstd")
    ) as writer:
        if format == "orc":
            writer.write(frames.empty(schema))
        for batch in batches:
            writer.write(pa.Table.from_batches([frames.conform(batch, schema)], schema))


class _ExactFloat(float):
    """XlsxWriter formats numbers with 16 digits, and some need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self).upper()


def _sheet_value(value: Any) -> Any:
    """Turn a number that a sheet would lose or round into text."""
    if isinstance(value, float):
        if math.isnan(value):
            return "NaN"
        if math.isinf(value):
            return "Inf" if value > 0 else "-Inf"
        return _ExactFloat(value)
    if isinstance(value, int) and abs(value) >= 10**SHEET_DIGITS:
        return str(value)
    if isinstance(value, decimal.Decimal):
        text = f"{value:f}"
        digits = text.replace(".", "").strip("-0")
        if len(digits) > SHEET_DIGITS or abs(value) >= 10**SHEET_DIGITS:
            return text
    return value


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    if not isinstance(value, str) or not value:
        failed = sheet.write(row, column, value)
    elif value.startswith("<r>") and value.endswith("</r>"):
        # XlsxWriter would copy this into the file as XML, but escapes the runs of a rich text.
        failed = sheet.write_rich_string(row, column, value[0], value[1:-1], value[-1])
    else:
        failed = sheet.write_string(row, column, value)
    if failed:
        raise InputError(
            f"row {row:,} does not fit a sheet, which holds {SHEET_ROWS:,} rows, {SHEET_COLUMNS:,}"
            f" columns and {CELL_LETTERS:,} letters in a cell; write .tsv or .parquet"
        )


def _sheet_rows(batches: Batches) -> Iterator[tuple[Any, ...]]:
    kept = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    for batch in batches:
        columns = [
            column if any(test(column.type) for test in kept) else as_text(column)
            for column in batch.columns
        ]
        yield from zip(*(column.to_pylist() for column in columns), strict=True)


def _write_sheet(file: BinaryIO, schema: pa.Schema, batches: Batches) -> None:
    import xlsxwriter

    packed = io.BytesIO()
    with (
        temporary.scratch_folder(None) as folder,
        xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": folder}) as book,
    ):
        sheet = book.add_worksheet()
        for number, row in enumerate(itertools.chain([schema.names], _sheet_rows(batches))):
            for column, value in enumerate(row):
                _write_cell(sheet, number, column, _sheet_value(value))
    file.write(packed.getbuffer())


def _is_table(format: str) -> Callable[[BinaryIO], bool]:
    """Make a test that a file is of the format that would replace it, and is no reads."""
    return starts_as(re.escape(_MAGIC[format]) if format in _MAGIC else rb"(?![>@])[^\0]*\Z")


def check(path: files.PathLike, force: bool, format: str | None = None) -> str:
    """Refuse now what `export` would, and give the format."""
    codec, ending = codec_of(path), format_of(path)
    format = format or _ALIASES.get(ending, ending)
    if format not in (TEXT_FORMATS if codec else FORMATS):
        raise UsageError(
            f"cannot tell a format from {files.redact(os.fspath(path))}; end it in"
            f" .{', .'.join(FORMATS)}, or for text also in .gz"
        )
    check_output(path, force, _is_table(format))
    return format


def export(data: Any, path: files.PathLike, force: bool = False, format: str | None = None) -> None:
    """Stream any rows to a file or URL. Text can be compressed: `.tsv.gz`, `.csv.zst`."""
    format = check(path, force, format)
    with (
        open_output(path, force, _is_table(format)) as file,
        frames.reading(data) as (schema, batches),
    ):
        if format == "xlsx":
            _write_sheet(file, schema, batches)
        elif format in ("parquet", "orc"):
            try:
                _write_columns(file, schema, batches, format)
            except pa.ArrowNotImplementedError as error:
                raise InputError(f"{format} cannot hold a column ({error}); cast it") from None
        else:
            with compressing(file, codec_of(path)) as text:
                write_text(text, schema, batches, format)
