"""Filter Gene3D's hits to the set with the highest total score, as cath-resolve-hits does."""
# ruff: noqa: RUF012

import collections
import functools
import io
import pickle
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar

from typing_extensions import override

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
    """Read the superfamily of each CATH domain."""
    domains = {}
    for line, fields in table.rows():
        if len(fields) < 2:
            raise table.damaged("a domain and its superfamily are needed", line)
        domains[fields[0].split("-")[0]] = fields[1]
    return domains


class _PlainData(pickle.Unpickler):
    """A pickle may name any function to call. This one may name only containers."""

    def find_class(self, module: str, name: str) -> Any:
        """Give a container's class, and refuse anything else."""
        kinds = dict, list, set, tuple, collections.defaultdict, collections.OrderedDict
        module = module.replace("__builtin__", "builtins")  # as Python 2 named it
        for kind in kinds:
            if (module, name) == (kind.__module__, kind.__name__):
                return kind
        raise pickle.UnpicklingError(f"it would run {module}.{name}")


@functools.lru_cache(2)
def columns(table: DataFile) -> dict[str, dict[int, str | None]]:
    """Read, for each discontinuous model, the domain of each column, counted from 0."""
    data = io.BytesIO(b"".join(table.blocks()))
    try:
        models = _PlainData(data, encoding="utf-8").load()
        domains = {
            name: {at: entry[0] for at, entry in model.items()} for name, model in models.items()
        }
        pairs = (pair for model in domains.values() for pair in model.items())
        if not all(isinstance(at, int) and isinstance(domain, str | None) for at, domain in pairs):
            raise ValueError("it must give a domain's name for a column's number")
        return domains
    except Exception as error:  # unpickling can raise nearly anything
        raise table.damaged(f"it is not a table of models' columns ({error})") from None


