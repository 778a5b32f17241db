"""Map a list of ids, or columns of a user's table."""

import os
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.biology import spelling
from omicwb.biology.arrays import number_pairs, numbers, texts
from omicwb.biology.ids import mapping_sql
from omicwb.biology.ids.mapping import Mapped, Mapper, only_unique
from omicwb.biology.ids.orthologs import across
from omicwb.biology.sources.options import Names, Place, check_choice
from omicwb.biology.sources.sql import Query
from omicwb.biology.sources.tables import Sources
from omicwb.errors import UsageError, as_list, some_of
from omicwb.lake.readers.tabular import read_table

_MOST_COLUMNS_LISTED = 30


def translate(
    sources: Sources, ids: pa.Array, to: str, source: str | None, to_taxon: int | None, keep: str
) -> Mapped:
    """Check the options of a mapping, and map ids within a species or to another."""
    check_choice("keep", keep, ["all", "reviewed", "unique"])
    to = spelling.type_name(to)
    source = source and spelling.type_name(source)
    mapper = Mapper(sources, only_reviewed=keep == "reviewed")
    if to_taxon is not None and to_taxon != sources.taxon:
        mapped = across(mapper, ids, to, source, to_taxon)
    else:
        to = mapper.checked("to", to)
        source = source and mapper.checked("from", source)
        if source and source != to and not mapper.links.routes(source, to):
            raise UsageError(f"no mapping table leads from {source} to {to}; load one that does")
        mapped = mapper.search(ids, to, source)
    return mapped._replace(rows=only_unique(mapped.rows)) if keep == "unique" else mapped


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
    `attrs["tables"]` lists the tables that were read, and `sql` is a query for the same rows.
    `arrow` gives an Arrow table instead.
    """
    sources = Sources(lake, taxon, tables)
    mapped = translate(sources, Mapper(sources).given(ids), to, from_type, to_taxon, keep)

    def write_sql() -> str:
        query = Query()
        outputs = mapped.add_outputs(query, "")
        return mapping_sql.finished(query, outputs, mapped.rows, unique=keep == "unique")

    return sources.result(mapped.rows.drop_columns("row"), arrow, write_sql)


def _column_names(table: Any) -> list[Any]:
    return list(table.column_names if isinstance(table, pa.Table) else table.columns)


def _open(table: Any, columns: list[str], options: dict[str, Any]) -> tuple[Any, list[Any]]:
    """Return a DataFrame or an Arrow table, and what it calls `columns`."""
    if isinstance(table, str | os.PathLike):
        read = read_table(table, expect=columns, **options)
        table = read.columns
        columns = [read.find(name) or name for name in columns]
    names = _column_names(table)
    remedy = f"set --column to one of {some_of(names, _MOST_COLUMNS_LISTED)}"
    if not columns:
        raise UsageError(f"the table needs the name of a column; {remedy}")
    for column in columns:
        if names.count(column) != 1:
            raise UsageError(f"the table has no one column {column!r}; {remedy}")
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
    place = np.arange(len(table))  # of the table's row, for each row of the result
    added: dict[str, Any] = {}
    for name in columns:
        ids = Mapper(sources).given(table[name])
        rows = translate(sources, ids, to, from_type, to_taxon, keep).rows
        so_far, mapped = number_pairs(place, numbers(rows["row"]), len(table))
        place = place[so_far]
        added = {earlier: values.take(so_far) for earlier, values in added.items()}
        added[f"{name}_{spelling.type_name(to)}"] = rows["output"].take(mapped)
        added[f"{name}_status"] = rows["status"].take(mapped)
    is_arrow = isinstance(table, pa.Table)
    if clashes := set(added).intersection(_column_names(table)):
        raise UsageError(f"the table has a column {min(clashes)} already; rename or drop it")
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
    """List the id types that the lake can map, as the column `id_type`."""
    sources = Sources(lake, taxon, tables)
    sources.need("mapping")
    rows = pa.table({"id_type": texts(Mapper(sources).links.types)})
    return sources.result(rows, arrow)
