"""Write one part of a table, with the ranges and constants by which readers skip it."""

import itertools
from typing import Any

import pyarrow as pa

from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.layout import Layout
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination, write_file
from omicwb.lake.tables import encoding, key_ranges
from omicwb.lake.tables.key_ranges import Range

TRIAL_GROUPS = 8  # that show whether the ranges of a column of texts are worth measuring


class PendingPart:
    """The rows of one part, which are in one of a layout's orders.

    `exact` vouches that they are of one partition and truly sorted, so a group's ends bound it.
    """

    def __init__(self, rows: pa.Table, layout: Layout, order: int, exact: bool) -> None:
        self._rows, self._layout, self._order, self._exact = rows, layout, order, exact
        step = layout.rows_in_a_group
        self._groups = [rows[start : start + step] for start in range(0, len(rows), step)]
        self._single_valued = {
            field.name
            for field in rows.schema
            if key_ranges.has_ranges(field.type) and frames.is_constant(rows[field.name])
        }

    def _ranges(self, field: pa.Field) -> list[Range] | None:
        """Measure a column in each group, unless that would help no reader."""
        layout, name, column = self._layout, field.name, self._rows[field.name]
        is_key = name == layout.key(self._order)
        is_leading = is_key or name in layout.partition
        is_searched = is_leading or name in layout.columns(self._order) or name in layout.ids
        is_number = pa.types.is_integer(field.type)
        if not key_ranges.has_ranges(field.type) or not (is_number or is_searched):
            return None
        folded = name in layout.ids and not is_number
        if name in self._single_valued:
            return [key_ranges.measure(column[:1], folded)] * len(self._groups)
        if not is_searched:
            return [key_ranges.measure(column, folded)] * len(self._groups)
        if self._exact and is_key and not column.null_count:
            return [key_ranges.of_sorted(group[name], folded) for group in self._groups]
        measured = (key_ranges.measure(group[name], folded) for group in self._groups)
        trial = list(itertools.islice(measured, TRIAL_GROUPS))
        if is_leading or is_number or key_ranges.advances(trial):
            return [*trial, *measured]
        return None

    def _constants(self, ranges: dict[str, list[Any]]) -> dict[str, Any]:
        """Find the columns whose one value the manifest can give, so that they are not read."""
        layout, constants = self._layout, {}
        for name, column in zip(self._rows.column_names, self._rows.columns, strict=True):
            if column.null_count:
                continue
            is_id = name in layout.ids  # whose range is in capitals
            if name in layout.partition and name in ranges and not is_id:
                low, high = ranges[name]
                if low == high:
                    constants[name] = low
            if not self._exact:  # only a loader's table has many more
                continue
            is_plain = name in self._single_valued and not is_id
            is_flag = column.type == pa.bool_() and frames.is_constant(column)
            if is_plain or is_flag or frames.has_one_list(column):
                value = column[0].as_py()
                if len(str(value)) <= key_ranges.LONGEST:
                    constants[name] = value
        return constants

    def _properties(self, counts: list[int]) -> dict[str, Any]:
        """Describe the part, whose stored groups each took so many of the groups given."""
        sizes = map(len, self._groups)
        group_rows = [sum(itertools.islice(sizes, count)) for count in counts]
        ranges = {}
        for field in self._rows.schema:
            if measured := self._ranges(field):
                ranges[field.name] = key_ranges.merge(measured, counts)
        properties = key_ranges.describe(group_rows, ranges)
        if constants := self._constants(properties["ranges"]):
            properties["constants"] = constants
        return properties

    def write(self, destination: Destination, name: str) -> Part:
        """Write the file, and give its entry for the manifest."""
        rows, layout, order = self._rows, self._layout, self._order
        # Other tools must see each row once. Some skip names with `_`, and some go by extension.
        path = f"_order-{order}/{name}.sorted" if order else f"{name}.{layout.format}"
        with write_file(destination, path) as sink:
            try:
                if layout.format == "orc":
                    stripes = encoding.write_orc(sink, self._groups)
                    properties = self._properties(stripes.groups)
                    properties["groups"]["ends"] = stripes.ends
                else:
                    footer = encoding.write_parquet(
                        sink,
                        rows,
                        layout.rows_in_a_group,
                        layout.columns(order),
                        self._single_valued,
                    )
                    properties = self._properties([1] * len(self._groups)) | {"footer": footer}
            except (pa.ArrowNotImplementedError, pa.ArrowTypeError, pa.ArrowInvalid) as error:
                raise InputError(f"{layout.format} cannot hold a column: {error}") from None
        return sink.part(len(rows), order=order, **properties)
