"""Deflates TFRecord frames by their cells: a frame's head, and then each entry of its Example.

A general compressor searches from every byte. In a table only the same column of an earlier row is worth
trying, so this compares each cell's hash with those of the 63 rows above it at once, and copies from the
row that agrees on the most cells in a row. The cells only suggest where to look. Each copy is then
measured on the bytes, so any records come out right.
"""

from headwater.kernels.frames import HEADER, OVERHEAD
from headwater.kernels.jit import Bytes, Ints, OutBytes, OutInts, inline, kernel
from headwater.kernels.machine import (
    COMPARED,
    common_prefix,
    crc32c_word,
    leading_zeros,
    load8,
    load32,
    load64,
    match_64_bytes,
    match_64_shorts,
    rotate_right,
    shift_right,
    store8,
    store16,
    store32,
    store64,
)

# The symbols: each byte, the end of the block, each length of a copy, and each class of distance.
END, LENGTHS, DISTANCES, SYMBOLS = 256, 256, 515, 545
WINDOW, LONGEST_COPY = 32768, 258
_SHORTEST_COPY = 4

# The memory holds, for each column, the hashes, sizes and starts of its cells in a ring of 64 rows.
# The runs of the current row follow: each is its first column, and a bit for each row that has it too.
_COLUMNS, _HASHES, _SIZES, _STARTS, _COLUMN_BYTES = 1024, 0, 128, 192, 448
_RUNS = (_COLUMNS + 1) * _COLUMN_BYTES
MEMORY_BYTES = _RUNS + 16 * (_COLUMNS + 2)

Writer = tuple[int, int, int]  # The next byte, the bits that wait for it, and their count.


@inline
def _start(memory: OutBytes, column: int, row: int) -> int:
    return int(load32(memory, column * _COLUMN_BYTES + _STARTS + 4 * (row & 63)))


@inline
def _find_runs(data: Bytes, at: int, stop: int, row: int, near: int, memory: OutBytes) -> int:
    """Cuts the frame at `at` into runs of cells that one of the `near` rows has too, and counts them.

    A cell with a new value ends its run, since only its name can be copied.
    """
    end = min(at + HEADER + 2 + (load8(data, at + HEADER + 1) >> 7), stop)
    column, runs, agreeing = 0, 0, 0
    while True:
        ring, size = column * _COLUMN_BYTES, end - at
        digest = crc32c_word(size, load64(data, max(end - 8, at)))
        digest = crc32c_word(digest, load64(data, max(end - 16, at)))
        digest = crc32c_word(digest, load64(data, max(end - 24, at)))
        equal = rotate_right(match_64_shorts(memory, ring + _HASHES, digest), row) & near
        as_long = rotate_right(match_64_bytes(memory, ring + _SIZES, size), row) & near
        store16(memory, ring + _HASHES + 2 * (row & 63), digest)
        store8(memory, ring + _SIZES + (row & 63), size)
        store32(memory, ring + _STARTS + 4 * (row & 63), at)

        # By arithmetic, since a processor cannot foresee where runs end.
        is_new = -(equal == 0)
        rows = equal | is_new & (as_long | -(as_long == 0) & near)
        starts_run = -(agreeing & rows == 0)
        runs, agreeing = runs - starts_run, rows & (agreeing | starts_run)
        store64(memory, _RUNS + 16 * runs - 8, agreeing)
        store64(memory, _RUNS + 16 * runs, column + 1)
        agreeing &= ~is_new

        at, column = end, column + 1
        if at >= stop or column == _COLUMNS:
            store32(memory, column * _COLUMN_BYTES + _STARTS + 4 * (row & 63), at)
            return runs
        size = load8(data, at + 1)
        if size > 127:
            size = (size & 127 | load8(data, at + 2) << 7) + 1
        end = min(at + 2 + size, stop)


@inline
def _put(out: OutBytes, writer: Writer, bits: int, count: int) -> Writer:
    at, waiting, used = writer
    waiting, used = waiting | bits << used, used + count
    store64(out, at, waiting)
    return at + (used >> 3), shift_right(waiting, used & 56), used & 7


