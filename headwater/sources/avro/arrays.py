"""Makes Arrow arrays of what the kernel decoded. A step has values only for the rows that reached it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class Decoded(NamedTuple):
    """For each step. Its words follow a zero, which makes offsets of those that are ends."""

    words: list[NDArray[np.int64]]
    data: list[NDArray[np.uint8]]


Build = Callable[[Decoded], pa.Array]


def _array(kind: pa.DataType, length: int, *buffers: Any) -> pa.Array:
    return pa.Array.from_buffers(kind, length, [it if it is None else pa.py_buffer(it) for it in buffers])


def _take(values: pa.Array, indices: NDArray[np.int64], valid: NDArray[np.bool_]) -> pa.Array:
    return values.take(_array(pa.int64(), len(valid), np.packbits(valid, bitorder="little"), indices))


def plain(step: int, kind: pa.DataType, decoded: Decoded) -> pa.Array:
    words = decoded.words[step]
    length = len(words) - 1
    if pa.types.is_null(kind):
        return pa.nulls(length)
    if pa.types.is_boolean(kind):
        return _array(kind, length, None, np.packbits(words[1:], bitorder="little"))
    if pa.types.is_decimal(kind):
        return _array(kind, length, None, decoded.data[step].copy())  # The copy is aligned.
    if pa.types.is_large_binary(kind) or pa.types.is_large_string(kind):
        array = _array(kind, length, None, words, decoded.data[step])
        array.validate(full=True)  # Text that is not UTF-8 is a sign of damage.
        return array
    return _array(kind, length, None, words[1:].astype(f"i{kind.bit_width // 8}", copy=False))


def enum(step: int, symbols: pa.Array, decoded: Decoded) -> pa.Array:
    return symbols.take(plain(step, pa.int64(), decoded))


def record(fields: dict[str, Build], decoded: Decoded) -> pa.Array:
    return pa.StructArray.from_arrays([build(decoded) for build in fields.values()], list(fields))


def items(step: int, build: Build, decoded: Decoded) -> pa.Array:
    offsets = decoded.words[step]
    return pa.LargeListArray.from_arrays(_array(pa.int64(), len(offsets), None, offsets), build(decoded))


def branch(step: int, tag: int, build: Build, decoded: Decoded) -> pa.Array:
    """One branch of a union, which is null where another was chosen."""
    chosen, values = decoded.words[step][1:] == tag, build(decoded)
    return values if len(values) == len(chosen) else _take(values, np.cumsum(chosen) - 1, chosen)


def number(branches: list[Build], kind: pa.DataType, decoded: Decoded) -> pa.Array:
    import pyarrow.compute as pc

    return pc.coalesce(*(build(decoded).cast(kind) for build in branches))
