"""Bring tables to one placement, so that they can be walked together."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.progress import advance
from omicwb.errors import UsageError
from omicwb.kmers.model.rows import Rows, read_groups
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.table import KmerTable, describe
from omicwb.lake.fs import files
from omicwb.lake.scratch.temporary import scratch_folder
from omicwb.lake.store.parts import Destination
from omicwb.lake.store.table import PartFile, Table


def common_spec(tables: Sequence[KmerTable]) -> Spec:
    """The placement that all the tables have, or else the default. Refuses unlike k-mers."""
    if not tables:
        raise UsageError("no table was given")
    traits: dict[str, Callable[[KmerTable], str]] = {
        "alphabet": lambda table: table.alphabet,
        "k": lambda table: f"k={table.k}",
        "strandedness": lambda table: "canonical" if table.canonical else "not canonical",
    }
    one = tables[0]
    for other in tables:
        for name, trait in traits.items():
            if trait(one) != trait(other):
                raise UsageError(
                    f"the tables differ in {name}: {one._name} is {trait(one)}, and {other._name}"
                    f" is {trait(other)}; count both with the same settings"
                )
    alike = all(table._spec == one._spec for table in tables)
    return one._spec if alike else Spec(one.k, one.alphabet, one.canonical)


def _read_part(spec: Spec, file: PartFile) -> Iterator[Rows]:
    for rows in read_groups(spec, file):
        yield rows
        advance(len(rows))


def _repartition(table: KmerTable, spec: Spec, runner: Runner, folder: str) -> KmerTable:
    """A copy in `folder`, which nothing else will open, so it needs no commit."""
    from omicwb.kmers.shuffle.repartition import place_rows

    producers = [partial(_read_part, table._spec, file) for file in table._table.parts]
    destination, rows = Destination(folder, os.path.basename(folder), False), len(table)
    with scratch_folder(folder) as spill:
        written = place_rows(spec, producers, runner, spill, destination, rows, total=rows)
    manifest = describe(spec, written.parts, written.histogram, {})
    return KmerTable(Table(os.path.dirname(folder), manifest))


@contextlib.contextmanager
def aligned(
    tables: Sequence[KmerTable],
    runner: Runner,
    scratch: files.PathLike | None,
    spec: Spec | None = None,
) -> Iterator[list[KmerTable]]:
    """The tables in one placement, or in that of `spec`. Any other is copied to `scratch`."""
    spec = spec or common_spec(tables)
    with contextlib.ExitStack() as stack:
        copies = {
            table: _repartition(table, spec, runner, stack.enter_context(scratch_folder(scratch)))
            for table in dict.fromkeys(tables)
            if table._spec != spec
        }
        yield [copies.get(table, table) for table in tables]
