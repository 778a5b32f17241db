"""Run transactions on reused ADBC connections, with errors that never repeat an address."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, TypeVar

import pyarrow as pa

from omicwb.errors import InputError, OmicwbError, StorageError, UsageError, redact
from omicwb.lake.engine.connections import waited

T = TypeVar("T")

CONNECT_SECONDS = 15
BATCH_BYTES = 4 << 20
LONGEST_MESSAGE = 1000
_BAD_STATEMENT = "42", "0A", "25", "3F"  # syntax or access, feature, transaction, schema
_BAD_DATA = "21", "22", "23"  # cardinality, value, constraint
_SETTINGS = "SET LOCAL client_encoding = 'UTF8'; SET LOCAL standard_conforming_strings = on"
# libpq quotes any piece of an address that it misreads, so none of its own words are passed on.
_REFUSALS = {
    "authentication failed": "the user or the password is wrong",
    "no password supplied": "it needs a password, in the address or in ~/.pgpass",
    "Connection refused|No such file": "no server answers at that host and port",
    "timeout expired|timed out|unreachable|No route": "the server does not answer",
    "translate host name|resolve host": "the host is unknown",
    "database .* does not exist": "the server has no such database",
    "role .* does not exist": "the server has no such user",
    "definition of service|service file": "~/.pg_service.conf (or PGSERVICEFILE) lacks the service",
    "pg_hba.conf": "the server's pg_hba.conf does not let this user in from here",
    "too many|slots are reserved": "the server has too many connections",
    "SSL|certificate": "SSL cannot be set up as `sslmode` asks",
    "missing .=.|invalid|URI": "write the address like postgresql://user:password@host/database,"
    " with any @, /, % or blank in the password percent-encoded",
}

_idle: dict[tuple[int, str], list["Session"]] = defaultdict(list)


class QueryError(UsageError):
    """The server refuses a statement. `at` is the letter that it points to, if any."""

    at: int | None = None


def _completed(address: str) -> str:
    """Drop SQLAlchemy's name of a driver from an address, and limit libpq's endless wait."""
    address = re.sub(r"^(postgres(ql)?)\+\w+://", r"\1://", address.strip())
    if "connect_timeout" in address or "PGCONNECT_TIMEOUT" in os.environ:
        return address
    is_url = address.startswith(("postgres://", "postgresql://"))
    limit = f"connect_timeout={CONNECT_SECONDS}"
    if not is_url:
        return f"{limit} {address}"
    return f"{address}&{limit}" if "?" in address else f"{address}?{limit}"


def _explain(error: Exception, label: str) -> OmicwbError:
    """Turn the driver's error into one of ours, by the class of its SQLSTATE."""
    fields = getattr(error, "details", ())
    details = {name.decode(): value.decode(errors="replace") for name, value in fields}
    unprefixed = re.sub(r"(?s)^.*?(ERROR|FATAL): +", "", str(error))
    text = details.get("PG_DIAG_MESSAGE_PRIMARY") or unprefixed
    text = text.partition("\n")[0]
    if "empty or one-dimensional" in text:
        text = "an array has several dimensions, which a list would lose; select it as ::text"
    elif "read-only transaction" in text:
        text += "; queries cannot change a database"
    elif hint := details.get("PG_DIAG_MESSAGE_HINT"):
        text += f". {hint}"
    text = redact(f"{label}: {text[:LONGEST_MESSAGE]}")
    state_class = (getattr(error, "sqlstate", None) or "")[:2]
    if state_class in _BAD_STATEMENT:
        refusal = QueryError(text)
        position = details.get("PG_DIAG_STATEMENT_POSITION")
        refusal.at = int(position) - 1 if position else None
        return refusal
    return InputError(text) if state_class in _BAD_DATA else StorageError(text)


