"""The operators as AFL spells them: check the arguments of each, and make its array."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from omicwb.errors import UsageError
from omicwb.polystore.arrays import syntax
from omicwb.polystore.arrays.convert import from_rows
from omicwb.polystore.arrays.model import Array, match
from omicwb.polystore.arrays.operators import aggregation, cell_sort, cellwise, joins
from omicwb.polystore.arrays.operators.expressions import bind
from omicwb.polystore.arrays.operators.reductions import REDUCTIONS, Aggregate
from omicwb.polystore.arrays.plans import Means
from omicwb.polystore.arrays.syntax import Node
from omicwb.polystore.tree import Text

MOST_NESTED = 64

FORMS = {
    "scan": "scan(A)",
    "project": "project(A, attribute, ...)",
    "filter": "filter(A, condition)",
    "apply": "apply(A, name, expression, ...)",
    "aggregate": "aggregate(A, avg(attribute) as name, ..., dimension, ...)",
    "cross_join": "cross_join(A as a, B as b, a.dimension, b.dimension, ...)",
    "redimension": "redimension(A, <attribute:type, ...> [dimension=low:high, ...])",
    "sort": "sort(A, attribute desc, ...)",
    "window": "window(A, before, after, ..., avg(attribute) as name, ...)",
    "between": "between(A, low, ..., high, ...)",
}


def _bare(node: Node) -> Node:
    return node.args[0] if node.op == "as" else node


def names(text: Text) -> Iterator[str]:
    """The arrays that a query reads."""
    waiting = [syntax.parse(text)]
    while waiting:
        node = _bare(waiting.pop())
        if node.op == "name":
            yield ".".join(node.value)
        waiting += reversed(node.args[: 2 if node.value == "cross_join" else 1])


def column(array: Array, node: Node, text: Text) -> str:
    if node.op != "name":
        raise text.error("expected a name here; apply gives one to an expression", node.at)
    with text.blamed(at=node.at):
        return array.find(*node.value)


def add_aggregate(wanted: dict[str, Aggregate], array: Array, node: Node, text: Text) -> None:
    call = _bare(node)
    if call.op != "call" or call.value not in REDUCTIONS or len(call.args) != 1:
        known = ", ".join(REDUCTIONS)
        raise text.error(f"expected an aggregate of one attribute, by {known}", node.at)
    is_all = call.value == "count" and call.args[0].op == "star"
    found = Aggregate(call.value, None if is_all else column(array, call.args[0], text))
    name = node.value if node.op == "as" else "count" if is_all else f"{found.column}_{call.value}"
    if name in wanted:
        raise text.error(f"two aggregates are named {name}; rename one with `as`", node.at)
    with text.blamed(at=node.at):
        if found.column:
            found.type(array.attribute(found.column).type)
    wanted[name] = found


def sort_key(array: Array, node: Node, text: Text) -> tuple[str, bool]:
    name = node.args[0] if node.op in ("asc", "desc") else node
    return column(array, name, text), node.op == "desc"


def reach(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise UsageError("a window reaches a whole number of cells, from 0 up")
    return value


class Query:
    """Each operator is a method, which gets its first array and the rest of its arguments."""

    def __init__(self, text: Text, inputs: Callable[[str, int], Array], means: Means) -> None:
        self._text, self._inputs, self._means = text, inputs, means

    def run(self) -> Array:
        return self._array(syntax.parse(self._text), 0)

    def _array(self, node: Node, depth: int) -> Array:
        if node.op == "name":
            return self._inputs(".".join(node.value), node.at)
        if node.op != "call" or node.value not in FORMS:
            known = ", ".join(FORMS)
            raise self._text.error(f"expected an array's name, or one of {known}", node.at)
        if depth >= MOST_NESTED:
            raise self._text.error(f"operators nest more than {MOST_NESTED} deep", node.at)
        operands = 2 if node.value == "cross_join" else 1
        first, rest = node.args[:operands], node.args[operands:]
        if len(first) < operands:
            raise self._text.error(f"write it as {FORMS[node.value]}", node.at)
        arrays = [self._array(_bare(x), depth + 1) for x in first]
        with self._text.blamed(at=node.at):
            found: Array | None = (
                self._cross_join(arrays, first, rest)
                if operands == 2
                else getattr(self, f"_{node.value}")(arrays[0], rest)
            )
            if found is None:
                raise UsageError(f"write it as {FORMS[node.value]}")
        return found

    def _axis(self, array: Array, node: Node) -> int:
        with self._text.blamed(at=node.at):
            return array.axis(column(array, node, self._text))

    def _constant(self, node: Node) -> Any:
        if node.op != "value":
            raise self._text.error("expected a number, a 'text' or null here", node.at)
        return node.value

    def _aggregates(self, array: Array, nodes: Sequence[Node]) -> dict[str, Aggregate]:
        wanted: dict[str, Aggregate] = {}
        for node in nodes:
            add_aggregate(wanted, array, node, self._text)
        return wanted

    def _scan(self, array: Array, args: Sequence[Node]) -> Array | None:
        return None if args else array

    def _project(self, array: Array, args: Sequence[Node]) -> Array | None:
        return (
            cellwise.project(array, [column(array, x, self._text) for x in args]) if args else None
        )

    def _filter(self, array: Array, args: Sequence[Node]) -> Array | None:
        return (
            cellwise.Filtered(array, bind(args[0], array, self._text)) if len(args) == 1 else None
        )

    def _apply(self, array: Array, args: Sequence[Node]) -> Array | None:
        if not args or len(args) % 2 or any(x.op != "name" for x in args[::2]):
            return None
        for name, node in zip(args[::2], args[1::2], strict=True):
            with self._text.blamed(at=name.at):
                array = cellwise.Applied(array, ".".join(name.value), bind(node, array, self._text))
        return array

    def _aggregate(self, array: Array, args: Sequence[Node]) -> Array | None:
        wanted = self._aggregates(array, [x for x in args if x.op != "name"])
        axes = [self._axis(array, x) for x in args if x.op == "name"]
        return aggregation.aggregate(array, wanted, axes, self._means) if wanted else None

    def _window(self, array: Array, args: Sequence[Node]) -> Array | None:
        count = next((at for at, x in enumerate(args) if x.op != "value"), len(args))
        if count != 2 * len(array.dims):
            raise UsageError(f"give a before and an after for each of {', '.join(array.axes)}")
        sides = [reach(x.value) for x in args[:count]]
        pairs = list(zip(sides[::2], sides[1::2], strict=True))
        wanted = self._aggregates(array, args[count:])
        return aggregation.Windowed(array, pairs, wanted) if wanted else None

    def _between(self, array: Array, args: Sequence[Node]) -> Array | None:
        if len(args) != 2 * (count := len(array.dims)):
            listed = ", ".join(array.axes)
            raise UsageError(f"give the lows of {listed}, and then their highs; null is no bound")
        values = list(map(self._constant, args))
        bounds = {x: (values[x], values[count + x]) for x in range(count)}
        return cellwise.between(array, bounds, self._means)

    def _sort(self, array: Array, args: Sequence[Node]) -> Array | None:
        return cell_sort.sort(array, [sort_key(array, x, self._text) for x in args], self._means)

    def _redimension(self, array: Array, args: Sequence[Node]) -> Array | None:
        spec, text = args[0].value if len(args) == 1 else None, self._text
        if isinstance(spec, str) and args[0].op == "value":  # in quotes, as a cast has it
            text = Text(spec, text.whole or text.value, text.start + args[0].at + 1)
            spec = syntax.parse_schema(text)
        if not isinstance(spec, syntax.Schema):
            return None
        return from_rows.redimension(array, spec, text, self._means)

    def _cross_join(
        self, arrays: Sequence[Array], operands: Sequence[Node], args: Sequence[Node]
    ) -> Array | None:
        if len(args) % 2 or any(x.op != "name" for x in args):
            return None
        left, right = (
            x.value if x.op == "as" else ".".join(x.value) if x.op == "name" else None
            for x in operands
        )

        def side(node: Node) -> int | None:
            prefix = ".".join(node.value[:-1])
            found = [
                at
                for at, x in enumerate((left, right))
                if x and match(prefix, [x, x.rpartition(".")[2]])
            ]
            return found[0] if len(found) == 1 else None

        pairs = []
        for a, b in zip(args[::2], args[1::2], strict=True):
            if side(a) is not None and side(a) == side(b):
                raise self._text.error("a pair has one dimension of each array", b.at)
            nodes = (b, a) if side(a) == 1 or side(b) == 0 else (a, b)
            ours, theirs = (
                self._axis(
                    x, y if side(y) is None and left != right else y._replace(value=y.value[-1:])
                )
                for x, y in zip(arrays, nodes, strict=True)
            )
            pairs.append((ours, theirs))
        return joins.Joined(arrays[0], arrays[1], pairs, (left, right), self._means)
