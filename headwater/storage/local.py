"""The local disk."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import xxhash

from headwater.errors import StorageError
from headwater.storage.base import Entry, InputChangedError, Store, Writer

_HASH_STEP = 1 << 19


def _entry(path: str, status: os.stat_result) -> Entry:
    # Unlike the modification time, the change time cannot be set back.
    return Entry(path, status.st_size, f"{status.st_ino}:{status.st_mtime_ns}:{status.st_ctime_ns}")


@contextmanager
def reporting(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot {action} {path}: {error.strerror or error}.") from error


class LocalStore(Store):
    def list(self, prefix: str, depth: int | None = None) -> Iterator[Entry]:
        folder, start = os.path.split(prefix)
        if os.path.isdir(folder):
            yield from self._walk(folder, start, depth, {os.path.realpath(folder)})

    def _walk(self, folder: str, start: str, depth: int | None, parents: set[str]) -> Iterator[Entry]:
        with reporting("list", folder), suppress(FileNotFoundError), os.scandir(folder) as children:
            for child in children:
                if not child.name.startswith(start):
                    continue
                if not child.is_dir():
                    # A broken link is listed, so that reading it fails and it is not passed over.
                    yield self.stat(child.path) or Entry(child.path, 0, "unreadable")
                elif depth != 0 and (real := os.path.realpath(child.path)) not in parents:
                    yield from self._walk(child.path, "", depth and depth - 1, parents | {real})

    def stat(self, uri: str) -> Entry | None:
        with reporting("read", uri), suppress(FileNotFoundError, NotADirectoryError):
            status = os.stat(uri)
            if stat.S_ISREG(status.st_mode):
                return _entry(uri, status)
        return None

    @contextmanager
    def _pinned(self, entry: Entry) -> Iterator[int]:
        if entry.revision == "unreadable":
            raise StorageError(f"Cannot read {entry.uri}: it is a broken link, or not a regular file.")
        with reporting("read", entry.uri):
            try:
                descriptor = os.open(entry.uri, os.O_RDONLY)
            except FileNotFoundError:
                raise InputChangedError.of(entry) from None
            try:
                yield descriptor
                if _entry(entry.uri, os.fstat(descriptor)) != entry:
                    raise InputChangedError.of(entry)
            finally:
                os.close(descriptor)

    def read(self, entry: Entry, start: int, stop: int) -> bytes:
        with self._pinned(entry) as descriptor:
            data = os.pread(descriptor, stop - start, start)
            while len(data) < stop - start and (
                more := os.pread(descriptor, stop - start - len(data), start + len(data))
            ):
                data += more
            return data

    def fingerprint(self, entry: Entry) -> str:
        digest, buffer = xxhash.xxh3_128(), memoryview(bytearray(min(entry.size, _HASH_STEP)))
        with self._pinned(entry) as descriptor:
            while size := os.readv(descriptor, [buffer]):
                digest.update(buffer[:size])
        return f"xxh128:{digest.hexdigest()}"

    @contextmanager
    def create(self, uri: str) -> Iterator[Writer]:
        folder, name = os.path.split(uri)
        partial = os.path.join(folder, f".{name}.{uuid.uuid4().hex[:8]}")
        with reporting("write", uri):
            os.makedirs(folder, exist_ok=True)
            try:
                with open(partial, "wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(partial, uri)
            finally:
                with suppress(FileNotFoundError):
                    os.remove(partial)

    def remove_folder(self, uri: str) -> None:
        with reporting("remove", uri), suppress(FileNotFoundError, NotADirectoryError):
            shutil.rmtree(uri)
