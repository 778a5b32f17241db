"""Give a report's main figures as MultiQC's custom content."""

import json
import os
import re
from typing import Any

from omicwb.lake.fs.files import PathLike

START = '{"id": "omicwb_genome"'
_PERCENT = {"suffix": "%", "format": "{:,.2f}"}
COLUMNS: dict[str, dict[str, str]] = {
    "ploidy": {"title": "Ploidy", "format": "{:.0f}"},
    "genome_size": {"title": "Genome size", "format": "{:,.0f}"},
    "heterozygosity": {"title": "Heterozygosity", **_PERCENT},
    "coverage": {"title": "K-mer coverage"},
    "qv": {"title": "QV"},
    "completeness": {"title": "Completeness", **_PERCENT},
    "switch_error_rate": {"title": "Switch errors", **_PERCENT},
}


def path_beside(page: PathLike) -> str:
    """Name the file that goes with a page. MultiQC finds it by its ending."""
    return f"{os.path.splitext(page)[0]}_mqc.json"


def content(sample: str, figures: dict[str, Any]) -> str:
    """Write one row of a table, which MultiQC joins with those of other samples."""
    row = {
        key: 100 * figures[key] if "suffix" in column else figures[key]
        for key, column in COLUMNS.items()
        if figures.get(key) is not None
    }
    table = {
        "id": "omicwb_genome",
        "section_name": "Genome k-mers",
        "description": "Estimates from the k-mers of the reads, by omicwb.",
        "plot_type": "table",
        "pconfig": {"id": "omicwb_genome_table", "title": "omicwb: genome k-mers"},
        "headers": COLUMNS,
        # MultiQC puts a sample's name into its page as it is.
        "data": {re.sub(r"[<>&\"']", "_", sample): row},
    }
    return json.dumps(table)
