"""Turn the key=value attributes of records into columns."""

import re
from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError
from omicwb.lake.loaders.schemas import Schema

MOST_KEYS = 5000
_LANDING_COLUMNS = ("left_out",)


def column_name(key: str, schema: Schema, prefix: str) -> str:
    """Name a key's column in lower case. It gets `prefix` if the name is taken."""
    name = re.sub(r"\W", "_", key.lower())
    is_taken = name in schema.columns or name in _LANDING_COLUMNS
    return f"{prefix}_{name}" if is_taken or not name else name


def spread(pairs: pa.Table, rows: int, name_of: Callable[[str], str]) -> dict[str, pa.Array]:
    """Make a column for each key, with the list of its values in each row, or else null.

    `pairs` has the columns `row`, `key` and `value`, and is in the order of its rows.
    """
    keys = pc.dictionary_encode(pairs["key"].combine_chunks())
    if len(keys.dictionary) > MOST_KEYS:
        raise InputError(f"the records have over {MOST_KEYS:,} different attributes; remove some")
    numbers: dict[str, int] = {}
    of_key = [numbers.setdefault(name_of(key), len(numbers)) for key in keys.dictionary.to_pylist()]
    of_pair = np.array(of_key, np.uint16)[keys.indices.to_numpy()]
    groups = np.split(np.argsort(of_pair, kind="stable"), np.bincount(of_pair).cumsum())
    row_of_pair, values = pairs["row"].to_numpy(), pairs["value"].combine_chunks()
    columns = {}
    for name, group in zip(numbers, groups, strict=False):
        counts = np.bincount(row_of_pair[group], minlength=rows)
        offsets = pa.array(np.append(0, counts.cumsum()), pa.int32())
        is_absent = pa.array(counts == 0)
        columns[name] = pa.ListArray.from_arrays(offsets, values.take(group), mask=is_absent)
    return columns


def joined(columns: dict[str, pa.Array], lists: Collection[str]) -> dict[str, pa.Array]:
    """Make text of all columns but `lists`, with commas between any repeats of a key."""
    return {
        name: values if name in lists else pc.binary_join(values, ",")
        for name, values in columns.items()
    }


def numbered(texts: pa.ChunkedArray) -> pa.Table:
    """Give SQL the `text` of each row's attributes, beside the number of its `row`."""
    return pa.table({"row": np.arange(len(texts)), "text": texts})
