"""Compute tumbling and sliding windows, as one DuckDB query over the segments that they touch."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from omicwb.clusters.resources import Resources
from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections
from omicwb.lake.fs import files
from omicwb.lake.sql.query import Readable
from omicwb.lake.sql.views import Views
from omicwb.polystore.relational import SETUP
from omicwb.polystore.streams.snapshot import LATE, Source
from omicwb.polystore.streams.times import FIRST, LAST, ArgumentError

MOST_OVERLAP = 10_000
BOUNDS = "window_start", "window_end"  # the first columns of a result


def _floored(number: str, step: int) -> str:
    """Write SQL that rounds down to a step. DuckDB's remainder is negative before 1970."""
    return f"({number} - ({number} % {step} + {step}) % {step})"


@dataclass(frozen=True, repr=False)
class Windows(Readable):
    """Each window of `size` that begins at a multiple of `step` and meets `start` up to `end`.

    A window always has all its rows, even those outside that range.
    """

    source: Source
    size: int
    step: int
    aggregates: Sequence[str] = ()
    by: Sequence[str] = ()
    where: str | None = None
    late: str = "include"
    start: int = FIRST
    end: int = LAST
    resources: Resources | None = None
    scratch: files.PathLike | None = None

    def __post_init__(self) -> None:
        if self.late not in ("include", "exclude"):
            raise ArgumentError(f"late must be include or exclude, not {self.late!r}", self.late)
        if not self.step <= self.size <= MOST_OVERLAP * self.step:
            raise ArgumentError(
                f"a window's size, which comes first, must be 1 to {MOST_OVERLAP:,} times its step"
            )

    def __repr__(self) -> str:
        return "<Windows of a stream; read them with .df(), .arrow() or .write(path)>"

    @property
    def provenance(self) -> dict[str, Any]:
        """The commit of the stream that is read."""
        table = getattr(self.source, "table", None)
        return {"inputs": [table.reference] if table else []}

    def _means(self) -> list[str]:
        numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
        taken = [*(key.strip('" ').lower() for key in self.by), "row_count", "late_count"]
        names = [
            connections.identifier(field.name)
            for field in self.source.schema
            if any(test(field.type) for test in numeric) and field.name.lower() not in taken
        ]
        return [f"avg({name}) AS {name}" for name in names]

    def _sql(self, views: Views) -> str:
        source, size, step = self.source, self.size, self.step
        first = (self.start - size) // step * step + step
        last = (self.end - 1) // step * step
        time = connections.identifier(source.time)
        is_fine = source.schema.field(source.time).type.unit == "ns"  # no epoch_us if it has a zone
        at = f"({_floored(f'epoch_ns({time})', 1000)} // 1000)" if is_fine else f"epoch_us({time})"
        start = _floored(at, step)  # the newest window that holds a row
        overlap = -(-size // step)
        rows = (
            f"SELECT *, {start} AS _window_start FROM ({source.select(views, first, last + size)})"
        )
        tests = [f"_window_start BETWEEN {first} AND {last}"]
        if overlap > 1:
            earlier = f"range(0, {overlap * step}, {step}) back(_window_by)"
            moved = "_window_start - _window_by AS _window_start"
            rows = f"SELECT given.* REPLACE ({moved}) FROM ({rows}) given, {earlier}"
            if size % step:
                tests.append(f"{at} < _window_start + {size}")
        if self.where is not None:
            tests.append(f"({self.where}\n)")
        watermark = FIRST if source.watermark is None else source.watermark
        if self.late == "exclude":
            tests.append(f"NOT {LATE.name}")
        columns = [
            "_window_start AS window_start",
            f"_window_start + {size} AS window_end",
            *self.by,
            *(self.aggregates or self._means()),
            "count(*) AS row_count",
            f"count(*) FILTER ({LATE.name}) AS late_count",
            f"_window_start + {size} <= {watermark} AS closed",
        ]
        by_places = range(len(BOUNDS) + 1, len(BOUNDS) + 1 + len(self.by))
        keys = ", ".join(map(str, [1, *by_places]))
        selected = "\n, ".join(columns)  # an expression may end in a comment
        return (
            f"SELECT {selected} FROM ({rows}) WHERE {' AND '.join(tests)}"
            f" GROUP BY {keys} ORDER BY {keys}"
        )

    def _bound(self, connection: Any, views: Views) -> Any:
        """Bind the query, or name the expression at fault: DuckDB would quote our own SQL."""
        import duckdb

        def relation(windows: Windows, connection: Any, views: Views) -> Any:
            query = windows._sql(views)
            if len(connection.extract_statements(query)) > 1:
                raise UsageError("an expression cannot hold a second statement")
            return connections.read_only(connection, query)

        try:
            return relation(self, connection, views)
        except (duckdb.ProgrammingError, UsageError) as error:
            failure = error
        # A failure ends the transaction, so each part is tried on a connection of its own.
        bare = replace(self, aggregates=["1"], where=None)
        trials: list[tuple[str, dict[str, Any]]] = [(key, {"by": [key]}) for key in self.by]
        trials += [(call, {"aggregates": [call]}) for call in self.aggregates]
        for given, change in [*trials, (self.where or "", {"where": self.where})]:
            try:
                with connections.borrow(setup=SETUP) as other, Views(other) as its:
                    relation(replace(bare, **change), other, its)
            except UsageError as error:
                cause = re.sub(r"^[\w ]+ Error: ", "", str(error).partition("\n\nLINE")[0])
                if "GROUP BY" in cause:
                    cause = "it is not an aggregate, such as avg(salinity); or name it in `by`"
                raise ArgumentError(f"in {given}: {' '.join(cause.split())}", given) from None
        raise failure

    @contextlib.contextmanager
    def reading(self) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        """Run the query, and give the schema and the batches of its windows."""
        when = pa.timestamp("us", self.source.schema.field(self.source.time).type.tz)
        with (
            connections.borrow(self.resources, self.scratch, setup=SETUP) as connection,
            Views(connection) as views,
            connections.result_of(connection, self._bound(connection, views)) as (schema, batches),
        ):
            for at in range(len(BOUNDS)):
                schema = schema.set(at, schema.field(at).with_type(when))
            frames.stored_schema(schema)  # which refuses two columns of one name
            yield schema, (batch.cast(schema) for batch in batches)
