"""What a finder reads from, and what it finds."""

import io
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from headwater.checkpoint.archive import require
from headwater.checkpoint.originals import Contents

_PAGE_BYTES = 1 << 14
_MAX_READ_BYTES = 8 << 20
_BUDGET_BYTES, _LEAST_CHARGE, _PAGE_CHARGE = 128 << 20, 128, 2048


class Span(NamedTuple):
    start: int
    size: int
    dtype: str  # f or i, and a word's width in bytes. Empty if unknown.
    name: str


def metered(contents: Contents, file: int) -> "Window":
    """A file that allows only so much reading, which bounds a finder's time and memory on any input."""
    size, left = contents.files[file].size, _BUDGET_BYTES

    def charge(amount: int) -> None:
        nonlocal left
        left -= amount
        require(left >= 0, "too much metadata")

    @lru_cache(maxsize=64)
    def page(index: int) -> bytes:
        charge(_PAGE_CHARGE)
        return contents.read(file, index * _PAGE_BYTES, min((index + 1) * _PAGE_BYTES, size))

    def read(start: int, length: int) -> bytes:
        require(length <= _MAX_READ_BYTES, "too much metadata")
        charge(max(length, _LEAST_CHARGE))
        first, skip = divmod(start, _PAGE_BYTES)
        return b"".join(map(page, range(first, -(-(start + length) // _PAGE_BYTES))))[skip : skip + length]

    return Window(read, 0, size)


class Window(io.RawIOBase):
    """A range of a file. It is also a file object, for zipfile."""

    def __init__(self, read: Callable[[int, int], bytes], start: int, size: int) -> None:
        self._read, self.start, self.size, self._position = read, start, size, 0

    def at(self, offset: int, size: int) -> bytes:
        require(0 <= offset <= self.size and size >= 0, "out of range")
        return self._read(self.start + offset, min(size, self.size - offset))

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self.at(offset, struct.calcsize(layout)))

    def part(self, offset: int, size: int) -> "Window":
        require(0 <= offset <= offset + size <= self.size, "out of range")
        return Window(self._read, self.start + offset, size)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max((0, self._position, self.size)[whence] + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self.at(self._position, self.size if size < 0 else size)
        self._position += len(data)
        return data
