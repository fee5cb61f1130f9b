"""One table's way from Arrow to feature columns."""

from typing import NamedTuple

import pyarrow as pa

from headwater.config import IngestConfig
from headwater.encode.columns import Column, absent_column, to_column
from headwater.encode.leaves import flatten
from headwater.encode.records import in_feature_order
from headwater.encode.values import Values, read_values
from headwater.schema import Finding, Findings, Schema


class Surveyed(NamedTuple):
    rows: int
    values: dict[str, Values]
    findings: Findings


def survey(table: pa.Table, config: IngestConfig) -> Surveyed:
    values = {leaf.name: read_values(leaf, config) for leaf in flatten(table)}
    findings = {
        name: Finding(it.evidence, frozenset([it.leaf.source_type]), it.leaf.optional)
        for name, it in values.items()
    }
    return Surveyed(table.num_rows, values, findings)


def to_columns(surveyed: Surveyed, schema: Schema, config: IngestConfig) -> dict[str, Column]:
    """Every feature of the schema, in the order of the records. Rounding is noted in the findings."""
    columns = {}
    for name in in_feature_order(list(schema.kinds), config.feature_order):
        kind, values = schema.kinds[name], surveyed.values.get(name)
        if values is None or kind is None:
            columns[name] = absent_column(name, kind, surveyed.rows)
            continue
        column = columns[name] = to_column(values, kind, schema.fixed.get(name))
        if column.rounded:
            finding = surveyed.findings[name]
            surveyed.findings[name] = finding._replace(rounded=column.rounded, worst_error=column.worst_error)
    return columns
