"""Patterns match as regular expressions would, and never take long."""

import random

import pytest

from motifs import regex_matches
from omicwb.annotate.prosite import patterns


def found(pattern, protein):
    return list(patterns.matches(patterns.parse(pattern), protein))


def random_pattern(choose):
    repeats = "", "", "", "(2)", "(3)", "(0,1)", "(1,4)", "(0,6)", "(5,12)", "*"
    letters = "A", "C", "x", "x", "[AC]", "[CG]", "{A}", "{CG}"
    middle = [choose.choice(letters) + choose.choice(repeats) for _ in range(choose.randint(1, 5))]
    start, end = (
        choose.choice(["", "", "", "<", "[<A]-"]),
        choose.choice(["", "", "", ">", "-[G>]"]),
    )
    return start + "-".join(middle) + end


def test_random_patterns_agree_with_regular_expressions():
    choose = random.Random(0)
    proteins = ["".join(choose.choices("AACGX", k=choose.randint(1, 40))) for _ in range(12)]
    text, total = patterns.Text(proteins), 0
    for pattern in (random_pattern(choose) for _ in range(250)):
        candidates = text.proteins_with(patterns.parse(pattern))
        for number, protein in enumerate(proteins):
            expected = regex_matches(pattern, protein)
            assert [one[:2] for one in found(pattern, protein)] == expected, (pattern, protein)
            assert number in candidates or not expected
            total += len(expected)
    assert total > 3000


def test_ambiguous_letters_and_the_alignment():
    assert found("N-x(1,2)-[QS]-{P}.", "ABAAZXP") == [(2, 6, "BaaZX")]
    assert found("B-Z", "DQNEXX") == [(1, 2, "DQ"), (3, 4, "NE")]
    assert found("{B}-A", "NADABAGA") == [(7, 8, "GA")]


def test_no_match_spans_two_proteins():
    text = patterns.Text(["MAC", "GA", "CG"])
    assert text.proteins_with(patterns.parse("A-x(0,9)-G")) == []
    assert text.proteins_with(patterns.parse("<C-G>")) == [2]


def test_a_pattern_that_would_backtrack_for_ever():
    pattern = "-".join(["A(0,900)", "x*"] * 40)
    assert found(f"{pattern}-W", "A" * 20_000) == []
    assert found(f"{pattern}-W", "A" * 20_000 + "WC")[0][:2] == (1, 20_001)


def test_a_whole_match():
    pattern = patterns.parse("C-x(2)-c")
    answers = [patterns.is_whole_match(pattern, x) for x in ("CAAC", "CAACA", "ACAAC", "CAC")]
    assert answers == [True, False, False, False]


@pytest.mark.parametrize(
    "text",
    ["", "A-[CD", "A(3,2)", "A(", "A--C", "[G>](2)", "A+", "(A|C)", "A(1234567)", "A" * 3000],
)
def test_a_bad_pattern_is_refused(text):
    with pytest.raises(ValueError, match=r"pattern|repeated"):
        patterns.parse(text)
