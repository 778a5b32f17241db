"""Read which files make each sample: from a sheet, a dict or a DataFrame."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers import sample_sheets
from omicwb.lake.readers.sample_sheets import SAMPLE, Sheet
from omicwb.lake.readers.tabular.headers import find

log = logging.getLogger("omicwb")

_MATES = [
    "r#",
    "fastq_#",
    "fq#",
    "read#",
    "reads#",
    "short_reads_#",
    "file#",
    "r#_path",
    "r#_file",
    "r#_fastq",
    "fastq_r#",
]
_ENDS = "", "_read", "_reads", "_absolute_filepath"
FIRST = *(x.replace("#", "1") for x in _MATES), *(f"forward{x}" for x in _ENDS), "fwd"
SECOND = *(x.replace("#", "2") for x in _MATES), *(f"reverse{x}" for x in _ENDS), "rev"
SINGLE = "file", "files", "path", "reads", "fastq", "fasta", "filename"
_PER_LANE = re.compile(
    r"lane\b.*|(seq(uencing)? (batch|date)|(seq(uencing)? )?(run|flow ?cell|lane)|lib(rary)?|unit"
    r"|read ?group|rg|platform unit|instrument|index|i[57]|barcode|md5)"
    r"( ?(id|name|no|number|accession|date|\d+))?"
)
"""The columns that describe one lane or library of a sample, and not the sample."""
_RUN = re.compile(r"[SED]R[RX]\d+")  # a run or a library in the read archives
_READS = re.compile(r"\.f(ast)?q(\.\w+)?$", re.I)


@dataclass
class Entry:
    """One sample to count. If its input is a scratch file, `label` says what that stands for."""

    name: str
    inputs: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    label: str | None = None
    lanes: list[list[str]] = field(default_factory=list)
    """The inputs of each row of a sheet: one file, or two of mates."""


def _is_per_lane(column: str, value: Any) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", column).lower().strip()
    return bool(
        _PER_LANE.fullmatch(words) or _RUN.fullmatch(str(value)) or _READS.search(str(value))
    )


def _merged(entries: dict[str, Entry], lanes: dict[str, list[dict[str, Any]]]) -> list[Entry]:
    """Give each sample its rows' metadata. Values that differ are joined as text."""
    columns = next(iter(lanes.values()))[0]
    for column in columns:
        values = {
            name: list(dict.fromkeys(row[column] for row in rows if row[column] is not None))
            for name, rows in lanes.items()
        }
        differing = any(len(own) > 1 for own in values.values())
        for name, own in values.items():
            value = None
            if own:
                value = ";".join(map(str, own)) if differing else own[0]
            entries[name].metadata[column] = value
    return list(entries.values())


def _entries(sheet: Sheet) -> list[Entry]:
    name, text, error = sheet.name, sheet.text, sheet.error
    sample, first, second = (find(list(text), x) for x in (SAMPLE, FIRST + SINGLE, SECOND))
    if sample is None or first is None:
        raise InputError(
            f"{name} needs the columns sample and r1, and r2 for pairs; it has {', '.join(text)}"
        )
    others = [column for column in text if column not in (sample, first, second)]
    for column in others:
        if any(cell and _READS.search(cell) for cell in text[column]):
            if second is None:
                raise InputError(
                    f"{name}: the column {column} names reads too, which would not be counted;"
                    " call it r2, or remove it"
                )
            log.warning("Only %s and %s are counted; %s is metadata.", first, second, column)
    entries: dict[str, Entry] = {}
    traits: dict[tuple[str, str], Any] = {}
    lanes: dict[str, list[dict[str, Any]]] = {}
    for row, label in enumerate(text[sample]):
        if label == "#q2:types":  # QIIME 2's second header
            continue
        if not label:
            raise error(row, f"{sample} is empty; name the sample in each of its rows")
        if sheet.path(row, first) is None:
            raise error(row, f"{label} has no file in {first}; give one, or remove the row")
        entry = entries.setdefault(label, Entry(label))
        entry.lanes.append([])
        for column in filter(None, (first, second)):
            if path := sheet.path(row, column):
                if files.resolve(path) in map(files.resolve, entry.inputs):
                    cell = files.redact(text[column][row] or "")
                    raise error(row, f"{label} has {cell} twice; list each file once")
                entry.inputs.append(path)
                entry.lanes[-1].append(path)
        metadata = sheet.values(row, others)
        for column, value in metadata.items():
            if value is None or _is_per_lane(column, value):
                continue
            if (known := traits.setdefault((label, column), value)) != value:
                raise error(
                    row,
                    f"{label} has the {column} {value} here and {known} above, so these may be two"
                    f" samples. Give each its own {sample}; or, to count them as one, call the"
                    f" column lane_{column}",
                )
        lanes.setdefault(label, []).append(metadata)
    if not entries:
        raise InputError(f"{name} lists no samples")
    return _merged(entries, lanes)


def read_sheet(sheet: Any, **options: Any) -> list[Entry]:
    """Read the samples of a sheet. `options` are those of `read_table`."""
    if isinstance(sheet, Mapping) and sheet:
        entries = []
        for name, given in sheet.items():
            paths = [given] if isinstance(given, str | os.PathLike) else given
            entries.append(Entry(str(name), [os.fspath(path) for path in paths]))
        return entries
    if not isinstance(sheet, str | os.PathLike) and not hasattr(sheet, "reset_index"):
        raise UsageError(
            "give a sample sheet, a DataFrame, or a dict from sample to files;"
            ' for a list of files, add by="name" or by="record"'
        )
    return _entries(sample_sheets.read(sheet, SAMPLE[:3] + FIRST[:2], **options))
