"""Evaluates SQL expressions over a chunk's values, with DuckDB."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from headwater._util.arrays import bitmap
from headwater.dataset.manifest import ValueType
from headwater.engine.encode.evidence import ColumnEvidence, by_letters
from headwater.engine.encode.leaves import one_array
from headwater.errors import UsageError, suggest
from headwater.kernels import evidence as ev
from headwater.options.expressions import columns_in, connection, enclosed

_ARROW_TYPES = {
    "int64": pa.int64(),
    "float": pa.float64(),
    "bytes": pa.large_string(),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "time": pa.time64("us"),
    "duration": pa.duration("us"),
}
# For DuckDB's types, by the starts of their names: what a result is cast to, and the evidence that it gives.
_RESULTS = {
    ("boolean",): ("BOOLEAN", ev.INTEGER),
    ("tinyint", "smallint", "integer", "bigint", "hugeint", "ut", "us", "ui", "ub", "uh", "null"): (
        "BIGINT",
        ev.INTEGER,
    ),
    ("float", "double", "decimal"): ("DOUBLE", ev.FLOAT | ev.FRACTION),
    ("varchar", "uuid", "enum"): ("VARCHAR", ev.TEXT),
    ("blob",): ("BLOB", ev.TEXT),
    ("date",): ("DATE", ev.DATE),
    ("timestamp",): ("TIMESTAMP", ev.TIMESTAMP),
    ("time",): ("TIME", ev.TIME),
}


class Argument(NamedTuple):
    spelling: str  # In the expression.
    column: str
    type: pa.DataType


class Expression(NamedTuple):
    """One that is known to suit its columns' types."""

    sql: str
    arguments: tuple[Argument, ...]
    result: ColumnEvidence

    def failures(self, table: pa.Table, first_row: int = 0) -> Iterator[tuple[int, str]]:
        """The rows on which it fails, each with DuckDB's words. They are found by halving."""
        import duckdb

        try:
            evaluate([self], table)
        except duckdb.Error as error:
            if len(table) < 2:
                yield first_row, str(error).split("\n")[0]
                return
            half = len(table) // 2
            yield from self.failures(table.slice(0, half), first_row)
            yield from self.failures(table.slice(half), first_row + half)


def evaluate(expressions: Iterable[Expression], table: pa.Table) -> list[pa.Array]:
    """Several at once, since a call costs as much as 50,000 rows do."""
    sql = ", ".join(it.sql for it in expressions)
    return list(map(one_array, connection().from_arrow(table).project(sql).to_arrow_table().columns))


def arrow_type(value_type: ValueType | None, column: ColumnEvidence) -> pa.DataType:
    """How an expression sees a column: in its final type, and as exact as its source."""
    sources, kind = column.source_types, _ARROW_TYPES.get(value_type or "", pa.null())
    if value_type == "int64" and all(it == "bool" or it.rstrip(">").endswith(": bool") for it in sources):
        kind = pa.bool_()
    elif value_type == "float" and sources == {"float"}:
        kind = pa.float32()
    elif value_type == "bytes" and any("binary" in it for it in sources):
        kind = pa.large_binary()
    return pa.large_list(kind) if column.depth else kind


class NoSuchColumnError(UsageError):
    pass


def bind(text: str, columns: Mapping[str, pa.DataType], is_condition: bool = False) -> Expression:
    spellings, arguments = by_letters(columns), dict[str, Argument]()
    for name in columns_in(text):
        found = [name] if name in columns else spellings.get(name.casefold(), [])
        if len(found) != 1:
            raise NoSuchColumnError(f"there is no column {name!r}. {suggest(name, columns)}")
        argument = arguments.setdefault(name.casefold(), Argument(name, found[0], columns[found[0]]))
        if argument.column != found[0]:
            raise UsageError(f"SQL cannot tell {argument.column!r} from {found[0]!r}. Rename one.")
    return _bound(text, tuple(arguments.values()), is_condition)


