"""Copies the values of features that `parse` has checked into Arrow's buffers."""

from headwater.kernels.example import BYTES, INT64, put_bytes
from headwater.kernels.jit import Bytes, IntTable, OutBytes, OutInts, OutIntTable, inline, kernel
from headwater.kernels.machine import store64
from headwater.kernels.parse import COUNT, KIND, START, STOP
from headwater.kernels.wire import read_field, read_varint

# A column's places in the arena: its next value, its next byte offset, and its first value.
NEXT_VALUE, NEXT_OFFSET, FIRST_VALUE = range(3)


@inline
def _unpack(
    data: Bytes, at: int, stop: int, kind: int, places: OutIntTable, column: int, out: OutBytes
) -> None:
    to = places[column, NEXT_VALUE]
    while at < stop:
        _, inner, at = read_field(data, at, stop)
        while inner < at:
            _, start, inner = read_field(data, inner, at)
            if kind == INT64:
                while start < inner:
                    value, start = read_varint(data, start, inner)
                    store64(out, to, value)
                    to += 8
            else:
                to = put_bytes(out, to, data, start, inner - start, len(data))
            if kind == BYTES:
                store64(out, places[column, NEXT_OFFSET], to - places[column, FIRST_VALUE])
                places[column, NEXT_OFFSET] += 8
    places[column, NEXT_VALUE] = to


@kernel
def unpack_columns(
    data: Bytes,
    entries: IntTable,
    cells: IntTable,
    places: OutIntTable,
    arena: OutBytes,
    row_splits: OutIntTable,
    valid: OutInts,
) -> None:
    """Each column's part of the arena has WIDE bytes to spare. `valid` is one zeroed bitmap per column."""
    words = len(cells) + 63 >> 6
    for column in range(len(places)):
        row_splits[column, 0] = 0
    for row in range(len(cells)):
        for column in range(len(places)):
            entry, count = cells[row, column], 0
            if entry >= 0 and entries[entry, KIND]:
                valid[column * words + (row >> 6)] |= 1 << (row & 63)
                count, kind = entries[entry, COUNT], entries[entry, KIND]
                _unpack(data, entries[entry, START], entries[entry, STOP], kind, places, column, arena)
            row_splits[column, row + 1] = row_splits[column, row] + count
