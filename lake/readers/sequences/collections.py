"""Sequences that are not in files: in a Dask bag, a DataFrame, a lake table or a dict.

Each partition is written to scratch as FASTA, so one reader checks every input.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from omicwb.clusters.progress import advance
from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source, find_sources
from omicwb.lake.scratch import checksummed
from omicwb.lake.scratch.receipts import SCRATCH_REMEDY

if TYPE_CHECKING:
    from omicwb.clusters.graphs.runner import Runner

SEQUENCE_COLUMNS = "sequence", "seq", "protein_sequence", "protein"
ID_COLUMNS = "id", "protein_id", "sequence_id", "seq_id", "accession", "name"
_TABLE_MAKERS = {"dask", "pandas", "pyarrow", "duckdb", "polars", "omicwb"}


def is_collection(inputs: Any) -> bool:
    makers = {kind.__module__.lstrip("_").split(".")[0] for kind in type(inputs).__mro__}
    return isinstance(inputs, Mapping) or bool(makers & _TABLE_MAKERS and not _are_paths(inputs))


def _are_paths(inputs: Any) -> bool:
    """A pandas column of file names is a list of files. No sequence has a dot or slash inside."""
    if getattr(inputs, "ndim", 0) != 1 or hasattr(inputs, "dask") or not len(inputs):
        return False
    first = next(iter(inputs))
    return isinstance(first, os.PathLike) or (
        isinstance(first, str) and bool({*"./"} & {*first[:-1]})
    )


def _columns(names: Iterable[Any]) -> tuple[Any, Any]:
    """The column of ids, if there is one, and that of sequences."""
    known = {str(name).strip().lower(): name for name in names}
    ids, sequences = ([known[x] for x in xs if x in known] for xs in (ID_COLUMNS, SEQUENCE_COLUMNS))
    if not sequences:
        raise UsageError(f"name the column of sequences `sequence`; there are {', '.join(known)}")
    return ids[0] if ids else None, sequences[0]


def _pair(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        name, sequence = _columns(item)
        return item.get(name), item[sequence]
    if isinstance(item, tuple | list) and len(item) == 2:
        return item[0], item[1]
    return (item.id, str(item.seq)) if hasattr(item, "seq") else (None, item)  # as in Biopython


def _with_none(column: Any) -> Any:
    """pandas has several marks for a missing value, and each would print as an id."""
    return column.to_numpy(object, na_value=None)


def _pairs(rows: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(rows, Mapping):
        yield from rows.items()
    elif hasattr(rows, "isna"):
        frame = rows.to_frame("sequence") if rows.ndim == 1 else rows
        name, sequence = _columns(frame.columns)
        labelled = frame.index.name is not None or frame.index.dtype.kind not in "iu"
        ids = frame[name] if name is not None else frame.index if labelled else [None] * len(frame)
        columns = (_with_none(x) if hasattr(x, "isna") else x for x in (ids, frame[sequence]))
        yield from zip(*columns, strict=True)
    elif not is_collection(rows):
        yield from map(_pair, rows)
    else:
        from omicwb.lake.arrow import frames

        with frames.reading(rows) as (schema, batches):
            name, sequence = _columns(schema.names)
            for batch in batches:
                ids = batch[name].to_pylist() if name else [None] * len(batch)
                yield from zip(ids, batch[sequence].to_pylist(), strict=True)


def _write(rows: Any, number: int, url: str, with_ids: bool) -> Source:
    place, size = f"partition {number + 1}", 0
    with files.explained(f"write {url}", SCRATCH_REMEDY), checksummed.writing_pages(url) as file:
        for row, (name, sequence) in enumerate(_pairs(rows), 1):
            name, sequence = (
                x.decode(errors="replace") if isinstance(x, bytes) else x for x in (name, sequence)
            )
            title = f"sequence_{number + 1}_{row}" if name is None or not with_ids else str(name)
            if not isinstance(sequence := "" if sequence is None else sequence, str):
                kind = type(sequence).__name__
                raise InputError(f"{place}, row {row}: a sequence must be text, not {kind}")
            if ">" in sequence:
                raise InputError(f"{place}, row {row}: '>' is in the sequence; give letters only")
            if len(title.split()) != 1:
                raise InputError(f"{place}, row {row}: the id {title!r} is not one word; mend it")
            size += file.write(f">{title.strip()}\n{''.join(sequence.split())}\n".encode())
            if not row % 4096:
                advance(0)
    advance(1)
    return Source(number, url, place, size, is_sealed=True)


def as_sources(inputs: Any, runner: "Runner", folder: str, with_ids: bool = False) -> list[Source]:
    """As `find_sources`, but collections too. All of the runner's workers must reach `folder`."""
    if not is_collection(inputs):
        return find_sources(inputs)
    from dask.task_spec import TaskRef

    from omicwb.clusters.graphs.runner import Graph

    if hasattr(inputs, "manifest") and hasattr(inputs, "to_dask"):  # a lake table
        inputs = inputs.to_dask(list(filter(None, _columns(inputs.schema.names))))
    if not hasattr(inputs, "__dask_graph__"):
        return [_write(inputs, 0, f"{folder}/sequences-0", with_ids)]
    inputs = inputs.optimize() if hasattr(inputs, "optimize") else inputs
    graph = Graph()
    graph.nodes |= dict(inputs.__dask_graph__())
    tasks = [
        graph.add(_write, TaskRef(key), number, f"{folder}/sequences-{number}", with_ids)
        for number, key in enumerate(inputs.__dask_keys__())
    ]
    return runner.run(graph, tasks, "Gathering", len(tasks), " partitions")
