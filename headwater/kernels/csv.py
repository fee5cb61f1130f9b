"""Splits delimited text into cells.

The text must be followed by at least PADDING spare bytes, the first of them a line feed. That
byte ends every search, so no read passes the buffer.
"""

from headwater.kernels.jit import Bytes, OutBytes, OutInts, OutIntTable, inline, kernel
from headwater.kernels.machine import (
    WIDE,
    copy,
    copy_wide,
    load8,
    load64,
    match,
    store8,
    store64,
    trailing_zeros,
)

LF, CR, SPACE, TAB, COMMA, SEMICOLON = b"\n\r \t,;"
NO_QUOTE = NO_ESCAPE = -1
SPACE_AFTER, SPACE_BEFORE = 1, 2  # Where spaces belong to the separator, and not to the cell.
PADDING = 2 * WIDE + 1

# Why a scan stopped.
REACHED_STOP, FULL, INCOMPLETE, RAGGED, UNCLOSED_QUOTE, TEXT_AFTER_QUOTE, ROWS_IN_QUOTES = range(7)
# The counters that a scan carries on from the last one. FOUND and RESUME describe a bad record:
# its cells so far (its lines, if they are rows in quotes), and where the next record starts.
POSITION, ROWS, LINES, BARE_ROWS, FOUND, RESUME = range(6)
COUNTERS = 6

# A cell is one word: its start, its size without escapes, and whether it has any.
_SIZE_SHIFT, _ESCAPED = 32, 1 << 31


@inline
def _stops(text: Bytes, at: int, byte: int) -> int:
    """A bit for each of the next WIDE bytes that is `byte` or a line end."""
    return int(match(text, at, byte) | match(text, at, LF) | match(text, at, CR))


@inline
def _find(text: Bytes, at: int, byte: int) -> int:
    while not _stops(text, at, byte):
        at += WIDE
    return int(at + trailing_zeros(_stops(text, at, byte)))


@inline
def _after_line_end(text: Bytes, at: int, size: int) -> int:
    return min(at + (2 if load8(text, at) == CR and load8(text, at + 1) == LF else 1), size)


@inline
def _is_escape(text: Bytes, at: int, quote: int, escape: int) -> bool:
    """Whether this byte of a quoted cell only says that the next one is plain text."""
    byte, following = load8(text, at), load8(text, at + 1)
    return bool(byte in (quote, escape) and following in (quote, byte))


@inline
def _quoted_cell(text: Bytes, start: int, size: int, quote: int, escape: int) -> tuple[int, int, int]:
    """The closing quote's place (`size` if there is none), and the escapes and lines before it."""
    at, escapes, lines = start, 0, 0
    while True:
        if escape == NO_ESCAPE:
            at = _find(text, at, quote)
        if at >= size:
            return size, escapes, lines
        if _is_escape(text, at, quote, escape):
            at, escapes = at + 2, escapes + 1
        elif load8(text, at) == quote:
            return at, escapes, lines
        elif load8(text, at) in (LF, CR):
            at, lines = _after_line_end(text, at, size), lines + 1
        else:
            at += 1


@inline
def _is_bare(text: Bytes, start: int, stop: int, delimiter: int) -> bool:
    for at in range(start, stop):
        byte = load8(text, at)
        if byte != delimiter and byte != SPACE and byte != TAB:
            return False
    return True


@inline
def _empty_at_end(text: Bytes, start: int, stop: int, delimiter: int) -> int:
    cells = 0
    while stop > start and load8(text, stop - 1) in (delimiter, SPACE):
        stop, cells = stop - 1, cells + (load8(text, stop - 1) == delimiter)
    return cells


@inline
def _is_figures(text: Bytes, start: int, stop: int) -> bool:
    """Whether a cell has digits, and neither letters nor quotes."""
    has_digit = False
    for at in range(start, stop):
        byte = load8(text, at)
        if byte > 58 or SPACE < byte < 43:
            return False
        has_digit |= 48 <= byte <= 57
    return has_digit


@inline
def _holds_rows(text: Bytes, at: int, stop: int, delimiter: int, width: int) -> bool:
    """Whether each line of a record would be a full row if quotes were plain text."""
    figures = -1  # A bit for each of the first columns that has figures on every line.
    while at < stop:
        start, found, own = at, 0, 0
        while True:
            end = _find(text, at, delimiter)
            if found < 63 and _is_figures(text, at, end):
                own |= 1 << found
            at, found = end + 1, found + 1
            if load8(text, end) != delimiter:
                break
        if end > start:
            if found != width:
                return False
            figures &= own
    # Addresses and prose have commas on every line by chance.
    return figures != 0 or delimiter not in (COMMA, SEMICOLON)


