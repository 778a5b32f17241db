"""The FTS5 index of a text's words. It holds no text, only the numbers of rows."""

import contextlib
import itertools
import logging
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from omicwb.errors import StorageError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine.connections import identifier, literal
from omicwb.polystore.fulltext import spelling

log = logging.getLogger("omicwb")

SYNTAXES = ("all", "any", "fts5")
LONGEST_SEARCH = 10_000
MOST_SNIPPET_WORDS = 64
LONG_TEXT = 20_000
PENDING_BYTES = 8 << 20
"""Of words not yet written. Less means more merging; more slows texts of unique ids."""
TOKENIZER = "unicode61 remove_diacritics 2"
_MARKED = re.compile("\x02([^\x03]*)")
_PHRASE = re.compile(r'(?:["\u201c]([^"\u201c\u201d]*)["\u201d]|([^\s*]+))(\*?)')


class SearchError(UsageError):
    """The words cannot be searched for."""


def expression(words: str, syntax: str) -> str:
    """An FTS5 query. Unless it is one already, only "phrases" and a prefix* are special."""
    if syntax not in SYNTAXES:
        raise UsageError(f"the syntax is one of {', '.join(SYNTAXES)}, not {syntax!r}")
    if len(words) > LONGEST_SEARCH:
        raise SearchError(f"a search has at most {LONGEST_SEARCH:,} letters")
    if syntax == "fts5":
        return spelling.likely(words)
    found = _PHRASE.findall(words.replace("\0", " "))
    if signs := [word for _, word, _ in found if word in ("AND", "OR", "NOT")]:
        log.warning("%s is searched for as a word; it is an operator in the syntax fts5", signs[0])
    phrases = [_any_spelling(x + y, star) for x, y, star in found if re.search(r"[^\W_]", x + y)]
    if not phrases:
        raise SearchError("there is nothing to search for; give words, of letters or digits")
    return (" OR " if syntax == "any" else " AND ").join(phrases)


def _any_spelling(phrase: str, star: str) -> str:
    spellings = (identifier(x) + star for x in spelling.searched(phrase))
    return f"({' OR '.join(spellings)})"


@contextlib.contextmanager
def explained(searching: bool = False) -> Iterator[None]:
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
    connection = sqlite3.connect(path, uri=path.startswith("file:"), check_same_thread=False)
    connection.set_progress_handler(lambda: 0, 100_000)  # so that Ctrl-C is heard
    return connection


@dataclass(frozen=True)
class Words:
    """Which columns are searched, and how they are cut into words."""

    columns: tuple[str, ...]
    tokenizer: str = TOKENIZER

    @property
    def _names(self) -> list[str]:
        own = {"rank", "rowid", "words"}  # which FTS5 keeps for itself
        return [identifier(x + "_" * (x.lower() in own)) for x in self.columns]

    def _create(self, connection: sqlite3.Connection, *options: str) -> None:
        settings = ", ".join([*self._names, f"tokenize={literal(self.tokenizer)}", *options])
        connection.execute(f"CREATE VIRTUAL TABLE words USING fts5({settings})")

    def _insert(
        self, connection: sqlite3.Connection, rows: Any, first: int, spell: Callable[[str], str]
    ) -> None:
        columns = [[x and spell(x) for x in rows[name].to_pylist()] for name in self.columns]
        connection.executemany(
            f"INSERT INTO words(rowid, {', '.join(self._names)}) VALUES (?{', ?' * len(columns)})",
            zip(itertools.count(first), *columns),
        )

    def build(self, path: str, batches: Iterable[Any]) -> sqlite3.Connection:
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
                self._insert(connection, batch, first, spelling.indexed)
                first += len(batch)
            connection.commit()
            failing.pop_all()
        return connection

    def snippets(
        self, rows: Any, query: str, size: int, marks: Sequence[str], of: int
    ) -> list[str]:
        """For rows that match, from an index of just them. `of` is a column, or -1 for the best."""
        found: dict[int, str] = {}
        # The words of other readings are shown only where the match is among them.
        for spell in spelling.likely, spelling.indexed, str:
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
                    text = _passage(max((x or "" for x in marked), key=_matches), size, marks)
                texts[row] = " ".join(text.split())
            return texts


def _matches(marked: str) -> int:
    return marked.count("\x02")


def _passage(marked: str, size: int, marks: Sequence[str]) -> str:
    """The first run of `size` words that has the most different matches."""
    words = marked.split()
    marked_words = [(at, word) for at, word in enumerate(words) if "\x02" in word]
    hits = [(at, x.lower()) for at, word in marked_words for x in _MARKED.findall(word)]

    def variety(first: int) -> int:
        return len({x for at, x in hits[first : first + size] if at < hits[first][0] + size - lead})

    lead = size // 4
    start = max(hits[max(range(len(hits)), key=variety)][0] - lead, 0) if hits else 0
    text = " ".join(words[start : start + size])
    text = "\x02" * (text.find("\x03") in range(text.find("\x02"))) + text
    text += "\x03" * (text.rfind("\x02") > text.rfind("\x03"))
    text = text.translate({2: marks[0], 3: marks[1]})
    return "..." * (start > 0) + text + "..." * (start + size < len(words))


def ranked(connection: sqlite3.Connection, query: str, limit: int | None) -> Any:
    """The `at` (from 0) and BM25 `score` of each match, best first, as a NumPy array."""
    import numpy as np

    with explained(searching=True):
        found = connection.execute(
            "SELECT rowid - 1, -bm25(words) AS score FROM words(?) ORDER BY score DESC, 1 LIMIT ?",
            (query, -1 if limit is None else min(limit, 1 << 62)),
        )
        return np.fromiter(found, [("at", "i8"), ("score", "f8")])


TERMS = pa.schema({"term": pa.string(), "documents": pa.int64(), "count": pa.int64()})


def terms(connection: sqlite3.Connection, prefix: str) -> Iterator[list[Any]]:
    """Pieces of the vocabulary, in order."""
    with explained():
        ends = prefix, prefix + "\U0010ffff"
        found = connection.execute("SELECT * FROM terms WHERE term BETWEEN ? AND ?", ends)
        yield from iter(lambda: found.fetchmany(1 << 16), [])


def folded(word: str) -> str:
    """As the index spells it: in lower case, and without accents."""
    rows = pa.Table.from_arrays([frames.array([word], pa.string())], ["word"])
    with contextlib.closing(Words(("word",)).build(":memory:", [rows])) as connection:
        found = connection.execute("SELECT term FROM terms").fetchall()
    return str(found[0][0]) if len(found) == 1 else word
