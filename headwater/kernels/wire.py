"""Steps that read protobuf's wire format, and the Feature message. None reads past the `stop` it is given."""

import numpy as np

from headwater.kernels.example import BYTES, CONTINUED, FLOAT, INT64, NO_KIND, field_size, varint_size
from headwater.kernels.jit import Bytes, inline
from headwater.kernels.machine import load8, load16, load32, load64, shift_right

BROKEN = -1
# Tags: field 1 as a varint, as four bytes and as delimited bytes, and field 2 as delimited bytes.
ONE_INT, ONE_FLOAT, FIRST, SECOND = 0x08, 0x0D, 0x0A, 0x12
_MOST_LENGTH_BYTES = 5  # Protobuf refuses a length that is padded further.


@inline
def read_varint(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    """The value and where it ends, which is past `stop` if it is broken."""
    value = shift = 0
    while at < stop:
        byte = load8(data, at)
        at += 1
        if shift == 63 and byte > 1:
            break
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
        shift += 7
    return 0, stop + 1


@inline
def read_field(data: Bytes, at: int, stop: int) -> tuple[int, int, int]:
    """The tag of the field at `at`, or BROKEN, and the range of its content."""
    if at + 2 > stop:
        return BROKEN, stop, stop
    tag, start, size = load8(data, at), at + 2, load8(data, at + 1)
    if tag == ONE_FLOAT:
        start, size = at + 1, 4
    elif tag == ONE_INT:
        start, size = at + 1, read_varint(data, at + 1, stop)[1] - at - 1
    elif size > 127:
        size, start = read_varint(data, at + 1, stop)
        if start > at + 1 + _MOST_LENGTH_BYTES:
            return BROKEN, stop, stop
    if size < 0 or size > stop - start:
        return BROKEN, stop, stop
    return tag, start, start + size


@inline
def scan_entry(data: Bytes, at: int, stop: int) -> tuple[int, int, int, int, bool]:
    """The ranges of a map entry's key (or BROKEN) and value, and whether both are there in that order."""
    key, key_stop, value, value_stop, keys, values, in_order = at, at, at, at, 0, 0, False
    while at < stop:
        tag, start, at = read_field(data, at, stop)
        if tag == FIRST and not keys:
            key, key_stop, keys = start, at, 1
        elif tag == SECOND and not values:
            value, value_stop, values, in_order = start, at, 1, keys == 1
        else:
            return BROKEN, 0, 0, 0, False
    return key, key_stop, value, value_stop, in_order


@inline
def short_entry(data: Bytes, at: int, stop: int) -> tuple[bool, int, int]:
    """Whether a map entry is a key and a value with sizes of one byte. If so, where the key and it end."""
    head = load32(data, at) if at + 4 <= stop else 0
    key_stop, end = at + 4 + (head >> 24), at + 2 + (head >> 8 & 0xFF)
    is_short = (head & 0x80FF80FF == FIRST << 16 | FIRST) & (key_stop + 2 <= end) & (end <= stop)
    return bool(is_short and load16(data, key_stop) == SECOND | end - key_stop - 2 << 8), key_stop, end


@inline
def last_word(data: Bytes, start: int, stop: int) -> int:
    """The last 8 bytes of a range, or all of a shorter one. `stop` is at least 8."""
    return int(shift_right(load64(data, stop - 8), 8 * max(8 - (stop - start), 0))) if start < stop else 0


@inline
def is_single(data: Bytes, start: int, stop: int, kind: int) -> bool:
    """Whether a Feature is two headers of two bytes each, and then one value of this kind, not padded.

    `stop` is at least 8.
    """
    size = stop - start - 4
    if not 0 <= size < 126 or load32(data, start) != kind << 3 | 2 | size + 2 << 8 | FIRST << 16 | size << 24:
        return False
    # With no branch on the kind, since many writers put a record's features in a random order.
    word, all_but_last = load64(data, stop - 8), shift_right(shift_right(CONTINUED, 8), 64 - 8 * size & 63)
    is_one = (np.uint64(size - 1) < 8) & (shift_right(word, 64 - 8 * size & 63) & CONTINUED == all_but_last)
    is_one &= (size == 1) | (word >> 56 != 0)
    return bool((kind == BYTES) | (kind == FLOAT) & (size == 4) | (kind == INT64) & is_one)


@inline
def _scan_list(data: Bytes, at: int, stop: int, kind: int, exact: bool) -> tuple[int, int, bool]:
    """The count of values or BROKEN, their size when written anew, and whether they are packed as one."""
    count, size, packed, first = 0, 0, True, at
    while at < stop:
        is_first = at == first
        tag, start, at = read_field(data, at, stop)
        if kind == BYTES and tag == FIRST:
            count, size = count + 1, size + field_size(at - start)
            continue
        packed &= is_first and tag == FIRST
        if kind == FLOAT and (tag == FIRST) | (tag == ONE_FLOAT) and not (at - start) & 3:
            count, size = count + (at - start >> 2), size + at - start
        elif kind == INT64 and (tag == FIRST) | (tag == ONE_INT):
            if not exact and start < at and load8(data, at - 1) < 128:
                for place in range(start, at):
                    count += load8(data, place) < 128
                continue
            while start < at:
                value, start = read_varint(data, start, at)
                count, size = count + 1, size + varint_size(value)
            if start > at:
                return BROKEN, 0, False
        else:
            return BROKEN, 0, False
    return count, size, packed


@inline
def scan_feature(data: Bytes, at: int, stop: int, exact: bool) -> tuple[int, int, int, int, bool]:
    """A Feature's kind or BROKEN, where its lists start, the values' count and size, and if they are packed.

    As in protobuf, lists of one kind add up, and a list of another kind replaces them.
    Unless `exact`, integers are only counted: they add no size, and one that is too long goes unnoticed.
    """
    kind, lists, count, size, packed = NO_KIND, at, 0, 0, True
    while at < stop:
        field = at
        tag, start, at = read_field(data, at, stop)
        if tag & 7 != 2 or not BYTES <= tag >> 3 <= INT64:
            return BROKEN, stop, 0, 0, False
        more, more_size, is_packed = _scan_list(data, start, at, tag >> 3, exact)
        if more == BROKEN:
            return BROKEN, stop, 0, 0, False
        packed = is_packed and kind == NO_KIND
        if tag >> 3 != kind:
            kind, lists, count, size = tag >> 3, field, 0, 0
        count, size = count + more, size + more_size
    return kind, lists, count, size, packed
