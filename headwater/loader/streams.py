"""The frames in a byte range of a TFRecord file, which may be gzip members."""

import io
from typing import Any

from isal import igzip_lib

from headwater import storage
from headwater.loader.cache import Cache
from headwater.loader.compat import inflating
from headwater.loader.decode.pool import Pool
from headwater.loader.extents import Extent
from headwater.storage.local import read_into

_REQUEST_BYTES = 5 << 20  # Holds a whole member of a shard.
_STEP_BYTES, _SPARE_BYTES = 256 << 10, 64 << 10


class PlainStream:
    def __init__(self, file: storage.Entry, start: int, stop: int, cache: Cache) -> None:
        self._file, self._at, self._stop, self._cache = file, start, stop, cache

    def read(self, size: int) -> bytes:
        file, start, store = self._file, self._at, storage.store_for(self._file.uri)
        self._at = stop = min(start + size, self._stop)
        if start == stop:
            return b""
        if not store.remote:
            return store.read(file, start, stop)
        key = [file.uri, file.size, file.revision, start, stop]
        return self._cache.get(key, lambda: store.read(file, start, stop))

    def entrance(self, passed: int) -> int | None:
        """Where in the file another stream could start after the first `passed` bytes of this one."""
        return passed


class GzipStream(PlainStream):
    """For finding the members: a read ends where one does. Each one's checksum is checked at its end."""

    def __init__(self, file: storage.Entry, start: int, stop: int, cache: Cache) -> None:
        super().__init__(file, start, stop, cache)
        self._inflater: igzip_lib.IgzipDecompressor | None = None
        self._unused, self._inflated = b"", 0

    def read(self, size: int) -> bytes:
        parts: list[bytes] = []
        while size and (self._inflater or not parts):
            data, self._unused = self._unused, b""
            if not data and (not self._inflater or self._inflater.needs_input):
                data = super().read(_REQUEST_BYTES)
                if not data and not self._inflater:
                    break
            if not self._inflater:
                if not (data := data.lstrip(b"\0")):  # Gzip allows padding after a member.
                    continue
                self._inflater = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP)
            was_starved = self._inflater.needs_input and not data
            if part := self._inflater.decompress(data, size):
                parts.append(part)
                size, self._inflated = size - len(part), self._inflated + len(part)
            if self._inflater.eof:
                self._unused, self._inflater = self._inflater.unused_data, None
            elif was_starved and not part:
                raise EOFError("it ends inside a member")
        return b"".join(parts)

    def entrance(self, passed: int) -> int | None:
        return self._at - len(self._unused) if passed == self._inflated and not self._inflater else None


class _Stored(io.RawIOBase):
    def __init__(self, extent: Extent, cache: Cache) -> None:
        self._file, self._at, self._stop, self._cache = extent.file.entry, extent.start, extent.stop, cache

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        if not (buffer := memoryview(buffer)[: self._stop - self._at]):
            return 0
        if self._file.uri.startswith("/"):
            count = read_into(self._file, self._at, buffer)
        else:
            buffer[:] = PlainStream(self._file, self._at, self._stop, self._cache).read(count := len(buffer))
        self._at += count
        return count


class ExtentStream:
    """An extent's frames, inflated straight into the pool's buffers."""

    def __init__(self, extent: Extent, cache: Cache, pool: Pool) -> None:
        self._pool, self._expected = pool, extent.weight
        self._file: Any = _Stored(extent, cache)
        if storage.store_for(extent.file.uri).remote:
            self._file = io.BufferedReader(self._file, _REQUEST_BYTES)
        if extent.encoding == "gzip":
            self._file = inflating(self._file, _STEP_BYTES)

    def read(self, size: int) -> memoryview:
        # The weight of a shard whose members are unknown is a guess, which may be too low.
        buffer = self._pool.take(min(size, abs(self._expected) + _SPARE_BYTES)).data
        self._expected -= (count := self._file.readinto(buffer))
        return buffer[:count]
