"""The forms in which a user gives a list of ids."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import texts, whole
from omicwb.errors import InputError, UsageError, as_list
from omicwb.lake.fs.files import PathLike

if TYPE_CHECKING:
    from omicwb.lake.readers.id_lists import Known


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
        self._path, self._columns, self._or_list = path, as_list(column), or_list
        self._also, self._options = list(also), options

    def _read(self, known: "Known") -> list[str]:
        from omicwb.lake.readers.id_lists import read_ids

        try:
            found = [read_ids(self._path, x, known, **self._options) for x in self._columns]
        except InputError:
            if not self._or_list:
                raise
            found = []
        found = found or [read_ids(self._path, None, known, **self._options)]
        return self._also + [x for ids in found for x in ids]


def given(ids: Any, known: "Known") -> pa.Array:
    """Give a list, a column, a pasted text, a `Path` or an `IdFile` as an array of text.

    `known` tells which words the lake has as ids, and so which line of a file is a header.
    """
    from omicwb.lake.readers.id_lists import split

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
    try:
        values = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(ids)
        # pandas holds whole numbers as floats if any is missing.
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values).cast(pa.int64())
        return whole(values.cast(pa.string()))
    except (pa.ArrowException, OverflowError):
        return texts([None if x is None or str(x) in ("nan", "<NA>") else str(x) for x in ids])
