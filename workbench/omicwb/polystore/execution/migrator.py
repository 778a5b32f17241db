"""Move rows from one engine's reader to another's writer, and see that none is lost."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from omicwb.errors import UsageError, refuse_loss
from omicwb.lake.arrow import frames
from omicwb.polystore import islands
from omicwb.polystore.islands import Context, Rows
from omicwb.polystore.tree import Text

T = TypeVar("T")


class Move:
    """Rows on their way: in plain types, narrowed as planned, and counted."""

    def __init__(self, rows: Rows, columns: Sequence[str] | None = None) -> None:
        given, self._batches = rows
        self._columns = columns
        moved = pa.schema(map(given.field, columns)) if columns else given
        self.schema = frames.stored_schema(moved)
        self.rows = self.bytes = 0

    def _counted(self) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, self._batches):
            if self._columns:
                batch = batch.select(self._columns)
            batch = frames.conform(batch, self.schema)
            self.rows += len(batch)
            self.bytes += batch.nbytes
            yield batch

    def into(self, take: Callable[[pa.RecordBatchReader], T]) -> T:
        """Hand the rows to a writer, and raise any failure of theirs that it swallowed."""
        stream = frames.Stream(self.schema, self._counted)
        with stream.blamed():
            taken = take(stream.reader())
        if stream.failure:
            raise stream.failure
        return taken

    def write(self, target: str, schema: Text | None, context: Context) -> Any:
        """Make a temporary value of the `target` engine."""
        writer = _function(target, "write")
        value, held = self.into(lambda rows: writer(rows, schema, context))
        for _ in self._counted():  # what the writer did not take
            pass
        refuse_loss(self.rows, held)
        return value

    def save(
        self, target: str, schema: Text | None, context: Context, name: str, **options: Any
    ) -> Any:
        """Make a lake object. Its writer counts the rows before it commits them."""
        saver = _function(target, "save")
        return self.into(lambda rows: saver(rows, schema, context, name, **options))


def _function(target: str, name: str) -> Any:
    if not (function := getattr(islands.engine(target), name, None)):
        raise UsageError(f"the {target} engine takes no rows this way; cast them to relational")
    return function