class Session:
    """One connection. A helper thread waits for the server, so that Ctrl-C works."""

    def __init__(self, address: str, label: str) -> None:
        try:
            import adbc_driver_manager as adbc
            import adbc_driver_postgresql
        except ImportError:
            raise UsageError("PostgreSQL needs a driver: pip install '.[postgres]'") from None
        self.label, self._adbc, self.is_spent = label, adbc, False
        try:
            self._database = adbc_driver_postgresql.connect(_completed(address))
            self._connection = adbc.AdbcConnection(self._database)
        except (adbc.Error, ValueError) as error:
            causes = (cause for sign, cause in _REFUSALS.items() if re.search(sign, str(error)))
            cause = next(causes, "try the same address with psql, which will say why")
        else:
            self._helper = futures.ThreadPoolExecutor(1, "omicwb-postgres")
            return
        raise StorageError(f"cannot connect to {label}: {cause}")

    def close(self) -> None:
        """End the connection and its helper thread."""
        self._helper.shutdown()
        with contextlib.suppress(self._adbc.Error, RuntimeError):
            self._connection.close()
            self._database.close()

    def _wait(self, function: Callable[..., T], *args: Any) -> T:
        try:
            return waited(self._helper, self._connection.cancel, function, *args)
        except (self._adbc.Error, pa.ArrowException, OSError) as error:
            raise _explain(error, self.label) from None

    @contextlib.contextmanager
    def _statement(self, sql: str) -> Iterator[Any]:
        if "\0" in sql:
            raise InputError("PostgreSQL cannot hold the character NUL; replace it first")
        with self._adbc.AdbcStatement(self._connection) as statement:
            statement.set_sql_query(sql)
            yield statement

    def execute(self, sql: str) -> None:
        """Run statements that give no rows."""
        with self._statement(sql) as statement:
            self._wait(statement.execute_update)

    def describe(self, sql: str) -> pa.Schema:
        """Find a query's columns as the driver gives them. Several statements are refused."""
        with self._statement(sql) as statement:
            if not (given := pa.schema(self._wait(statement.execute_schema))):
                raise QueryError(f"{self.label}: there are no columns to read")
        return given

    @contextlib.contextmanager
    def stream(self, sql: str) -> Iterator[Iterator[pa.RecordBatch]]:
        """Run a query, and give its batches. It is cancelled if they are not all read."""
        with self._statement(sql) as statement:
            statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)})
            handle = self._wait(statement.execute_query)[0]
            with pa.RecordBatchReader.from_stream(handle) as reader:
                finished = False

                def batches() -> Iterator[pa.RecordBatch]:
                    nonlocal finished
                    while (batch := self._wait(next, reader, None)) is not None:
                        yield batch
                    finished = True

                try:
                    yield batches()
                finally:
                    if not finished:  # or the server would send all the rest first
                        self.is_spent = True
                        with contextlib.suppress(self._adbc.Error):
                            self._connection.cancel()

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Run a small query, and give its rows as tuples."""
        with self.stream(sql) as batches:
            return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]

    def estimate(self, sql: str) -> int:
        """Ask the server's planner how many rows it expects of a query."""
        with self._statement(f"EXPLAIN {sql}") as statement:
            statement.set_options(**{"adbc.postgresql.use_copy": "false"})
            handle = self._wait(statement.execute_query)[0]
            with pa.RecordBatchReader.from_stream(handle) as reader:
                return int(re.findall(r" rows=(\d+)", str(reader.read_all()[0][0]))[0])

    def copy(self, rows: Any, schema: str | None, table: str) -> int:
        """Add rows by binary COPY, and give the server's count. No `schema` is temporary."""
        target = {"target_db_schema": schema} if schema else {"temporary": "true"}
        target |= {"target_table": table, "mode": "adbc.ingest.mode.append"}
        with self._adbc.AdbcStatement(self._connection) as statement:
            statement.set_options(
                **{f"adbc.ingest.{name}": value for name, value in target.items()}
            )
            statement.bind_stream(rows.__arrow_c_stream__())
            return int(self._wait(statement.execute_update))


@contextlib.contextmanager
def transaction(address: str, label: str, writing: bool = False) -> Iterator[Session]:
    """Open one snapshot of a database. It is rolled back, unless the caller commits it."""
    access = "WRITE" if writing else "ONLY"
    begin = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ {access}; {_SETTINGS}"
    pool = _idle[os.getpid(), address]
    while True:
        try:
            session, is_new = pool.pop(), False
        except IndexError:
            session, is_new = Session(address, label), True
        session.label = label
        try:
            session.execute(begin)
            break
        except OmicwbError:  # the server may have dropped an idle connection
            session.close()
            if is_new:
                raise
    with contextlib.ExitStack() as closing:
        closing.callback(session.close)
        yield session
        if not session.is_spent:
            session.execute("ROLLBACK")
            closing.pop_all()
            pool.append(session)
