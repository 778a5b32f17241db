"""Find which stored tables some rows were made from."""

import json
from typing import Any

from omicwb.lake.arrow import frames
from omicwb.lake.stored import LakeTable

INPUTS = b"omicwb.inputs"
"""The key under which an Arrow schema's metadata lists them, as JSON."""


def _read_by(frame: Any) -> list[LakeTable]:
    """List the tables that a Dask DataFrame's tasks read."""
    shares = (
        share
        for step in frame.expr.walk()
        if "iterables" in step._parameters
        for shares in step.operand("iterables")
        for share in shares
    )
    firsts = (share[0] for share in shares if isinstance(share, tuple) and share)
    tables = [first for first in firsts if isinstance(first, LakeTable)]
    return list({(table.url, table.manifest.number): table for table in tables}.values())


def lineage(data: Any) -> dict[str, Any]:
    """Give what `data` adds to the provenance of a table that is made from it."""
    if isinstance(data, LakeTable):
        return {"inputs": [data.reference]}
    if frames.is_from(data, "pandas"):
        return dict(data.attrs.get("omicwb", {}))
    if frames.is_from(data, "dask") and hasattr(data, "expr"):
        tables = _read_by(data)
        return {"inputs": [table.reference for table in tables]} if tables else {}
    if frames.is_from(data, "pyarrow") and hasattr(data, "schema"):
        inputs = (data.schema.metadata or {}).get(INPUTS)
        return {"inputs": json.loads(inputs)} if inputs else {}
    return dict(getattr(data, "provenance", {})) if frames.is_from(data, "omicwb") else {}
