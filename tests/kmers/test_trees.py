"""Neighbour joining must recover any tree from its own path lengths."""

import itertools
import re

import numpy as np
import pytest

import omicwb as ow
from omicwb.kmers.trees import Tree


def paths(newick):
    """For each leaf, the branches from it to the root, as {branch: length}."""
    tokens = re.findall(r"'(?:[^']|'')*'|[(),;]|:[^(),;]+|[^(),;:]+", newick)
    leaves, open_clades, last = {}, [[]], []
    for number, token in enumerate(tokens):
        if token == "(":
            open_clades.append([])
        elif token == ")":
            last = open_clades.pop()
            open_clades[-1] += last
        elif token.startswith(":"):
            for leaf in last:
                leaves[leaf][number] = float(token[1:])
        elif token not in ",;":
            name = token[1:-1].replace("''", "'") if token[0] == "'" else token.replace("_", " ")
            leaves[name], last = {}, [name]
            open_clades[-1].append(name)
    return leaves


def distances_in(newick, names):
    leaves = paths(newick)
    assert sorted(leaves) == sorted(names)
    apart = [[leaves[a].items() ^ leaves[b].items() for b in names] for a in names]
    return np.array([[sum(length for _, length in path) for path in row] for row in apart])


@pytest.mark.parametrize("size", [2, 3, 4, 5, 9, 40])
@pytest.mark.parametrize("seed", range(3))
def test_a_random_tree_is_recovered_and_rooted_midway(size, seed):
    chance = np.random.default_rng(seed)
    names = [f"s{number}" for number in range(size)]
    clades = list(names)
    while len(clades) > 1:
        chance.shuffle(clades)
        clades.append(f"({clades.pop()}:{chance.random()},{clades.pop()}:{chance.random() * 3})")
    true = distances_in(clades[0], names)
    newick = Tree.of(names, true, "SNPs").newick()
    assert distances_in(newick, names) == pytest.approx(true)
    deepest = max(sum(path.values()) for path in paths(newick).values())
    assert deepest == pytest.approx(true.max() / 2)


@pytest.mark.parametrize("scale", [0, 1])
def test_distances_that_fit_no_tree_give_no_negative_branch(scale):
    square = np.random.default_rng(1).random((30, 30)) ** 8 * scale
    leaves = paths(Tree.of(list(map(str, range(30))), square + square.T, "").newick())
    assert len(leaves) == 30
    assert min(itertools.chain(*map(dict.values, leaves.values()))) >= 0


def test_a_tree_deeper_than_pythons_stack():
    steps = np.arange(1100)
    tree = Tree.of(list(map(str, steps)), abs(steps[:, None] - steps) + 2, "")
    assert tree.newick().count("(") == 1099


def test_names_stay_names_in_files_and_plots(tmp_path):
    names = ["a b", "it's", "x_1", "(y:1),z;", "[é]", "$\\bad{$"]
    tree = Tree.of(names, 1 - np.eye(6), "SNPs")
    tree.save(tmp_path / "t.nwk")
    assert sorted(paths((tmp_path / "t.nwk").read_text("utf-8").strip())) == sorted(names)
    tree.save(tmp_path / "t.svg")
    assert sorted(text.get_text()[1:] for text in tree.plot().axes[0].texts) == sorted(names)


def test_refusals(tmp_path):
    with pytest.raises(ow.InputError, match="b has no distance"):
        Tree.of("abc", [[0, np.nan, 1], [np.nan, 0, np.nan], [1, np.nan, 0]], "")
    tree = Tree.of("ab", 1 - np.eye(2), "")
    with pytest.raises(ow.UsageError, match=r"\.nwk"):
        tree.save(tmp_path / "reads.fa")
    (tmp_path / "notes.tree").write_text("my notes")
    with pytest.raises(ow.ConflictError):
        tree.save(tmp_path / "notes.tree", force=True)
