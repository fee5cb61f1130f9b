"""A listed file as a file object."""

import io
import os
from dataclasses import dataclass, field

from headwater.storage.base import Entry, Store


@dataclass(slots=True, unsafe_hash=True)
class FetchedEntry(Entry):
    """An entry with all its bytes, so that reading it asks nothing more of the store."""

    data: bytes = field(repr=False, compare=False)


class EntryFile(io.RawIOBase):
    def __init__(self, entry: Entry, store: Store) -> None:
        self._entry, self._store, self._position = entry, store, 0
        self._held_from, self._held = 0, entry.data if isinstance(entry, FetchedEntry) else b""

    def holds(self, start: int, stop: int) -> bool:
        return self._held_from <= start and stop <= self._held_from + len(self._held)

    def hold(self, start: int, stop: int) -> None:
        """Fetches a range in one request, to serve the small reads that follow."""
        self._held_from, self._held = start, self._store.read(self._entry, start, stop)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._position, self._entry.size)[whence] + offset
        if position < 0:
            raise OSError("cannot seek before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        start, end = self._position, self._entry.size
        stop = end if size is None or size < 0 else min(start + size, end)
        if stop <= start:
            return b""
        self._position = stop
        if self.holds(start, stop):
            return self._held[start - self._held_from : stop - self._held_from]
        return self._store.read(self._entry, start, stop)

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
