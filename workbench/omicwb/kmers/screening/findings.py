"""Hold what was found in some samples."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from omicwb.lake.arrow import frames

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS_SHOWN = 20


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    """A row for each reference or gene in each sample. A lake saves it as it is."""

    samples: list[str]
    """All that were looked in, including those with no row."""
    k: int
    scaled: int
    _rows: pa.Table

    def to_arrow(self) -> pa.Table:
        """Give the rows, in the order of the samples."""
        return self._rows

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._rows.__arrow_c_stream__(requested_schema)

    def to_pandas(self) -> "pd.DataFrame":
        """Give the rows as a DataFrame."""
        return frames.to_pandas(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<Findings: {len(self):,} in {len(self.samples):,} samples, by {self.k}-mers>"

    def _repr_html_(self) -> str:
        return str(self.to_pandas().to_html(max_rows=MOST_ROWS_SHOWN, index=False))
