"""Writes feature columns as packed rows, and those as records.

A packed row is a record without its features' names: the record's header, then each Feature behind its size.
Names are most of a typical record, so rows wait for the shuffle packed. A column is one row of a table
of addresses and settings, so one call covers any schema.
"""

from headwater.kernels.example import (
    BYTES,
    CONTINUED,
    FLOAT,
    INT64,
    MESSAGES,
    NO_KIND,
    field_size,
    nested_sizes,
    put_bytes,
    put_header,
    put_varint,
    read_size,
    varint_size,
)
from headwater.kernels.jit import Bytes, Ints, IntTable, OutBytes, OutInts, inline, kernel
from headwater.kernels.machine import (
    WIDE,
    copy_wide,
    load8,
    load32,
    load64,
    shift_right,
    store8,
    store32,
    store64,
)

# A column's fields. VALUES, BYTE_OFFSETS, ROW_SPLITS and PRESENT are addresses; 0 for the last two
# means one value in each row, and no missing row. KIND is NO_KIND for a column with no values.
KIND, MISSING_KIND, VALUES, VALUES_END, BYTE_OFFSETS, ROW_SPLITS, PRESENT, KEY_SIZE = range(8)
FIELDS = 8
# As a MISSING_KIND: the row has no entry at all. Its packed row holds the size 1, which no Feature has.
OMITTED = -1
Column = tuple[int, int, int, int, int, int, int, int]

_BAND = 128  # Rows that stay in the cache while their columns are visited.


@inline
def _column(columns: IntTable, index: int) -> Column:
    it = columns[index]
    return it[0], it[1], it[2], it[3], it[4], it[5], it[6], it[7]


@inline
def _cell(column: Column, kind: int, splits: int, row: int) -> tuple[int, int, int, int]:
    """The range of a row's values, their size on the wire, and all bits set unless the row is missing."""
    first, stop = (load64(splits, 8 * row), load64(splits, 8 * row + 8)) if splits else (row, row + 1)
    size, index = 4 * (stop - first) if kind == FLOAT else 0, first
    while index < stop and kind != FLOAT and kind != NO_KIND:
        if kind == INT64:
            size += varint_size(load64(column[VALUES], 8 * index))
        else:
            offsets = column[BYTE_OFFSETS]
            size += field_size(load64(offsets, 8 * index + 8) - load64(offsets, 8 * index))
        index += 1
    return first, stop, size, -load8(column[PRESENT], row) if column[PRESENT] else -1


@inline
def _either(mask: int, chosen: int, other: int) -> int:
    """By arithmetic, since a processor cannot foresee which rows are missing."""
    return other ^ (chosen ^ other) & mask


@inline
def _sizes(column: Column, kind: int, values_size: int) -> tuple[int, int]:
    """A cell's size in its record, and in its packed row."""
    size = nested_sizes(kind, values_size)[1]
    entry_size = field_size(column[KEY_SIZE] + field_size(size)) if column[KEY_SIZE] else size
    return entry_size, field_size(size) - 1


@inline
def _measure_band(
    column: Column, kind: int, splits: int, start: int, stop: int, contents: OutInts, cells: OutInts
) -> None:
    missing = (0, 1) if column[MISSING_KIND] == OMITTED else _sizes(column, column[MISSING_KIND], 0)
    for row in range(start, stop):
        _, _, values_size, present = _cell(column, kind, splits, row)
        sizes = _sizes(column, kind, values_size)
        store64(contents, 8 * row, load64(contents, 8 * row) + _either(present, sizes[0], missing[0]))
        store64(cells, 8 * row, load64(cells, 8 * row) + _either(present, sizes[1], missing[1]))


@kernel
def measure(columns: IntTable, named: bool, contents: OutInts, sizes: OutInts, offsets: OutInts) -> None:
    """Works out the size of each row's features and of its packed row, and where each record starts."""
    for start in range(0, len(contents), 8 * _BAND):
        stop = min(start + 8 * _BAND, len(contents))
        for index in range(len(columns)):
            column = _column(columns, index)
            # With constants, the compiler makes a tight loop of its own for each common case.
            plain = -1 if column[ROW_SPLITS] else column[KIND]
            if plain == INT64:
                _measure_band(column, INT64, 0, start, stop, contents, sizes)
            elif plain == FLOAT:
                _measure_band(column, FLOAT, 0, start, stop, contents, sizes)
            elif plain == BYTES:
                _measure_band(column, BYTES, 0, start, stop, contents, sizes)
            else:
                _measure_band(column, column[KIND], column[ROW_SPLITS], start, stop, contents, sizes)
    for row in range(len(contents)):
        header = field_size(contents[row]) - contents[row] if named else 0
        sizes[row] += header
        offsets[row + 1] = offsets[row] + header + contents[row]


@inline
def _put_number(out: OutBytes, at: int, value: int) -> int:
    """A varint with no branch on its size. It may write ten bytes."""
    size, top = varint_size(value), shift_right(value, 56)
    bits = value & 0xFFFFFFF | (value & 0xFFFFFFF0000000) << 4
    bits = bits & 0x3FFF00003FFF | (bits & 0xFFFC0000FFFC000) << 2
    bits = bits & 0x7F007F007F007F | (bits & 0x3F803F803F803F80) << 1
    half = 4 * min(size - 1, 8)
    store64(out, at, bits | CONTINUED & ~(-1 << half << half))
    store32(out, at + 8, top | top >> 7 << 8)
    return at + size


