"""Read the forms in which a user gives a list of ids."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import texts, whole
from omicwb.biology.sources.options import MOST_LISTED
from omicwb.errors import InputError, UsageError, as_list, some_of
from omicwb.lake.fs.files import PathLike
from omicwb.lake.readers.id_lists import Known, read_ids, split
from omicwb.lake.stored import LakeTable


class IdFile:
    """A file of ids, which any analysis takes in place of a list.

    `column` names a table's column or columns of ids; with `or_list`, a file that lacks them is
    read as a list. `also` has ids to put before the file's. `options` say how the file is laid
    out, as for any table: `header`, `skip` or `sheet`.
    """

    def __init__(
        self,
        path: PathLike,
        column: str | Sequence[str] | None = None,
        *,
        or_list: bool = False,
        also: Sequence[str] = (),
        **options: Any,
    ) -> None:
        self._path = path
        self._columns = as_list(column)
        self._or_list = or_list
        self._also = list(also)
        self._options = options

    def _read_columns(self, columns: Sequence[str | None], known: Known) -> list[str]:
        ids = list(self._also)
        for column in columns:
            ids += read_ids(self._path, column, known, **self._options)
        return ids

    def _read(self, known: Known) -> list[str]:
        if self._columns:
            try:
                return self._read_columns(self._columns, known)
            except InputError:
                if not self._or_list:
                    raise
        return self._read_columns([None], known)


@dataclasses.dataclass(frozen=True)
class IdColumn:
    """The ids in a column of a lake table. A table of one column needs no `name`."""

    table: LakeTable
    name: str | None


def _as_text(ids: Any) -> pa.Array:
    if isinstance(ids, list) and set(map(type, ids)) == {str}:
        return texts(ids)
    try:
        values = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(ids)
        # pandas holds whole numbers as floats if any is missing.
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values).cast(pa.int64())
        return whole(values.cast(pa.string()))
    except (pa.ArrowException, OverflowError):  # values of several types
        return texts(map(_text_or_none, ids))


def _text_or_none(value: Any) -> str | None:
    return None if value is None or str(value) in ("nan", "<NA>") else str(value)


def _column_of(table: Any, column: str | None) -> Any:
    """Take the ids of a DataFrame, an Arrow table or a lake table."""
    is_arrow = isinstance(table, LakeTable | pa.Table | pa.RecordBatch)
    names = list(table.schema.names if is_arrow else table.columns)
    if column is None and len(names) == 1:
        column = names[0]
    if column not in names:
        cause = "the ids are a table" if column is None else f"the table has no column {column!r}"
        raise UsageError(f"{cause}; give one of its columns ({some_of(names, MOST_LISTED)})")
    if isinstance(table, LakeTable):
        table = table.to_arrow([str(column)])
    return table[column]


def given(ids: Any, known: Known, column: str | None = None) -> pa.Array:
    """Read a list, a pasted text, a `Path`, an `IdFile` or a table's `column` as an array of text.

    `known` tells which words the lake has as ids, and so which line of a file is a header.
    """
    if isinstance(ids, str):
        ids = split(ids) or [ids]
    if isinstance(ids, os.PathLike):
        ids = IdFile(ids, column)
    if isinstance(ids, IdFile):
        ids = ids._read(known)
    if isinstance(ids, IdColumn):
        ids, column = ids.table, ids.name
    if isinstance(ids, LakeTable) or hasattr(ids, "columns"):
        ids = _column_of(ids, column)
    if not hasattr(ids, "__iter__"):
        ids = [ids]
    if isinstance(ids, set | frozenset):
        ids = sorted(ids, key=str)
    if not isinstance(ids, list | pa.Array | pa.ChunkedArray) and not hasattr(ids, "dtype"):
        ids = list(ids)
    return _as_text(ids)
