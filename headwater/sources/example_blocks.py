"""A file of Examples as blocks, which one thread reads and others decode."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import pyarrow as pa

from headwater import storage
from headwater.errors import DataError, RowError
from headwater.loader.decode.examples import Examples
from headwater.loader.decode.index import Index, Payloads
from headwater.loader.decode.tfrecords import read_payloads
from headwater.sources.base import InputFile
from headwater.sources.tfrecord import indexed_parts

BLOCK_ROWS, BLOCK_BYTES = 1 << 15, 7 << 20
_MOST_CELLS = 1 << 22

Part = tuple[int, dict[str, pa.Array]]  # A count of rows, and a large_list column for each feature in them.


@dataclass(frozen=True)
class Block(ABC):
    """Consecutive rows of one file."""

    uri: str
    first_row: int
    rows: int

    @abstractmethod
    def decode(self, features: Collection[str] | None = None) -> Iterator[Part]:
        """Those of `features` that occur, or all."""

    def error(self, row: int, feature: str | None, problem: str) -> DataError:
        """`row` counts from the start of the file."""
        return RowError(self.uri, row, feature, problem).located("row", 0)


@dataclass(frozen=True)
class _Records(Block):
    parts: list[Payloads]  # Each fits the processor's cache.

    def decode(self, features: Collection[str] | None = None) -> Iterator[Part]:
        passed = self.first_row
        try:
            for payloads in self.parts:
                for first, part, index in indexed_parts(self.uri, passed, payloads, False, _MOST_CELLS):
                    yield len(part.starts), self._columns(first, index, features)
                passed += len(payloads.starts)
        except RowError as error:
            raise error.located("row", 0) from None

    def _columns(self, first: int, index: Index, features: Collection[str] | None) -> dict[str, pa.Array]:
        examples = Examples(index, "bytewise", {})
        for row, feature, problem in examples.faults():
            raise self.error(first + row, feature, problem)
        return {name: it for name, it in examples.columns().items() if features is None or name in features}


@dataclass(frozen=True)
class _Lists(Block):
    batch: pa.RecordBatch

    def decode(self, features: Collection[str] | None = None) -> Iterator[Part]:
        def widened(lists: pa.Array) -> pa.Array:
            items = pa.large_binary() if pa.types.is_binary(lists.type.value_type) else lists.type.value_type
            return (
                pa.nulls(len(lists)) if lists.null_count == len(lists) else lists.cast(pa.large_list(items))
            )

        columns = zip(self.batch.schema.names, self.batch.columns, strict=True)
        yield self.rows, {name: widened(it) for name, it in columns if features is None or name in features}


def read_blocks(
    file: InputFile, most_rows: int = BLOCK_ROWS, most_bytes: int = BLOCK_BYTES
) -> Iterator[Block]:
    """Of a TFRecord file, or of a shard of a dataset whose payload is Parquet.

    A block ends where it reaches either size, so its rows depend on the file alone.
    """
    is_parquet = file.uri.rpartition("/")[2].startswith("data_parquet-")
    try:
        yield from (
            _parquet_blocks(file, most_rows) if is_parquet else _record_blocks(file, most_rows, most_bytes)
        )
    except RowError as error:
        raise error.located("row", 0) from None


def _record_blocks(file: InputFile, most_rows: int, most_bytes: int) -> Iterator[Block]:
    parts: list[Payloads] = []
    passed = rows = size = 0
    for _, payloads in read_payloads(file.entry):
        start = 0
        while start < len(payloads.starts):
            parts.append(part := payloads.part(start, start + most_rows - rows))
            start, rows = start + len(part.starts), rows + len(part.starts)
            size += int(part.stops[-1] - part.starts[0])
            if rows == most_rows or size >= most_bytes:
                yield _Records(file.uri, passed, rows, parts)
                parts, passed, rows, size = [], passed + rows, 0, 0
    if parts:
        yield _Records(file.uri, passed, rows, parts)


def _parquet_blocks(file: InputFile, most_rows: int) -> Iterator[Block]:
    """The writer keeps each row group to some megabytes."""
    import pyarrow.parquet as pq

    shard, passed = pq.ParquetFile(storage.open_entry(file.entry)), 0
    for group in range(shard.num_row_groups):
        for batch in shard.iter_batches(most_rows, [group], use_threads=False):
            yield _Lists(file.uri, passed, len(batch), batch)
            passed += len(batch)
