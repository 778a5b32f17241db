"""Take rows from any library as Arrow batches, in the types that a lake stores."""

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
READ_BUFFER_BYTES = 1 << 18  # without one, Arrow holds a row group, which may be all of the file
TRIAL_ROWS = 64  # that show at once that most columns of lists are not constant
SHARED_LIST_ROWS = 1000  # above which pandas rows with equal lists share one array


def array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Make an array as `pa.array` does, but without the third of a second to import pandas."""
    if "pandas" not in sys.modules:
        types = set(map(type, values))
        if kind == pa.string() and types <= {str, type(None)}:
            encoded = [text.encode() if text else b"" for text in values]
            offsets = np.fromiter(itertools.accumulate(map(len, encoded), initial=0), np.int32)
            is_valid = from_numpy(np.array([text is not None for text in values], bool))
            buffers = [
                is_valid.buffers()[1],
                pa.py_buffer(offsets),
                pa.py_buffer(b"".join(encoded)),
            ]
            return pa.Array.from_buffers(kind, len(values), buffers)
        if pa.types.is_signed_integer(kind) and types <= {int}:
            return from_numpy(np.array(values, np.int64)).cast(kind)
        if kind == pa.float64() and types <= {float}:
            return from_numpy(np.array(values, np.float64))
    return pa.array(values, kind)


def from_numpy(values: "NDArray[Any]", kind: pa.DataType | None = None) -> pa.Array:
    """Make an array of numbers or booleans, without pandas and where possible without a copy."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(kind or pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(values: pa.Array) -> "NDArray[Any]":
    """Convert an array, without pandas if it has only whole numbers or booleans."""
    if values.null_count or not (pa.types.is_integer(values.type) or values.type == pa.bool_()):
        return np.asarray(values.to_numpy(zero_copy_only=False))
    if values.type == pa.bool_():
        return to_numpy(values.cast(pa.uint8())).view(bool)
    end = values.offset + len(values) if len(values) else 0
    numbers = np.frombuffer(values.buffers()[1] or b"", str(values.type), end)
    numbers.flags.writeable = False  # they are Arrow's own
    return numbers[values.offset :]


def whole(values: Any) -> pa.Array:
    """Join the chunks of a column, if it has any, as one array."""
    if not isinstance(values, pa.ChunkedArray):
        return values
    if not values.num_chunks:  # for which `combine_chunks` would import pandas
        return pa.nulls(0, values.type)
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def sql_type(name: str) -> pa.DataType:
    """Give the Arrow type for an SQL name, as the loaders' schemas spell it."""
    if name.endswith("[]"):
        return pa.list_(sql_type(name[:-2]))
    aliases = {"VARCHAR": "string", "INTEGER": "int32", "BIGINT": "int64", "TINYINT": "int8"}
    return pa.type_for_alias(aliases.get(name, name.lower()))


def is_constant(column: Any) -> bool:
    """Tell whether every row has the same value. Comparing memory is the fastest way."""
    return bool(column[1:].equals(column[:-1]))


def has_one_list(column: Any) -> bool:
    """Tell whether every row has the same list of texts or of whole numbers."""
    if not pa.types.is_list(column.type):
        return False
    kind = column.type.value_type
    if not (pa.types.is_integer(kind) or pa.types.is_string(kind)):
        return False
    if not len(column) or column.null_count or not is_constant(column[:TRIAL_ROWS]):
        return False
    import pyarrow.compute as pc

    # Comparing lists is ten times as slow as comparing their lengths and items.
    if not is_constant(pc.list_value_length(column)):
        return False
    items, size = pc.list_flatten(column), len(column[0])
    return size == 0 or bool(items[size:].equals(items[:-size]))


def repeated(value: Any, kind: pa.DataType, count: int) -> pa.Array:
    """Make a column of one value."""
    if pa.types.is_list(kind) and value is not None:  # which `pa.repeat` builds slowly
        offsets = pa.py_buffer(np.arange(count + 1, dtype=np.int32) * len(value))
        indices = from_numpy(np.tile(np.arange(len(value)), count))
        items = array(value, kind.value_type).take(indices)
        return pa.Array.from_buffers(kind, count, [None, offsets], children=[items])
    if isinstance(value, bool):
        return from_numpy(np.full(count, value))
    return pa.repeat(array([value], kind)[0], count)


def empty(schema: pa.Schema) -> pa.Table:
    """Make a table with no rows, without importing pandas."""
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def encode_schema(schema: pa.Schema) -> str:
    """Write a schema as text, for a manifest."""
    return base64.b64encode(schema.serialize()).decode()


