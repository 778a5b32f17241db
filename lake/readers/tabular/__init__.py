"""Read users' tables, as people and spreadsheets really save them.

A guess may refuse a file, or keep text as text. It never drops a row or changes a value, which
the sniffers of DuckDB and Arrow may do. So Arrow only cuts cells, and every table takes this path:

1. `text` or `workbooks` gives its lines, unless `signatures` shows it to be another format.
2. `headers` finds its separator and its header, from the `evidence` of its first rows.
3. `cells` cuts it into columns of text, and `margins` settles any rows of units or totals.
4. `column_types` chooses each column's type, from the ways in which `values` can read it.
5. `batches` gives it as typed batches, or `rows` holds it whole.
"""

from typing import TYPE_CHECKING

from omicwb.lazy import on_first_use

if TYPE_CHECKING:
    from omicwb.lake.readers.tabular.batches import stream_table
    from omicwb.lake.readers.tabular.options import TableOptions, locate, split_sheet
    from omicwb.lake.readers.tabular.rows import read_table

__all__ = ["TableOptions", "locate", "read_table", "split_sheet", "stream_table"]

_HOMES = {
    "TableOptions": "options",
    "locate": "options",
    "read_table": "rows",
    "split_sheet": "options",
    "stream_table": "batches",
}

if not TYPE_CHECKING:
    __getattr__, __dir__ = on_first_use(__name__, __all__, _HOMES)
