"""Small tables for a notebook's reprs."""

import html
from collections.abc import Iterable


def facts(caption: str, pairs: Iterable[tuple[str, str]]) -> str:
    """Names and their values. The caption stands apart, or a narrow table would wrap it."""
    row = "<tr><th>{}</th><td>{}</td></tr>"
    rows = "".join(row.format(*map(html.escape, pair)) for pair in pairs)
    return f"<p>{html.escape(caption)}</p><table>{rows}</table>"