@inline
def _code(codes: Ints, counts: OutInts, symbol: int) -> tuple[int, int]:
    if len(counts):
        store64(counts, 8 * symbol, load64(counts, 8 * symbol) + 1)
    code = load64(codes, 8 * symbol)
    return code >> 8, code & 63


@inline
def _put_bytes(
    data: Bytes, at: int, stop: int, codes: Ints, counts: OutInts, out: OutBytes, writer: Writer
) -> Writer:
    while at + 8 < stop:  # Three codes fill the writer.
        bits = count = 0
        for step in range(3):
            more, more_count = _code(codes, counts, load8(data, at + step))
            bits, count = bits | more << count, count + more_count
        writer, at = _put(out, writer, bits, count), at + 3
    while at < stop:
        bits, count = _code(codes, counts, load8(data, at))
        writer, at = _put(out, writer, bits, count), at + 1
    return writer


@inline
def _put_copy(
    length: int, distance: int, codes: Ints, counts: OutInts, out: OutBytes, writer: Writer
) -> Writer:
    extra = 62 - leading_zeros(distance - 1 | 2)
    bits, count = _code(codes, counts, LENGTHS + length)
    more, more_count = _code(codes, counts, DISTANCES + 2 * extra + (distance - 1 >> extra))
    more |= (distance - 1 & (1 << extra) - 1) << more_count
    return _put(out, writer, bits | more << count, count + more_count + extra)


@kernel
def deflate(
    data: Bytes, codes: Ints, counts: OutInts, memory: OutBytes, out: OutBytes, first_bit: int
) -> int:
    """Writes the symbols of whole frames after the first bits of `out`, and returns the bits in it.

    Each of `codes` is a symbol's bits above a byte with their count. Unless `counts` is empty, it tells how
    often each was used. `memory` arrives zeroed, and `out` has two bytes for each of `data`, and 16 more.
    """
    writer = first_bit >> 3, load8(out, first_bit >> 3) & (1 << (first_bit & 7)) - 1, first_bit & 7
    frame, row, oldest, written = 0, 0, 0, 0
    limit = len(data) - 2 * COMPARED - OVERHEAD  # No copy starts later, so no load passes the end.
    while frame < limit:
        following = frame + load32(data, frame) + OVERHEAD
        oldest = max(oldest, row - 63)
        while oldest < row and following - _start(memory, 0, oldest) > WINDOW:
            oldest += 1
        near = -2 << 63 - (row - oldest) | -1 << 63  # The top bit is the row above.
        runs = _find_runs(data, frame, min(following - 4, limit), row, near, memory)
        column = 0
        for run in range(runs):
            source = row - 1 - leading_zeros(load64(memory, _RUNS + 16 * run + 8))
            last = load64(memory, _RUNS + 16 * run + 16) - 1
            while column <= last:  # More than once only if the run is very long, or the hashes misled.
                start = _start(memory, column, row)
                distance = start - _start(memory, column, source)
                at = max(start + 2, written)  # Past the entry's size, which may differ.
                if 0 < distance <= min(WINDOW, at - 8) and at < limit:
                    length = common_prefix(data, at, at - distance)
                    if length == COMPARED:
                        length += common_prefix(data, at + COMPARED, at + COMPARED - distance)
                    before = leading_zeros(load64(data, at - 8) ^ load64(data, at - 8 - distance)) >> 3
                    before = min(before, at - written)
                    at, length = at - before, min(length + before, LONGEST_COPY)
                    if length >= _SHORTEST_COPY:
                        writer = _put_bytes(data, written, at, codes, counts, out, writer)
                        writer, written = _put_copy(length, distance, codes, counts, out, writer), at + length
                        if length >= 2 * COMPARED:
                            while column < last and _start(memory, column + 1, row) <= written:
                                column += 1
                            continue
                column = last + 1 if written > _start(memory, last, row) + 2 else column + 1
        frame, row = following, row + 1
    writer = _put_bytes(data, written, len(data), codes, counts, out, writer)
    bits, count = _code(codes, counts, END)
    writer = _put(out, writer, bits, count)
    return 8 * writer[0] + writer[2]