def decode_schema(text: str) -> pa.Schema:
    """Read what `encode_schema` wrote."""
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
    """Give each column the one type that a lake stores it as, whichever library made the rows."""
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
    """Tell whether an object is of a class from some library, without importing that."""
    modules = (kind.__module__.lstrip("_") for kind in type(data).__mro__)
    return any(module.partition(".")[0] == library for module in modules)


def from_pandas(frame: "pd.DataFrame") -> pa.Table:
    """Convert a DataFrame. An index with a name or with labels, often genes, becomes a column."""
    labelled = any(frame.index.names) or frame.index.dtype.kind not in "iu"
    try:
        frame = frame.reset_index() if labelled else frame
        rows = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        cause = "; ".join(map(str, error.args))
        raise InputError(f"the DataFrame cannot be a table: {cause}") from None
    return rows.replace_schema_metadata()


def _plain_frame(rows: pa.Table) -> "pd.DataFrame":
    """Convert a table as Arrow does, or name the column that pandas cannot hold."""
    try:
        return rows.to_pandas()
    except (pa.ArrowNotImplementedError, ValueError) as error:  # a UNION, or the year 20000
        if rows.num_columns == 1:
            name = rows.schema.names[0]
            raise InputError(f"pandas cannot hold {name} ({error}); cast it to VARCHAR") from None
        for number in range(rows.num_columns):
            _plain_frame(rows.select([number]))
        raise


def _nullable_name(kind: pa.DataType) -> str | None:
    """Name pandas' type for whole numbers or booleans that may be missing."""
    if pa.types.is_signed_integer(kind):
        return f"Int{kind.bit_width}"
    if pa.types.is_unsigned_integer(kind):
        return f"UInt{kind.bit_width}"
    return "boolean" if pa.types.is_boolean(kind) else None


def to_pandas(rows: pa.Table, nullable: bool = False) -> "pd.DataFrame":
    """Convert a table. Whole numbers stay whole beside missing values, or always if `nullable`."""
    import pandas as pd

    replacements = {}
    for number, (name, column) in enumerate(zip(rows.schema.names, rows.columns, strict=True)):
        if time_limits.infinities(column):
            raise InputError(
                f"{name} has an infinite time, which pandas cannot hold; select it as text, or as"
                f" CASE WHEN isfinite({name}) THEN {name} END"
            )
        if (nullable or column.null_count) and (dtype := _nullable_name(column.type)):
            replacements[number] = pd.api.types.pandas_dtype(dtype).__from_arrow__(column)
        elif len(column) > SHARED_LIST_ROWS and has_one_list(column):
            # pandas would get an array for each row, and a network has several such columns.
            first = column[:1].to_numpy()
            first[0].flags.writeable = False
            replacements[number] = first.repeat(len(column))
            rows = rows.set_column(number, name, pa.nulls(len(rows)))
    frame = _plain_frame(rows)
    for number, values in replacements.items():
        frame.isetitem(number, values)
    return frame


def in_memory(data: Any) -> Any:
    """Convert what is already in memory to an Arrow table, and give anything else as it is."""
    if is_from(data, "pandas"):
        return from_pandas(data.to_frame() if data.ndim == 1 else data)
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    try:
        return pa.table(data) if isinstance(data, dict) else data
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"the dict cannot be a table: {error}") from None


def _parquet_batches(urls: Sequence[str]) -> Iterator[Any]:
    """Read the schema of some Parquet files, and then their batches."""
    import pyarrow.parquet as pq

    for at, url in enumerate(urls):
        with files.explained(f"read {url}"), files.open_read(url) as file:
            try:
                parquet = pq.ParquetFile(
                    file,
                    buffer_size=READ_BUFFER_BYTES,
                    pre_buffer=False,
                    page_checksum_verification=True,
                )
                if at == 0:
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
    """Give the schema and batches of a table, a DataFrame, a result or a list of Parquet files."""
    data = in_memory(data)
    if isinstance(data, pa.Table):
        yield data.schema, iter(data.to_batches(BATCH_ROWS))
    elif isinstance(data, list) and data and all(isinstance(url, str) for url in data):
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
        if not isinstance(data, pa.RecordBatchReader):
            data = pa.RecordBatchReader.from_stream(data)
        yield data.schema, iter(data)
    else:
        raise UsageError(
            f"a {type(data).__name__} is not a table; give a DataFrame, an Arrow table or a result"
        )


def to_table(data: Any) -> pa.Table:
    """Read all that `reading` gives into memory."""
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
        """Begin the batches again."""
        return pa.RecordBatchReader.from_batches(self.schema, self._batches())

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.reader().__arrow_c_stream__()

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Raise the batches' own error in place of what DuckDB made of it."""
        try:
            yield
        except Exception:
            if self.failure:
                raise self.failure from None
            raise
