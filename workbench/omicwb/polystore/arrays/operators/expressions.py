"""Check an expression against an array, and compute it on blocks."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from omicwb.errors import InputError, OmicwbError, UsageError
from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block, Column
from omicwb.polystore.arrays.model import Array, Attribute
from omicwb.polystore.arrays.operators.functions import FUNCTIONS, literal
from omicwb.polystore.arrays.syntax import Node
from omicwb.polystore.tree import Text

MOST_TYPES_SHOWN = 3
_NEVER_NULL = {"=", "!=", "<", "<=", ">", ">=", "and", "or", "not", "in", "is_null", "iif"}
_NEVER_NULL |= {"+", "-", "*", "negate", "abs"}


class Step(NamedTuple):
    """A step that pushes a `column` or a `value`, or calls a function on `operand` values."""

    action: str
    operand: Any
    at: int

    @property
    def may_make_nulls(self) -> bool:
        """Whether its result may be null although no column has nulls."""
        if self.action == "value":
            return not self.operand.is_valid
        return self.action != "column" and self.action not in _NEVER_NULL


@dataclass(frozen=True)
class Expression:
    """Steps in postfix order, so that a sum of 500 attributes needs no recursion."""

    steps: tuple[Step, ...]
    text: Text

    @property
    def reads(self) -> list[str]:
        """The columns that it uses."""
        return list(dict.fromkeys(step.operand for step in self.steps if step.action == "column"))

    def _compute(self, columns: Mapping[str, Column], size: int) -> Column:
        stack: list[Any] = []
        for step in self.steps:
            if step.action == "column":
                stack.append(columns[step.operand])
            elif step.action == "value":
                stack.append(step.operand)
            else:
                stack[-step.operand :] = [self._call(step, stack[-step.operand :])]
        [result] = stack
        if pa.types.is_null(result.type):
            result = result.cast(pa.int64())
        return pa.repeat(result, size) if isinstance(result, pa.Scalar) else result

    def _call(self, step: Step, values: list[Any]) -> Any:
        try:
            with self.text.blamed(at=step.at):
                result = FUNCTIONS[step.action].compute(*values)
        except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
            given = " and ".join(str(value.type) for value in values[:MOST_TYPES_SHOWN])
            raise self.text.error(f"{step.action} cannot take {given}", step.at) from None
        except pa.ArrowInvalid as error:
            remedy = "; compute with double(...)" if "overflow" in str(error) else ""
            raise self.text.error(f"{step.action}: {error}{remedy}", step.at, InputError) from None
        if isinstance(result, pa.Scalar):
            return blocks.without_nan(pa.repeat(result, 1))[0]
        return blocks.without_nan(result)

    def evaluate(self, block: Block) -> Column:
        """Compute a value for each cell. What empty cells hold never causes an error."""
        try:
            return self._compute(block.columns, block.size)
        except OmicwbError:
            if block.present is None:
                raise
        everywhere = np.arange(block.size)
        masked = {
            name: blocks.take(block.columns[name], everywhere, block.present) for name in self.reads
        }
        return self._compute(masked, block.size)

    def result(self, array: Array) -> Attribute:
        """Find the type of its values, by computing it on no cells."""
        sources = {name: array.attribute(name) for name in self.reads}
        no_cells = {name: pa.nulls(0, source.type) for name, source in sources.items()}
        nullable = any(step.may_make_nulls for step in self.steps) or any(
            source.nullable or pa.types.is_floating(source.type) for source in sources.values()
        )
        return Attribute(self._compute(no_cells, 0).type, nullable)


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
        hint = f"; try {close[0]}" if close else ""
        raise UsageError(f"there is no function {name}{hint}")
    _, fewest, most = FUNCTIONS[name]
    if not fewest <= len(node.args) <= most:
        wanted = fewest if fewest == most else f"{fewest} to {most:,}"
        noun = "argument" if most == 1 else "arguments"
        raise UsageError(f"{name} takes {wanted} {noun}, not {len(node.args)}")
    return Step(name, len(node.args), node.at)


def bind(array: Array, node: Node, text: Text) -> Expression:
    """Check the names and functions of an expression that was parsed from `text`."""
    steps, waiting = [], [node]
    while waiting:
        node = waiting.pop()
        with text.blamed(at=node.at):
            steps.append(_step(node, array))
        waiting += node.args
    return Expression(tuple(reversed(steps)), text)
