"""DuckDB connections that load no extension, and the quoting of what goes into their SQL."""

import contextlib
import datetime
import decimal
import functools
import itertools
import json
import numbers
import os
import re
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent import futures
from typing import Any, NamedTuple, TypeVar

from omicwb.errors import InputError, OmicwbError, StorageError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.scratch.temporary import held, new_name

T = TypeVar("T")

ONLY_QUERIES = "only a query can run here; store its result with `omicwb lake save`, or use -o FILE"
MOST_IDLE = 4  # connections, each with its threads
LIBRARY_BYTES = 190_000_000  # Python, Arrow and DuckDB themselves, and the batches between them
COUNTED_SHARE = 0.65  # of what DuckDB holds; its memory_limit does not see the rest
THREAD_BYTES = 70_000_000  # the least with which a thread can sort or join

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
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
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
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, Iterable):
        return f"[{', '.join(map(literal, value))}]"
    raise UsageError(f"SQL cannot take a {type(value).__name__} as a value")


def paths(urls: Iterable[str]) -> str:
    """A list of exact files. DuckDB would take some letters in their names for a pattern."""
    return literal([re.sub(r"[*?\[]", r"[\g<0>]", url) for url in urls])


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn what DuckDB raises into one of our errors, with its `position` in bytes if known."""
    import duckdb

    try:
        yield
    except (duckdb.Error, OSError) as error:
        text, position = str(error).strip(), None
        if details := re.match(r'(.*?)(\{"exception_type".*\})$', text, re.S):  # errors_as_json
            fields = json.loads(details[2])
            text = f"{fields['exception_type']} Error: {fields['exception_message']}"
            position = int(fields["position"]) if "position" in fields else None
        text = files.redact(text)
        found = re.match(r"([A-Za-z ]+) Error: ", text)
        if not found and isinstance(error, OSError):  # Arrow passes DuckDB's on as OSError
            raise
        kind: type[OmicwbError] = InputError
        match found and found[1]:
            case "Parser" | "Binder" | "Catalog" | "Syntax" | "Not implemented":
                kind = UsageError
                if re.search(r'column "([^"]+)" not found.*(=|<>|LIKE|IN \() ?"\1"', text, re.S):
                    text += "\nDouble quotes name a column; put a text in 'single quotes'."
            case "IO" | "HTTP" | "Permission":
                kind = StorageError
            case "Out of Memory":
                kind, text = StorageError, f"{text.splitlines()[0]}; give more with --memory"
            case "INTERRUPT":
                raise KeyboardInterrupt from None
        failure = kind(text)
        vars(failure)["position"] = position
        raise failure from None
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt) or "interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def _limits(threads: int | None, memory: int | str | None) -> dict[str, Any]:
    """Choose the settings under which the whole process, not only DuckDB, stays within `memory`."""
    if threads is not None and threads < 1:
        raise UsageError(f"--threads must be 1 or more, not {threads}")
    threads = threads or len(os.sched_getaffinity(0))
    if memory is None:
        return {"threads": threads}
    from omicwb.clusters.resources import size_in_bytes

    counted = int((size_in_bytes(memory) - LIBRARY_BYTES) * COUNTED_SHARE)
    counted = max(counted, THREAD_BYTES)
    return {
        "threads": min(threads, counted // THREAD_BYTES),
        "memory_limit": f"{counted}B",
        "read_ahead_depth": 0,
        # Freed memory would otherwise stay with the process, by hundreds of megabytes.
        "allocator_flush_threshold": f"{counted // 16}B",
        "allocator_bulk_deallocation_flush_threshold": f"{counted // 16}B",
    }


def _open(threads: int | None, memory: int | str | None, spill: str, setup: str = "") -> Any:
    import duckdb

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "enable_external_file_cache": False,
        "temp_directory": f"{spill}/duckdb",
    }
    connection = duckdb.connect(config=settings | _limits(threads, memory))
    # In a notebook with no ipywidgets, DuckDB has no bar, and refuses the setting.
    with contextlib.suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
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
        words = [query.encode()[at : at + 5].lower() for at, _ in duckdb.tokenize(query)]
        if any(re.match(rb"copy\b", word) for word in words):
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


def allow(connection: Any, urls: Iterable[str]) -> None:
    """Let a connection read from the stores that hold `urls`."""
    for protocol in {url.partition("://")[0] for url in urls if files.is_remote(url)}:
        if not connection.filesystem_is_registered(protocol):
            # Reading ahead would fetch many times what a Parquet scan asks for.
            connection.register_filesystem(files.store(f"{protocol}://", default_cache_type="none"))


@contextlib.contextmanager
def connect(
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    urls: Iterable[str] = (),
    setup: str = "",
) -> Iterator[Any]:
    """A connection of the caller's own, which spills to `scratch` beyond `memory`."""
    with (
        held(new_name(files.on_disk(scratch))) as spill,
        explained(),
        contextlib.closing(_open(threads, memory, spill, setup)) as connection,
    ):
        allow(connection, urls)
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
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    setup: str = "",
) -> Iterator[Any]:
    """As `connect`, but reused, as opening one costs more than a small query.

    Whatever the caller creates in it is rolled back. `setup` is SQL that a new one runs first.
    """
    key = threads, memory, files.on_disk(scratch) or tempfile.gettempdir(), setup
    idle = _take_idle(key)
    spill = idle.spill if idle else new_name(files.on_disk(scratch))
    with held(spill), explained(), contextlib.ExitStack() as closing:
        connection = idle.connection if idle else _open(threads, memory, spill, setup)
        closing.callback(connection.close)
        connection.begin()
        yield connection
        connection.rollback()
        if os.path.exists(f"{spill}/duckdb") or connection.filesystem_is_registered("s3"):
            return
        closing.pop_all()
    _idle[os.getpid()].append(_Idle(key, connection, spill))


def waited(helper: futures.Executor, stop: Any, function: Callable[..., T], *args: Any) -> T:
    """A call that Ctrl-C ends through `stop`. It could not reach one on the waiting thread."""
    future = helper.submit(function, *args)
    try:
        return future.result()
    except KeyboardInterrupt:
        while not futures.wait([future], 0.05).done:
            stop()
        raise


@contextlib.contextmanager
def streaming(connection: Any, relation: Any, rows: int) -> Iterator[tuple[Any, Iterator[Any]]]:
    """The schema and batches of a query. Another thread waits for them, so that Ctrl-C works."""

    idle = _helpers[os.getpid()]
    try:
        helper = idle.pop()
    except IndexError:
        helper = futures.ThreadPoolExecutor(1, "omicwb-sql")
    wait = functools.partial(waited, helper, connection.interrupt)
    with contextlib.ExitStack() as stopping:
        stopping.callback(helper.shutdown)
        with wait(relation.to_arrow_reader, rows) as reader:
            batches = (wait(next, reader, None) for _ in itertools.count())
            yield reader.schema, itertools.takewhile(lambda x: x is not None, batches)
        stopping.pop_all()
    idle.append(helper)
