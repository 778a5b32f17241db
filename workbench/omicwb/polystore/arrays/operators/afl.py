"""Read the operators as AFL spells them: check the arguments of each, and make its array."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from omicwb.errors import UsageError
from omicwb.polystore.arrays import syntax
from omicwb.polystore.arrays.convert import from_rows
from omicwb.polystore.arrays.model import Array, match
from omicwb.polystore.arrays.operators import aggregation, cell_sort, cellwise, joins
from omicwb.polystore.arrays.operators.expressions import bind
from omicwb.polystore.arrays.operators.reductions import REDUCTIONS, Aggregate
from omicwb.polystore.arrays.plans import Execution
from omicwb.polystore.arrays.syntax import Node
from omicwb.polystore.tree import Text

MOST_NESTED = 64
LEFT, RIGHT = 0, 1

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


def _without_alias(node: Node) -> Node:
    return node.args[0] if node.op == "as" else node


def _operand_count(call: Node) -> int:
    """Count the arrays that an operator takes as its first arguments."""
    return 2 if call.value == "cross_join" else 1


def names(text: Text) -> Iterator[str]:
    """List the arrays that a query reads."""
    waiting = [syntax.parse(text)]
    while waiting:
        node = _without_alias(waiting.pop())
        if node.op == "name":
            yield node.dotted
        waiting += reversed(node.args[: _operand_count(node)])


def _column(array: Array, node: Node, text: Text) -> str:
    if node.op != "name":
        raise text.error("expected a name here; apply gives one to an expression", node.at)
    with text.blamed(at=node.at):
        return array.find(*node.value)


def _aggregate(array: Array, node: Node, text: Text) -> Aggregate:
    call = _without_alias(node)
    if call.op != "call" or call.value not in REDUCTIONS or len(call.args) != 1:
        known = ", ".join(REDUCTIONS)
        raise text.error(f"expected an aggregate of one attribute, by {known}", node.at)
    if call.value == "count" and call.args[0].op == "star":
        return Aggregate("count", None)
    column = _column(array, call.args[0], text)
    aggregate = Aggregate(call.value, column)
    with text.blamed(at=node.at):
        aggregate.type(array.attribute(column).type)  # which refuses one that it cannot take
    return aggregate


def aggregates(array: Array, parsed: Iterable[tuple[Node, Text]]) -> dict[str, Aggregate]:
    """Check calls such as `avg(salinity) as mean`, and give them by the names of their results."""
    wanted = {}
    for node, text in parsed:
        aggregate = _aggregate(array, node, text)
        name = node.value if node.op == "as" else aggregate.usual_name
        if name in wanted:
            raise text.error(f"two aggregates are named {name}; rename one with `as`", node.at)
        wanted[name] = aggregate
    return wanted


def sort_key(array: Array, node: Node, text: Text) -> cell_sort.Key:
    """Check a name that may be followed by `asc` or `desc`."""
    name = node.args[0] if node.op in ("asc", "desc") else node
    return cell_sort.Key(_column(array, name, text), descending=node.op == "desc")


def bounds_of(array: Array, ends: Sequence[Any]) -> dict[int, tuple[Any, Any]]:
    """Pair the arguments of `between`, which are all the lows and then all the highs."""
    count = len(array.dims)
    if len(ends) != 2 * count:
        listed = ", ".join(array.axes)
        raise UsageError(f"give the lows of {listed}, and then their highs; null is no bound")
    return dict(enumerate(zip(ends[:count], ends[count:], strict=True)))


def _alias(operand: Node) -> str | None:
    if operand.op == "as":
        return str(operand.value)
    return operand.dotted if operand.op == "name" else None


def _side(name: Node, aliases: Sequence[str | None]) -> int | None:
    """Find which array of a join the prefix of a name means, if it means just one."""
    prefix = ".".join(name.value[:-1])
    sides = [
        side
        for side, alias in enumerate(aliases)
        if alias and match(prefix, [alias, alias.rpartition(".")[2]])
    ]
    return sides[0] if len(sides) == 1 else None


class Query:
    """The text of a `bdarray` scope.

    Each operator is a method, which gets its first array and the rest of its arguments. It gives
    None if they do not have the operator's form.
    """

    def __init__(
        self, text: Text, inputs: Callable[[str, int], Array], execution: Execution
    ) -> None:
        self._text, self._inputs, self._execution = text, inputs, execution

    def run(self) -> Array:
        """Check the query, and make its array."""
        return self._array(syntax.parse(self._text), 0)

    def _array(self, node: Node, depth: int) -> Array:
        if node.op == "name":
            return self._inputs(node.dotted, node.at)
        if node.op != "call" or node.value not in FORMS:
            known = ", ".join(FORMS)
            raise self._text.error(f"expected an array's name, or one of {known}", node.at)
        if depth >= MOST_NESTED:
            raise self._text.error(f"operators nest more than {MOST_NESTED} deep", node.at)
        count = _operand_count(node)
        operands, rest = node.args[:count], node.args[count:]
        result = None
        if len(operands) == count:
            arrays = [self._array(_without_alias(operand), depth + 1) for operand in operands]
            with self._text.blamed(at=node.at):
                if node.value == "cross_join":
                    result = self._cross_join(arrays, operands, rest)
                else:
                    result = getattr(self, f"_{node.value}")(arrays[0], rest)
        if result is None:
            raise self._text.error(f"write it as {FORMS[node.value]}", node.at)
        return result

    def _axis(self, array: Array, node: Node) -> int:
        with self._text.blamed(at=node.at):
            return array.axis(_column(array, node, self._text))

    def _aggregates(self, array: Array, nodes: Sequence[Node]) -> dict[str, Aggregate]:
        return aggregates(array, [(node, self._text) for node in nodes])

    def _scan(self, array: Array, args: Sequence[Node]) -> Array | None:
        return None if args else array

    def _project(self, array: Array, args: Sequence[Node]) -> Array | None:
        columns = [_column(array, node, self._text) for node in args]
        return cellwise.project(array, columns) if columns else None

    def _filter(self, array: Array, args: Sequence[Node]) -> Array | None:
        if len(args) != 1:
            return None
        return cellwise.Filtered(array, bind(array, args[0], self._text))

    def _apply(self, array: Array, args: Sequence[Node]) -> Array | None:
        if not args or len(args) % 2 or any(name.op != "name" for name in args[::2]):
            return None
        for name, formula in zip(args[::2], args[1::2], strict=True):
            with self._text.blamed(at=name.at):
                array = cellwise.Applied(array, name.dotted, bind(array, formula, self._text))
        return array

    def _aggregate(self, array: Array, args: Sequence[Node]) -> Array | None:
        wanted = self._aggregates(array, [node for node in args if node.op != "name"])
        axes = [self._axis(array, node) for node in args if node.op == "name"]
        return aggregation.aggregate(array, wanted, axes, self._execution) if wanted else None

    def _window(self, array: Array, args: Sequence[Node]) -> Array | None:
        count = next((at for at, node in enumerate(args) if node.op != "value"), len(args))
        if count != 2 * len(array.dims):
            raise UsageError(f"give a before and an after for each of {', '.join(array.axes)}")
        sides = [node.value for node in args[:count]]
        reaches = list(map(aggregation.Reach.checked, sides[::2], sides[1::2]))
        wanted = self._aggregates(array, args[count:])
        return aggregation.Windowed(array, reaches, wanted) if wanted else None

    def _between(self, array: Array, args: Sequence[Node]) -> Array | None:
        bounds = bounds_of(array, [node.value for node in args])
        for node in args:
            if node.op != "value":
                raise self._text.error("expected a number, a 'text' or null here", node.at)
        return cellwise.between(array, bounds, self._execution)

    def _sort(self, array: Array, args: Sequence[Node]) -> Array | None:
        keys = [sort_key(array, node, self._text) for node in args]
        return cell_sort.sort(array, keys, self._execution)

    def _redimension(self, array: Array, args: Sequence[Node]) -> Array | None:
        if len(args) != 1:
            return None
        spec, text = args[0].value, self._text
        if isinstance(spec, str) and args[0].op == "value":  # in quotes, as a cast has it
            text = Text(spec, text.whole or text.value, text.start + args[0].at + 1)
            spec = syntax.parse_schema(text)
        if not isinstance(spec, syntax.Schema):
            return None
        return from_rows.redimension(array, spec, text, self._execution)

    def _cross_join(
        self, arrays: Sequence[Array], operands: Sequence[Node], args: Sequence[Node]
    ) -> Array | None:
        if len(args) % 2 or any(node.op != "name" for node in args):
            return None
        aliases = _alias(operands[LEFT]), _alias(operands[RIGHT])

        def axis(array: Array, name: Node) -> int:
            has_alias = _side(name, aliases) is not None or aliases[LEFT] == aliases[RIGHT]
            return self._axis(array, name._replace(value=name.value[-1:]) if has_alias else name)

        pairs = []
        for first, second in zip(args[::2], args[1::2], strict=True):
            first_side, second_side = _side(first, aliases), _side(second, aliases)
            if first_side is not None and first_side == second_side:
                raise self._text.error("a pair has one dimension of each array", second.at)
            if first_side == RIGHT or second_side == LEFT:
                first, second = second, first
            pairs.append((axis(arrays[LEFT], first), axis(arrays[RIGHT], second)))
        return joins.Joined(arrays[LEFT], arrays[RIGHT], pairs, aliases, self._execution)