@inline
def _put_headers(out: OutBytes, at: int, kind: int, values_size: int) -> int:
    list_size, size = nested_sizes(kind, values_size)
    if size < 128:  # Each size is one byte. The values overwrite the headers that this cell lacks.
        store64(out, at, size | (kind << 3 | 2) << 8 | list_size << 16 | 10 << 24 | values_size << 32)
        return at + 1 + size - values_size
    at = put_varint(out, at, size)
    if kind != MESSAGES:
        at = put_header(out, at, kind, list_size)
    return put_header(out, at, 1, values_size) if FLOAT <= kind <= INT64 else at


@inline
def _put_values(out: OutBytes, at: int, column: Column, kind: int, first: int, stop: int) -> None:
    values, end = column[VALUES], column[VALUES_END]
    if kind == FLOAT and stop - first == 1:
        store32(out, at, load32(values, 4 * first))
    elif kind == FLOAT:
        put_bytes(out, at, values, 4 * first, 4 * (stop - first), end)
    while first < stop and kind != FLOAT and kind != NO_KIND:
        if kind == INT64:
            at = _put_number(out, at, load64(values, 8 * first))
        else:
            start = load64(column[BYTE_OFFSETS], 8 * first)
            size = load64(column[BYTE_OFFSETS], 8 * first + 8) - start
            at = put_bytes(out, put_header(out, at, 1, size), values, start, size, end)
        first += 1


@inline
def _pack_band(
    column: Column, kind: int, splits: int, start: int, stop: int, cursors: int, out: OutBytes
) -> None:
    missing_size = nested_sizes(column[MISSING_KIND], 0)[1]
    missing = missing_size | (column[MISSING_KIND] << 3 | 2) << 8
    if column[MISSING_KIND] == OMITTED:
        missing_size, missing = 0, 1
    for row in range(start, stop):
        first, last, size, present = _cell(column, kind, splits, row)
        end = at = load64(cursors, 8 * row)
        if (not splits and FLOAT <= kind <= INT64) or present:  # A missing number is overwritten.
            end = _put_headers(out, at, kind, size)
            _put_values(out, end, column, kind, first, last)
            end += size
        store32(out, _either(present, end, at), missing)
        store64(cursors, 8 * row, _either(present, end, at + 1 + missing_size))


@kernel
def pack(
    columns: IntTable, field: int, first_row: int, contents: Ints, cursors: OutInts, out: OutBytes
) -> None:
    """Writes each packed row at its cursor, which ends up behind it. Each needs WIDE spare bytes there."""
    by_row = cursors.ctypes.data - 8 * first_row
    for start in range(first_row, first_row + len(cursors), _BAND):
        stop = min(start + _BAND, first_row + len(cursors))
        for row in range(start, stop if field else start):
            cursors[row - first_row] = put_header(out, cursors[row - first_row], field, contents[row])
        for index in range(len(columns)):
            column = _column(columns, index)
            plain = -1 if column[ROW_SPLITS] else column[KIND]
            if plain == INT64:
                _pack_band(column, INT64, 0, start, stop, by_row, out)
            elif plain == FLOAT:
                _pack_band(column, FLOAT, 0, start, stop, by_row, out)
            elif plain == BYTES:
                _pack_band(column, BYTES, 0, start, stop, by_row, out)
            else:
                _pack_band(column, column[KIND], column[ROW_SPLITS], start, stop, by_row, out)


@inline
def put_record(out: OutBytes, at: int, data: Bytes, start: int, keys: Bytes, key_edges: Ints) -> int:
    """Each key is all that precedes a Feature's size in its entry, with one byte for the entry's size.

    `out`, `data` and `keys` all need WIDE spare bytes.
    """
    cell = read_size(data, start + 1)[1]
    copy_wide(out, at, data, start)
    at += cell - start
    for index in range(len(key_edges) - 1):
        key = load64(key_edges, 8 * index)
        key_size, size = load64(key_edges, 8 * index + 8) - key, load8(data, cell) + 1
        if size == 2:
            size = 1
        elif max(key_size, size) <= WIDE:
            copy_wide(out, at, keys, key)
            store8(out, at + 1, key_size + size - 2)
            copy_wide(out, at + key_size, data, cell)
            at += key_size + size
        else:
            feature_size, feature = read_size(data, cell)
            size = feature + feature_size - cell
            at = put_header(out, at, 1, key_size + size - 2)
            at = put_bytes(out, at, keys, key + 2, key_size - 2, len(keys))
            at = put_bytes(out, at, data, cell, size, len(data))
        cell += size
    return at


@kernel
def write_records(data: Bytes, starts: Ints, keys: Bytes, key_edges: Ints, out: OutBytes) -> None:
    at = 0
    for start in starts:
        at = put_record(out, at, data, start, keys, key_edges)


@kernel
def write_features(data: Bytes, starts: Ints, stops: Ints, out: OutBytes) -> None:
    """The bare Features of packed rows that have no header, back to back."""
    at = 0
    for row in range(len(starts)):
        cell = starts[row]
        while cell < stops[row]:
            size, cell = read_size(data, cell)
            if size != 1:
                at, cell = put_bytes(out, at, data, cell, size, len(data)), cell + size
