"""Decodes a Parquet row group in batches of some megabytes.

The footer states the size of the encoded pages. With dictionaries, runs or shared prefixes the values can
be thousands of times larger than that, and a few rows can hold most of them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from headwater._util.limits import MAX_RECORD_BYTES
from headwater.sources.expansion import BATCH_BYTES, BATCH_CELLS, expanded_size, running_sizes, too_large_row

_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 4}  # The others come to 8, or state theirs.
_REPEATING = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}  # Arrow makes no dictionary of these.
_SAFE_BYTES = 32 << 20  # What a batch may come to at worst.
_UNEVEN_BYTES = 64 << 20  # Harmless even if a single batch has them all.
_GRAIN_BYTES, _GRAIN_BYTES_PER_COLUMN = 256 << 10, 32 << 10
_BLIND_ROWS = 1024  # Taken at a time where nothing tells their size.
_BYTES_PER_COLUMN = 16 << 10


class Columns(NamedTuple):
    """The leaves of the schema that are to be read."""

    leaves: list[int]
    row_bytes: int  # Of those that have one size in every row.
    varying: dict[int, int]  # The others, each with the least bytes of a value.

    @classmethod
    def of(cls, parquet: pq.ParquetFile, leaves: list[int]) -> "Columns":
        row_bytes, varying = 0, {}
        for leaf, column in zip(leaves, map(parquet.schema.column, leaves), strict=True):
            kind = column.physical_type
            width = column.length if kind == "FIXED_LEN_BYTE_ARRAY" else _WIDTHS.get(kind, 8)
            if kind == "BYTE_ARRAY" or column.max_repetition_level:
                varying[leaf] = width
            else:
                row_bytes += width
        return cls(leaves, row_bytes, varying)


@dataclass
class _Curve:
    """The bytes that a column has come to by certain rows, between which it grows evenly or little."""

    rows: list[int] = field(default_factory=lambda: [0])
    sizes: list[int] = field(default_factory=lambda: [0])

    def extend(self, batch: pa.RecordBatch) -> None:
        rows, sizes = [len(batch)], [expanded_size(batch)]
        if sizes[0] > _GRAIN_BYTES:
            running = running_sizes(batch)
            if np.diff(running).max() - batch.get_total_buffer_size() > MAX_RECORD_BYTES:
                raise ValueError(too_large_row(batch.schema.names[0]))
            steps = np.flatnonzero(np.diff(running // _GRAIN_BYTES))
            rows = sorted({*steps.tolist(), *(steps + 1).tolist(), len(batch)} - {0})
            sizes = running[rows].tolist()
        self.rows += [self.rows[-1] + it for it in rows]
        self.sizes += [self.sizes[-1] + it for it in sizes]


class RowGroup:
    """`reopen` gives the file with the leaves in its argument left as dictionaries."""

    def __init__(
        self, parquet: pq.ParquetFile, group: int, columns: Columns, reopen: Callable[[list[int]], Any]
    ) -> None:
        facts = parquet.metadata.row_group(group)
        self._reader, self._group, self._leaves, self.rows = (
            parquet.reader,
            group,
            columns.leaves,
            facts.num_rows,
        )
        self._curves: list[_Curve] = []
        self._uneven, repeating = 0, {}  # The first counts bytes of which it is unknown which rows have them.
        for leaf, width in columns.varying.items():
            chunk = facts.column(leaf)
            self._uneven += max(chunk.total_uncompressed_size, chunk.num_values * width)
            if chunk.physical_type == "BYTE_ARRAY" and not _REPEATING.isdisjoint(chunk.encodings):
                repeating[leaf] = chunk
        self._stated = max(self._uneven + columns.row_bytes * self.rows, 1)
        self._most_rows = max(BATCH_CELLS // max(len(self._leaves), 1), 1)
        # Each batch has a fixed cost for each column, which a wide table needs more bytes to repay.
        self._batch_bytes = min(max(BATCH_BYTES, _BYTES_PER_COLUMN * len(self._leaves)), 3 * BATCH_BYTES)
        if self.rows and repeating:
            self._look_ahead(repeating, reopen)

    @property
    def size(self) -> int | None:
        """Its expanded bytes, where its first rows may be no guide to them."""
        measured = sum(curve.sizes[-1] for curve in self._curves)
        return self._stated + measured if self._curves or self._uneven > _UNEVEN_BYTES else None

    def batches(self, most_rows: int | None = None) -> Iterator[pa.RecordBatch]:
        is_uneven, most = self._uneven > _UNEVEN_BYTES, min(most_rows or self._most_rows, self._most_rows)
        if is_uneven:  # Small steps, so that large rows are noticed before many are decoded.
            grain = max(_GRAIN_BYTES, _GRAIN_BYTES_PER_COLUMN * len(self._leaves))
            most = min(max(grain * self.rows // self._uneven, 1), most)
        edges, found = self._edges(), 0
        edge = next(edges, self.rows)
        for batch in self._reader.iter_batches(max(min(edge, most), 1), [self._group], self._leaves, False):
            found += len(batch)
            while edge <= found < self.rows:
                edge = next(edges, self.rows)
            fitting = _fitting(batch) if is_uneven else most
            self._reader.set_batch_size(max(min(edge - found, most, fitting), 1))
            yield batch
        if found != self.rows:
            raise OSError(f"row group {self._group} should have {self.rows:,} rows, and has {found:,}.")

    def _usual_rows(self) -> int:
        return max(min(self._batch_bytes * self.rows // self._stated, self._most_rows, self.rows), 1)

    def _edges(self) -> Iterator[int]:
        """The rows at which batches should end."""
        if not self._curves:
            return iter(range(self._usual_rows(), self.rows, self._usual_rows()))
        rows = np.unique([self.rows, *(row for curve in self._curves for row in curve.rows)])
        sizes = rows * (self._stated / self.rows)
        for curve in self._curves:
            sizes += np.interp(rows, curve.rows, curve.sizes)
        edges = np.interp(np.arange(self._batch_bytes, sizes[-1], self._batch_bytes), sizes, rows)
        return iter(edges.astype(np.int64).tolist())

    def _look_ahead(self, chunks: dict[int, Any], reopen: Callable[[list[int]], Any]) -> None:
        """Measures the columns whose longest value, in every row of a batch, would be too much."""
        longest = {leaf: chunk.total_uncompressed_size for leaf, chunk in chunks.items()}
        if not (doubtful := self._too_long(longest, chunks)):
            return
        indexed = [leaf for leaf in doubtful if _DELTAS.isdisjoint(chunks[leaf].encodings)]
        reader = reopen(indexed).reader
        for leaf in indexed:  # The first row comes with the whole dictionary.
            first = next(reader.iter_batches(1, [self._group], [leaf], False), None)
            if first is not None and len(values := _dictionary_in(first.column(0))):
                longest[leaf] = int(np.diff(running_sizes(pa.table([values], ["value"]))).max())
        doubtful = self._too_long(longest, chunks)
        self._curves = [self._measured(reader, leaf) for leaf in doubtful]
        lists = [leaf for leaf in chunks if leaf not in doubtful and chunks[leaf].num_values != self.rows]
        self._uneven += sum(longest[leaf] * chunks[leaf].num_values for leaf in lists)

    def _too_long(self, longest: dict[int, int], chunks: dict[int, Any]) -> list[int]:
        share = self._usual_rows() / self.rows
        worst = {leaf: size * chunks[leaf].num_values * share for leaf, size in longest.items()}
        order = sorted(worst, key=worst.__getitem__)
        totals = accumulate(map(worst.__getitem__, order))
        return [leaf for leaf, total in zip(order, totals, strict=True) if total > _SAFE_BYTES]

    def _measured(self, reader: Any, leaf: int) -> _Curve:
        curve, entries = _Curve(), 0
        for batch in reader.iter_batches(1, [self._group], [leaf], False):
            curve.extend(batch)
            found = len(_dictionary_in(batch.column(0)))
            if 0 < entries < found:  # The writer gave up on its dictionary, and the footer counts the rest.
                break
            entries = found or entries
            blind = min(_BLIND_ROWS, 2 * len(batch), _fitting(batch))
            reader.set_batch_size(self._usual_rows() if found else blind)
        return curve


def _fitting(batch: pa.RecordBatch) -> int:
    """How many rows like these fill a batch."""
    return max(BATCH_BYTES * len(batch) // max(int(batch.get_total_buffer_size()), 1), 1)


def _dictionary_in(array: pa.Array) -> Any:
    """That of a column with one leaf. Empty if Arrow has spelled the values out."""
    if isinstance(array.type, pa.BaseExtensionType):
        return _dictionary_in(array.storage)
    if array.type.num_fields:
        return _dictionary_in(array.field(0) if pa.types.is_struct(array.type) else array.values)
    return array.dictionary if pa.types.is_dictionary(array.type) else ()
