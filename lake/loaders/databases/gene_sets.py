"""Load gene sets in GMT, where a line has a set's name, its description and its members."""

import logging
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from omicwb.errors import InputError, some_of
from omicwb.lake.loaders.loader import Column, Loader, Opened, Options, optional
from omicwb.lake.loaders.schemas import GENE_SETS
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import text, workbooks
from omicwb.lake.readers.tabular.cells import Cells
from omicwb.lake.readers.tabular.headers import Layout

log = logging.getLogger("omicwb")

_FORM = "a line of GMT has a set's name, a description and the members, with tabs between them"
_WEIGHT = re.compile(r",\d\.\d+$")  # which Enrichr's older libraries put after each member


def _records(source: Source, options: Options, faults: list[text.Fault]) -> Iterator[text.Record]:
    """Cut a file into rows, also if a spreadsheet has saved it."""
    data = b"".join(text.content(source))
    if data.startswith(text.WORKBOOK):
        yield from workbooks.records(source.name, data, options.sheet)
        return
    pieces = list(text.pieces(source.name, iter([data]), quoted=False))
    start = pieces[0].data if pieces else b""
    separator = "\t" if b"\t" in start else max(",;", key=lambda x: start.count(x.encode()))
    for piece in pieces:
        yield from text.records(piece, separator, True, faults)


def read_gmt(source: Source, options: Options) -> Cells:
    """Read a row for each `term` and `member`, with the term's `description`."""
    faults: list[text.Fault] = []
    sets: dict[str, set[str]] = {}
    descriptions, lines, empty = [], [], []
    for line, row in _records(source, options, faults):
        if not any(row) or row[0].startswith("#"):
            continue
        term = row[0]
        members = {_WEIGHT.sub("", cell) if "," in cell else cell for cell in row[2:]} - {""}
        if not members:
            empty.append(str(line))
        elif not term:
            faults.append(text.Fault(line, f"the set has no name; {_FORM}", "\t".join(row)))
        elif term not in sets:
            sets[term] = members
            descriptions.append(row[1] or None)
            lines.append(line)
        elif sets[term] != members:
            cause = f"another set is named {term!r} too; {_FORM}"
            faults.append(text.Fault(line, cause, "\t".join(row)))
    if not sets:
        text.refuse(source.name, faults)
        raise InputError(f"{source.name} has no gene sets; {_FORM}")
    if empty:
        log.warning("%s: lines with no members are left out: %s", source.name, some_of(empty))
    genes = set().union(*sets.values())
    if sum(description in genes for description in descriptions) > len(sets) / 2:
        log.warning("%s: the second cells look like genes, but count as descriptions", source.name)
    of_set = np.repeat(np.arange(len(sets)), [len(members) for members in sets.values()])
    columns = {
        "term": pa.array(list(sets), pa.string()).take(of_set),
        "description": pa.array(descriptions, pa.string()).take(of_set),
        "member": pa.array([x for members in sets.values() for x in sorted(members)], pa.string()),
    }
    return Cells(pa.table(columns), np.array(lines, np.int64)[of_set], faults)


def _read(loader: Loader, source: Source, options: Options) -> Opened:
    return Layout(tuple(loader.columns)), iter([read_gmt(source, options)])


LOADERS = [
    Loader(
        "gmt",
        "Gene sets, such as MSigDB's or Reactome's",
        GENE_SETS,
        {"term": Column(), "description": optional(), "member": Column()},
        "SELECT term, description, member FROM rows",
        _read,
    )
]
