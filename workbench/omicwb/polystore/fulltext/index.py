"""Build and search the FTS5 index of a text's words. It holds only the numbers of rows."""

import contextlib
import itertools
import logging
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.errors import StorageError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine.connections import identifier, literal
from omicwb.polystore.fulltext import accents, spelling

log = logging.getLogger("omicwb")

SYNTAXES = ("all", "any", "fts5")
LONGEST_SEARCH = 10_000
MOST_SNIPPET_WORDS = 64
LONG_TEXT = 20_000
PENDING_BYTES = 8 << 20
"""Of words not yet written. Less means more merging; more slows texts of unique ids."""
TOKENIZER = f"unicode61 {accents.STORED}"
STEPS_BETWEEN_SIGNALS = 100_000  # of SQLite's, so that Ctrl-C is heard
LARGEST_LIMIT = 1 << 62
_OPEN, _CLOSE = "\x02", "\x03"  # around a match, until the user's marks take their place
_MARKED = re.compile(f"{_OPEN}([^{_CLOSE}]*)")
_PHRASE = re.compile(r'(?:["\u201c]([^"\u201c\u201d]*)["\u201d]|([^\s*]+))(\*?)')


class SearchError(UsageError):
    """The words cannot be searched for."""


def expression(words: str, syntax: str) -> str:
    """Write an FTS5 query. Unless it is one already, only "phrases" and a prefix* are special."""
    if syntax not in SYNTAXES:
        raise UsageError(f"the syntax is one of {', '.join(SYNTAXES)}, not {syntax!r}")
    if len(words) > LONGEST_SEARCH:
        raise SearchError(f"a search has at most {LONGEST_SEARCH:,} letters")
    words = accents.prepared(words)
    if syntax == "fts5":
        return spelling.likely(words)
    phrases, operators = [], []
    for quoted, word, star in _PHRASE.findall(words.replace("\0", " ")):
        if word in ("AND", "OR", "NOT"):
            operators.append(word)
        if re.search(r"[^\W_]", quoted or word):
            phrases.append(_any_spelling(quoted or word, star))
    if operators:
        message = "%s is searched for as a word; it is an operator in the syntax fts5"
        log.warning(message, operators[0])
    if not phrases:
        raise SearchError("there is nothing to search for; give words, of letters or digits")
    return (" OR " if syntax == "any" else " AND ").join(phrases)


def _any_spelling(phrase: str, star: str) -> str:
    spellings = (identifier(one) + star for one in spelling.searched(phrase))
    return f"({' OR '.join(spellings)})"


@contextlib.contextmanager
def explained(searching: bool = False) -> Iterator[None]:
    """Turn SQLite's errors into ours, with a remedy."""
    try:
        yield
    except sqlite3.Error as error:
        if (code := getattr(error, "sqlite_errorcode", 0)) == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        if searching and code == sqlite3.SQLITE_ERROR:
            raise SearchError(
                f'FTS5 cannot read this search ({error}); put terms like "GA-02" in double quotes'
            ) from None
        raise StorageError(
            f"cannot use the text index ({error}); check the room in --scratch, or run"
            " `omicwb lake verify`"
        ) from None


def connect(path: str) -> sqlite3.Connection:
    """Open an index so that any thread may use it, and Ctrl-C stops it."""
    connection = sqlite3.connect(path, uri=path.startswith("file:"), check_same_thread=False)
    connection.set_progress_handler(lambda: 0, STEPS_BETWEEN_SIGNALS)
    return connection


def _indexed(text: str) -> str:
    return accents.prepared(spelling.indexed(text))


