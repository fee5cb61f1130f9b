"""NumPy views of Arrow buffers. Arrow's own conversions copy, and import pandas."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Mask = NDArray[np.bool_]

_OFFSET_TYPES = {
    pa.string().id: "i4",
    pa.binary().id: "i4",
    pa.large_string().id: "i8",
    pa.large_binary().id: "i8",
}


def view(array: pa.Array, dtype: DTypeLike, extra: int = 0, per_value: int = 1) -> NDArray[Any]:
    """The array's values or, with `extra=1`, its offsets. Those of null rows are arbitrary."""
    if not len(array):
        return np.zeros(extra, dtype)
    skipped = array.offset * per_value * np.dtype(dtype).itemsize
    return np.frombuffer(array.buffers()[1], dtype, len(array) * per_value + extra, skipped)


def bits(array: pa.Array, buffer: int) -> Mask:
    if not len(array):
        return np.zeros(0, np.bool_)
    first_byte, first_bit = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[first_byte:]
    return np.unpackbits(packed, count=first_bit + len(array), bitorder="little")[first_bit:].view(np.bool_)


def validity(array: pa.Array) -> Mask | None:
    """None if no value is null."""
    if not array.null_count:
        return None
    return np.zeros(len(array), np.bool_) if pa.types.is_null(array.type) else bits(array, 0)


def from_numpy(values: NDArray[Any], valid: Mask | None = None) -> pa.Array:
    data = (
        np.packbits(values, bitorder="little") if values.dtype == np.bool_ else np.ascontiguousarray(values)
    )
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [bitmap, pa.py_buffer(data)])


def list_items(array: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """The items of all the lists, and how many each list has."""
    if pa.types.is_fixed_size_list(array.type):
        offsets = (array.offset + np.arange(len(array) + 1, dtype=np.int64)) * array.type.list_size
    else:
        width = np.int64 if pa.types.is_large_list(array.type) else np.int32
        offsets = view(array, width, extra=1).astype(np.int64)
    items, lengths, valid = array.values[offsets[0] : offsets[-1]], np.diff(offsets), validity(array)
    if valid is not None and lengths[~valid].any():  # A null list may cover items, which are not its own.
        return items.filter(from_numpy(np.repeat(valid, lengths))), lengths * valid
    return items, lengths


class Strings:
    """Byte strings that lie back to back: string i is data[offsets[i]:offsets[i + 1]]."""

    def __init__(self, data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> None:
        self.data, self.offsets = data, offsets

    @classmethod
    def of(cls, array: pa.Array) -> "Strings":
        if array.type.id not in _OFFSET_TYPES:
            array = array.cast(pa.large_binary())
        offsets = view(array, _OFFSET_TYPES[array.type.id], extra=1).astype(np.int64, copy=False)
        return cls(np.frombuffer(array.buffers()[2] or b"", np.uint8), offsets)

    @classmethod
    def joined(cls, items: list[bytes]) -> "Strings":
        return cls(np.frombuffer(b"".join(items), np.uint8), np.cumsum([0, *map(len, items)], dtype=np.int64))

    @classmethod
    def of_ranges(
        cls, data: NDArray[np.uint8], starts: NDArray[np.int64], stops: NDArray[np.int64]
    ) -> "Strings":
        from headwater.kernels.lists import join_ranges

        offsets = np.concatenate([[0], np.cumsum(stops - starts)])
        join_ranges(data, starts, offsets, out := np.empty(offsets[-1], np.uint8))
        return cls(out, offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes()

    def take(self, places: NDArray[np.int64]) -> "Strings":
        return Strings.of_ranges(self.data, self.offsets[places], self.offsets[places + 1])

    def to_list(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def to_arrow(self, kind: pa.DataType | None = None) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(kind or pa.large_binary(), len(self), buffers)
