"""Reads numbers from text, and says of each cell what it shows about its column's type."""

import numpy as np

from headwater.kernels.evidence import (
    ADORNED,
    BOOLEAN,
    COMMA,
    COMMA_OR_THOUSANDS,
    EITHER_MARK,
    FLOAT,
    FRACTION,
    FRACTION_IF_DECIMAL,
    GROUPED_OR_NOT,
    HUGE,
    INEXACT,
    INTEGER,
    MARKER,
    NAN,
    PADDED,
    POINT,
    POINT_OR_THOUSANDS,
    TEXT,
)
from headwater.kernels.jit import Bytes, Ints, OutDoubles, OutInts, OutIntTable, OutWords, inline, kernel
from headwater.kernels.machine import load8, load64, shift_right, store64, trailing_zeros

# The decimal marks that a column may use.
POINT_MARK, COMMA_MARK = 1, 2
# Set on a number with too many digits to convert exactly here; the caller finishes it.
UNFINISHED = 1 << 30

_POWERS = np.array([float(10**n) for n in range(23)])
_NAN, _INFINITY, _TRUE, _FALSE = (
    np.frombuffer(it, np.uint8) for it in (b"nan", b"infinity", b"true", b"false")
)
_SIGNS = [it.encode() for it in "%$€£¥₹₩₽₺ \u00a0\u202f"]  # What may stand beside an amount.
_SIGN_BYTES, _SIGN_EDGES = np.frombuffer(b"".join(_SIGNS), np.uint8), np.cumsum([0, *map(len, _SIGNS)])
_ZERO, _MINUS, _PLUS, _POINT, _COMMA, _SPACE, _E = b"0-+., e"
_NO_BREAK, _NARROW_NO_BREAK = (np.frombuffer(it.encode(), np.uint8) for it in "\u00a0\u202f")
_OPEN, _CLOSE = b"()"
_TYPESET_MINUS = np.frombuffer("\u2212".encode(), np.uint8)
_GROUPS = np.frombuffer(b"_,. '", np.uint8)
_ROOM_FOR_A_DIGIT = np.uint64(10**18)
_INT64_MAX = np.uint64(2**63 - 1)
_TEN = np.uint64(10)
_MIX = 0x9E3779B97F4A7C15 - 2**64


@inline
def _is_space(byte: int) -> bool:
    return byte == 32 or 9 <= byte <= 13


@inline
def _equals(text: Bytes, start: int, stop: int, word: Bytes, word_start: int, fold: int) -> bool:
    while start < stop and load8(text, start) | fold == load8(word, word_start):
        start, word_start = start + 1, word_start + 1
    return start == stop


@inline
def _is_marker(text: Bytes, start: int, stop: int, markers: Bytes, offsets: Ints) -> bool:
    for index in range(len(offsets) - 1):
        same_size = offsets[index + 1] - offsets[index] == stop - start
        if same_size and _equals(text, start, stop, markers, offsets[index], 0):
            return True
    return False


@inline
def _exponent(text: Bytes, at: int, stop: int) -> tuple[bool, int]:
    sign = load8(text, at) if at < stop else 0
    at += (sign == _MINUS) | (sign == _PLUS)
    value, valid = 0, at < stop
    while at < stop and valid:
        digit = load8(text, at) - _ZERO
        value, valid, at = min(10 * value + digit, 1 << 40), 0 <= digit <= 9, at + 1
    return valid, -value if sign == _MINUS else value


@inline
def _whole_value(digits: np.uint64, power: int, negative: bool) -> tuple[bool, int]:
    """Whether digits * 10**power is an int64, and which."""
    while digits and power < 0 and digits % _TEN == 0:
        digits, power = digits // _TEN, power + 1
    while digits and power > 0 and digits < _ROOM_FOR_A_DIGIT:
        digits, power = digits * _TEN, power - 1
    fits = (power == 0 or digits == 0) and digits <= _INT64_MAX + np.uint64(negative)
    return bool(fits), int(np.int64(np.uint64(0) - digits if negative else digits))


@inline
def _group_size(text: Bytes, at: int, stop: int, group: int) -> int:
    """The bytes of the mark for thousands here, if any. French spreadsheets write no-break spaces."""
    if group == _SPACE and at + 2 <= stop and _equals(text, at, at + 2, _NO_BREAK, 0, 0):
        return 2
    if group == _SPACE and at + 3 <= stop and _equals(text, at, at + 3, _NARROW_NO_BREAK, 0, 0):
        return 3
    return int(load8(text, at) == group)


