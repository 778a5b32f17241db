"""Check an expression against an array, and compute it on blocks."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.errors import InputError, OmicwbError, UsageError
from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block, Column
from omicwb.polystore.arrays.model import Array, Attribute
from omicwb.polystore.arrays.operators.functions import FUNCTIONS, literal
from omicwb.polystore.arrays.syntax import Node
from omicwb.polystore.tree import Text

_NEVER_NULL = {"=", "!=", "<", "<=", ">", ">=", "and", "or", "not", "in", "is_null", "iif"}
_NEVER_NULL |= {"+", "-", "*", "negate", "abs"}


class Step(NamedTuple):
    """Pushes a `column` or a `value`, or calls a function on as many values as `operand` says."""

    action: str
    operand: Any
    at: int


@dataclass(frozen=True)
class Expression:
    """Its steps are in postfix order, so a sum of 500 attributes needs no recursion."""

    steps: tuple[Step, ...]
    text: Text

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(x.operand for x in self.steps if x.action == "column"))

    def on(self, columns: Mapping[str, Column], size: int) -> Column:
        stack: list[Any] = []
        for step in self.steps:
            if step.action in ("column", "value"):
                stack.append(columns[step.operand] if step.action == "column" else step.operand)
            else:
                stack[-step.operand :] = [self._call(step, stack[-step.operand :])]
        result = stack[0].cast(pa.int64()) if pa.types.is_null(stack[0].type) else stack[0]
        return pa.repeat(result, size) if isinstance(result, pa.Scalar) else result

    def _call(self, step: Step, values: list[Any]) -> Any:
        try:
            with self.text.blamed(at=step.at):
                result = FUNCTIONS[step.action][0](*values)
        except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
            given = " and ".join(str(x.type) for x in values[:3])
            raise self.text.error(f"{step.action} cannot take {given}", step.at) from None
        except pa.ArrowInvalid as error:
            remedy = "; compute with double(...)" if "overflow" in str(error) else ""
            raise self.text.error(f"{step.action}: {error}{remedy}", step.at, InputError) from None
        if isinstance(result, pa.Scalar):
            return blocks.without_nan(pa.repeat(result, 1))[0]
        return blocks.without_nan(result)

    def over(self, block: Block) -> Column:
        """What empty cells hold must not cause an error."""
        try:
            return self.on(block.columns, block.size)
        except OmicwbError:
            if block.present is None:
                raise
        everywhere = blocks.positions(range(block.size))
        shown = {x: blocks.take(block.columns[x], everywhere, block.present) for x in self.reads}
        return self.on(shown, block.size)

    def result(self, array: Array) -> Attribute:
        kind = self.on({x: pa.nulls(0, y) for x, y in array.types(self.reads).items()}, 0).type
        sources = [array.attribute(x) for x in self.reads]
        is_sure = all(
            x.action in ("column", *_NEVER_NULL) or (x.action == "value" and x.operand.is_valid)
            for x in self.steps
        ) and not any(x.nullable or pa.types.is_floating(x.type) for x in sources)
        return Attribute(kind, not is_sure)


def _step(node: Node, array: Array) -> Step:
    if node.op == "name":
        return Step("column", array.find(*node.value), node.at)
    if node.op == "value":
        return Step("value", literal(node.value), node.at)
    name = node.value if node.op == "call" else node.op
    if name not in FUNCTIONS and node.op != "call":
        raise UsageError("expected an expression, such as salinity < 35")
    if name not in FUNCTIONS:
        close = difflib.get_close_matches(name, FUNCTIONS, 1)
        raise UsageError(f"there is no function {name}" + "".join(f"; try {x}" for x in close))
    _, fewest, most = FUNCTIONS[name]
    if not fewest <= len(node.args) <= most:
        wanted = fewest if fewest == most else f"{fewest} to {most:,}"
        raise UsageError(f"{name} takes {wanted} argument{'s' * (most > 1)}, not {len(node.args)}")
    return Step(name, len(node.args), node.at)


def bind(node: Node, array: Array, text: Text) -> Expression:
    steps, waiting = [], [node]
    while waiting:
        node = waiting.pop()
        with text.blamed(at=node.at):
            steps.append(_step(node, array))
        waiting += node.args
    return Expression(tuple(reversed(steps)), text)
