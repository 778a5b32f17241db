"""Rows from any library as Arrow batches, in the types that a lake stores."""

import base64
import contextlib
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from omicwb.errors import InputError, UsageError
from omicwb.lake.arrow import duckdb_errors, time_limits
from omicwb.lake.fs import files

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

BATCH_ROWS = 1 << 16
BATCH_BYTES = 4 << 20  # of a user's Parquet file, whose rows may be whole genomes


def array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """As `pa.array`, which would import pandas: a third of a second for a small command."""
    if "pandas" not in sys.modules:
        if kind == pa.string() and all(type(x) is str for x in values):
            encoded = [x.encode() for x in values]
            offsets = np.fromiter(itertools.accumulate(map(len, encoded), initial=0), np.int32)
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
            return pa.Array.from_buffers(kind, len(values), buffers)
        if pa.types.is_signed_integer(kind) and all(type(x) is int for x in values):
            return from_numpy(np.array(values, np.int64)).cast(kind)
        if kind == pa.float64() and all(type(x) is float for x in values):
            return from_numpy(np.array(values, np.float64))
    return pa.array(values, kind)


def from_numpy(values: "NDArray[Any]", kind: pa.DataType | None = None) -> pa.Array:
    """Numbers or booleans, with no copy where possible, and as `array` without pandas."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(kind or pa.from_numpy_dtype(values.dtype), len(values), buffers)


def whole(values: Any) -> pa.Array:
    if not isinstance(values, pa.ChunkedArray):
        return values
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def sql_type(name: str) -> pa.DataType:
    """A type as the loaders' schemas spell it."""
    if name.endswith("[]"):
        return pa.list_(sql_type(name[:-2]))
    aliases = {"VARCHAR": "string", "INTEGER": "int32", "BIGINT": "int64", "TINYINT": "int8"}
    return pa.type_for_alias(aliases.get(name, name.lower()))


def is_constant(column: Any) -> bool:
    """Comparing memory is ten times as fast as comparing values."""
    return bool(column[1:].equals(column[:-1]))


def has_one_list(column: Any) -> bool:
    """Whether every row has the same list of texts or of whole numbers."""
    kind = pa.types.is_list(column.type) and column.type.value_type
    if not kind or not (pa.types.is_integer(kind) or pa.types.is_string(kind)):
        return False
    if not len(column) or column.null_count or not is_constant(column[:64]):
        return False
    import pyarrow.compute as pc

    # Comparing lists is ten times as slow as comparing their lengths and items.
    items, size = pc.list_flatten(column), len(column[0])
    return is_constant(pc.list_value_length(column)) and (
        not size or bool(items[size:].equals(items[:-size]))
    )


def repeated(value: Any, kind: pa.DataType, count: int) -> pa.Array:
    if pa.types.is_list(kind) and value is not None:  # which `pa.repeat` builds slowly
        offsets = pa.py_buffer(np.arange(count + 1, dtype=np.int32) * len(value))
        items = array(value, kind.value_type).take(
            from_numpy(np.tile(np.arange(len(value)), count))
        )
        return pa.Array.from_buffers(kind, count, [None, offsets], children=[items])
    if isinstance(value, bool):
        return from_numpy(np.full(count, value))
    return pa.repeat(array([value], kind)[0], count)


