"""List the functions, clauses and types that mean the same in every task as in the driver."""

import functools
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from omicwb.lake.engine import connections, selects, syntax
from omicwb.lake.engine.syntax import Node

# DuckDB can export and combine their states, which are small and depend on no order of rows.
MERGEABLE = {
    "count_star", "count", "count_if", "countif", "sum", "fsum", "kahan_sum", "avg", "mean",
    "favg", "min", "max", "arg_min", "arg_max", "argmin", "argmax", "min_by", "max_by",
    "bool_and", "bool_or", "bit_and", "bit_or", "bit_xor", "approx_count_distinct",
    "stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop", "sem",
    "corr", "covar_pop", "covar_samp", "regr_slope", "regr_intercept", "regr_r2", "regr_count",
}  # fmt: skip
COUNTING = ("count", "approx_count_distinct")  # which keep none of their values
TABLE_FUNCTIONS = ("unnest", "range", "generate_series")

# DuckDB's catalog does not say what a macro does, so these were read.
_MACROS = {
    "if", "nullif", "ifnull", "split_part", "fdiv", "date_add", "days_in_month", "unnest",
    "array_to_string", "list_append", "list_prepend", "list_reverse", "list_count", "list_sum",
    "list_avg", "list_min", "list_max", "list_median", "list_first", "list_last",
    "kmer_text", "kmer_pack", "kmer_pack_long", "kmer_canonical", "reverse_complement",
}  # fmt: skip
# The catalog calls these consistent, but they can tell the time or the text of the query.
_UNSTEADY = {"age", "alias", "json_serialize_plan"}
_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
# An argument without a name lends a field its own, which a rewrite may change.
_FIRST_FIELD = {"struct_pack": 0, "union_value": 0, "struct_insert": 1, "struct_update": 1}
_CLASSES = {
    "BETWEEN", "CASE", "CAST", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT", "FUNCTION",
    "LAMBDA", "OPERATOR", "STAR", "SUBQUERY", "TYPE", "WINDOW",
}  # fmt: skip
# The types that come back from Arrow with the values that they had: in a state, and by themselves.
_KEPT = {
    "boolean", "tinyint", "smallint", "integer", "bigint", "hugeint", "utinyint", "usmallint",
    "uinteger", "ubigint", "float", "double", "decimal", "varchar", "blob",
}  # fmt: skip
_TRAVELLING = _KEPT | {"date", "timestamp", "timestamp_ns", "timestamp with time zone"}


class UnsplittableError(Exception):
    """A SELECT must stay in the driver. The message ends the sentence "because ..."."""


@functools.cache
def _steady_functions() -> set[str]:
    """Ask DuckDB which functions depend only on their arguments."""
    with connections.borrow() as connection:
        found = connection.sql(
            "SELECT function_name FROM duckdb_functions() GROUP BY ALL"
            " HAVING bool_and(function_type IN ('scalar', 'table'))"
            " AND bool_or(stability = 'CONSISTENT') AND NOT bool_or(stability = 'VOLATILE')"
        ).fetchall()
    return {name for (name,) in found} - _UNSTEADY | _MACROS


def is_aggregate(node: Node) -> bool:
    """Tell whether a node calls an aggregate. `check_expressions` has refused all but these."""
    return node.get("class") == "FUNCTION" and syntax.function_name(node) in MERGEABLE


def at_own_level(tree: Any) -> list[Node]:
    """List the nodes of an expression that belong to its own SELECT, and not to a subquery."""
    return list(syntax.walk(tree, lambda node: "cte_map" not in node))


def aggregates_in(tree: Any) -> list[Node]:
    """List the aggregates of some expressions, but for those of their subqueries."""
    return list(filter(is_aggregate, at_own_level(tree)))


def names_columns(tree: Any) -> bool:
    """Tell whether an expression names any column."""
    return any("column_names" in node or syntax.owner(node) for node in syntax.walk(tree))


def multiplies(tree: Any) -> bool:
    """Tell whether an expression can stand for several columns or rows."""
    return any(
        node.get("class") == "STAR" or syntax.function_name(node) == "unnest"
        for node in at_own_level(tree)
    )


def is_grouped(select: Node) -> bool:
    """Tell whether a SELECT makes one row of several, by GROUP BY or by an aggregate."""
    clauses = [select["select_list"], select.get("modifiers", []), select.get("qualify", {})]
    return (
        bool({"group_expressions", "group_sets", "having"} & {*select})
        or select["aggregate_handling"] != "STANDARD_HANDLING"
        or bool(aggregates_in(clauses))
    )


def _check_call(call: Node) -> None:
    name = syntax.function_name(call)
    if name in MERGEABLE:
        if "orders" in call["order_bys"] or call["export_state"] or syntax.owner(call):
            raise UnsplittableError(f"this form of {name}() cannot be merged")
    elif name not in _steady_functions():
        raise UnsplittableError(f"{name}() is not known to give the same in parts as at once")
    fields = call.get("arguments", [])[_FIRST_FIELD[name] :] if name in _FIRST_FIELD else []
    if not all("name" in field for field in fields):
        raise UnsplittableError(f"a field of {name}() has no name")


def check_expressions(tree: Node) -> None:
    """Refuse a SELECT with anything in it whose meaning either half might change."""
    for node in syntax.walk(tree):
        if "sample" in node:
            raise UnsplittableError("it takes a sample")
        if (kind := node.get("class")) is None:
            continue
        if kind not in _CLASSES:
            raise UnsplittableError(f"it has a {kind.replace('_', ' ')} expression")
        if kind == "FUNCTION":
            _check_call(node)
        elif kind == "COLUMN_REF" and node["column_names"][-1].lower() in _CLOCKS:
            raise UnsplittableError("it asks for the time, which differs between tasks")


def check_workers_half(half: Node) -> None:
    """Refuse what depends on an order of rows. Each task might choose another."""
    for node in syntax.walk(half):
        if node.get("class") == "WINDOW":
            raise UnsplittableError(f"the window of {node['function_name']}() spans the parts")
        if "distinct_on_targets" in node:
            raise UnsplittableError("DISTINCT ON picks rows by their order")
        if "cte_map" in node and node is not half and selects.modifier(node, "LIMIT"):
            raise UnsplittableError("a subquery has a LIMIT")


def _travels(kind: Any) -> bool:
    if kind.id in ("list", "struct"):
        return all(_travels(child) for _, child in kind.children)
    return kind.id in _TRAVELLING


def check_travelling(types: Iterable[Any]) -> None:
    """Refuse DuckDB's types whose values might change on their way to the driver."""
    for kind in types:
        if str(kind) != "AGGREGATE_STATE" and not _travels(kind):
            raise UnsplittableError(f"values of the type {kind} would have to leave the workers")


def check_kept(types: Iterable[Any]) -> None:
    """Refuse DuckDB's types that might change within the state of an aggregate."""
    for kind in types:
        if kind.id not in _KEPT:
            raise UnsplittableError(f"an aggregate of the type {kind} cannot be merged")


def is_read_alike(kind: pa.DataType) -> bool:
    """Tell whether SQL gets the same type of a stored column from Parquet as through Arrow."""
    types = pa.types
    if types.is_list(kind):
        return is_read_alike(kind.value_type)
    if types.is_struct(kind):
        return all(is_read_alike(field.type) for field in kind)
    if types.is_timestamp(kind):
        return bool(kind.unit == "us" or (kind.unit == "ns" and not kind.tz))
    plain = pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.binary(), pa.date32()
    tests = types.is_integer, types.is_decimal128, types.is_fixed_size_binary
    return kind in plain or any(test(kind) for test in tests)
