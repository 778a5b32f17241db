"""Gene3D: the set of domains with the highest total score, by the rules of cath-resolve-hits."""
# ruff: noqa: RUF012

import collections
import functools
import io
import pickle
from itertools import pairwise
from typing import Any

from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit, aligned_spans
from omicwb.annotate.libraries.base import Library
from omicwb.annotate.spans import Span, joined, mask, size
from omicwb.errors import InputError

EVALUE = 0.001
LEAST_SCORE = 25
LEAST_GAP = 30  # residues that part two segments of a hit
SHORTEST_SEGMENT = 7
MOST_TRIM = 10  # residues that a segment may share with its neighbours
FULL_TRIM_LENGTH = 30  # a shorter segment may share fewer, in proportion
DISCONTINUOUS = "dc_"  # begins the name of a model that spans several domains
LEAST_COVERAGE = 0.8  # of such a model's columns
LONGEST_INSERTION = 20  # within one fragment of its domains
SHORTEST_DOMAIN = 10

Candidate = tuple[Hit, list[Span]]
"""A hit and its segments."""


@functools.lru_cache(4)
def superfamilies(table: DataFile) -> dict[str, str]:
    found = {}
    for line, fields in table.rows():
        if len(fields) < 2:
            raise table.damaged("a domain and its superfamily are needed", line)
        found[fields[0].split("-")[0]] = fields[1]
    return found


class _PlainData(pickle.Unpickler):
    """A pickle may name any function to call. This one may name only containers."""

    def find_class(self, module: str, name: str) -> Any:
        kinds = dict, list, set, tuple, collections.defaultdict, collections.OrderedDict
        for kind in kinds:
            if (module.replace("__builtin__", "builtins"), name) == (
                kind.__module__,
                kind.__name__,
            ):
                return kind
        raise pickle.UnpicklingError(f"it would run {module}.{name}")


@functools.lru_cache(2)
def columns(table: DataFile) -> dict[str, dict[int, str | None]]:
    """For each discontinuous model, the domain of each column, counted from 0."""
    data = io.BytesIO(b"".join(table.blocks()))
    try:
        models = _PlainData(data, encoding="utf-8").load()
        found = {name: {at: x[0] for at, x in model.items()} for name, model in models.items()}
        pairs = (pair for model in found.values() for pair in model.items())
        if not all(isinstance(at, int) and isinstance(x, str | None) for at, x in pairs):
            raise ValueError("it must give a domain's name for a column's number")
        return found
    except Exception as error:  # unpickling can raise nearly anything
        raise table.damaged(f"it is not a table of models' columns ({error})") from None


def _trims(span: Span) -> tuple[int, int]:
    trim = min((span[1] - span[0]) * 10 // 29, 10)
    return trim // 2, trim - trim // 2


def _segments(hit: Hit) -> list[Span]:
    spans = joined(aligned_spans(hit), 30)
    spans[0] = hit.envelope[0], spans[0][1]
    spans[-1] = spans[-1][0], hit.envelope[1]
    return [span for span in spans if size(span) >= SHORTEST_SEGMENT]


def _best_set(candidates: list[Candidate]) -> list[Candidate]:
    """The exact optimum. A state is the set of residues ahead that the choices so far occupy."""
    useful: list[tuple[int, Candidate]] = []
    for hit, spans in sorted(candidates, key=lambda candidate: -candidate[0].score):
        core = mask((x[0] + _trims(x)[0], x[1] - _trims(x)[1]) for x in spans)
        if all(better & ~core for better, _ in useful):
            useful.append((core, (hit, spans)))
    states: dict[int, tuple[int, list[Candidate]]] = {0: (0, [])}
    for core, candidate in sorted(useful, key=lambda pair: pair[0] & -pair[0]):
        ahead, gain = -(core & -core), round(10 * candidate[0].score)
        before, states = states, {}
        for taken, (total, chosen) in before.items():
            ways = [(taken & ahead, total, chosen)]
            if not taken & core:
                ways.append((taken & ahead | core, total + gain, [*chosen, candidate]))
            for state, score, choices in ways:
                if state not in states or score > states[state][0]:
                    states[state] = score, choices
    return max(states.values(), key=lambda state: state[0])[1]


def resolve(hits: list[Hit]) -> list[Hit]:
    """The chosen hits, with the residues that neighbours both claim shared out."""
    candidates = [
        (hit, spans)
        for hit in hits
        if hit.score >= 25 and (spans := _segments(hit))
        if hit.model[:3] != "dc_" or hit.hmm_end - hit.hmm_start + 1 >= 0.8 * hit.hmm_length
    ]
    chosen = _best_set(candidates)
    ends = {span: list(span) for _, spans in chosen for span in spans}
    for left, right in pairwise(sorted(ends, key=lambda span: span[0] + _trims(span)[0])):
        if left[1] >= right[0]:
            a, b = _trims(left)[1], _trims(right)[0]
            share, rest = divmod((right[0] + b - (left[1] - a) - 1) * a, a + b)
            share += 2 * rest > a + b or (2 * rest == a + b and a <= b)
            ends[left][1] = left[1] - a + share
            ends[right][0] = ends[left][1] + 1
    return [hit.covering([(ends[x][0], ends[x][1]) for x in spans]) for hit, spans in chosen]


def _domains(hit: Hit, owners: dict[int, str | None]) -> dict[str, list[Span]]:
    """The CATH domains within a discontinuous model's hit."""
    found: dict[str, list[Span]] = {}
    inside, previous = mask(hit.spans), None
    for column, start, length in hit.blocks:
        for at in range(start, start + length):
            if inside >> at & 1 and (domain := owners.get(column - 1 + at - start)):
                spans = found.setdefault(domain, [])
                continues = domain == previous and at - spans[-1][1] <= 20
                spans.append((spans.pop()[0] if continues else at, at))
                previous = domain
    return {x: spans for x, spans in found.items() if mask(spans).bit_count() >= 10}


class Gene3d(Library):
    NAME = "Gene3D"
    FILES = {
        "models": ("gene3d_main.hmm", "*.hmm"),
        "map": ("model_to_family_map.tsv",),
        "columns": ("discontinuous_regs.pkl.py3", "discontinuous_regs.pkl"),
    }
    OPTIONAL = ("columns",)
    SEARCH = {"Z": 65_245, "domZ": 1, "E": 0.001, "domT": 24.9}
    NEEDS_ALIGNMENT = True

    def _split(self, hit: Hit) -> dict[str, list[Span]]:
        if not hit.model.startswith("dc_"):
            return {hit.model.split("-")[0]: hit.spans}
        if "columns" not in self.files or hit.model not in columns(self.files["columns"]):
            raise InputError(
                f"{self.files['models']}: the model {hit.model} needs its entry in"
                " discontinuous_regs.pkl.py3; put that file beside the models"
            )
        return _domains(hit, columns(self.files["columns"])[hit.model])

    def listing(self) -> tuple[str, list[str]]:
        return "map", list(superfamilies(self.files["map"]))

    def listed_as(self, name: str) -> str:
        return name.split("-")[0]

    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        known = superfamilies(self.files["map"])
        return [
            hit.covering(spans)._replace(
                accession=f"G3DSA:{known.get(domain, '-')}", model=domain, name=None
            )
            for hit in resolve(hits)
            if hit.evalue <= 0.001
            for domain, spans in self._split(hit).items()
        ]
