"""Keep text in a CSV file from being run as a spreadsheet's formula, and read it back equal.

Such text gets a leading apostrophe. So does text that would otherwise look as if it had got one,
which makes the escape reversible. No other text changes in either direction: not a number, a lone
`+` or `-`, or `'quoted'`.
"""

import re
from typing import Any

import pyarrow.compute as pc

APOSTROPHE = "'"

# These mean the same to Python and to Arrow.
_RISKY = r"^'*[=+\-@\t\r\n]"
_NUMBER = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan"
_HARMLESS = rf"(?i)'*[+-]({_NUMBER})?"


def _is_risky(column: Any) -> Any:
    """Mark the cells that are a formula, after any apostrophes. None means that there are none."""
    risky = pc.match_substring_regex(column, _RISKY)
    if not pc.any(risky).as_py():
        return None
    return pc.and_not(risky, pc.match_substring_regex(column, f"^(?:{_HARMLESS})$"))


def escape(column: Any) -> Any:
    """Escape an Arrow column of text."""
    risky = _is_risky(column)
    if risky is None:
        return column
    return pc.if_else(risky, pc.utf8_replace_slice(column, 0, 0, APOSTROPHE), column)


def unescape(column: Any) -> Any:
    """Undo `escape` in an Arrow column of text."""
    marked = pc.starts_with(column, APOSTROPHE)
    risky = _is_risky(column) if pc.any(marked).as_py() else None
    if risky is None:
        return column
    return pc.if_else(pc.and_(marked, risky), pc.utf8_slice_codeunits(column, 1), column)


def unescape_cell(text: str) -> str:
    """Undo `escape` in one cell."""
    if (
        text.startswith(APOSTROPHE)
        and re.match(_RISKY, text)
        and not re.fullmatch(_HARMLESS, text, re.ASCII)
    ):
        return text[1:]
    return text
