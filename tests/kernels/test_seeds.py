"""The fast prefilter's kernel, against a twin that takes one pair and one cell at a time."""

import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyhmmer import easel, plan7

from annotating import AMINO, protein
from omicwb.annotate.hmm import prefilter, screen

CLASS = {x: n for n, letters in enumerate([*prefilter.CLASSES, "X"]) for x in letters}
READ_AS = str.maketrans("BJOUZ", "DLKCE")


def model(sequence):
    seed = easel.TextSequence(name="m", sequence=sequence).digitize(AMINO)
    return plan7.Builder(AMINO).build(seed, plan7.Background(AMINO))[0]


FAMILIES = [protein(size, size) for size in (3, 5, 14, 33, 70)] + ["QP" * 10]
MODELS = [model(family) for family in FAMILIES]


def naive_window(classes, text, column, place):
    best = score = 0
    for count, offset in enumerate(range(-14, 18), 1):
        k, i = column + offset, place + offset
        if 0 <= k < len(classes):
            is_known = 0 <= i < len(text) and text[i] != "X"
            score = max(0, score + (classes[k][CLASS[text[i]]] if is_known else -4))
        else:
            score = 0
        if count % 4 == 0:
            best = max(best, score)
    return best


def naive_extension(scores, text, column, place, direction):
    best = score = 0
    while 0 <= column < len(scores) and 0 <= place < len(text) and score > best - 20:
        score += scores[column][ord(text[place]) - ord("A")]
        best = max(best, score)
        column, place = column + direction, place + direction
    return best


def naive_band(hmm, text, diagonal):
    moves = np.log2(np.maximum(np.asarray(hmm.transition_probabilities)[1:], 1e-12))
    best, entry, delete = 0, {}, {}
    for k, scores in enumerate(screen.scores_of(hmm).tolist()):
        mm, mi, md, im, ii, dm, dd = np.rint(3 * moves[k])
        band = [i for i in range(k + diagonal - 16, k + diagonal + 16) if 0 <= i < len(text)]
        match = {i: max(0, entry.get(i - 1, 0) + scores[ord(text[i]) - ord("A")]) for i in band}
        best = max([best, *match.values()])
        entry = {}
        for i in band:
            inserts = [match[i - n] + mi + (n - 1) * ii for n in range(1, 17) if i - n in match]
            entry[i] = max(0, match[i] + mm, delete.get(i, 0) + dm, *(x + im for x in inserts))
        delete = {i: max(match[i] + md, delete.get(i, 0) + dd) for i in band}
    return best


def naive_best(hmm, text):
    if hmm.M < 5:
        return 0
    text = text.translate(READ_AS)
    classes, scores = prefilter.class_scores(hmm), screen.scores_of(hmm).tolist()
    bar, classes, diagonals = prefilter.seed_bar(classes), classes.tolist(), set()
    for k, i in itertools.product(range(hmm.M - 4), range(len(text) - 4)):
        word = [(k + offset, text[i + offset]) for offset in (0, 3, 4)]
        if any(x == "X" for _, x in word) or sum(classes[at][CLASS[x]] for at, x in word) < bar:
            continue
        left = naive_extension(scores, text, k, i, -1)
        right = naive_extension(scores, text, k + 1, i + 1, 1)
        if naive_window(classes, text, k, i) >= 42 and left + right >= 57:
            diagonals.add(i - k)
    return min(max((naive_band(hmm, text, x) for x in diagonals), default=0), prefilter.SURE)


def relative(chance):
    """Make a piece of a family, with changed letters, a gap, and perhaps flanks."""
    family = chance.choice(FAMILIES[2:])
    piece = family[chance.randrange(len(family) // 2) :][: chance.randint(12, 50)]
    letters = [x if chance.random() < 0.7 else chance.choice("ACDEKLSXBZJUO") for x in piece]
    at = chance.randrange(len(letters))
    letters[at : at + chance.choice([0, 1, 4])] = protein(chance.choice([0, 2, 9, 18]), at)
    flanks = [protein(chance.choice([0, 3, 40]), chance.random()) for _ in range(2)]
    return "".join(letters).join(flanks)


def best_bands(models, proteins):
    return prefilter.Words(proteins).best_bands(prefilter.shelf_of(models))


@pytest.fixture(scope="module")
def case():
    chance = random.Random(1)
    proteins = [*(relative(chance) for _ in range(90)), "M", "X" * 40, *FAMILIES]
    return proteins, [[naive_best(hmm, x) for x in proteins] for hmm in MODELS]


def test_the_kernel_equals_its_twin(any_machine, case):
    proteins, expected = case
    found = best_bands(MODELS, proteins)
    assert found.tolist() == expected
    assert np.count_nonzero((found > 0) & (found < prefilter.SURE)) > 25


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(0, 70), st.permutations(range(len(MODELS))))
def test_a_pair_does_not_depend_on_its_neighbours(seed, copies, order):
    """Copies of a protein fill the lanes of its words, in one block or several."""
    chance = random.Random(seed)
    distinct = [relative(chance) for _ in range(4)]
    alone = np.hstack([best_bands(MODELS, [x]) for x in distinct])
    chosen = [*range(4), *[seed % 4] * copies]
    chance.shuffle(chosen)
    together = best_bands([MODELS[x] for x in order], [distinct[x] for x in chosen])
    assert together.tolist() == alone[order][:, chosen].tolist()


@pytest.mark.parametrize("size", [20, 300])
def test_the_bar_gives_the_intended_share_of_seeds(size):
    scores = prefilter.class_scores(model(protein(size, 1))).astype(int)
    residues = AMINO.symbols[:20]
    single = np.bincount([CLASS[x] for x in residues], screen.BACKGROUND)
    chances = np.einsum("a,b,c", single, single, single)
    words = scores[:-4, :, None, None] + scores[3:-1, None, :, None] + scores[4:, None, None, :]
    bar = prefilter.seed_bar(scores)
    shares = [((words >= x) * chances).sum() / len(words) for x in (bar, bar + 1)]
    assert shares[0] >= 0.0009 * max(1, 100 / size) > shares[1]
