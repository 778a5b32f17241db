"""Texts are stored and searched alike with RHEL 8's SQLite 3.26. A newer one stands in for it."""

import contextlib
import sqlite3
import unicodedata
from unittest import mock

import pytest

from omicwb.polystore import text
from omicwb.polystore.fulltext import accents, index

NOTES = ["Blooms off Việt Nam", "bloom near Curaçao", "VIET lǜ", "Nguyễn's blooming ǡ", "ᾅ Ἀθῆναι"]
SEARCHES = ["viet", "Việt", "blooms", "curacao", "nguyen", "nguyễ*", "LǛ", "ǡ", "ᾅ"]


class Old(sqlite3.Connection):
    """Has no `remove_diacritics 2`, either for a new table or for a stored one."""

    def execute(self, query, *args):
        if "sqlite_master" not in query and "PRAGMA" not in query:
            stored = super().execute("SELECT group_concat(sql) FROM sqlite_master").fetchone()
            if "remove_diacritics 2" in f"{query} {stored}":
                raise sqlite3.OperationalError("error in tokenizer constructor")
        return super().execute(query, *args)


@contextlib.contextmanager
def old_sqlite():
    connect = sqlite3.connect
    with (
        mock.patch.object(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Old)),
        mock.patch.object(accents, "IS_OLD_SQLITE", True),
    ):
        yield


def results(lake):
    found = [text.search(lake, "project.notes", words) for words in SEARCHES]
    assert all(len(rows) and rows["snippet"].str.contains(r"\[").all() for rows in found)
    return [rows[["note", "score"]].to_dict("list") for rows in found]


@pytest.mark.parametrize("stem", [False, True])
def test_either_sqlite_searches_what_either_stored(tmp_path, stem):
    text.save(tmp_path / "new", {"note": NOTES}, "project.notes", stem=stem)
    expected = results(tmp_path / "new")
    assert sorted(expected[0]["note"]) == [NOTES[0], NOTES[2]]
    with old_sqlite():
        text.save(tmp_path / "old", {"note": NOTES}, "project.notes", stem=stem)
        assert results(tmp_path / "old") == results(tmp_path / "new") == expected
    assert results(tmp_path / "old") == results(tmp_path / "new") == expected


def test_every_accented_letter_is_folded_alike():
    letters = [x for x in map(chr, range(0x2000)) if len(unicodedata.normalize("NFD", x)) > 1]
    word = "x" + "".join(filter(str.isalpha, letters))
    expected = index.folded(word)
    assert expected.startswith("xaaa")
    with old_sqlite():
        assert index.folded(word) == expected