@inline
def _number(text: Bytes, at: int, stop: int, marks: int, group: int) -> tuple[int, int, float]:
    """The evidence in one cell that is not empty, and its value as an integer and as a float."""
    negative = load8(text, at) == _MINUS
    at += negative or load8(text, at) == _PLUS
    first, digits, power, lost = at, np.uint64(0), 0, False
    mark, mark_at, group_at, count = 0, stop, -1, 0
    while at < stop:
        byte = load8(text, at)
        if np.uint64(byte - _ZERO) < _TEN:
            if digits < _ROOM_FOR_A_DIGIT:
                digits = digits * _TEN + np.uint64(byte - _ZERO)
            else:
                power, lost = power + 1, lost or byte != _ZERO
            count += 1
        elif not mark and (
            (byte == _POINT and marks & POINT_MARK) or (byte == _COMMA and marks & COMMA_MARK)
        ):
            mark, mark_at = byte, at
        else:
            size = _group_size(text, at, stop, group)
            if not size or mark or not (0 < count <= 3 if group_at < 0 else at - group_at == 4):
                break  # 1_000 is a number, while 2024_01 is a name.
            group_at = at = at + size - 1
        at += 1
    whole_stop = min(mark_at, at)
    if count == 0 or (group_at >= 0 and whole_stop - group_at != 4):
        size = stop - first
        if size == 3 and _equals(text, first, stop, _NAN, 0, 32):
            return FLOAT | NAN, 0, np.nan
        if (size == 3 or size == 8) and _equals(text, first, stop, _INFINITY, 0, 32):
            return FLOAT | FRACTION, 0, -np.inf if negative else np.inf
        return TEXT, 0, 0.0

    starts_with_zero = load8(text, first) == _ZERO
    seen = PADDED if starts_with_zero and whole_stop - first > 1 else 0
    if mark:
        power -= at - mark_at - 1
        if stop - mark_at == 4 and at == stop and 1 <= mark_at - first <= 3 and not starts_with_zero:
            seen |= POINT_OR_THOUSANDS if mark == _POINT else COMMA_OR_THOUSANDS
        else:
            seen |= POINT if mark == _POINT else COMMA
    if at < stop:
        valid, exponent = _exponent(text, at + 1, stop)
        if load8(text, at) | 32 != _E or not valid:
            return TEXT, 0, 0.0
        power += exponent
    is_integer = not mark and at == stop
    fits, whole = _whole_value(digits, power, negative)
    if fits and not lost:
        seen |= INTEGER if is_integer else FLOAT
        size = abs(whole)
        if size > 1 << 24 and size >> trailing_zeros(size) >= 1 << 24:
            seen |= INEXACT
        return seen, whole, -0.0 if negative and not whole and not is_integer else float(whole)
    seen |= HUGE | FRACTION if is_integer else FLOAT | FRACTION
    if lost or digits > np.uint64(1 << 53) or not -22 <= power <= 22:
        return seen | UNFINISHED, 0, 0.0
    # Both operands are exact, so the one operation rounds correctly.
    value = float(digits) * _POWERS[power] if power > 0 else float(digits) / _POWERS[-power]
    return seen, 0, -value if negative else value


