"""Read sequences that are not in files: a Dask bag, a DataFrame, a lake table or a dict.

Each partition is written to scratch as FASTA, so one reader checks every input.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source, find_sources
from omicwb.lake.scratch import checksummed
from omicwb.lake.scratch.receipts import SCRATCH_REMEDY

SEQUENCE_COLUMNS = "sequence", "seq", "protein_sequence", "protein"
ID_COLUMNS = "id", "protein_id", "sequence_id", "seq_id", "accession", "name"
_ROWS_BETWEEN_CHECKS = 4096  # of whether the run is cancelled
_TABLE_MAKERS = {"dask", "pandas", "pyarrow", "duckdb", "polars", "omicwb"}


def is_collection(inputs: Any) -> bool:
    """Tell whether `inputs` holds the sequences themselves, and not names of files."""
    if isinstance(inputs, Mapping):
        return True
    makers = {kind.__module__.lstrip("_").split(".")[0] for kind in type(inputs).__mro__}
    return bool(makers & _TABLE_MAKERS) and not _are_paths(inputs)


def _are_paths(inputs: Any) -> bool:
    """Tell a pandas column of file names. No sequence has a dot or a slash inside."""
    if getattr(inputs, "ndim", 0) != 1 or hasattr(inputs, "dask") or not len(inputs):
        return False
    first = next(iter(inputs))
    return isinstance(first, os.PathLike) or (
        isinstance(first, str) and bool({*"./"} & {*first[:-1]})
    )


def _columns(names: Iterable[Any]) -> tuple[Any, Any]:
    """Find the column of ids, if there is one, and that of sequences."""
    known = {str(name).strip().lower(): name for name in names}
    ids = [known[name] for name in ID_COLUMNS if name in known]
    sequences = [known[name] for name in SEQUENCE_COLUMNS if name in known]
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


def _pandas_pairs(rows: Any) -> Iterator[tuple[Any, Any]]:
    frame = rows.to_frame("sequence") if rows.ndim == 1 else rows
    name, sequence = _columns(frame.columns)
    # pandas has several marks for a missing value, and each would print as an id.
    sequences = frame[sequence].to_numpy(object, na_value=None)
    if name is not None:
        ids = frame[name].to_numpy(object, na_value=None)
    elif frame.index.name is not None or frame.index.dtype.kind not in "iu":
        ids = frame.index.to_numpy(object, na_value=None)
    else:
        ids = [None] * len(frame)
    return zip(ids, sequences, strict=True)


def _pairs(rows: Any) -> Iterator[tuple[Any, Any]]:
    """Give the id, or None, and the sequence of each row."""
    if isinstance(rows, Mapping):
        yield from rows.items()
    elif hasattr(rows, "isna"):
        yield from _pandas_pairs(rows)
    elif not is_collection(rows):
        yield from map(_pair, rows)
    else:
        from omicwb.lake.arrow import frames  # which loads Arrow

        with frames.reading(rows) as (schema, batches):
            name, sequence = _columns(schema.names)
            for batch in batches:
                ids = batch[name].to_pylist() if name else [None] * len(batch)
                yield from zip(ids, batch[sequence].to_pylist(), strict=True)


def _decoded(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _fasta_record(title: str, sequence: Any, place: str, row: int) -> bytes:
    if not isinstance(sequence, str):
        kind = type(sequence).__name__
        raise InputError(f"{place}, row {row}: a sequence must be text, not {kind}")
    if ">" in sequence:
        raise InputError(f"{place}, row {row}: '>' is in the sequence; give letters only")
    if len(title.split()) != 1:
        raise InputError(f"{place}, row {row}: the id {title!r} is not one word; mend it")
    return f">{title.strip()}\n{''.join(sequence.split())}\n".encode()


def write_partition(rows: Any, number: int, url: str, with_ids: bool) -> Source:
    """Write one partition of a collection to scratch, as FASTA."""
    place, size = f"partition {number + 1}", 0
    with files.explained(f"write {url}", SCRATCH_REMEDY), checksummed.writing_pages(url) as file:
        for row, (name, sequence) in enumerate(_pairs(rows), 1):
            has_id = with_ids and name is not None
            title = str(_decoded(name)) if has_id else f"sequence_{number + 1}_{row}"
            letters = "" if sequence is None else _decoded(sequence)
            size += file.write(_fasta_record(title, letters, place, row))
            if not row % _ROWS_BETWEEN_CHECKS:
                advance(0)
    advance(1)
    return Source(number, url, place, size, is_sealed=True)


def as_dask(inputs: Any) -> Any | None:
    """Give a collection as an optimised Dask collection, or None if it is held in memory."""
    if hasattr(type(inputs), "to_dask") and hasattr(inputs, "manifest"):  # a lake table
        inputs = inputs.to_dask(list(filter(None, _columns(inputs.schema.names))))
    if not hasattr(inputs, "__dask_graph__"):
        return None
    return inputs.optimize() if hasattr(inputs, "optimize") else inputs


def as_sources(inputs: Any, runner: Runner, folder: str, with_ids: bool = False) -> list[Source]:
    """Find files, or write a collection to `folder`, which all of the runner's workers reach."""
    if not is_collection(inputs):
        return find_sources(inputs)
    collection = as_dask(inputs)
    if collection is None:
        return [write_partition(inputs, 0, f"{folder}/sequences-0", with_ids)]
    from dask.task_spec import TaskRef

    graph = Graph()
    graph.nodes |= dict(collection.__dask_graph__())
    tasks = [
        graph.add(write_partition, TaskRef(key), number, f"{folder}/sequences-{number}", with_ids)
        for number, key in enumerate(collection.__dask_keys__())
    ]
    return runner.run(graph, tasks, "Gathering", len(tasks), " partitions")
