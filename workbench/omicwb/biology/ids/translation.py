"""Map a list of ids, or columns of a user's table."""

import os
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.biology import spelling
from omicwb.biology.arrays import numbers, ordered, spread, texts
from omicwb.biology.ids.mapping import Mapper
from omicwb.biology.ids.orthologs import across
from omicwb.biology.sources.tables import Names, Place, Sources, check_choice
from omicwb.errors import UsageError, as_list, some_of


def translate(
    sources: Sources, ids: pa.Array, to: str, source: str | None, to_taxon: int | None, keep: str
) -> pa.Table:
    check_choice("keep", keep, ["all", "reviewed", "unique"])
    to, source = spelling.type_name(to), source and spelling.type_name(source)
    if to_taxon is not None and to_taxon != sources.taxon:
        return across(sources, ids, to, source, to_taxon, keep)
    mapper = Mapper(sources, keep)
    to, source = mapper.checked("to", to), source and mapper.checked("from", source)
    if source and source != to and not mapper.links.routes(source, to):
        raise UsageError(f"no mapping table leads from {source} to {to}; load one that does")
    return mapper.map(ids, to, source)


def map_ids(
    lake: Place,
    ids: Any,
    to: str,
    *,
    from_type: str | None = None,
    keep: str = "all",
    taxon: int | None = None,
    to_taxon: int | None = None,
    tables: Names = None,
    arrow: bool = False,
) -> Any:
    """Map ids of any types to the type `to`, and with `to_taxon` to their orthologs.

    Returns a DataFrame with `input`, `output`, `status`, `input_type`, `match`, `via` and `note`.
    Every input is there, in order, with one row for each output. `keep` is `all`, `reviewed`
    (only through Swiss-Prot entries) or `unique` (no output where there are several).
    `attrs["tables"]` lists the tables that were read. `arrow` gives an Arrow table instead.
    """
    sources = Sources(lake, taxon, tables)
    rows = translate(sources, Mapper(sources).given(ids), to, from_type, to_taxon, keep)
    return sources.result(rows.drop_columns("row"), arrow)


def _open(table: Any, columns: list[str], options: dict[str, Any]) -> tuple[Any, list[Any]]:
    """A DataFrame or an Arrow table, and what it calls `columns`."""
    if isinstance(table, str | os.PathLike):
        from omicwb.lake.readers.tabular import read_table

        read = read_table(table, expect=columns, **options)
        table, columns = read.columns, [read.find(x) or x for x in columns]
    names = list(table.column_names if isinstance(table, pa.Table) else table.columns)
    for column in columns or [""]:
        if names.count(column) != 1:
            cause = f"has no one column {column!r}" if columns else "needs the name of a column"
            raise UsageError(f"the table {cause}; set --column to one of {some_of(names, 30)}")
    return table, columns


def map_table(
    lake: Place,
    table: Any,
    column: Names,
    to: str,
    *,
    from_type: str | None = None,
    keep: str = "all",
    taxon: int | None = None,
    to_taxon: int | None = None,
    tables: Names = None,
    arrow: bool = False,
    **options: Any,
) -> Any:
    """Map a column of a DataFrame, an Arrow table or a file; or both columns of a network.

    Each column X gains `X_<to>` and `X_status` at the right. No row is dropped, and a row is
    repeated for each output. A file's cells stay text. `options` such as `header` and `skip`
    say how a file is laid out; the others are those of `map_ids`.
    """
    sources = Sources(lake, taxon, tables)
    table, columns = _open(table, list(dict.fromkeys(as_list(column))), options)
    place, added = np.arange(len(table)), dict[str, Any]()
    for name in columns:
        rows = translate(sources, Mapper(sources).given(table[name]), to, from_type, to_taxon, keep)
        ours, theirs = spread(place, numbers(rows["row"]), len(table))
        place, added = place[ours], {key: values.take(ours) for key, values in added.items()}
        added[f"{name}_{spelling.type_name(to)}"] = rows["output"].take(theirs)
        added[f"{name}_status"] = rows["status"].take(theirs)
    is_arrow = isinstance(table, pa.Table)
    if taken := set(added) & set(table.column_names if is_arrow else table.columns):
        raise UsageError(f"the table has a column {min(taken)} already; rename or drop it")
    if not is_arrow and not arrow:
        # The user's own index and column types stay as they are.
        new = sources.result(pa.table(added))
        frame = table.iloc[place].assign(**{name: new[name].array for name in added})
        frame.attrs = new.attrs
        return frame
    rows = (table if is_arrow else pa.table(table)).take(place)
    for name, values in added.items():
        rows = rows.append_column(name, values)
    return sources.result(rows, arrow)


def id_types(
    lake: Place, *, taxon: int | None = None, tables: Names = None, arrow: bool = False
) -> Any:
    """The id types that the lake can map, as the column `id_type`."""
    sources = Sources(lake, taxon, tables)
    sources.need("mapping")
    rows = pa.table({"id_type": texts(Mapper(sources).links.types)})
    return sources.result(ordered(rows, "id_type"), arrow)
