"""The text island: index reports or rows, search their words, and scan ranges of their keys."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from omicwb.errors import as_list
from omicwb.lake.facade import Lake
from omicwb.lake.fs import files
from omicwb.lake.stored import Columns
from omicwb.polystore.fulltext import cells, ranking, snapshot
from omicwb.polystore.fulltext.corpus import Shape
from omicwb.polystore.fulltext.snapshot import Snapshot
from omicwb.polystore.results import rows_of

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["load", "open", "save", "scan", "search", "terms"]


def open(lake: Any, name: str, scratch: files.PathLike | None = None) -> Snapshot:
    """Open a text of the lake, with its `schema`, `skipped` files and `to_pandas()`."""
    return Snapshot(Lake(lake).table(name), scratch)


def load(
    lake: Any,
    folder: files.PathLike,
    name: str,
    *,
    exclude: Sequence[str] | str = (),
    encoding: str = "UTF-8",
    skip_bad: bool = False,
    stem: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> Snapshot:
    """Index the reports in and below a folder, as the rows `path`, `name`, `format` and `text`.

    A report that cannot be read stops the load, unless `skip_bad`. `exclude` has globs of paths.
    `options` are `version`, `force` and `owner`.
    """
    from omicwb.clusters.graphs.runner import Runner  # which imports Dask
    from omicwb.polystore.fulltext.reports import folders

    reports = folders.Folder(folder, as_list(exclude), encoding)
    shape = Shape.of(folders.SCHEMA, "path", ["name", "text"], stem)._replace(body="text")
    provenance = {
        "source": files.redact(files.resolve(os.fspath(folder))),
        "skipped": reports.skipped,
    }
    with snapshot.new_writer(Lake(lake), name, **options) as writer:
        batches = reports.batches(Runner.current(threads, memory, progress), skip_bad)
        return snapshot.write(writer, shape, batches, provenance, scratch)


def save(
    lake: Any,
    data: Any,
    name: str,
    *,
    key: str | None = None,
    search: Columns = None,
    stem: bool = False,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    provenance: dict[str, Any] | None = None,
    **options: Any,
) -> Snapshot:
    """Index rows: a DataFrame, an Arrow table, a result, a query, or the name of a table.

    `key` is the column that `scan` goes by, and `search` those to index: by default, all text.
    `stem` makes blooms match bloom. `options` are `version`, `force` and `owner`.
    """
    rows = rows_of(lake, data, scratch, memory)
    return snapshot.save(Lake(lake), rows, name, key, search, stem, scratch, provenance, **options)


def search(lake: Any, name: str, words: str, **options: Any) -> "pd.DataFrame":
    """Find the rows that have the words, best first, with a `score` and a `snippet`.

    Options: `syntax` ("all", "any" or "fts5"), `limit`, `columns`, `snippet` (how many words)
    and `marks` (what goes before and after each match).
    """
    return ranking.search(open(lake, name), words, **options).to_pandas()


def scan(
    lake: Any, name: str, start: Any = None, end: Any = None, prefix: str | None = None
) -> "pd.DataFrame":
    """Read the cells from `start` to `end` inclusive: each a key, or (row, family, qualifier)."""
    return cells.scan(open(lake, name), start, end, prefix).to_pandas()


def terms(lake: Any, name: str, prefix: str = "") -> "pd.DataFrame":
    """List each word of the index, with how many rows have it and how often."""
    return ranking.terms(open(lake, name), prefix).to_pandas()
