"""Serializes feature columns."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headwater._util.arrays import Numbers, edges_of
from headwater.engine.encode.columns import Column
from headwater.kernels import example
from headwater.kernels import packed_rows as kernel
from headwater.kernels.buffers import Strings
from headwater.kernels.machine import WIDE
from headwater.kernels.scratch import scratch

_KIND_NUMBERS = {
    None: example.NO_KIND,
    "bytes": example.BYTES,
    "float": example.FLOAT,
    "int64": example.INT64,
    "messages": example.MESSAGES,
}
_HASHED_BYTES = 2 << 20
_AROUND_A_KEY = b"\n\0%b\x12"  # The entry's tag, room for its size, and then the Feature's tag.


class PackedRows(NamedTuple):
    """Rows on their way to being records. kernels/packed_rows.py describes the form."""

    data: NDArray[np.uint8]
    starts: Numbers
    stops: Numbers
    sizes: Numbers  # Of the records.
    keys: Strings | None  # None where the rows are records already.

    @classmethod
    def finished(cls, records: Strings) -> "PackedRows":
        return cls(records.data, records.offsets[:-1], records.offsets[1:], np.diff(records.offsets), None)

    def records(self, start: int, stop: int) -> Strings:
        """Some rows' records, which last until this thread asks for others."""
        if self.keys is None:
            return Strings(self.data, np.append(self.starts[start:stop], self.stops[start:stop][-1:]))
        offsets, out = _room_for(self.sizes[start:stop])
        kernel.write_records(self.data, self.starts[start:stop], self.keys.data, self.keys.offsets, out)
        return Strings(out, offsets)

    def in_pieces(self) -> Iterator[Strings]:
        """The records, in pieces that stay in the cache from being written to being hashed."""
        most_bytes = max(
            _HASHED_BYTES, 64 * int(self.sizes.mean())
        )  # Large records must still fill the lanes.
        return (self.records(*it) for it in ranges(self.sizes, most_bytes))


def _room_for(sizes: Numbers) -> tuple[Numbers, NDArray[np.uint8]]:
    offsets = edges_of(sizes)
    return offsets, scratch("records", int(offsets[-1]) + WIDE)


@lru_cache(maxsize=8)
def _keys(names: tuple[str, ...]) -> Strings:
    fields = []
    for name in map(str.encode, names):
        size, head = len(name), bytearray(b"\n")
        while size > 127:
            head.append(size & 127 | 128)
            size >>= 7
        fields.append(_AROUND_A_KEY % (bytes([*head, size]) + name))
    padded = Strings.joined([*fields, bytes(WIDE)])
    return Strings(padded.data, padded.offsets[:-1])


def _address(array: NDArray[np.generic] | None) -> int:
    return 0 if array is None else array.__array_interface__["data"][0]


class Serializer:
    """Writes each row's features as one `field` of a message, as in an Example; 0 gives bare Features."""

    def __init__(self, columns: Sequence[Column], rows: int, typed_missing: bool, field: int = 1) -> None:
        self._columns = columns  # The table holds only the addresses of their buffers.
        self._keys, self._field, table = _keys(tuple(column.name for column in columns)), field, []
        key_sizes = (np.diff(self._keys.offsets) - len(_AROUND_A_KEY % b"")) * bool(field)
        for column, key_size in zip(columns, key_sizes.tolist(), strict=True):
            kind, is_text = _KIND_NUMBERS[column.kind], isinstance(column.values, Strings)
            data, byte_offsets = (
                (column.values.data, column.values.offsets) if is_text else (column.values, None)
            )
            values = (0, 0) if data is None else (_address(data), data.nbytes)
            addresses = map(_address, (byte_offsets, column.row_splits, column.present))
            missing = kernel.OMITTED if column.omits_missing else kind * typed_missing
            table.append((kind * (data is not None), missing, *values, *addresses, key_size))
        self._table = np.array(table, np.int64).reshape(len(columns), kernel.FIELDS)
        self._contents, self._packed_sizes = np.zeros((2, rows), np.int64)
        self.offsets = np.zeros(rows + 1, np.int64)
        kernel.measure(self._table, field != 0, self._contents, self._packed_sizes, self.offsets)

    def pack(self, start: int, stop: int) -> PackedRows:
        """The rows, which last until this thread packs others."""
        edges = edges_of(self._packed_sizes[start:stop] + WIDE)
        data, cursors = scratch("packed", int(edges[-1])), edges[:-1].copy()
        kernel.pack(self._table, self._field, start, self._contents, cursors, data)
        return PackedRows(data, edges[:-1], cursors, np.diff(self.offsets[start : stop + 1]), self._keys)

    def write(self, start: int, stop: int) -> Strings:
        """The rows' bytes, which last until this thread writes others."""
        packed = self.pack(start, stop)
        if self._field:
            return packed.records(0, stop - start)
        offsets, out = _room_for(packed.sizes)
        kernel.write_features(packed.data, packed.starts, packed.stops, out)
        return Strings(out, offsets)


def ranges(sizes: Numbers, most_bytes: int) -> Iterator[tuple[int, int]]:
    """Cuts rows into even ranges of about `most_bytes` at most."""
    offsets = edges_of(sizes)
    parts = -(-int(offsets[-1]) // most_bytes) or 1
    edges = np.searchsorted(offsets, offsets[-1] * np.arange(parts) // parts).tolist()
    return pairwise(sorted({*edges, len(sizes)}))
