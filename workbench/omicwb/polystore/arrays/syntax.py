"""Parse AFL and array schemas. Operators, functions and aggregates are all calls."""

import functools
import re
from typing import Any, NamedTuple

import lark

from omicwb.polystore.tree import Text

MOST_LETTERS = 1_000_000
INT64_MAX = (1 << 63) - 1

GRAMMAR = r"""
?argument: any | schema
    | any AS name -> alias
    | any DIRECTION -> direction
    | STAR -> star
any: all (OR all)* -> chain
all: negated (AND negated)* -> chain
?negated: test | NOT negated -> prefix
?test: sum | sum COMPARISON sum -> chain
    | sum IS [NOT] NULL -> is_null
    | sum [NOT] IN "(" any ("," any)* ")" -> among
sum: product ((PLUS | MINUS) product)* -> chain
product: signed ((STAR | DIVIDE) signed)* -> chain
?signed: atom | (PLUS | MINUS) signed -> prefix
?atom: (NUMBER | STRING | NULL | TRUTH) -> value
    | name
    | WORD "(" (argument ("," argument)*)? ")" -> call
    | "(" any ")"
name: (WORD | QUOTED) ("." (WORD | QUOTED))*

schema: [columns] OPEN item (("," | ";") item)* "]"
columns: "<" column ("," column)* ">"
column: name [":" TYPE]
?item: bound | name ["=" bound (":" bound)+] -> axis
bound: [MINUS] NUMBER | STAR

AS.2: /as\b/i
DIRECTION.2: /(asc|desc)\b/i
OR.2: /or\b/i
AND.2: /and\b/i
NOT.2: /not\b/i
IS.2: /is\b/i
IN.2: /in\b/i
NULL.2: /null\b/i
TRUTH.2: /(true|false)\b/i
COMPARISON: /<=|>=|<>|!=|==?|<|>/
PLUS: "+"
MINUS: "-"
STAR: "*"
DIVIDE: "/" | "%"
OPEN: "["
WORD: /[^\W\d]\w*/
QUOTED: /"([^"]|"")+"/
STRING: /'([^']|'')*'/
NUMBER: /(\d{1,40}(\.\d*)?|\.\d+)(e[-+]?\d+)?/i
TYPE: /\w([\w\s]|\([^()]*\)|\[[^\[\]]*\])*/
COMMENT.3: /--[^\n]*|\/\*.*?\*\//s
%ignore /\s+/
%ignore COMMENT
"""


class Node(NamedTuple):
    """A piece of a query, which begins at the letter `at`.

    `op` is call, name, value, schema, star, as, asc, desc, or an operator such as `<`.
    """

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None
    at: int = 0

    @property
    def dotted(self) -> str:
        """The parts of a name, with dots between them."""
        return ".".join(self.value)


class Column(NamedTuple):
    """An attribute as a schema declares it."""

    name: str
    at: int
    type: str | None = None
    type_at: int = 0
    required: bool = False


class Axis(NamedTuple):
    """A dimension as a schema declares it, which has labels unless it is `numbered`.

    A bound of None comes from the data.
    """

    name: str
    at: int
    numbered: bool = False
    low: int | None = None
    high: int | None = None
    chunk: int | None = None


class Schema(NamedTuple):
    """An array's schema. Without `attributes`, they are all columns that are not dimensions."""

    attributes: tuple[Column, ...] | None
    dims: tuple[Axis, ...]


class _FaultError(Exception):
    """A fault in the text. Its arguments are a cause and a place."""


_CONSTANTS = {"null": None, "true": True, "false": False}
_SYNONYMS = {"==": "=", "<>": "!="}
_AXIS_NUMBERS = 4  # SciDB's later form is low:high:overlap:chunk


def _unquoted(token: str) -> str:
    quote = token[0]
    return token[1:-1].replace(quote * 2, quote) if quote in "'\"" else str(token)


def _axes(items: tuple[Any, ...]) -> list[Axis]:
    """Give each dimension the chunk length that follows it. The overlap after that is ignored."""
    dims: list[Axis] = []
    least: list[int] = []  # for each number that may still follow
    for item in items:
        if isinstance(item, Axis):
            dims.append(item)
            least = [1, 0]
            continue
        if not least or (item.value is not None and item.value < least[0]):
            raise _FaultError("write a dimension as name=low:high,chunk,overlap", item.at)
        is_chunk = least.pop(0) == 1
        if is_chunk:
            dims[-1] = dims[-1]._replace(chunk=item.value)
    return dims