def _trims(span: Span) -> tuple[int, int]:
    """Give the residues at a segment's start and end that a neighbour may also claim."""
    trim = min((size(span) - 1) * MOST_TRIM // (FULL_TRIM_LENGTH - 1), MOST_TRIM)
    return trim // 2, trim - trim // 2


def _core(span: Span) -> Span:
    """Give the part of a segment that it shares with no other."""
    before, after = _trims(span)
    return span[0] + before, span[1] - after


def _segments(hit: Hit) -> list[Span]:
    """Cut a hit's envelope where its alignment has long gaps."""
    spans = joined(aligned_spans(hit), LEAST_GAP)
    spans[0] = hit.envelope[0], spans[0][1]
    spans[-1] = spans[-1][0], hit.envelope[1]
    return [span for span in spans if size(span) >= SHORTEST_SEGMENT]


def _best_set(candidates: list[Candidate]) -> list[Candidate]:
    """Find the exact optimum. A state is the set of residues ahead that the choices occupy."""
    useful: list[tuple[int, Candidate]] = []
    for hit, spans in sorted(candidates, key=lambda candidate: -candidate[0].score):
        core = mask(map(_core, spans))
        if all(better & ~core for better, _ in useful):
            useful.append((core, (hit, spans)))
    states: dict[int, tuple[int, list[Candidate]]] = {0: (0, [])}
    for core, candidate in sorted(useful, key=lambda pair: pair[0] & -pair[0]):
        ahead = -(core & -core)  # all residues from the core's first on
        gain = round(10 * candidate[0].score)  # in tenths of a bit, which add up exactly
        before, states = states, {}
        for taken, (total, chosen) in before.items():
            ways = [(taken & ahead, total, chosen)]
            if not taken & core:
                ways.append((taken & ahead | core, total + gain, [*chosen, candidate]))
            for state, score, choices in ways:
                if state not in states or score > states[state][0]:
                    states[state] = score, choices
    return max(states.values(), key=lambda state: state[0])[1]


def _is_strong(hit: Hit) -> bool:
    if hit.model.startswith(DISCONTINUOUS) and hit.columns < LEAST_COVERAGE * hit.hmm_length:
        return False
    return hit.score >= LEAST_SCORE


def _boundary(left: Span, right: Span) -> int:
    """Find where the left of two overlapping segments ends, in proportion to their trims."""
    left_trim, right_trim = _trims(left)[1], _trims(right)[0]
    trims = left_trim + right_trim
    between_cores = _core(right)[0] - _core(left)[1] - 1
    share, rest = divmod(between_cores * left_trim, trims)
    if 2 * rest > trims or (2 * rest == trims and left_trim <= right_trim):
        share += 1
    return _core(left)[1] + share


def resolve(hits: list[Hit]) -> list[Hit]:
    """Choose the best hits, and share out the residues that neighbours both claim."""
    segments = ((hit, _segments(hit)) for hit in hits if _is_strong(hit))
    chosen = _best_set([(hit, spans) for hit, spans in segments if spans])
    shared_out = {span: span for _, spans in chosen for span in spans}
    for left, right in pairwise(sorted(shared_out, key=lambda span: _core(span)[0])):
        if left[1] >= right[0]:
            boundary = _boundary(left, right)
            shared_out[left] = shared_out[left][0], boundary
            shared_out[right] = boundary + 1, shared_out[right][1]
    return [hit.covering([shared_out[span] for span in spans]) for hit, spans in chosen]


def _domains(hit: Hit, owners: dict[int, str | None]) -> dict[str, list[Span]]:
    """Find the CATH domains within a discontinuous model's hit."""
    domains: dict[str, list[Span]] = {}
    inside, previous = mask(hit.spans), None
    for column, start, length in hit.blocks:
        for at in range(start, start + length):
            if inside >> at & 1 and (domain := owners.get(column - 1 + at - start)):
                spans = domains.setdefault(domain, [])
                continues = domain == previous and at - spans[-1][1] <= LONGEST_INSERTION
                spans.append((spans.pop()[0] if continues else at, at))
                previous = domain
    return {
        domain: spans
        for domain, spans in domains.items()
        if mask(spans).bit_count() >= SHORTEST_DOMAIN
    }


class Gene3d(Library):
    """Gene3D, whose matches are named by their CATH superfamily."""

    NAME = "Gene3D"
    FILES = {
        "models": ("gene3d_main.hmm", "*.hmm"),
        "map": ("model_to_family_map.tsv",),
        "columns": ("discontinuous_regs.pkl.py3", "discontinuous_regs.pkl"),
    }
    OPTIONAL: ClassVar[Sequence[str]] = ("columns",)
    SUBFOLDERS: ClassVar[Sequence[str]] = ("gene3d",)
    SEARCH = {"Z": 65_245, "domZ": 1, "E": EVALUE, "domT": 24.9}
    NEEDS_ALIGNMENT = True

    def _split(self, hit: Hit) -> dict[str, list[Span]]:
        """Give the pieces of a hit that belong to each CATH domain."""
        if not hit.model.startswith(DISCONTINUOUS):
            return {hit.model.split("-")[0]: hit.spans}
        if "columns" not in self.files or hit.model not in columns(self.files["columns"]):
            raise InputError(
                f"{self.files['models']}: the model {hit.model} needs its entry in"
                " discontinuous_regs.pkl.py3; put that file beside the models"
            )
        return _domains(hit, columns(self.files["columns"])[hit.model])

    @override
    def listing(self) -> tuple[str, list[str]]:
        return "map", list(superfamilies(self.files["map"]))

    @override
    def listed_as(self, name: str) -> str:
        return name.split("-")[0]

    @override
    def filter(self, hits: list[Hit], protein: str) -> list[Hit]:
        known = superfamilies(self.files["map"])
        kept = []
        for hit in resolve(hits):
            if hit.evalue > EVALUE:
                continue
            for domain, spans in self._split(hit).items():
                accession = f"G3DSA:{known.get(domain, '-')}"
                kept.append(
                    hit.covering(spans)._replace(accession=accession, model=domain, name=None)
                )
        return kept
