"""Parquet, a row group or more at a time."""

from collections.abc import Iterator
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq

from headwater.sources.base import Batch, InputFile, Piece, Reading, Sample, Source
from headwater.storage import open_entry

_BATCH_BYTES, _BATCH_CELLS, _SAMPLE_ROWS = 8 << 20, 1 << 20, 4096


def _open(file: InputFile) -> pq.ParquetFile:
    # Spark's int96 times can lie outside the range of nanoseconds, Arrow's default for them.
    return pq.ParquetFile(
        open_entry(file.entry), buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


def _tables(parquet: pq.ParquetFile, group: int, most_rows: int) -> Iterator[pa.Table]:
    facts = parquet.metadata.row_group(group)
    by_bytes = _BATCH_BYTES * facts.num_rows // max(facts.total_byte_size, 1)
    rows = max(1, min(by_bytes, _BATCH_CELLS // max(facts.num_columns, 1), most_rows))
    for batch in parquet.iter_batches(rows, row_groups=[group], use_threads=False):
        yield pa.Table.from_batches([batch])


class ParquetSource(Source):
    def cut(self, file: InputFile, parts: int) -> list[Piece]:
        metadata = _open(file).metadata
        pieces, total, passed = [], max(metadata.num_rows, 1), 0
        placed = []
        for group in range(metadata.num_row_groups):
            rows = metadata.row_group(group).num_rows
            placed.append((passed * parts // total, group, rows))
            passed += rows
        for _, members in groupby(placed, key=lambda item: item[0]):
            _, groups, counts = zip(*members, strict=True)
            pieces.append(Piece(file, groups[0], groups[-1] + 1, sum(counts) / total))
        return pieces or [Piece(file)]

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        parquet = _open(piece.file)
        for group in range(parquet.num_row_groups)[piece.start : piece.stop]:
            yield from map(Batch, _tables(parquet, group, _BATCH_CELLS))
        if not parquet.metadata.num_rows:
            yield Batch(parquet.schema_arrow.empty_table())

    def sample(self, file: InputFile) -> Sample:
        parquet = _open(file)
        groups = sorted({0, parquet.num_row_groups - 1}) if parquet.metadata.num_rows else []
        tables = [table for group in groups if (table := next(_tables(parquet, group, _SAMPLE_ROWS), None))]
        return Sample(tables, sum(map(len, tables)) / max(parquet.metadata.num_rows, 1))
