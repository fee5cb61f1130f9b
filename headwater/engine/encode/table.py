"""One table's way from Arrow to feature columns."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from headwater.engine.encode.columns import Column, absent_column, to_column
from headwater.engine.encode.evidence import ColumnEvidence, TypeEvidence, by_letters
from headwater.engine.encode.leaves import Leaf, flatten, one_array
from headwater.engine.encode.schema import Schema, kind_of
from headwater.engine.encode.text_values import text_values
from headwater.engine.encode.values import Values, typed_values
from headwater.errors import DataError
from headwater.kernels import evidence as ev
from headwater.kernels.example import feature_rank
from headwater.options.config import IngestConfig
from headwater.sources.base import RECORD, STALE
from headwater.sources.reshape import LEFT_OUT


class Surveyed(NamedTuple):
    rows: int
    values: dict[str, Values]
    evidence: TypeEvidence
    records: pa.Array | None  # Those of an import, which are finished.
    are_records_stale: bool  # Then they only decide the split.

    def as_read_by(self, schema: Schema) -> "Surveyed":
        """With the values under their features' names, and their marks for thousands known."""
        values = {schema.renamed.get(name, name): it for name, it in self.values.items()}
        for name, marks in schema.marks.items():
            if marks.thousands and name in values:
                values[name].take_as_thousands(marks.thousands)
        return self._replace(values=values)


def survey(table: pa.Table, config: IngestConfig, files: tuple[str, str] = ("", "")) -> Surveyed:
    """`files` are the first and the last that the rows come from."""
    values = {leaf.name: _values_of(leaf, config) for leaf in flatten(table)}
    records = [(it, table.column(at)) for at, it in enumerate(table.schema) if RECORD in (it.metadata or {})]
    twins = {name for names in by_letters(values).values() if len(names) > 1 for name in names}
    hidden = tuple(f"{it.name}." for it in table.schema if LEFT_OUT in (it.metadata or {}))
    evidence = {
        name: ColumnEvidence(
            it.evidence | ev.HIDDEN * _is_among(name, hidden, table),
            frozenset([it.leaf.source_type]),
            it.leaf.optional,
            it.leaf.depth,
            0 if it.leaf.decimal_marks else it.evidence,
            files,
            has_twin=name in twins or bool(records),  # An import keeps its names.
        )
        for name, it in values.items()
    }
    if not records:
        return Surveyed(table.num_rows, values, evidence, None, False)
    field, column = records[0]
    return Surveyed(table.num_rows, values, evidence, one_array(column), field.metadata[RECORD] == STALE)


def _values_of(leaf: Leaf, config: IngestConfig) -> Values:
    if values := typed_values(leaf) or text_values(leaf, config):
        return values
    raise DataError(
        f"the column {leaf.name!r} has the type {leaf.array.type}, which has no encoding. Convert it first."
    )


def _is_among(leaf: str, columns: tuple[str, ...], table: pa.Table) -> bool:
    """A column's name may hold a dot too, so `a.b` need not be a part of `a`."""
    return f"{leaf}." in columns or (leaf.startswith(columns) and table.schema.get_field_index(leaf) < 0)


def in_record_order(columns: Iterable[Column], config: IngestConfig) -> list[Column]:
    return sorted(columns, key=lambda it: feature_rank(it.name.encode(), config.feature_order))


def to_columns(surveyed: Surveyed, schema: Schema, config: IngestConfig) -> dict[str, Column]:
    """Every column of the schema, in the order of the records. `surveyed` is as read by it."""
    columns = {}
    for name, value_type in schema.types.items():
        values = surveyed.values.get(name)
        if values is None or value_type is None:
            columns[name] = absent_column(name, kind_of(value_type), surveyed.rows)
        else:
            columns[name] = to_column(name, values, value_type, schema.fixed.get(name))
    for name, column in columns.items():
        if column.valid_items is not None and (flags := columns.get(f"{name}.valid")):
            columns[flags.name] = replace(flags, values=column.valid_items.astype(np.int64))
    return {it.name: it for it in in_record_order(columns.values(), config)}
