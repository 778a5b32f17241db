"""Open DuckDB connections that load no extension, and quote what goes into their SQL."""

import contextlib
import datetime
import decimal
import functools
import numbers
import os
import re
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent import futures
from typing import Any, NamedTuple, TypeVar

from omicwb.clusters.resources import JOB_SHARE, Resources
from omicwb.errors import UsageError
from omicwb.lake.arrow import duckdb_types, frames, time_limits
from omicwb.lake.arrow.duckdb_errors import explained as explained
from omicwb.lake.fs import files
from omicwb.lake.scratch.temporary import held, new_name

T = TypeVar("T")

ONLY_QUERIES = "only a query can run here; store its result with `omicwb lake save`, or use -o FILE"
MOST_IDLE = 4  # connections, each with its threads
LIBRARY_BYTES = 190_000_000  # Python, Arrow and DuckDB themselves, and the batches between them
COUNTED_SHARE = 0.65  # of what DuckDB holds; its memory_limit does not see the rest
THREAD_BYTES = 70_000_000  # the least with which a thread can sort or join
UNRETURNED_SHARE = 1 / 16  # freed memory would otherwise stay, by hundreds of megabytes
STOP_SECONDS = 0.05  # between attempts to stop a call, which may not have begun

_AS_VIEW = "CREATE OR REPLACE TEMP VIEW _read_only AS\n"
# Locked settings keep a query from turning on a log or a profile, which are files. Some table
# functions run SQL on a new connection, which gets the global depth, and so can bind nothing.
_LOCK = """
SET SESSION max_expression_depth = 1000;
SET GLOBAL max_expression_depth = 0;
SET lock_configuration = true
"""


class _Idle(NamedTuple):
    """A connection that waits to be borrowed again, by a caller whose options equal `key`."""

    key: tuple[Any, ...]
    connection: Any
    spill: str


_idle: dict[int, deque[_Idle]] = defaultdict(lambda: deque(maxlen=MOST_IDLE))
"""By process. The oldest drops out, which closes it."""
_helpers: dict[int, list[futures.Executor]] = defaultdict(list)
"""Idle threads, by process: starting one would add a quarter to a small query."""


def identifier(name: str) -> str:
    """Quote the name of a column or a table."""
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
    """Write a Python, NumPy or Arrow value as SQL."""
    if hasattr(value, "to_pylist"):
        value = value.to_pylist()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "true", False: "false"}[value]
    if isinstance(value, str):
        if "\0" in value:
            return f"decode({literal(value.encode())})"
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, numbers.Integral | decimal.Decimal):
        return f"({value})" if value < 0 else str(value)
    if isinstance(value, float):
        return f"'{value!r}'::DOUBLE"
    if isinstance(value, bytes):
        return f"unhex('{value.hex()}')"
    if isinstance(value, datetime.datetime):
        return f"TIMESTAMP{'TZ' if value.tzinfo else ''} '{value.isoformat()}'"
    if isinstance(value, datetime.date):
        return f"DATE '{value}'"
    if isinstance(value, Mapping):
        fields = (f"{literal(name)}: {literal(item)}" for name, item in value.items())
        return "{" + ", ".join(fields) + "}"
    if isinstance(value, Iterable):
        return f"[{', '.join(map(literal, value))}]"
    raise UsageError(f"SQL cannot take a {type(value).__name__} as a value")


def _limits(resources: Resources) -> dict[str, Any]:
    """Choose the settings under which the whole process, not only DuckDB, keeps to its memory."""
    if resources.limit is None:
        booked = int(resources.memory * JOB_SHARE)
        return {"threads": resources.threads, "memory_limit": f"{booked}B"}
    counted = int((resources.limit - LIBRARY_BYTES) * COUNTED_SHARE)
    counted = max(counted, THREAD_BYTES)
    unreturned = int(counted * UNRETURNED_SHARE)
    return {
        "threads": min(resources.threads, counted // THREAD_BYTES),
        "memory_limit": f"{counted}B",
        "read_ahead_depth": 0,
        "allocator_flush_threshold": f"{unreturned}B",
        "allocator_bulk_deallocation_flush_threshold": f"{unreturned}B",
    }


def unlocked(resources: Resources, spill: str) -> Any:
    """Open a connection whose settings its holder may change, and which spills to `spill`."""
    import duckdb

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "enable_external_file_cache": False,
        # A stream is taken for one row, and an ASOF JOIN would then compare all pairs.
        "asof_loop_join_threshold": 0,
        "temp_directory": f"{spill}/duckdb",
    }
    connection = duckdb.connect(config=settings | _limits(resources))
    # A query must give the same days on a laptop as on a node, whatever their settings.
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
    # In a notebook with no ipywidgets, DuckDB has no bar, and refuses the setting.
    with contextlib.suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


def _open(resources: Resources, spill: str, setup: str) -> Any:
    connection = unlocked(resources, spill)
    connection.execute(f"{setup}; {_LOCK}")
    return connection


def _placed_in_query(message: str) -> str:
    """Count an error's line or byte from the start of the query, and not of `_AS_VIEW`."""

    def earlier(by: int, number: re.Match[str]) -> str:
        return str(max(int(number[0]) - by, 0))

    message = message.partition(f"\n\nLINE 1: {_AS_VIEW[:20]}")[0]
    message = re.sub(r"(?<=\nLINE )\d+", functools.partial(earlier, 1), message)
    return re.sub(r'(?<="position":")\d+', functools.partial(earlier, len(_AS_VIEW)), message)


