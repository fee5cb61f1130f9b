"""A chunk's records, in the payload that the config asks for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater._util.arrays import edges_of
from headwater.engine.encode.columns import KINDS, Column
from headwater.engine.encode.leaves import Leaf
from headwater.engine.encode.records import PackedRows, Serializer
from headwater.engine.encode.schema import Schema
from headwater.engine.encode.table import Surveyed
from headwater.errors import DataError
from headwater.kernels.buffers import Strings
from headwater.options.config import IngestConfig


class Records(Protocol):
    offsets: NDArray[np.int64]  # Where each row's record starts, from 0.

    def pack(self, start: int, stop: int) -> PackedRows: ...


class Finished:
    def __init__(self, array: pa.Array) -> None:
        self._records = Strings.of(array)
        self.offsets = self._records.offsets - self._records.offsets[0]

    def pack(self, start: int, stop: int) -> PackedRows:
        return PackedRows.finished(Strings(self._records.data, self._records.offsets[start : stop + 1]))


class Taken:
    """Some of a chunk's records. Packing the others too costs less than taking these out of every column."""

    def __init__(self, records: Records, rows: NDArray[np.int64]) -> None:
        self.all, self.rows, self.offsets = records, rows, records.offsets
        if len(rows) < len(records.offsets) - 1:
            self.offsets = edges_of(np.diff(records.offsets)[rows])

    def pack(self, start: int, stop: int) -> PackedRows:
        rows = self.rows[start:stop]
        packed = self.all.pack(int(rows[0]), int(rows[-1]) + 1)
        if len(rows) == len(packed.starts):
            return packed
        starts, stops, sizes = (it[rows - rows[0]] for it in packed[1:4])
        if packed.keys is None:
            return PackedRows.finished(Strings.of_ranges(packed.data, starts, stops))
        return PackedRows(packed.data, starts, stops, sizes, packed.keys)


def to_records(
    surveyed: Surveyed, columns: Sequence[Column], schema: Schema, config: IngestConfig, typed_missing: bool
) -> Records:
    if config.context_columns:
        return _lists_of_one(columns, config.context_columns, surveyed.rows, typed_missing)
    if surveyed.records is not None and not surveyed.are_records_stale:
        widened = [
            name
            for name, it in surveyed.values.items()
            if KINDS.get(it.array.type) not in (None, schema.kinds.get(name))
        ]
        if not widened and config.payload == "parquet":  # Its writer takes columns from packed rows.
            return Serializer(columns, surveyed.rows, typed_missing=False)
        if not widened:
            return Finished(surveyed.records)
        if config.payload == "sequence_example":  # Examples are encoded anew, below.
            raise DataError(
                f"The feature {widened[0]!r} does not have the same kind in every file and span. Give it one."
            )
    if config.payload != "sequence_example":
        return Serializer(columns, surveyed.rows, typed_missing)

    leaves = {it.leaf.name: it.leaf for it in surveyed.values.values()}
    leaves |= {name: it.leaf for name, it in surveyed.values.items()}
    lists = {name for name, it in schema.columns.items() if it.depth}
    lists |= {name for name, feature in schema.renamed.items() if feature in lists}
    context = [it for it in columns if it.name not in lists]
    steps = [_steps(it, leaves.get(it.name), surveyed.rows) for it in columns if it.name in lists]
    halves = [
        _owned(Serializer(half, surveyed.rows, typed_missing, field), surveyed.rows).to_arrow()
        for field, half in enumerate((context, steps), 1)
    ]
    return _side_by_side(halves)


def _lists_of_one(columns: Sequence[Column], context: list[str], rows: int, typed_missing: bool) -> Records:
    """An ExampleListWithContext for each row: its example is field 1, and its context field 2."""
    halves = []
    for field in (1, 2):
        own = [it for it in columns if (it.name in context) == (field == 2)]
        examples = Column("", "messages", _owned(Serializer(own, rows, typed_missing), rows))
        half = _owned(Serializer([examples], rows, typed_missing, field=0), rows)
        half.data[half.offsets[:-1]] = field << 3 | 2
        halves.append(half.to_arrow())
    return _side_by_side(halves)


def _side_by_side(halves: list[pa.Array]) -> Records:
    import pyarrow.compute as pc

    return Finished(pc.binary_join_element_wise(*halves, pa.scalar(b"", pa.large_binary())))


def _owned(serializer: Serializer, rows: int) -> Strings:
    written = serializer.write(0, rows)
    return Strings(written.data.copy(), written.offsets)


def _steps(column: Column, leaf: Leaf | None, rows: int) -> Column:
    """A FeatureList for each row, with one Feature for each item of the column's outermost list."""
    if leaf is None or column.values is None or column.is_empty_lists:
        return replace(column, kind=None, values=None, row_splits=None)
    count = rows if leaf.steps is None else int(leaf.steps[-1])
    each = replace(column, row_splits=leaf.step_splits, present=None)
    features = _owned(Serializer([each], count, typed_missing=False, field=0), count)
    return replace(column, kind="messages", values=features, row_splits=leaf.steps)
