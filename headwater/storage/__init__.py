"""Files behind one interface, wherever they are kept."""

import io
import os
import re

from headwater.errors import UsageError
from headwater.storage.base import Entry, Store
from headwater.storage.local import LocalStore

__all__ = ["Entry", "Store", "join", "normalize", "open_entry", "read_whole", "store_for"]

_LOCAL = LocalStore()


def _scheme(uri: str) -> str | None:
    match = re.match(r"([A-Za-z][A-Za-z0-9+]*)://", uri)
    return match[1].lower() if match else None


def store_for(uri: str) -> Store:
    if scheme := _scheme(uri):
        raise UsageError(f"Cannot open {scheme}:// locations. Give a local path.")
    return _LOCAL


def normalize(location: str | os.PathLike[str]) -> str:
    """The one spelling of a location: an absolute path or a URI, with no slash at its end."""
    text = os.fspath(location).removeprefix("file://")
    if not text:
        raise UsageError("A location cannot be empty. Write . for the current folder.")
    return text.rstrip("/") if _scheme(text) else os.path.abspath(os.path.expanduser(text))


def join(uri: str, *names: str) -> str:
    return "/".join([uri.rstrip("/"), *names])


def read_whole(uri: str) -> bytes | None:
    """A small file's bytes, or None if it does not exist."""
    store = store_for(uri)
    entry = store.stat(uri)
    return None if entry is None else store.read(entry, 0, entry.size)


class _EntryFile(io.RawIOBase):
    def __init__(self, entry: Entry) -> None:
        self._entry, self._store, self._position = entry, store_for(entry.uri), 0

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
        return self._store.read(self._entry, start, stop)

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def open_entry(entry: Entry) -> io.RawIOBase:
    """A seekable, unbuffered file that reads the listed revision or fails."""
    return _EntryFile(entry)
