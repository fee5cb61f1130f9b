"""Parquet, a row group or more at a time."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from headwater.options.config import IngestConfig
from headwater.sources.base import Batch, InputFile, Piece, Reading, Sample, Source
from headwater.sources.expansion import name_bytes, weight_of
from headwater.sources.pandas_index import named_range, unnamed_index, with_range
from headwater.sources.parquet.sizes import Columns, RowGroup
from headwater.sources.parts import SAMPLE_ROWS
from headwater.sources.streams import is_gzip, open_seekable
from headwater.storage import store_for
from headwater.storage.files import EntryFile

_LEAST_REQUEST_BYTES, _MOST_REQUEST_BYTES = 8 << 20, 64 << 20
_CHECKS = {"page_checksum_verification": True} if pa.cpp_version_info.major >= 15 else {}
_SAMPLE_CELLS = 1 << 19


def _byte_range(group: pq.RowGroupMetaData) -> tuple[int, int]:
    starts, stops = [], []
    for column in map(group.column, range(group.num_columns)):
        starts.append(column.dictionary_page_offset or column.data_page_offset)
        stops.append(starts[-1] + column.total_compressed_size)
    return min(starts, default=0), max(stops, default=0)


def _fetch_group(stream: Any, file: InputFile, metadata: pq.FileMetaData, group: int, last: int) -> None:
    """One request for a remote row group, and the small ones up to `last`, instead of one for each column."""
    if isinstance(stream, EntryFile) and store_for(file.uri).remote:
        start, stop = _byte_range(metadata.row_group(group))
        if not stream.holds(start, stop) and 0 < stop - start <= _MOST_REQUEST_BYTES:
            end = _byte_range(metadata.row_group(last))[1]
            stream.hold(start, max(stop, min(start + _LEAST_REQUEST_BYTES, end)))


def _open(stream: Any, dictionaries: list[int] | None = None, metadata: Any = None) -> pq.ParquetFile:
    try:
        # Spark's int96 times can lie outside the range of nanoseconds, Arrow's default for them.
        return pq.ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=dictionaries,
            buffer_size=1 << 20,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            **_CHECKS,
        )
    except OSError as error:
        if "LogicalType" not in str(error):
            raise
        raise OSError("it has a type, such as float16, that needs a newer pyarrow.") from error


class OpenFile:
    """A file with the columns that the config keeps."""

    def __init__(self, file: InputFile, config: IngestConfig) -> None:
        self.stream = open_seekable(file)
        parquet = self._parquet = _open(self.stream)
        self.metadata, self.schema = parquet.metadata, parquet.schema_arrow
        self._kept = self._choose(config)
        paths = enumerate(parquet.reader.column_paths)
        self._columns = Columns.of(parquet, [leaf for leaf, path in paths if path[0] in self._kept])
        self._index = named_range(self.schema)

    def _choose(self, config: IngestConfig) -> set[str]:
        names = set(self.schema.names)
        data = names.difference(unnamed_index(self.schema, config))
        return set(filter(config.keeps, data)) or data or names  # With none, rows would be lost.

    @property
    def names(self) -> list[str]:
        return self.schema.names

    @property
    def _numbers_rows(self) -> bool:
        return bool(self._index)

    def group(self, number: int) -> RowGroup:
        return RowGroup(
            self._parquet, number, self._columns, partial(_open, self.stream, metadata=self.metadata)
        )

    def rows_before(self, group: int) -> int:
        return sum(self.metadata.row_group(it).num_rows for it in range(group)) if self._numbers_rows else 0

    def tables(self, group: RowGroup, first_row: int, most_rows: int | None = None) -> Iterator[pa.Table]:
        for batch in group.batches(most_rows):
            table = with_range(pa.Table.from_batches([batch]), self._index, first_row, self.metadata.num_rows)
            first_row += len(batch)
            yield table

    def empty_table(self) -> pa.Table:
        table = pa.schema(field for field in self.schema if field.name in self._kept).empty_table()
        return with_range(table, self._index, 0, 0)


class ParquetSource(Source):
    def open(self, file: InputFile) -> OpenFile:
        return OpenFile(file, self.config)

    def cut(self, file: InputFile, parts: int) -> list[Piece]:
        if is_gzip(file):
            return [Piece(file)]
        metadata = _open(open_seekable(file)).metadata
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
        parquet = self.open(piece.file)
        groups = range(parquet.metadata.num_row_groups)[piece.start : piece.stop]
        if self.config.names_columns:
            reading.names.update(parquet.names)
        row = parquet.rows_before(piece.start)
        for number in groups:
            _fetch_group(parquet.stream, piece.file, parquet.metadata, number, groups[-1])
            yield from map(Batch, parquet.tables(group := parquet.group(number), row))
            row += group.rows
        if not parquet.metadata.num_rows:
            yield Batch(parquet.empty_table())

    def sample(self, file: InputFile) -> Sample:
        parquet = self.open(file)
        metadata = parquet.metadata
        tables: list[pa.Table] = []
        most = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // max(metadata.num_columns, 1), 1))
        rows = weight = 0.0  # Of the row groups that the tables stand for.
        for number in sorted({0, metadata.num_row_groups - 1}) if metadata.num_rows else []:
            if metadata.row_group(number).total_byte_size <= _LEAST_REQUEST_BYTES:
                _fetch_group(parquet.stream, file, metadata, number, number)
            group = parquet.group(number)
            for table in filter(None, islice(parquet.tables(group, parquet.rows_before(number), most), 1)):
                tables.append(table)
                rows += group.rows
                size = group.size
                weight += (
                    size + group.rows * name_bytes(table.schema)
                    if size
                    else weight_of(table) * group.rows / len(table)
                )
        return Sample(
            tables, sum(map(weight_of, tables)) / weight * rows / metadata.num_rows if weight else 0
        )
