"""Hold a query as a tree of scopes and casts. The parser makes it, and the planner rewrites it."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from omicwb.errors import OmicwbError, UsageError, redact

SHOWN = 60
"""How many letters an error shows on each side of its place."""


@dataclass(frozen=True)
class Text:
    """A piece of a query that knows its place. `Text(value)` is a piece that stands alone."""

    value: str
    whole: str = field(default="", compare=False, repr=False)
    start: int = field(default=0, compare=False, repr=False)

    def __str__(self) -> str:
        return self.value

    def piece(self, start: int, stop: int | None = None) -> "Text":
        """Cut out a part, which still knows its place in the whole query."""
        return Text(self.value[start:stop], self.whole or self.value, self.start + start)

    def error(self, cause: str, at: int = 0, kind: type[OmicwbError] = UsageError) -> OmicwbError:
        """Make an error, for the caller to raise, that points at the letter `at` of this piece."""
        whole, at = self.whole or self.value, self.start + at
        before, after = whole[:at].rpartition("\n")[2], whole[at:].partition("\n")[0]
        place = f"line {whole.count(chr(10), 0, at) + 1}, column {len(before) + 1}"
        before, after = redact(before).replace("\t", " "), redact(after).replace("\t", " ")
        if len(before) > SHOWN:
            before = f"...{before[-SHOWN:]}"
        after = f"{after[:SHOWN].rstrip()}..." if len(after) > SHOWN else after.rstrip()
        return kind(f"{place}: {cause}\n  {before}{after}\n  {' ' * len(before)}^")

    @contextlib.contextmanager
    def blamed(self, doing: str = "", at: int = 0) -> Iterator[None]:
        """Give this place to any error that has none."""
        try:
            yield
        except OmicwbError as error:
            if re.match(r"line \d+, column \d+: ", str(error)):
                raise
            raise self.error(f"{doing}{error}", at, type(error)) from None


class Condition(NamedTuple):
    """A test of one column, which a missing value fails. `in` takes a tuple of values."""

    column: str
    op: Literal["=", "!=", "<", "<=", ">", ">=", "in"]
    value: Any

    @classmethod
    def of(cls, column: str, op: Any, values: Sequence[Any]) -> "Condition":
        """Make a test from a list of values, which has just one unless `op` is `in`."""
        return cls(column, op, tuple(values) if op == "in" else values[0])

    @property
    def values(self) -> tuple[Any, ...]:
        """The values that the column is compared with."""
        return tuple(self.value) if self.op == "in" else (self.value,)


@dataclass(frozen=True)
class Stored:
    """An object of the lake, by the name that a query gives it."""

    name: str


@dataclass(frozen=True, eq=False)
class Held:
    """A value that an engine has already. DuckDB's is anything that `frames.reading` takes."""

    value: Any = field(repr=False)
    engine: str = "duckdb"


@dataclass(frozen=True)
class Cast:
    """A move of `source` to the engine of the scope that holds the cast, which knows it as `name`.

    `columns` and `where` are the planner's hints: other columns and rows may be left behind.
    """

    source: "Scope | Stored | Held"
    name: str
    schema: Text | None = None
    columns: tuple[str, ...] | None = None
    where: tuple[Condition, ...] = ()
    place: Text = field(default=Text(""), compare=False, repr=False)
    expected: tuple[str, ...] = ()
    """If one of these is no column, all columns move, so that the error can list them."""


@dataclass(frozen=True)
class Scope:
    """Native text for one island. In it, each cast is its name and then blanks, so places hold.

    A cast named like a lake object (`project.ctd`) stands in for that object. Any other lake
    object that `text` names is cast whole, if another engine has it.
    """

    island: str
    text: Text
    casts: tuple[Cast, ...] = ()
    engine: str | None = None
    """One of `islands.ENGINES`; by default the island's own."""
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The planner's word to the engine, which reads what it knows."""

    def walk(self) -> Iterator["Scope"]:
        """Yield this scope and all within it, outermost first."""
        yield self
        for cast in self.casts:
            if isinstance(cast.source, Scope):
                yield from cast.source.walk()
