"""Decodes some known features of Examples that lie anywhere in memory, in the order of their addresses' list.

Each record is inside a TFRecord frame, so the 8 bytes before any place in it, and 4 after, can be read.
"""

from headwater.kernels.example import NO_KIND
from headwater.kernels.jit import Bytes, Ints, IntTable, OutBytes, OutInts, OutIntTable, inline, kernel
from headwater.kernels.machine import crc32c_word, load64, prefetch
from headwater.kernels.parse import HAS_FEATURE_LISTS, MALFORMED, OTHER_KIND, SOUND
from headwater.kernels.unpack import unpack_feature, unpack_single
from headwater.kernels.wire import (
    BROKEN,
    FIRST,
    SECOND,
    is_single,
    last_word,
    read_field,
    scan_entry,
    scan_feature,
    short_entry,
)

# A cell is where a feature's lists start in its record, and above bit 32 where they stop; or one of these.
WITHOUT_KIND, ABSENT = -1, -2
# Marks the cell of a list with one short value, which most are. Its range is then that of the value.
_SINGLE, _START_BITS = 1 << 31, (1 << 31) - 1
# A column's totals: its rows without a list, a bound on its bytes, and the lengths of its lists.
GAPS, BYTES_BOUND, LEAST, MOST = range(4)
_ROWS_AHEAD, _BYTES_AHEAD, _TAIL_BYTES, _LINE = 6, 768, 192, 64
_TILE_ROWS = 32


@inline
def _prefetch_record(address: int, size: int) -> None:
    for line in range(0, min(size + _LINE, _BYTES_AHEAD), _LINE):
        prefetch(address, line)
    for line in range(max(size - _TAIL_BYTES, _BYTES_AHEAD), size + _LINE, _LINE):
        prefetch(address, line)  # The features after a long one.


@inline
def _slot(data: Bytes, start: int, stop: int, slots: Ints) -> int:
    crc = crc32c_word(stop - start, last_word(data, start, stop))
    while start + 8 < stop:
        crc, start = crc32c_word(crc, load64(data, start)), start + 8
    return int(crc & len(slots) - 1)


@kernel
def place_names(names: Bytes, edges: Ints, slots: OutInts) -> None:
    """Fills a hash table, which arrives as -1s and has a power of two of them. `edges` starts at 8."""
    for column in range(len(edges) - 1):
        slot = _slot(names, edges[column], edges[column + 1], slots)
        while slots[slot] >= 0:
            slot = slot + 1 & len(slots) - 1
        slots[slot] = column


@inline
def _column_of(record: Bytes, start: int, stop: int, names: Bytes, edges: Ints, slots: Ints) -> int:
    slot = _slot(record, start, stop, slots)
    while slots[slot] >= 0:
        column = int(slots[slot])
        first, last, at = edges[column], edges[column + 1], 0
        if last - first == stop - start:
            difference = last_word(record, start, stop) ^ last_word(names, first, last)
            while start + at + 8 < stop:
                difference |= load64(record, start + at) ^ load64(names, first + at)
                at += 8
            if not difference:
                return column
        slot = slot + 1 & len(slots) - 1
    return -1


@inline
def _next_entry(record: Bytes, at: int, stop: int) -> tuple[int, int, int, int, int]:
    """The ranges of a map entry's key (or BROKEN) and value, and where it ends."""
    is_short, key_stop, end = short_entry(record, at, stop)
    if is_short:
        return at + 4, key_stop, key_stop + 2, end, end
    tag, start, end = read_field(record, at, stop)
    key, key_stop, value, value_stop, _ = scan_entry(record, start, end)
    return key if tag == FIRST else BROKEN, key_stop, value, value_stop, end


@inline
def _find_values(record: Bytes, size: int, names: Bytes, edges: Ints, slots: Ints, values: OutInts) -> int:
    """Notes the range of each wanted Feature, of which the last of a name counts. Returns the fault."""
    at = 0
    while at < size:
        tag, inner, at = read_field(record, at, size)
        if tag != FIRST:
            return HAS_FEATURE_LISTS if tag == SECOND else MALFORMED
        while inner < at:
            key, key_stop, value, value_stop, inner = _next_entry(record, inner, at)
            if key == BROKEN:
                return MALFORMED
            column = _column_of(record, key, key_stop, names, edges, slots)
            if column >= 0:
                values[column] = value | value_stop << 32
    return SOUND


@kernel
def find_cells(
    addresses: Ints,
    sizes: Ints,
    names: Bytes,
    edges: Ints,
    slots: Ints,
    kinds: Ints,
    values: OutInts,
    cells: OutIntTable,
    row_splits: OutIntTable,
    totals: OutIntTable,
) -> tuple[int, int, int]:
    """Returns the first fault with its row and column. The tables have a line for each column.

    `values` arrives as ABSENT for each column, and `totals` as those of no rows.
    """
    for column in range(len(kinds)):
        row_splits[column, 0] = 0
    for row in range(len(addresses)):
        ahead, record = min(row + _ROWS_AHEAD, len(addresses) - 1), addresses[row]
        _prefetch_record(addresses[ahead], sizes[ahead])
        fault = _find_values(record, sizes[row], names, edges, slots, values)
        if fault:
            return fault, row, -1
        for column in range(len(kinds)):
            cell, count, values[column] = values[column], 0, ABSENT
            start, stop = cell & _START_BITS, cell >> 32
            if cell != ABSENT and is_single(record, start, stop, kinds[column]):
                cell, count = cell + 4 | _SINGLE, 1
                totals[column, BYTES_BOUND] += stop - start
            elif cell != ABSENT:
                kind, first, count, size, _ = scan_feature(record, start, stop, False)
                if kind == BROKEN or (kind != kinds[column] and count):
                    return MALFORMED if kind == BROKEN else OTHER_KIND, row, column
                cell = WITHOUT_KIND if kind == NO_KIND else (first if count else stop) | stop << 32
                totals[column, BYTES_BOUND] += size
            if cell < 0:
                totals[column, GAPS] += 1
            else:
                totals[column, LEAST] = min(totals[column, LEAST], count)
                totals[column, MOST] = max(totals[column, MOST], count)
            cells[column, row], row_splits[column, row + 1] = cell, row_splits[column, row] + count
    return SOUND, 0, 0


@kernel
def unpack_cells(
    addresses: Ints, sizes: Ints, kinds: Ints, cells: IntTable, places: OutIntTable, arena: OutBytes
) -> tuple[int, int, int]:
    """Copies the values that `find_cells` found, and returns a fault as it does."""
    for tile in range(0, len(addresses), _TILE_ROWS):  # Its records stay in the cache for all columns.
        for row in range(tile, min(tile + _TILE_ROWS, len(addresses))):
            _prefetch_record(addresses[row], sizes[row])
        for column in range(len(kinds)):
            for row in range(tile, min(tile + _TILE_ROWS, len(addresses))):
                cell, record, kind = cells[column, row], addresses[row], kinds[column]
                start, stop = cell & _START_BITS, cell >> 32
                if cell > 0 and cell & _SINGLE:
                    unpack_single(record, sizes[row], start, stop, kind, places, column, arena)
                elif not unpack_feature(record, sizes[row], start, stop, kind, places, column, arena):
                    return MALFORMED, row, column
    return SOUND, 0, 0