@kernel
def scan(
    text: Bytes,
    size: int,
    at_end: bool,
    stop: int,
    delimiter: int,
    quote: int,
    escape: int,
    spaces: int,
    spare: int,
    doubts_quotes: bool,
    counters: OutInts,
    cells: OutIntTable,
    row_lines: OutInts,
) -> int:
    """Notes the cells and the line of each record that starts before `stop`.

    Each record must end in `spare` empty cells, past those that are noted.
    """
    capacity, width = cells.shape
    at = counters[POSITION]
    while at < stop and at < size:
        start, row, found, lines = at, counters[ROWS], 0, 1
        if row >= capacity:
            return FULL
        problem = REACHED_STOP
        looked, ends = at, 0  # `ends` marks the cells' ends in the bytes before `looked`.
        while True:
            if spaces and (found or spaces & SPACE_BEFORE):
                while load8(text, at) == SPACE:
                    at += 1
            if load8(text, at) == quote:
                close, escapes, inner_lines = _quoted_cell(text, at + 1, size, quote, escape)
                if close >= size:
                    counters[FOUND] = found
                    return UNCLOSED_QUOTE if at_end else INCOMPLETE
                cell = at + 1 | (close - at - 1 - escapes) << _SIZE_SHIFT | (_ESCAPED if escapes else 0)
                lines += inner_lines
                at = _find(text, close + 1, delimiter)
                if not problem and not _is_bare(text, close + 1, at, delimiter):
                    problem, counters[FOUND] = TEXT_AFTER_QUOTE, found
                looked, ends = at + 1, 0
            else:
                while not ends:
                    ends = _stops(text, looked, delimiter) | _stops(text, looked + WIDE, delimiter) << WIDE
                    looked += 2 * WIDE
                end, ends = looked - 2 * WIDE + trailing_zeros(ends), ends & ends - 1
                last = end
                while spaces & SPACE_BEFORE and last > at and load8(text, last - 1) == SPACE:
                    last -= 1
                cell, at = at | (last - at) << _SIZE_SHIFT, end
            if found < width:
                store64(cells, 8 * (row * width + found), cell)
            found += 1
            if load8(text, at) != delimiter:
                break
            at += 1
        if at + 1 >= size and not at_end:  # The record, or its CR LF, may go on.
            return INCOMPLETE
        end, at = at, _after_line_end(text, at, size)
        if end == start or ((found > 1 or width > 1) and _is_bare(text, start, end, delimiter)):
            counters[BARE_ROWS] += found > 1
        elif (
            lines > 1
            and width > 1
            and doubts_quotes
            and _holds_rows(text, start, end, delimiter, width + spare)
        ):
            counters[FOUND], counters[RESUME] = lines, at
            return ROWS_IN_QUOTES
        elif (
            problem
            or found != width + spare
            or (spare and _empty_at_end(text, start, end, delimiter) < spare)
        ):
            counters[RESUME] = at
            if problem:
                return problem
            counters[FOUND] = found
            return RAGGED
        else:
            row_lines[row] = counters[LINES]
            counters[ROWS] += 1
        counters[POSITION] = at
        counters[LINES] += lines
    return REACHED_STOP if at >= stop or at_end else INCOMPLETE


@kernel
def _unescape(out: OutBytes, to: int, text: Bytes, at: int, size: int, quote: int, escape: int) -> None:
    """A call of its own, which keeps the loop of `collect` small."""
    stop = to + size
    while to < stop:
        marks = match(text, at, quote) | match(text, at, quote if escape == NO_ESCAPE else escape)
        plain = min(trailing_zeros(marks), WIDE, stop - to)
        copy_wide(out, to, text, at)  # What follows overwrites the excess.
        to, at = to + plain, at + plain
        if marks and to < stop:
            at += _is_escape(text, at, quote, escape)
            store8(out, to, load8(text, at))
            to, at = to + 1, at + 1


@kernel
def collect(
    text: Bytes, quote: int, escape: int, cells: OutIntTable, offsets: OutIntTable, out: OutBytes
) -> None:
    """Copies the cells that `scan` noted to `out`, column after column, with WIDE spare bytes after each."""
    rows, width = cells.shape
    offsets[:, 0] = WIDE
    for row in range(rows):
        for column in range(width):
            offsets[column, 0] += cells[row, column] >> _SIZE_SHIFT
    total = 0
    for column in range(width):
        offsets[column, 0], total = total, total + offsets[column, 0]
    for first_row in range(0, rows, 64):  # A band of rows stays in the cache while its columns are visited.
        for column in range(width):
            at = offsets[column, first_row]
            for row in range(first_row, min(first_row + 64, rows)):
                cell = load64(cells, 8 * (row * width + column))
                start, size = cell & (_ESCAPED - 1), cell >> _SIZE_SHIFT
                if cell & _ESCAPED:
                    _unescape(out, at, text, start, size, quote, escape)
                elif size <= WIDE:
                    copy_wide(out, at, text, start)
                else:
                    copy(out, at, text, start, size)
                at += size
                store64(offsets, 8 * (column * (rows + 1) + row + 1), at)
