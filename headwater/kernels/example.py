"""The wire format of tf.Example: its sizes and its headers."""

from headwater.kernels.jit import Bytes, OutBytes, inline
from headwater.kernels.machine import WIDE, copy, copy_wide, leading_zeros, load8, shift_right, store8

# Kinds, as their field numbers in the Feature message.
NO_KIND, BYTES, FLOAT, INT64 = range(4)
# Serialized Features. A FeatureList of them has the wire format of a BytesList, with no Feature around it.
MESSAGES = 4
CONTINUED = 0x8080808080808080 - 2**64  # In each of 8 bytes, the bit that says that a varint goes on.


def feature_rank(name: bytes, order: str) -> bytes:
    """Sorts as deterministic protobuf serialization does, on which TFX's split depends.

    In the protobuf of TFX 1.21 a name follows the longer names that start with it.
    """
    return name + b"\xff" if order == "tfx" else name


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
def read_size(data: Bytes, at: int) -> tuple[int, int]:
    """A varint that we wrote ourselves, and where it ends. `wire` reads those from outside."""
    size, shift = 0, 0
    while load8(data, at) > 127:
        size, shift, at = size | (load8(data, at) & 127) << shift, shift + 7, at + 1
    return size | load8(data, at) << shift, at + 1


@inline
def put_header(out: OutBytes, at: int, field: int, size: int) -> int:
    store8(out, at, field << 3 | 2)
    return put_varint(out, at + 1, size)


@inline
def nested_sizes(kind: int, values_size: int) -> tuple[int, int]:
    """The sizes of the list message and of the Feature around it. Numbers are packed in a field."""
    if kind == MESSAGES:
        return values_size, values_size
    list_size = field_size(values_size) if values_size and kind != BYTES else values_size
    return list_size, field_size(list_size) if kind else 0


@inline
def put_bytes(out: OutBytes, at: int, source: int | Bytes, start: int, size: int, source_size: int) -> int:
    if size <= WIDE and start + WIDE <= source_size:
        copy_wide(out, at, source, start)  # What follows overwrites the excess.
    else:
        copy(out, at, source, start, size)
    return at + size