@inline
def _is_address(text: Bytes, start: int, stop: int, value: int) -> bool:
    """Whether a number with points between its thousands may be an IP address."""
    is_long = 10**9 <= value < 256 * 10**9 and stop - start >= 13 and load8(text, start) != _MINUS
    return is_long and max(value % 1000, value // 1000 % 1000, value // 10**6 % 1000) < 256


@inline
def _grouped_number(text: Bytes, start: int, stop: int, marks: int, thousands: int) -> tuple[int, int, float]:
    """Reads a number without marks for thousands if it can, and otherwise with each that may be meant."""
    for attempt in range(2 if thousands else len(_GROUPS)):
        group = thousands if attempt and thousands else load8(_GROUPS, attempt)
        allowed = marks & ~(POINT_MARK * (group == _POINT) | COMMA_MARK * (group == _COMMA))
        seen, integer, value = _number(text, start, stop, allowed, group)
        if not attempt and seen != TEXT:
            if seen & EITHER_MARK and marks == POINT_MARK | COMMA_MARK:
                seen = seen & ~(FLOAT | FRACTION) | FRACTION_IF_DECIMAL * bool(seen & FRACTION)
            elif seen & EITHER_MARK:
                seen &= ~EITHER_MARK
            return seen, integer, value
        if seen & (TEXT | UNFINISHED):
            continue
        if thousands or seen & (POINT | COMMA):
            return seen, integer, value
        if group == _SPACE and not seen & FLOAT and load8(text, stop - 4) != _SPACE:
            return seen, integer, value  # Only a number has a no-break space there.
        if group == _COMMA and marks & POINT_MARK:
            is_certain = seen & FLOAT or abs(integer) >= 10**6
            return seen | (POINT if is_certain else GROUPED_OR_NOT), integer, value
        if group == _POINT and marks & COMMA_MARK and not _is_address(text, start, stop, integer):
            return seen | COMMA, integer, value
    return TEXT, 0, 0.0


@inline
def _without_signs(text: Bytes, start: int, stop: int) -> tuple[int, int]:
    """The cell less a currency or percent sign at either end, and the space beside that."""
    for sign in range(len(_SIGN_EDGES) - 1):
        size = _SIGN_EDGES[sign + 1] - _SIGN_EDGES[sign]
        if stop - start > size and _equals(text, start, start + size, _SIGN_BYTES, _SIGN_EDGES[sign], 0):
            start += size
        elif stop - start > size and _equals(text, stop - size, stop, _SIGN_BYTES, _SIGN_EDGES[sign], 0):
            stop -= size
    return start, stop


@inline
def _without_minus(text: Bytes, start: int, stop: int) -> tuple[int, int, int]:
    """The cell less what makes it negative, and ADORNED if that is an accountant's (42) or 42-."""
    if stop - start > 3 and _equals(text, start, start + 3, _TYPESET_MINUS, 0, 0):
        return start + 3, stop, 0
    if stop - start > 2 and load8(text, start) == _OPEN and load8(text, stop - 1) == _CLOSE:
        return start + 1, stop - 1, ADORNED
    if stop - start > 1 and load8(text, stop - 1) == _MINUS:
        return start, stop - 1, ADORNED
    return start + (load8(text, start) == _MINUS), stop, 0


@inline
def _cell(text: Bytes, start: int, stop: int, marks: int, thousands: int) -> tuple[int, int, float]:
    is_stripped, adorned, sign = False, 0, 1
    while True:  # A second round reads an amount without its signs.
        seen, integer, value = _grouped_number(text, start, stop, marks, thousands)
        has_two_signs = sign < 0 and load8(text, start) in (_MINUS, _PLUS)
        if seen != TEXT and not (is_stripped and (seen & UNFINISHED or has_two_signs)):
            return seen | adorned, sign * integer, sign * value
        size = stop - start
        if is_stripped:
            return TEXT, 0, 0.0
        if 4 <= size <= 5 and _equals(text, start, stop, _TRUE if size == 4 else _FALSE, 0, 32):
            return BOOLEAN, 0, 0.0
        first, last, adorned = _without_minus(text, start, stop)
        start, stop = _without_signs(text, first, last)
        if stop <= start or stop - start == size:
            return TEXT, 0, 0.0
        is_stripped, sign = True, -1 if last - first < size else 1
        adorned |= ADORNED * (stop - start < last - first)


@inline
def _spelling(text: Bytes, start: int, size: int) -> tuple[int, int]:
    """A cell of under 16 bytes as two words, the second of which also holds its size."""
    first, second = 4 * min(size, 8), 8 * max(size - 8, 0)
    low, high = load64(text, start) & ~(-1 << first << first), load64(text, start + 8) & ~(-1 << second)
    return low, high | size + 1 << 56


@kernel
def parse(
    text: Bytes,
    offsets: Ints,
    marks: int,
    thousands: int,
    markers: Bytes,
    marker_offsets: Ints,
    numeric_markers: bool,
    stop_at_text: bool,
    known: OutIntTable,
    evidence: OutWords,
    integers: OutInts,
    floats: OutDoubles,
) -> int:
    """Fills in each cell's evidence (0 if it is empty) and values, and returns all evidence together.

    Most columns repeat their values, so `known` remembers the latest spellings and their rows. It
    arrives zeroed, with three columns and a power of two of rows.
    """
    together, unknown = 0, 0
    for row in range(len(evidence)):
        start, stop = load64(offsets, 8 * row), load64(offsets, 8 * row + 8)
        # Looking up is given up where it keeps failing.
        if stop - start < 16 and start + 16 <= len(text) and 2 * unknown < row + len(known):
            low, high = _spelling(text, start, stop - start)
            slot = 24 * (shift_right((low + (high ^ high >> 29) * _MIX) * _MIX, 48) & len(known) - 1)
            if load64(known, slot) == low and load64(known, slot + 8) == high:
                twin = np.uint64(load64(known, slot + 16))
                evidence[row], integers[row], floats[row] = evidence[twin], integers[twin], floats[twin]
                store64(known, slot + 16, row)  # The latest is still in the cache.
                continue
            unknown += 1
            store64(known, slot, low)
            store64(known, slot + 8, high)
            store64(known, slot + 16, row)
        seen, integer, value = 0, 0, 0.0
        if start < stop:
            while start < stop and _is_space(load8(text, start)):
                start += 1
            while start < stop and _is_space(load8(text, stop - 1)):
                stop -= 1
            seen, integer, value = (
                _cell(text, start, stop, marks, thousands) if start < stop else (MARKER, 0, 0.0)
            )
            if (seen & (TEXT | BOOLEAN | ADORNED) or numeric_markers) and _is_marker(
                text, start, stop, markers, marker_offsets
            ):
                seen, integer, value = MARKER, 0, 0.0
            if seen == TEXT and stop_at_text:
                return together & ~UNFINISHED | TEXT
        evidence[row], integers[row], floats[row] = seen, integer, value
        together |= seen
    return together
