"""TFX's Parquet payload, in which every feature is a list column."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from headwater._util.arrays import Numbers, bitmap
from headwater.dataset.manifest import Kind
from headwater.engine.encode.records import ranges
from headwater.engine.shuffle.blocks import Data
from headwater.engine.write.shards import Member
from headwater.kernels.example import BYTES, FLOAT, INT64, feature_rank
from headwater.kernels.frames import HELD_HEADER
from headwater.kernels.packed_columns import skip_headers, take_column
from headwater.loader.decode import list_schema

_KIND_NUMBERS = {pa.binary(): BYTES, pa.float32(): FLOAT, pa.int64(): INT64}
_BAND_BYTES, _COLUMN_BYTES = 1 << 20, 64 << 10  # Rows stay in the cache while their columns are taken.


class ParquetWriter:
    def __init__(self, kinds: Mapping[str, Kind | None], feature_order: str) -> None:
        self._schema = list_schema(kinds)
        self._fields = sorted(self._schema, key=lambda it: feature_rank(it.name.encode(), feature_order))

    def prepare(self, member: Member) -> pa.Table:
        data, starts = member.load()
        sizes = data[starts[:, None] - np.arange(HELD_HEADER, 4, -1)].view("<u4")[:, 0]
        bands = ranges(sizes.astype(np.int64), max(_BAND_BYTES, _COLUMN_BYTES * len(self._fields)))
        batches = [self._batch(data, starts[a:b].copy(), int(sizes[a:b].sum())) for a, b in bands]
        return pa.Table.from_batches(batches, self._schema)

    def _batch(self, data: Data, cursors: Numbers, size: int) -> pa.RecordBatch:
        skip_headers(data, cursors)
        present, row_splits = np.empty(len(cursors), np.uint8), np.empty(len(cursors) + 1, np.int64)
        edges, out, columns = np.empty(size + 1, np.int64), np.empty(8 * size, np.uint8), {}
        for field in self._fields:
            kind = _KIND_NUMBERS[field.type.value_type]
            end = take_column(data, kind, cursors, present, row_splits, edges, out)
            count = int(row_splits[-1])
            parts = [edges[: count + 1].astype(np.int32)] * (kind == BYTES) + [out[:end].copy()]
            values = pa.Array.from_buffers(field.type.value_type, count, [None, *map(pa.py_buffer, parts)])
            lists = [bitmap(present), pa.py_buffer(row_splits.astype(np.int32))]
            columns[field.name] = pa.Array.from_buffers(field.type, len(cursors), lists, children=[values])
        return pa.RecordBatch.from_arrays([columns[it] for it in self._schema.names], schema=self._schema)

    def write(self, file: Any, prepared: Iterable[pa.Table]) -> list[tuple[int, int, int]]:
        with pq.ParquetWriter(pa.PythonFile(file, "w"), self._schema, compression="snappy") as writer:
            for table in prepared:
                writer.write_table(table)
        return []
