"""Write small HTML tables for a notebook's reprs."""

import html
from collections.abc import Iterable


def facts(caption: str, pairs: Iterable[tuple[str, str]]) -> str:
    """Write names and their values as a table. The caption stands apart, so that it cannot wrap."""
    row = "<tr><th>{}</th><td>{}</td></tr>"
    rows = "".join(row.format(*map(html.escape, pair)) for pair in pairs)
    return f"<p>{html.escape(caption)}</p><table>{rows}</table>"
