"""Copies the values of features that have been scanned into Arrow's buffers."""

import numpy as np

from headwater.kernels.example import BYTES, FLOAT, INT64, put_bytes
from headwater.kernels.jit import Bytes, IntTable, OutBytes, OutInts, OutIntTable, inline, kernel
from headwater.kernels.machine import load8, load32, load64, store32, store64
from headwater.kernels.parse import COUNT, IS_TIDY, KIND, START, STOP
from headwater.kernels.wire import last_word, read_field

# A column's places in the arena: its next value, its next byte offset, and its first value.
NEXT_VALUE, NEXT_OFFSET, FIRST_VALUE = range(3)


@inline
def _unpack_varints(data: Bytes, at: int, stop: int, out: OutBytes, to: int) -> tuple[int, bool]:
    """The last byte ends a varint. There is no branch, since none could predict their lengths."""
    value = shift = 0
    is_too_long = False
    for place in range(at, stop):
        byte = load8(data, place)
        is_too_long |= (shift == 63) & (byte > 1)
        value |= (byte & 127) << (shift & 63)
        store64(out, to, value)
        goes_on = -(byte >> 7)
        to, value, shift = to + (8 & ~goes_on), value & goes_on, shift + 7 & goes_on
    return to, is_too_long


@inline
def unpack_feature(
    data: Bytes, size: int, at: int, stop: int, kind: int, places: OutIntTable, column: int, out: OutBytes
) -> bool:
    """Appends the lists that `scan_feature` found. False if an integer has more than 64 bits."""
    to, is_sound = places[column, NEXT_VALUE], True
    while at < stop:
        _, inner, at = read_field(data, at, stop)
        while inner < at:
            _, start, inner = read_field(data, inner, at)
            if kind == INT64:
                to, is_too_long = _unpack_varints(data, start, inner, out, to)
                is_sound &= not is_too_long
            else:
                to = put_bytes(out, to, data, start, inner - start, size)
            if kind == BYTES:
                store64(out, places[column, NEXT_OFFSET], to - places[column, FIRST_VALUE])
                places[column, NEXT_OFFSET] += 8
    places[column, NEXT_VALUE] = to
    return is_sound


@inline
def unpack_single(
    record: Bytes,
    size: int,
    start: int,
    stop: int,
    kind: int,
    places: OutIntTable,
    column: int,
    out: OutBytes,
) -> None:
    to = places[column, NEXT_VALUE]
    if kind == FLOAT:
        store32(out, to, load32(record, start))
        to += 4
    elif kind == INT64:
        bits = last_word(record, start, stop)  # Its groups of 7 bits are joined in pairs, three times.
        bits = bits & 0x007F007F007F007F | (bits & 0x7F007F007F007F00) >> 1
        bits = bits & 0x00003FFF00003FFF | (bits & 0x3FFF00003FFF0000) >> 2
        store64(out, to, bits & 0x000000000FFFFFFF | (bits & 0x0FFFFFFF00000000) >> 4)
        to += 8
    else:
        to = put_bytes(out, to, record, start, stop - start, size)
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
    rows, width = cells.shape
    for row in range(rows):
        for column in range(len(places)):
            entry, count = np.uint64(load64(cells, 8 * (row * width + column))), 0
            if entry < np.uint64(len(entries)) and entries[entry, KIND]:
                valid[np.uint64(column * words + (row >> 6))] |= 1 << (row & 63)
                count, kind = entries[entry, COUNT], entries[entry, KIND]
                start, stop = entries[entry, START], entries[entry, STOP]
                is_short = stop - start <= (127 if kind == BYTES else 12)
                if (count == 1) & is_short & (entries[entry, IS_TIDY] == 1):
                    unpack_single(data, len(data), start + 4, stop, kind, places, column, arena)
                else:
                    unpack_feature(data, len(data), start, stop, kind, places, column, arena)
            split = 8 * (column * (rows + 1) + row)
            store64(row_splits, split + 8, load64(row_splits, split) + count)