def empty(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def encode_schema(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def decode_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def _stored(kind: pa.DataType, orc: bool) -> pa.DataType:
    types = pa.types
    if types.is_dictionary(kind):
        return _stored(kind.value_type, orc)
    if kind in (pa.large_string(), pa.string_view(), pa.null()):
        return pa.string()
    if kind in (pa.large_binary(), pa.binary_view()):
        return pa.binary()
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(_stored(kind.value_type, orc))
    if types.is_struct(kind):
        return pa.struct([(field.name, _stored(field.type, orc)) for field in kind])
    if orc and types.is_unsigned_integer(kind):
        return {8: pa.int16(), 16: pa.int32()}.get(kind.bit_width, pa.int64())
    return kind


def stored_schema(schema: pa.Schema, format: str = "parquet") -> pa.Schema:
    """One spelling for each type, whichever library made the rows."""
    seen: set[str] = set()
    for name in schema.names:
        if name.lower() in seen or not name:
            cause = f"two columns are named {name!r}" if name else "a column has no name"
            raise InputError(f"{cause}; give each a name of its own, as with AS")
        seen.add(name.lower())
    if not seen:
        raise InputError("the table has no columns")
    return pa.schema([(field.name, _stored(field.type, format == "orc")) for field in schema])


def conform(rows: Any, schema: pa.Schema) -> Any:
    """Cast a table or a batch, unless that would lose something."""
    if rows.schema.equals(schema):
        return rows
    try:
        return rows.select(schema.names).cast(schema)
    except (pa.ArrowException, KeyError) as error:
        raise InputError(f"the rows do not fit the table's columns: {error}") from None


def is_from(data: Any, library: str) -> bool:
    return any(kind.__module__.lstrip("_").split(".")[0] == library for kind in type(data).__mro__)


def from_pandas(frame: "pd.DataFrame") -> pa.Table:
    """An index is kept if it has a name or labels, as gene names often are one."""
    labelled = any(frame.index.names) or frame.index.dtype.kind not in "iu"
    try:
        frame = frame.reset_index() if labelled else frame
        rows = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        cause = "; ".join(map(str, error.args))
        raise InputError(f"the DataFrame cannot be a table: {cause}") from None
    return rows.replace_schema_metadata()


def to_pandas(rows: pa.Table, nullable: bool = False) -> "pd.DataFrame":
    """Whole numbers stay whole beside missing values; pandas would round them to floats."""
    import pandas as pd

    from omicwb.lake.export.row_files import infinities

    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if infinities(column):
            raise InputError(
                f"{name} has an infinite time, which pandas cannot hold; select it as text, or as"
                f" CASE WHEN isfinite({name}) THEN {name} END"
            )
    # pandas would get an array for each row, and a network has several such columns.
    shared = [at for at, x in enumerate(rows.columns) if len(x) > 1000 and has_one_list(x)]
    firsts = {at: rows[at][:1].to_numpy() for at in shared}
    for at in shared:
        rows = rows.set_column(at, rows.schema.names[at], pa.nulls(len(rows)))
    try:
        frame = rows.to_pandas()
    except (pa.ArrowNotImplementedError, ValueError) as error:  # a UNION, or the year 20000
        if len(names := rows.schema.names) > 1:
            for at in range(len(names)):
                to_pandas(rows.select([at]))
            raise
        raise InputError(f"pandas cannot hold {names[0]} ({error}); cast it to VARCHAR") from None
    for at, first in firsts.items():
        first[0].flags.writeable = False
        frame.isetitem(at, first.repeat(len(rows)))
    for at, column in enumerate(rows.columns):
        whole, truth = pa.types.is_integer(column.type), pa.types.is_boolean(column.type)
        if (whole or truth) and (nullable or column.null_count):
            name = str(column.type).replace("int", "Int").replace("u", "U") if whole else "boolean"
            frame.isetitem(at, pd.api.types.pandas_dtype(name).__from_arrow__(column))
    return frame


def in_memory(data: Any) -> Any:
    """An Arrow table for what is already in memory, and anything else as it is."""
    if is_from(data, "pandas"):
        return from_pandas(data.to_frame() if data.ndim == 1 else data)
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    try:
        return pa.table(data) if isinstance(data, dict) else data
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"the dict cannot be a table: {error}") from None


def _parquet_batches(urls: Sequence[str]) -> Iterator[Any]:
    """The schema, and then the batches."""
    import pyarrow.parquet as pq

    for at, url in enumerate(urls):
        with files.explained(f"read {url}"), files.open_read(url) as file:
            try:
                # Without a buffer, Arrow holds a whole row group, which may be all of the file.
                parquet = pq.ParquetFile(
                    file, buffer_size=1 << 18, pre_buffer=False, page_checksum_verification=True
                )
                if not at:
                    yield parquet.schema_arrow
                for number in range(parquet.num_row_groups):
                    group = parquet.metadata.row_group(number)
                    rows = group.num_rows * BATCH_BYTES // max(group.total_byte_size, 1)
                    rows = min(max(rows, 1), BATCH_ROWS)
                    yield from parquet.iter_batches(rows, [number], use_threads=False)
            except pa.ArrowException as error:
                raise InputError(f"{files.redact(url)} is not whole Parquet: {error}") from None


@contextlib.contextmanager
def reading(data: Any) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """The schema and batches of a table, a DataFrame, a result or a list of Parquet files."""
    data = in_memory(data)
    if isinstance(data, pa.Table):
        yield data.schema, iter(data.to_batches(BATCH_ROWS))
    elif isinstance(data, list) and data and all(isinstance(x, str) for x in data):
        batches = _parquet_batches(data)
        yield next(batches), batches
    elif hasattr(data, "reading"):
        with data.reading() as opened:
            yield opened
    elif is_from(data, "duckdb"):
        with (
            duckdb_errors.explained(),
            time_limits.guarded(data).to_arrow_reader(BATCH_ROWS) as reader,
        ):
            yield reader.schema, iter(reader)
    elif is_from(data, "dask"):
        pieces = (from_pandas(piece.compute()) for piece in data.partitions)
        first = next(pieces)
        schema = stored_schema(first.schema)
        tables = (conform(piece, schema) for piece in itertools.chain([first], pieces))
        yield schema, (batch for table in tables for batch in table.to_batches(BATCH_ROWS))
    elif hasattr(data, "__arrow_c_stream__"):
        reader = data if isinstance(data, pa.RecordBatchReader) else None
        reader = reader or pa.RecordBatchReader.from_stream(data)
        yield reader.schema, iter(reader)
    else:
        raise UsageError(
            f"a {type(data).__name__} is not a table; give a DataFrame, an Arrow table or a result"
        )


def to_table(data: Any) -> pa.Table:
    """All that `reading` gives, in memory."""
    with reading(data) as (schema, batches):
        return pa.Table.from_batches(batches, schema)


class Stream:
    """Batches that DuckDB can scan, as often as `open` can begin them again.

    DuckDB would turn an error in them into text, so it is kept as `failure`.
    """

    def __init__(self, schema: pa.Schema, open: Any) -> None:
        self.schema, self._open = schema, open
        self.failure: BaseException | None = None

    def _batches(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from self._open()
        except GeneratorExit:
            raise
        except BaseException as error:
            self.failure = error
            raise

    def __arrow_c_schema__(self) -> Any:
        return self.schema.__arrow_c_schema__()

    def reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self._batches())

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.reader().__arrow_c_stream__()

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            if self.failure:
                raise self.failure from None
            raise