@dataclass(frozen=True)
class Words:
    """Which columns are searched, and how they are cut into words."""

    columns: tuple[str, ...]
    tokenizer: str = TOKENIZER

    @property
    def _names(self) -> list[str]:
        own = {"rank", "rowid", "words"}  # which FTS5 keeps for itself
        return [identifier(f"{name}_" if name.lower() in own else name) for name in self.columns]

    def _create(self, connection: sqlite3.Connection, *options: str) -> None:
        tokenizer = literal(accents.usable(self.tokenizer))
        settings = ", ".join([*self._names, f"tokenize={tokenizer}", *options])
        connection.execute(f"CREATE VIRTUAL TABLE words USING fts5({settings})")

    def _insert(
        self, connection: sqlite3.Connection, rows: Any, first: int, spell: Callable[[str], str]
    ) -> None:
        given = (rows[name].to_pylist() for name in self.columns)
        columns = [[text and spell(text) for text in texts] for texts in given]
        connection.executemany(
            f"INSERT INTO words(rowid, {', '.join(self._names)}) VALUES (?{', ?' * len(columns)})",
            zip(itertools.count(first), *columns),
        )

    def build(self, path: str, batches: Iterable[Any]) -> sqlite3.Connection:
        """Index rows in a new file, and leave it open."""
        with explained(), contextlib.ExitStack() as failing:
            connection = failing.enter_context(contextlib.closing(connect(path)))
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            self._create(connection, "content=''")
            connection.execute("CREATE VIRTUAL TABLE terms USING fts5vocab(words, row)")
            connection.execute(
                "INSERT INTO words(words, rank) VALUES ('hashsize', ?)", (PENDING_BYTES,)
            )
            first = 1
            for batch in batches:
                self._insert(connection, batch, first, _indexed)
                first += len(batch)
            connection.commit()
            failing.pop_all()
        return connection

    def snippets(
        self, rows: Any, query: str, size: int, marks: Sequence[str], of: int
    ) -> list[str]:
        """Show where each row matches, from an index of them. `of` is a column, or -1 for any."""
        found: dict[int, str] = {}
        # The words of other readings are shown only where the match is among them.
        for spell in spelling.likely, _indexed, str:
            if len(found) < len(rows):
                found = self._snippets(rows, spell, query, size, marks, of) | found
        return [found.get(row, "") for row in range(1, len(rows) + 1)]

    def _snippets(
        self,
        rows: Any,
        spell: Callable[[str], str],
        query: str,
        size: int,
        marks: Sequence[str],
        of: int,
    ) -> dict[int, str]:
        length = " + ".join(f"ifnull(length({name}), 0)" for name in self._names)
        places = range(len(self.columns)) if of < 0 else [of]
        highlights = ", ".join(f"highlight(words, {at}, char(2), char(3))" for at in places)
        with explained(), contextlib.closing(connect(":memory:")) as connection:
            self._create(connection)
            self._insert(connection, rows, 1, spell)
            # `snippet` compares each match with every other, which a long text cannot afford.
            found = connection.execute(
                f"SELECT CASE WHEN {length} < {LONG_TEXT} THEN snippet(words, ?, ?, ?, '...', ?)"
                " END, rowid FROM words(?) ORDER BY rowid",
                (of, *marks, size, query),
            )
            texts = {}
            for text, row in found:
                if text is None:
                    marked = connection.execute(
                        f"SELECT {highlights} FROM words(?) WHERE rowid = ?", (query, row)
                    ).fetchone()
                    text = _passage(
                        max(filter(None, marked), key=_matches, default=""), size, marks
                    )
                texts[row] = " ".join(text.split())
            return texts


def _matches(marked: str) -> int:
    return marked.count(_OPEN)


def _passage(marked: str, size: int, marks: Sequence[str]) -> str:
    """Cut out the first run of `size` words that has the most different matches."""
    words = marked.split()
    marked_words = [(at, word) for at, word in enumerate(words) if _OPEN in word]
    hits = [(at, hit.lower()) for at, word in marked_words for hit in _MARKED.findall(word)]
    lead = size // 4  # words before the first match

    def variety(first: int) -> int:
        stop = hits[first][0] + size - lead
        return len({hit for at, hit in hits[first : first + size] if at < stop})

    start = 0
    if hits:
        best_at, _ = hits[max(range(len(hits)), key=variety)]
        start = max(best_at - lead, 0)
    text = " ".join(words[start : start + size])
    # The ends may cut through a match of several words.
    if 0 <= text.find(_CLOSE) < text.find(_OPEN):
        text = _OPEN + text
    if text.rfind(_OPEN) > text.rfind(_CLOSE):
        text += _CLOSE
    text = text.translate({ord(_OPEN): marks[0], ord(_CLOSE): marks[1]})
    before = "..." if start > 0 else ""
    after = "..." if start + size < len(words) else ""
    return before + text + after


def ranked(connection: sqlite3.Connection, query: str, limit: int | None) -> Any:
    """Give the `at` (from 0) and BM25 `score` of each match, best first, as a NumPy array."""
    with explained(searching=True):
        found = connection.execute(
            "SELECT rowid - 1, -bm25(words) AS score FROM words(?) ORDER BY score DESC, 1 LIMIT ?",
            (query, -1 if limit is None else min(limit, LARGEST_LIMIT)),
        )
        return np.fromiter(found, [("at", "i8"), ("score", "f8")])


TERMS = pa.schema({"term": pa.string(), "documents": pa.int64(), "count": pa.int64()})


def terms(connection: sqlite3.Connection, prefix: str) -> Iterator[list[Any]]:
    """Read the words that begin with `prefix`, in order and in batches."""
    with explained():
        ends = prefix, prefix + "\U0010ffff"
        found = connection.execute("SELECT * FROM terms WHERE term BETWEEN ? AND ?", ends)
        yield from iter(lambda: found.fetchmany(frames.BATCH_ROWS), [])


def folded(word: str) -> str:
    """Spell a word as the index does: in lower case, and without accents."""
    rows = pa.Table.from_arrays([frames.array([word], pa.string())], ["word"])
    with contextlib.closing(Words(("word",)).build(":memory:", [rows])) as connection:
        found = connection.execute("SELECT term FROM terms").fetchall()
    return str(found[0][0]) if len(found) == 1 else word