def table_of(arrays: Mapping[str, pa.Array], rows: int) -> pa.Table:
    """It has a column even for an expression that reads none."""
    return pa.Table.from_arrays(list(arrays.values()) or [pa.nulls(rows)], list(arrays) or ["_"])


@lru_cache(maxsize=256)
def _bound(text: str, arguments: tuple[Argument, ...], is_condition: bool) -> Expression:
    import duckdb

    sql, empty = enclosed(text), table_of({it.spelling: pa.nulls(0, it.type) for it in arguments}, 0)
    try:
        kind = connection().from_arrow(empty).project(sql).types[0]
    except duckdb.Error as error:
        told = ", ".join(f"{it.column} is {_words(it.type)}" for it in arguments)
        problem = str(error).split("\n")[0].partition(": ")[2]
        # Declared text stays binary, and a cast would escape every letter outside ASCII.
        is_binary = "BLOB" in problem
        mend = (
            "Read binary as text with decode(...)"
            if is_binary
            else "Cast a value, or declare its type in types"
        )
        raise UsageError(f"{problem}{f' ({told})' * bool(told)}. {mend}.") from None
    if is_condition and kind.id != "boolean":
        raise UsageError(f"it gives {kind}, not true or false. Compare it with something, as in fare > 0.")
    sql, bits, depth = _stored_form(sql, kind)
    source = {"BOOLEAN": "bool", "BLOB": "binary"}.get(
        str(kind), str(kind).lower().replace("float", "double")
    )
    return Expression(sql, arguments, ColumnEvidence(bits | ev.VALUE, frozenset([source]), False, depth))


def _stored_form(sql: str, kind: Any) -> tuple[str, int, int]:
    """The expression in a type that a feature can hold, that type's evidence, and its depth."""
    if kind.id == "interval":
        return f"epoch_us{sql}", ev.INTEGER, 0
    item = kind.child if kind.id == "list" else kind
    for starts, (cast, bits) in _RESULTS.items():
        if item.id.startswith(starts) and item is kind:
            return f"CAST({sql} AS {cast})", bits, 0
        if item.id.startswith(starts):
            whole = (
                f"CASE WHEN list_count({sql}) < len({sql}) THEN error('the list holds a NULL') ELSE {sql} END"
            )
            return f"CAST({whole} AS {cast}[])", bits, 1
    raise UsageError(f"it gives {kind}, which no feature can hold. Derive each of its parts.")


def _words(kind: pa.DataType) -> str:
    if pa.types.is_large_list(kind):
        return f"a list of {_words(kind.value_type)}"
    return {pa.large_string(): "text", pa.large_binary(): "binary", pa.null(): "blank"}.get(kind, str(kind))


def to_arrow(
    values: Any, valid: Any, kind: pa.DataType, row_splits: Any = None, present: Any = None
) -> pa.Array:
    """A column's parts as one array. NaN becomes NULL, since in SQL it would be greater than any number."""

    if row_splits is not None:
        buffers = [bitmap(present), pa.py_buffer(row_splits)]
        return pa.Array.from_buffers(
            kind, len(row_splits) - 1, buffers, children=[to_arrow(values, valid, kind.value_type)]
        )
    if kind in (pa.large_string(), pa.large_binary()):
        return pa.Array.from_buffers(
            kind, len(values), [bitmap(valid), *map(pa.py_buffer, (values.offsets, values.data))]
        )
    if pa.types.is_floating(kind):
        valid = ~np.isnan(values) if valid is None else valid & ~np.isnan(values)
    if kind == pa.bool_():
        return pa.Array.from_buffers(kind, len(values), [bitmap(valid), bitmap(values != 0)])
    data = np.ascontiguousarray(values, f"{'f' if pa.types.is_floating(kind) else 'i'}{kind.bit_width // 8}")
    return pa.Array.from_buffers(kind, len(values), [bitmap(valid), pa.py_buffer(data)])