def read_only(connection: Any, query: str) -> Any:
    """Bind a user's query as a relation, unless it would write.

    DuckDB is the judge: it accepts as a view only what reads. `_LOCK` keeps a table function
    from writing on a query's behalf.
    """
    import duckdb

    statements = connection.extract_statements(query)
    if len(statements) != 1:
        raise UsageError(f"give one query, not {len(statements)}")
    if statements[0].type == duckdb.StatementType.MULTI:
        # A PIVOT that finds its own columns runs a first statement, and cannot be a view.
        text, copy = query.encode(), re.compile(rb"copy\b", re.I)
        if any(copy.match(text, start) for start, _ in duckdb.tokenize(query)):
            raise UsageError(f'{ONLY_QUERIES}. In a PIVOT, write a column named copy as "copy"')
        return connection.sql(query)
    if statements[0].type != duckdb.StatementType.SELECT:
        raise UsageError(ONLY_QUERIES)
    try:
        connection.execute(_AS_VIEW + query)
    except duckdb.Error as error:
        if "not allowed as CTE bodies" in str(error):
            raise UsageError(ONLY_QUERIES) from None
        raise type(error)(_placed_in_query(str(error))) from None
    return connection.sql(query)


def allow_stores(connection: Any, query: str) -> None:
    """Let a connection read from S3, if a query names a file there."""
    if "'s3://" in query and not connection.filesystem_is_registered("s3"):
        # Reading ahead would fetch many times what a Parquet scan asks for.
        connection.register_filesystem(files.store("s3://", default_cache_type="none"))


def sql_types(connection: Any, schema: Any) -> dict[str, str]:
    """Name DuckDB's type for each column of an Arrow schema."""
    relation = connection.from_arrow(frames.Stream(schema, list))
    return dict(zip(schema.names, map(str, relation.types), strict=True))


@contextlib.contextmanager
def connect(
    resources: Resources | None = None, scratch: files.PathLike | None = None, setup: str = ""
) -> Iterator[Any]:
    """Open a connection that spills to `scratch`, and that has first run the SQL in `setup`."""
    with (
        held(new_name(files.on_disk(scratch))) as spill,
        explained(),
        contextlib.closing(_open(resources or Resources.given(), spill, setup)) as connection,
    ):
        yield connection


def _take_idle(key: tuple[Any, ...]) -> _Idle | None:
    for idle in _idle[os.getpid()].copy():
        if idle.key == key:
            with contextlib.suppress(ValueError):  # another thread has just taken it
                _idle[os.getpid()].remove(idle)
                return idle
    return None


@contextlib.contextmanager
def borrow(
    resources: Resources | None = None, scratch: files.PathLike | None = None, setup: str = ""
) -> Iterator[Any]:
    """Lend a connection as `connect` opens it, since opening costs more than a small query.

    Whatever the caller creates in it is rolled back.
    """
    resources = resources or Resources.given()
    key = resources, files.on_disk(scratch) or tempfile.gettempdir(), setup
    idle = _take_idle(key)
    spill = idle.spill if idle else new_name(files.on_disk(scratch))
    with held(spill), explained(), contextlib.ExitStack() as closing:
        connection = idle.connection if idle else _open(resources, spill, setup)
        closing.callback(connection.close)
        connection.begin()
        yield connection
        connection.rollback()
        has_spilled = os.path.exists(f"{spill}/duckdb")
        if has_spilled or connection.filesystem_is_registered("s3"):
            return
        closing.pop_all()
    _idle[os.getpid()].append(_Idle(key, connection, spill))


def waited(helper: futures.Executor, stop: Any, function: Callable[..., T], *args: Any) -> T:
    """Call a function on a `helper` thread, so that Ctrl-C is heard here and can call `stop`."""
    future = helper.submit(function, *args)
    try:
        return future.result()
    except KeyboardInterrupt:
        while not futures.wait([future], STOP_SECONDS).done:
            stop()
        raise


@contextlib.contextmanager
def _interruptible(connection: Any) -> Iterator[Callable[..., Any]]:
    """Give a function that makes calls on a connection, as `waited` does."""
    idle_helpers = _helpers[os.getpid()]
    try:
        helper = idle_helpers.pop()
    except IndexError:
        helper = futures.ThreadPoolExecutor(1, "omicwb-sql")
    try:
        yield functools.partial(waited, helper, connection.interrupt)
    except BaseException:
        helper.shutdown()
        raise
    idle_helpers.append(helper)


def execute(connection: Any, statements: str) -> None:
    """Run statements that may take long, in a way that Ctrl-C can stop."""
    with _interruptible(connection) as call:
        call(connection.execute, statements)


@contextlib.contextmanager
def streaming(connection: Any, relation: Any, rows: int) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Give a relation's schema and its batches of so many `rows`, in a way that Ctrl-C can stop."""
    with _interruptible(connection) as call, call(relation.to_arrow_reader, rows) as reader:

        def batches() -> Iterator[Any]:
            while (batch := call(next, reader, None)) is not None:
                yield batch

        yield reader.schema, batches()


@contextlib.contextmanager
def result_of(
    connection: Any, relation: Any, rows: int = frames.BATCH_ROWS
) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Stream a relation in types that other libraries can take, or refuse what would change."""
    relation = time_limits.guarded(relation)
    with streaming(connection, relation, rows) as (schema, batches):
        yield duckdb_types.as_usual(schema, relation.types, batches)