@lark.v_args(inline=True)
class _Builder(lark.Transformer[Any, Any]):
    """Makes the node for each rule of the grammar."""

    def name(self, *parts: Any) -> Node:
        return Node("name", (), tuple(map(_unquoted, parts)), parts[0].start_pos)

    def value(self, token: Any) -> Node:
        if token.type == "NUMBER":
            value: Any = int(token) if token.isdigit() else float(token)
        else:
            value = _CONSTANTS.get(token.lower(), _unquoted(token))
        return Node("value", (), value, token.start_pos)

    def call(self, word: Any, *args: Node) -> Node:
        return Node("call", args, word.lower(), word.start_pos)

    def star(self, token: Any) -> Node:
        return Node("star", at=token.start_pos)

    def alias(self, node: Node, _: Any, name: Node) -> Node:
        return Node("as", (node,), name.dotted, node.at)

    def direction(self, node: Node, token: Any) -> Node:
        return Node(token.lower(), (node,), None, node.at)

    def chain(self, node: Node, *rest: Any) -> Node:
        for token, right in zip(rest[::2], rest[1::2], strict=True):
            node = Node(_SYNONYMS.get(token, token.lower()), (node, right), None, token.start_pos)
        return node

    def prefix(self, token: Any, node: Node) -> Node:
        if token == "+":
            return node
        if token == "-" and node.op == "value" and type(node.value) in (int, float):
            return Node("value", (), -node.value, token.start_pos)
        return Node("negate" if token == "-" else "not", (node,), None, token.start_pos)

    def is_null(self, node: Node, token: Any, negation: Any, _: Any) -> Node:
        test = Node("call", (node,), "is_null", token.start_pos)
        return self.prefix(negation, test) if negation else test

    def among(self, node: Node, negation: Any, token: Any, *choices: Node) -> Node:
        test = Node("in", (node, *choices), None, token.start_pos)
        return self.prefix(negation, test) if negation else test

    def column(self, name: Node, kind: Any) -> Column:
        if kind is None:
            return Column(name.dotted, name.at)
        type_name, *rest = re.split(r"\b(not|null)\b", kind, maxsplit=1, flags=re.I)
        ending = "".join(rest).lower().split()
        if ending not in ([], ["null"], ["not", "null"]):
            raise _FaultError("a type may end only in null or not null", kind.start_pos)
        return Column(name.dotted, name.at, type_name.strip(), kind.start_pos, "not" in ending)

    def columns(self, *columns: Column) -> tuple[Column, ...]:
        return columns

    def bound(self, *tokens: Any) -> Node:
        last = tokens[-1]
        if last == "*":
            return Node("value", (), None, last.start_pos)
        if not last.isdigit() or int(last) > INT64_MAX:
            raise _FaultError("expected a 64-bit whole number, or *", last.start_pos)
        return Node("value", (), int("".join(filter(None, tokens))), last.start_pos)

    def axis(self, name: Node, *bounds: Node | None) -> Axis:
        numbers = [bound and bound.value for bound in bounds] + [None] * _AXIS_NUMBERS
        low, high, _, chunk = numbers[:_AXIS_NUMBERS]
        is_reversed = low is not None and high is not None and low > high
        if len(bounds) > _AXIS_NUMBERS or is_reversed:
            raise _FaultError("write a dimension as name=low:high, with low up to high", name.at)
        return Axis(name.dotted, name.at, any(bounds), low, high, chunk)

    def schema(self, columns: tuple[Column, ...] | None, bracket: Any, *items: Any) -> Node:
        dims = _axes(items)
        declared: list[Column | Axis] = [*(columns or ()), *dims]
        seen = set()
        for item in declared:
            if item.name in seen:
                raise _FaultError(f"the schema names {item.name} twice", item.at)
            seen.add(item.name)
        at = columns[0].at - 1 if columns else bracket.start_pos
        return Node("schema", (), Schema(columns, tuple(dims)), at)


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(GRAMMAR, parser="lalr", start="argument", transformer=_Builder())


@functools.lru_cache(64)
def _parsed(text: str) -> Any:
    return _parser().parse(text)


def _explain(error: lark.UnexpectedInput, text: str) -> tuple[str, int]:
    """Give the cause and the place of a fault in the user's terms."""
    token = getattr(error, "token", None)
    if token is not None and token.type == "$END":
        return "the text ends too soon; a bracket or a value is missing", len(text.rstrip())
    at = error.pos_in_stream or 0
    found = re.match(r"\w{1,40}|.", text[at:], re.S)
    word = found[0] if found else ""
    if word in "'\"" and word not in text[at + 1 :]:
        return "this quote is not closed", at
    return f"did not expect {word!r} here", at


def parse(text: Text) -> Node:
    """Parse an array, an expression, a schema, or anything else that an operator takes."""
    if len(text.value) > MOST_LETTERS:
        raise text.error(f"the text is longer than {MOST_LETTERS:,} letters")
    try:
        node: Node = _parsed(text.value)
    except _FaultError as error:
        raise text.error(*error.args) from None
    except lark.UnexpectedInput as error:
        raise text.error(*_explain(error, text.value)) from None
    return node


def parse_schema(text: Text) -> Schema:
    """Parse a schema such as `<salinity:double> [station=0:*, depth]`."""
    if not text.value.lstrip().startswith(("<", "[")) or "[" not in text.value:
        raise text.error("write an array's schema as <name:type, ...> [dimension=low:high, ...]")
    schema: Schema = parse(text).value
    return schema
