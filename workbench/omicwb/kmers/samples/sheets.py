"""Read which files make each sample: from a sheet, a dict or a DataFrame."""

import functools
import logging
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers import tabular
from omicwb.lake.readers.tabular.headers import find

log = logging.getLogger("omicwb")

SAMPLE = "sample", "sample_id", "sample_name", "samples", "name", "id"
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
NO_FILE = "", "-", "na", "n/a", "none", "nan", "null"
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


def _plain(value: Any) -> Any:
    """Convert a value to one that JSON can hold."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def _located(cell: str, folder: str | None, refuse: Callable[[str], InputError]) -> str:
    """Find a cell's file. A relative path may be beside the sheet or in the working folder."""
    if "\0" in cell:
        raise refuse("a file's name has a zero byte; write it again")
    path = os.path.expanduser(cell)
    if folder is None or files.is_remote(path) or os.path.isabs(path):
        return path
    beside = f"{folder}/{path.removeprefix('./')}"
    here = os.path.exists(path) or files.expand(path)
    with files.explained(f"read {beside}", kind=InputError):
        if not here or files.resolve(path) == files.resolve(beside):
            return path if here else beside
        if files.exists(beside) or files.expand(beside):
            raise refuse(f"{cell} is both beside the sheet and here; write its whole path")
    return path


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


def _from_columns(
    name: str,
    text: Mapping[str, list[str | None]],
    typed: Mapping[str, list[Any]],
    folder: str | None,
    error: Callable[[int, str], InputError],
) -> list[Entry]:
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
        if (text[first][row] or "").lower() in NO_FILE:
            raise error(row, f"{label} has no file in {first}; give one, or remove the row")
        entry = entries.setdefault(label, Entry(label))
        for cell in (text[column][row] for column in (first, second) if column):
            if cell is not None and cell.lower() not in NO_FILE:
                path = _located(cell, folder, functools.partial(error, row))
                if files.resolve(path) in map(files.resolve, entry.inputs):
                    raise error(row, f"{label} has {files.redact(cell)} twice; list each file once")
                entry.inputs.append(path)
        metadata = {column: _plain(typed[column][row]) for column in others}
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


def _cell_text(value: Any) -> str | None:
    if value is None:
        return None
    return str(value).strip() or None


def read_sheet(sheet: Any, **options: Any) -> list[Entry]:
    """Read the samples of a sheet. `options` are those of `read_table`."""
    if isinstance(sheet, str | os.PathLike):
        rows = tabular.read_table(sheet, expect=SAMPLE[:3] + FIRST[:2], **options)
        path = tabular.split_sheet(sheet)[0]
        folder = os.path.dirname(path) if files.is_remote(path) or os.path.isfile(path) else ""
        columns = rows.columns.to_pydict(), rows.typed().to_pydict()
        return _from_columns(rows.name, *columns, folder or None, rows.error)
    if isinstance(sheet, Mapping) and sheet:
        entries = []
        for name, given in sheet.items():
            paths = [given] if isinstance(given, str | os.PathLike) else given
            entries.append(Entry(str(name), [os.fspath(path) for path in paths]))
        return entries
    if not hasattr(sheet, "reset_index"):
        raise UsageError(
            "give a sample sheet, a DataFrame, or a dict from sample to files;"
            ' for a list of files, add by="name" or by="record"'
        )
    frame = sheet.reset_index(drop=sheet.index.name in (None, *sheet.columns)).rename(columns=str)
    typed = frame.astype(object).where(frame.notna(), None).to_dict("list")
    text = {column: list(map(_cell_text, values)) for column, values in typed.items()}
    return _from_columns(
        "the sheet", text, typed, None, lambda row, cause: InputError(f"row {row}: {cause}")
    )
