"""Writes feature columns in the wire format of tf.Example.

A column is one row of a table of addresses and settings, so one call covers any schema.
"""

from headwater.kernels.jit import Bytes, IntTable, OutBytes, OutInts, inline, kernel
from headwater.kernels.machine import WIDE, copy, copy_wide, leading_zeros, load8, load64, shift_right, store8

# Kinds, as their field numbers in the Feature message.
NO_KIND, BYTES, FLOAT, INT64 = range(4)
# Serialized Features. A FeatureList of them has the wire format of a BytesList, with no Feature around it.
MESSAGES = 4

# A column's fields. VALUES, BYTE_OFFSETS, ROW_SPLITS and PRESENT are addresses; 0 for the last two
# means one value in each row, and no missing row. KEY_* locate the encoded name in `keys`.
KIND, MISSING_KIND, VALUES, VALUES_END, BYTE_OFFSETS, ROW_SPLITS, PRESENT, KEY_START, KEY_SIZE = range(9)
FIELDS = 9


def feature_rank(name: bytes, order: str) -> bytes:
    """Sorts as deterministic protobuf serialization does, on which TFX's split depends.

    In the protobuf of TFX 1.21 a name follows the longer names that start with it.
    """
    return name + b"\xff" if order == "tfx" else name


@inline
def _get(columns: IntTable, column: int, field: int) -> int:
    return int(load64(columns, 8 * (FIELDS * column + field)))


@inline
def varint_size(value: int) -> int:
    return int(shift_right(640 - 9 * leading_zeros(value | 1), 6))


@inline
def field_size(size: int) -> int:
    """The size of a length-delimited field that holds `size` bytes."""
    return size + 2 if size < 128 else size + 1 + varint_size(size)


@inline
def put_varint(out: OutBytes, at: int, value: int) -> int:
    while value & -128:
        store8(out, at, value | 128)
        value = shift_right(value, 7)
        at += 1
    store8(out, at, value)
    return at + 1


@inline
def put_header(out: OutBytes, at: int, field: int, size: int) -> int:
    store8(out, at, field << 3 | 2)
    return put_varint(out, at + 1, size)


@inline
def _row_values(columns: IntTable, column: int, row: int) -> tuple[int, int, int]:
    """The kind of a row's feature, and the range of its values."""
    present, splits = _get(columns, column, PRESENT), _get(columns, column, ROW_SPLITS)
    if present and not load8(present, row):
        return _get(columns, column, MISSING_KIND), 0, 0
    if splits:
        return _get(columns, column, KIND), load64(splits, 8 * row), load64(splits, 8 * row + 8)
    return _get(columns, column, KIND), row, row + 1


@inline
def _values_size(columns: IntTable, column: int, kind: int, first: int, stop: int) -> int:
    if kind == FLOAT:
        return 4 * (stop - first)
    size = 0
    if kind == INT64:
        while first < stop:
            size += varint_size(load64(_get(columns, column, VALUES), 8 * first))
            first += 1
    else:
        offsets = _get(columns, column, BYTE_OFFSETS)
        while first < stop:
            size += field_size(load64(offsets, 8 * first + 8) - load64(offsets, 8 * first))
            first += 1
    return size


@inline
def nested_sizes(kind: int, values_size: int) -> tuple[int, int]:
    """The sizes of the list message and of the Feature around it. Numbers are packed in a field."""
    if kind == MESSAGES:
        return values_size, values_size
    list_size = field_size(values_size) if values_size and kind != BYTES else values_size
    return list_size, field_size(list_size) if kind else 0


@inline
def _put_values(out: OutBytes, at: int, columns: IntTable, column: int, first: int, stop: int) -> int:
    kind, values = _get(columns, column, KIND), _get(columns, column, VALUES)
    if kind == FLOAT:
        return put_bytes(out, at, values, 4 * first, 4 * (stop - first), _get(columns, column, VALUES_END))
    while first < stop:
        if kind == INT64:
            at = put_varint(out, at, load64(values, 8 * first))
        else:
            start = load64(_get(columns, column, BYTE_OFFSETS), 8 * first)
            size = load64(_get(columns, column, BYTE_OFFSETS), 8 * first + 8) - start
            at = put_bytes(
                out, put_header(out, at, 1, size), values, start, size, _get(columns, column, VALUES_END)
            )
        first += 1
    return at


@inline
def put_bytes(out: OutBytes, at: int, source: int | Bytes, start: int, size: int, source_size: int) -> int:
    if size <= WIDE and start + WIDE <= source_size:
        copy_wide(out, at, source, start)  # What follows overwrites the excess.
    else:
        copy(out, at, source, start, size)
    return at + size


@kernel
def measure(columns: IntTable, named: bool, contents: OutInts, offsets: OutInts) -> None:
    """Works out the size of each row's features, and from those where each record starts."""
    for column in range(len(columns)):
        for row in range(len(contents)):
            kind, first, stop = _row_values(columns, column, row)
            size = nested_sizes(kind, _values_size(columns, column, kind, first, stop))[1]
            contents[row] += field_size(_get(columns, column, KEY_SIZE) + field_size(size)) if named else size
    for row in range(len(contents)):
        offsets[row + 1] = offsets[row] + (field_size(contents[row]) if named else contents[row])


@kernel
def write(
    columns: IntTable, keys: Bytes, field: int, first_row: int, contents: OutInts, out: OutBytes
) -> None:
    """Writes each row's named features as that field of a message or, if it is 0, only its bare Features.

    `out` holds what `measure` found, and WIDE bytes more.
    """
    at, named = 0, field != 0
    for index in range(len(contents)):
        if named:
            at = put_header(out, at, field, contents[index])
        for column in range(len(columns)):
            kind, first, stop = _row_values(columns, column, first_row + index)
            values_size = _values_size(columns, column, kind, first, stop)
            list_size, feature_size = nested_sizes(kind, values_size)
            if named:
                key_size = _get(columns, column, KEY_SIZE)
                at = put_header(out, at, 1, key_size + field_size(feature_size))
                at = put_bytes(out, at, keys, _get(columns, column, KEY_START), key_size, len(keys))
                at = put_header(out, at, 2, feature_size)
            if kind and kind != MESSAGES:
                at = put_header(out, at, kind, list_size)
            if values_size:
                if FLOAT <= kind <= INT64:
                    at = put_header(out, at, 1, values_size)
                at = _put_values(out, at, columns, column, first, stop)
