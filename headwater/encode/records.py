"""Serializes feature columns."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from headwater.buffers import Strings
from headwater.encode.columns import Column
from headwater.kernels import example as kernel
from headwater.kernels.machine import WIDE
from headwater.scratch import scratch

_KIND_NUMBERS = {
    None: kernel.NO_KIND,
    "bytes": kernel.BYTES,
    "float": kernel.FLOAT,
    "int64": kernel.INT64,
    "messages": kernel.MESSAGES,
}


@lru_cache(maxsize=8)
def _keys(names: tuple[str, ...]) -> tuple[NDArray[np.uint8], list[int]]:
    fields = []
    for name in map(str.encode, names):
        size, head = len(name), bytearray(b"\n")
        while size > 127:
            head.append(size & 127 | 128)
            size >>= 7
        fields.append(bytes([*head, size]) + name)
    joined = Strings.joined([*fields, bytes(WIDE)])
    return joined.data, joined.offsets.tolist()


def _address(array: NDArray[np.generic] | None) -> int:
    return 0 if array is None else array.__array_interface__["data"][0]


class Serializer:
    """Writes each row's features as one `field` of a message, as in an Example; 0 gives bare Features."""

    def __init__(self, columns: Sequence[Column], rows: int, typed_missing: bool, field: int = 1) -> None:
        self._columns = columns  # The table holds only the addresses of their buffers.
        self._keys, key_edges = _keys(tuple(column.name for column in columns))
        self._field, table = field, []
        for index, column in enumerate(columns):
            kind, is_text = _KIND_NUMBERS[column.kind], isinstance(column.values, Strings)
            data, byte_offsets = (
                (column.values.data, column.values.offsets) if is_text else (column.values, None)
            )
            table.append(
                (
                    *(kind, kind * typed_missing, _address(data), 0 if data is None else data.nbytes),
                    *map(_address, (byte_offsets, column.row_splits, column.present)),
                    *(key_edges[index], key_edges[index + 1] - key_edges[index]),
                )
            )
        self._table = np.array(table, np.int64).reshape(len(columns), kernel.FIELDS)
        self._contents, self.offsets = np.zeros(rows, np.int64), np.zeros(rows + 1, np.int64)
        kernel.measure(self._table, field != 0, self._contents, self.offsets)

    def write(self, start: int, stop: int) -> Strings:
        """The rows' bytes, in this thread's scratch buffer."""
        offsets = self.offsets[start : stop + 1] - self.offsets[start]
        data = scratch(int(offsets[-1]) + WIDE)
        kernel.write(self._table, self._keys, self._field, start, self._contents[start:stop], data)
        return Strings(data, offsets)


def ranges(offsets: NDArray[np.int64], most_bytes: int) -> Iterator[tuple[int, int]]:
    """Cuts rows into even ranges of about `most_bytes` at most."""
    parts = -(-int(offsets[-1]) // most_bytes) or 1
    edges = np.searchsorted(offsets, offsets[-1] * np.arange(parts) // parts).tolist()
    edges = sorted({*edges, len(offsets) - 1})
    return pairwise(edges)
