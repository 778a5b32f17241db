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
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent import futures
from typing import Any, TypeVar

from omicwb.errors import InputError, OmicwbError, StorageError, UsageError
from omicwb.lake import files

T = TypeVar("T")

_idle: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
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


def _open(threads: int | None, memory: int | str | None, spill: str, setup: str = "") -> Any:
    import duckdb

    if threads is not None and threads < 1:
        raise UsageError(f"--threads must be 1 or more, not {threads}")
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "threads": threads or len(os.sched_getaffinity(0)),
        "temp_directory": f"{spill}/duckdb",
    }
    if memory is not None:
        from omicwb.clusters.resources import size_in_bytes

        settings["memory_limit"] = f"{size_in_bytes(memory)}B"
    connection = duckdb.connect(config=settings)
    # In a notebook with no ipywidgets, DuckDB has no bar, and refuses the setting.
    with contextlib.suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    connection.execute(setup)
    return connection


def allow(connection: Any, urls: Iterable[str]) -> None:
    """Let a connection read from the stores that hold `urls`."""
    for protocol in {url.partition("://")[0] for url in urls if files.is_remote(url)}:
        import fsspec

        # Reading ahead would fetch many times what a Parquet scan asks for.
        store = fsspec.filesystem(protocol, default_cache_type="none", use_listings_cache=False)
        if not connection.filesystem_is_registered(protocol):
            connection.register_filesystem(store)


def _spill_folder(scratch: files.PathLike | None) -> str:
    parent = files.on_disk(scratch) or tempfile.gettempdir()
    return f"{parent}/_omicwb-{uuid.uuid4().hex[:12]}"


@contextlib.contextmanager
def _private(spill: str) -> Iterator[None]:
    """DuckDB would make its folder readable by all."""
    with files.explained(f"make the scratch folder {spill}", "choose another with --scratch"):
        files.make_folder(spill, private=True)
    try:
        yield
    finally:
        try:
            os.rmdir(spill)
        except OSError:
            files.remove_tree(spill)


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
        _private(spill := _spill_folder(scratch)),
        explained(),
        contextlib.closing(_open(threads, memory, spill, setup)) as connection,
    ):
        allow(connection, urls)
        yield connection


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
    pool = _idle[os.getpid(), threads, memory, scratch, setup]
    try:
        connection, spill = pool.pop()
    except IndexError:
        connection, spill = None, _spill_folder(scratch)
    with _private(spill), explained(), contextlib.ExitStack() as closing:
        connection = connection or _open(threads, memory, spill, setup)
        closing.callback(connection.close)
        connection.begin()
        yield connection
        connection.rollback()
        if os.listdir(spill) or connection.list_filesystems():
            return
        closing.pop_all()
    pool.append((connection, spill))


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
