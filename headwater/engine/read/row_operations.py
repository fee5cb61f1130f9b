"""Derives columns and filters rows, between the survey of a chunk and the making of its features."""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice

import numpy as np
import pyarrow as pa

from headwater.engine.encode.columns import BadValueError, to_column
from headwater.engine.encode.expressions import Argument, Expression, evaluate, table_of, to_arrow
from headwater.engine.encode.schema import Schema
from headwater.engine.encode.table import Surveyed, survey
from headwater.errors import UsageError
from headwater.kernels.buffers import Mask, bits, validity
from headwater.options.config import IngestConfig
from headwater.sources.rows import may_quote


class ExpressionError(BadValueError):
    def __init__(self, column: str, expression: Expression, table: pa.Table, is_private: bool) -> None:
        self.column, self._expression, self._table, self._is_private = column, expression, table, is_private

    def problems(self, most: int, quotes_values: bool) -> dict[int, str]:
        # DuckDB quotes the value, which may be of a column that was left out.
        return {
            row: f"the expression fails ({words.partition(':')[0] if self._is_private else words}). "
            "Guard it with TRY(...) or CASE, filter the row with where, or set rejects."
            for row, words in islice(self._expression.failures(self._table), most)
        }


def passing_rows(surveyed: Surveyed, schema: Schema, config: IngestConfig) -> Mask:
    """Those for which `where` is true. Only the columns that it needs are derived, since others may fail."""
    assert schema.condition
    needed = {it.column for it in schema.condition.arguments}
    for name, expression in reversed(schema.derived.items()):
        needed |= {it.column for it in expression.arguments if name in needed}
    read = with_derived(surveyed, schema, config, needed)
    (result,) = _evaluate({"where": schema.condition}, read, schema, config)
    return bits(result, 1) if (valid := validity(result)) is None else bits(result, 1) & valid


def with_derived(
    surveyed: Surveyed, schema: Schema, config: IngestConfig, only: Collection[str] | None = None
) -> Surveyed:
    if schema.derived and surveyed.records is not None and config.payload in ("proto", "sequence_example"):
        raise UsageError(
            f"Records of the payload {config.payload} are kept as they are, so none can be derived."
        )
    if name := next((it for it in schema.derived if it in surveyed.values), None):
        raise UsageError(f"derive: the input has a column {name!r} already. Rename one of the two.")
    for group in _groups({name: it for name, it in schema.derived.items() if only is None or name in only}):
        derived = pa.Table.from_arrays(_evaluate(group, surveyed, schema, config), list(group))
        surveyed = surveyed._replace(values=surveyed.values | survey(derived, config).values, records=None)
    return surveyed


def _groups(expressions: Mapping[str, Expression]) -> Iterator[dict[str, Expression]]:
    """Neighbours that can be evaluated together: none reads another, and a name means one thing in all."""
    group, meanings = dict[str, Expression](), dict[str, Argument]()
    for name, expression in expressions.items():
        own = {it.spelling.casefold(): it for it in expression.arguments}
        if any(it.column in group or meanings.get(key, it) != it for key, it in own.items()):
            yield group
            group, meanings = {}, {}
        group[name], meanings = expression, meanings | own
    if group:
        yield group


def _evaluate(
    group: Mapping[str, Expression], surveyed: Surveyed, schema: Schema, config: IngestConfig
) -> list[pa.Array]:
    import duckdb

    arguments = dict.fromkeys(it for expression in group.values() for it in expression.arguments)
    table = table_of({it.spelling: _array(it, surveyed, schema) for it in arguments}, surveyed.rows)
    try:
        return evaluate(group.values(), table)
    except duckdb.Error as error:
        for name, expression in group.items():
            if surveyed.rows and any(expression.failures(table)):
                raise ExpressionError(name, expression, table, not may_quote(config)) from None
        raise UsageError(f"{', '.join(group)}: {str(error).splitlines()[0]}") from None  # No row is to blame.


def _array(argument: Argument, surveyed: Surveyed, schema: Schema) -> pa.Array:
    name, kind = argument.column, argument.type
    values, value_type, fixed = surveyed.values.get(name), schema.types[name], schema.fixed.get(name)
    if values is None or value_type is None:
        return pa.nulls(surveyed.rows, kind)
    converted, leaf = values.convert(value_type, strict=not fixed or fixed.origin != "declared"), values.leaf
    if converted.misfits is not None and converted.misfits.any():
        to_column(name, values, value_type, fixed)  # It raises the usual error.
    if leaf.row_splits is None and pa.types.is_large_list(kind):  # Other files have lists in this column.
        return to_arrow(converted.values, None, kind, np.arange(surveyed.rows + 1), converted.valid)
    return to_arrow(converted.values, converted.valid, kind, leaf.row_splits, leaf.present)
