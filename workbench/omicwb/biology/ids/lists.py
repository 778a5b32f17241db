"""Read the forms in which a user gives a list of ids."""

import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import texts, whole
from omicwb.errors import InputError, UsageError, as_list
from omicwb.lake.fs.files import PathLike
from omicwb.lake.readers.id_lists import Known, read_ids, split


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


def _as_text(ids: Any) -> pa.Array:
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


def given(ids: Any, known: Known) -> pa.Array:
    """Read a list, a column, a pasted text, a `Path` or an `IdFile` as an array of text.

    `known` tells which words the lake has as ids, and so which line of a file is a header.
    """
    if isinstance(ids, str):
        ids = split(ids) or [ids]
    if isinstance(ids, os.PathLike):
        ids = IdFile(ids)
    if isinstance(ids, IdFile):
        ids = ids._read(known)
    if hasattr(ids, "columns"):
        names = list(getattr(ids, "column_names", ids.columns))
        if len(names) != 1:
            raise UsageError("the ids are a table; give one of its columns, or use map_table")
        ids = ids[names[0]]
    if not hasattr(ids, "__iter__"):
        ids = [ids]
    if isinstance(ids, set | frozenset):
        ids = sorted(ids, key=str)
    if not isinstance(ids, list | pa.Array | pa.ChunkedArray) and not hasattr(ids, "dtype"):
        ids = list(ids)
    return _as_text(ids)
