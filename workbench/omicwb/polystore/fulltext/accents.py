"""Ignore accents alike in every SQLite, so that any machine can search any stored text.

A stored index names FTS5's `remove_diacritics 2`, which came with SQLite 3.27. An older one, such
as RHEL 8's, has only `remove_diacritics 1`, which misses letters with two accents. There we remove
those accents ourselves, and change the option's name in the index as it is stored or copied.
"""

import contextlib
import sqlite3
import unicodedata

IS_OLD_SQLITE = sqlite3.sqlite_version_info < (3, 27)
STORED, OLD = "remove_diacritics 2", "remove_diacritics 1"

_LATIN = [*range(0x100, 0x250), *range(0x1E00, 0x1F00)]
_KEPT_BY_SQLITE = "Ǡǡ"
_BASE_LETTERS = {
    code: parts[0]
    for code in _LATIN
    if len(parts := unicodedata.normalize("NFD", chr(code))) > 2
    and chr(code) not in _KEPT_BY_SQLITE
}


def usable(tokenizer: str) -> str:
    """Give the nearest tokenizer that this SQLite has."""
    return tokenizer.replace(STORED, OLD) if IS_OLD_SQLITE else tokenizer


def prepared(text: str) -> str:
    """Remove the accents that this SQLite would miss."""
    return text.translate(_BASE_LETTERS) if IS_OLD_SQLITE and not text.isascii() else text


def rename_option(path: str, old: str, new: str) -> None:
    """Change the tokenizer's option in an index that nothing has open, if this SQLite needs it."""
    if IS_OLD_SQLITE:
        with contextlib.closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("PRAGMA writable_schema = ON")
            # The closing quote tells the option from the name of a column.
            change = "UPDATE sqlite_master SET sql = replace(sql, ?, ?) WHERE name = 'words'"
            connection.execute(change, (f"{old}'", f"{new}'"))
