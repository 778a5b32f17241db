"""Reduce a query to its signature, without constants, and measure how far apart two are."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property

from omicwb.polystore.fulltext import body
from omicwb.polystore.tree import Scope

NEAR = 0.3
"""Beyond this distance, the times of one signature say nothing of another."""
LONGEST = 2000

# What a distance is made of. The weights add up to 1.
SIZE_WEIGHT = 0.45
OPERATOR_WEIGHT = 0.40
WORD_WEIGHT = 0.05
OBJECT_WEIGHT = 0.10
MOST_DECADES = 2  # sizes that differ a hundredfold are as far apart as any

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|$))
    |(?P<constant>e'(?:[^'\\]|\\.|'')*+'?|'(?:[^']|'')*+'?|"(?:[^"\\]|\\.|"")*+"?
        |\$(?P<tag>\w*)\$.*?(?:\$(?P=tag)\$|$)|\.?\d[\w.]*(?:(?<=e)[-+]\d+)?)
    |[^\W\d][\w.]*|\s+|.""",
    re.S | re.X | re.I,
)
_OBJECT = re.compile(
    r"\b(?:from |join |table: |(?:bd\w+|scan|project|filter|apply|aggregate|cross_join|redimension"
    r"|sort|window|between) ?\( ?)([a-z]\w*\.[a-z]\w*)(?![.(\w])"
)
_CLAUSES = {"join", "left", "full", "where", "group", "distinct", "order", "limit", "over", "union"}
_ALIKE = {"avg": "sum", "min": "sum", "max": "sum", "count": "sum"}  # one pass, in little memory


def shape(scope: Scope) -> str:
    """Write a query with `?` for each constant or list of them, as they may be private."""
    inner = {
        cast.name.lower(): cast.source for cast in scope.casts if isinstance(cast.source, Scope)
    }

    def plain(token: re.Match[str]) -> str:
        if token["constant"] or token["comment"]:
            return "?" if token["constant"] else " "
        word = token[0].lower()
        return f"bdcast({shape(inner.pop(word))}, {word})" if word in inner else word

    text = _body(scope) if scope.island == "text" else scope.text.value
    text = " ".join(_TOKEN.sub(plain, text).split())
    text = re.sub(r"(?<![\w)?] )(?<![\w)?])-\?", "?", text)
    text = re.sub(r"\?(?: ?, ?\?)+", "?", text)
    return f"bd{'rel' if scope.island == 'relational' else scope.island}({text})"[:LONGEST]


def _body(scope: Scope) -> str:
    """Write the shape of a `bdtext`, where quotes do not tell a constant from a name."""
    fields = body.parse(scope.text).value.items()
    shown = (f"{key}: {node.value if key in ('op', 'table') else '?'}" for key, node in fields)
    return f"{{{', '.join(shown)}}}"


def objects(shape: str) -> list[str]:
    """List the dotted names that stand where an object may."""
    return sorted({*_OBJECT.findall(shape)})


@dataclass(frozen=True)
class Signature:
    """A query's shape, with `sizes` by their role, such as the rows on each side of a join."""

    query: str
    objects: list[str] = field(default_factory=list)
    plans: list[str] = field(default_factory=list)
    sizes: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        """A hash that is the same for one query at sizes within a factor of about two."""
        buckets = {role: size.bit_length() for role, size in self.sizes.items()}
        text = json.dumps(asdict(self) | {"sizes": buckets}, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:10]

    @cached_property
    def _words(self) -> list[str]:
        return re.findall(r"[\w.]+\(?", self.query.replace(" (", "("))

    @cached_property
    def _operators(self) -> set[str]:
        called = {word[:-1] for word in self._words if word.endswith("(")}
        called -= {"in", "and", "or", "not"}
        return {_ALIKE.get(name, name) for name in called} | _CLAUSES.intersection(self._words)

    def distance(self, other: "Signature") -> float:
        """Measure from 0 to 1, which is for two that do not have the same plans to choose from."""
        if {*self.plans} != {*other.plans} or self.sizes.keys() != other.sizes.keys():
            return 1.0
        decades = [
            math.log10((size + 1) / (other.sizes[role] + 1)) for role, size in self.sizes.items()
        ]
        return (
            SIZE_WEIGHT * min(math.hypot(*decades) / MOST_DECADES, 1)
            + OPERATOR_WEIGHT * _unshared(self._operators, other._operators)
            + WORD_WEIGHT * _unshared(self._words, other._words)
            + OBJECT_WEIGHT * _unshared(self.objects, other.objects)
        )


def _unshared(ours: Iterable[str], theirs: Iterable[str]) -> float:
    """Measure the share of two collections' items that only one of them has."""
    a, b = Counter(ours), Counter(theirs)
    return 1 - (a & b).total() / (a | b).total() if a or b else 0.0
