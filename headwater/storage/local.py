"""The local disk."""

import io
import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

import xxhash

from headwater.errors import StorageError
from headwater.storage import remembered
from headwater.storage.base import AccessDeniedError, Entry, InputChangedError, Store, Writer
from headwater.storage.files import FetchedEntry

T = TypeVar("T")

_HASH_STEP, _WRITEBACK_BYTES = 1 << 19, 2 << 20
# A segment's files never change, but each link that is made or removed moves their change time.
_SHARED = re.compile(r"segment-[0-9a-f]{20}\.\w+$")


def meant_for(path: str) -> str | None:
    """If this is the partial file of a write that was killed, the path that it would have got."""
    match = re.fullmatch(r"(.*/|)\.([^/]+)\.[0-9a-f]{8}", path)
    return match[1] + match[2] if match else None


def real(uri: str) -> str:
    """A path with every link on the way resolved. Other locations have no links."""
    return os.path.realpath(uri) if uri.startswith("/") else uri


def _revision(path: str, status: os.stat_result) -> str:
    if "segment-" in path and _SHARED.search(path):
        return f"{status.st_ino}:{status.st_mtime_ns}"
    # Unlike the modification time, the change time cannot be set back.
    return f"{status.st_ino}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _failure(action: str, path: str, error: OSError) -> StorageError:
    kind = AccessDeniedError if isinstance(error, PermissionError) else StorageError
    return kind(f"Cannot {action} {path}: {error.strerror or error}.")


@contextmanager
def reporting(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _failure(action, path, error) from error


@contextmanager
def _opened(folder: str) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _entry(path: str, name: str, folder: int | None) -> Entry | None:
    """`name` is the path from an open folder, which spares the system the way there."""
    try:
        status = os.stat(name, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise _failure("read", path, error) from error
    if not stat.S_ISREG(mode := status.st_mode):
        return None
    entry = Entry(path, status.st_size, _revision(path, status))
    entry.is_private = mode & 0o044 != 0o044
    return entry


def _pinned(entry: Entry, use: Callable[[int, int, int], T], start: int, size: int) -> T:
    """Uses a range of the listed revision. A context manager would double the cost of a small file."""
    if entry.revision == "unreadable":
        raise StorageError(f"Cannot read {entry.uri}: it is a broken link, or not a regular file.")
    try:
        descriptor = os.open(entry.uri, os.O_RDONLY)
        try:
            result, status = use(descriptor, start, size), os.fstat(descriptor)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        raise InputChangedError.of(entry) from None
    except OSError as error:
        raise _failure("read", entry.uri, error) from error
    if status.st_size != entry.size or _revision(entry.uri, status) != entry.revision:
        raise InputChangedError.of(entry)
    return result


def read_into(entry: Entry, start: int, buffer: memoryview) -> int:
    """As `LocalStore.read`, with no buffer of its own. Like a raw file, it may fill less than all."""
    return _pinned(entry, lambda descriptor, at, _: os.preadv(descriptor, [buffer], at), start, len(buffer))


def _read_range(descriptor: int, start: int, size: int) -> bytes:
    data = os.pread(descriptor, size, start)
    while len(data) < size and (more := os.pread(descriptor, size - len(data), start + len(data))):
        data += more
    return data


def _hash(descriptor: int, start: int, size: int) -> str:
    digest = xxhash.xxh3_128()
    for at in range(start, start + size, _HASH_STEP):
        digest.update(_read_range(descriptor, at, min(_HASH_STEP, start + size - at)))
    return digest.hexdigest()


class _DurableFile(io.BufferedWriter):
    """Lets the disk work while more is being made, which leaves little for the final fsync to wait for."""

    _started = 0

    def write(self, data: Any) -> int:
        written = super().write(data)
        if sys.platform == "linux" and (size := self.tell() - self._started) >= _WRITEBACK_BYTES:
            # This starts writing the pages, and keeps them cached since they are still dirty.
            os.posix_fadvise(self.fileno(), self._started, size, os.POSIX_FADV_DONTNEED)
            self._started += size
        return written


class LocalStore(Store):
    def list(self, prefix: str, depth: int | None = None) -> Iterator[Entry]:
        folder, start = os.path.split(prefix)
        if os.path.isdir(folder):
            yield from self._walk(folder, start, depth, {os.path.realpath(folder)})

    def _walk(self, folder: str, start: str, depth: int | None, parents: set[str]) -> Iterator[Entry]:
        """In the order of names. Entries then lie in memory as they will be used, which is much faster."""
        with reporting("list", folder), suppress(FileNotFoundError), _opened(folder) as descriptor:
            with os.scandir(descriptor) as children:
                are_folders = {it.name: it.is_dir() for it in children if it.name.startswith(start)}
            inside = os.path.join(folder, "")
            for name in sorted(are_folders):
                path = inside + name
                if not are_folders[name]:
                    # A broken link is listed, so that reading it fails and it is not passed over.
                    yield _entry(path, name, descriptor) or Entry(path, 0, "unreadable")
                elif depth != 0 and (real := os.path.realpath(path)) not in parents:
                    yield from self._walk(path, "", depth and depth - 1, parents | {real})

    def stat(self, uri: str) -> Entry | None:
        return _entry(uri, uri, None)

    def read(self, entry: Entry, start: int, stop: int) -> bytes:
        return _pinned(entry, _read_range, start, stop - start)

    def fingerprint(self, entry: Entry) -> str:
        if isinstance(entry, FetchedEntry):
            return f"xxh128:{xxhash.xxh3_128_hexdigest(entry.data)}"
        if entry.size < remembered.LEAST_BYTES:
            return f"xxh128:{xxhash.xxh3_128_hexdigest(_pinned(entry, _read_range, 0, entry.size))}"
        status = _pinned(entry, lambda descriptor, *_: os.fstat(descriptor), 0, 0)
        return remembered.fingerprint(status, lambda: f"xxh128:{_pinned(entry, _hash, 0, entry.size)}")

    def share(self, source: str, target: str, size: int) -> None:
        with reporting("write", target), suppress(FileNotFoundError):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            try:
                os.link(os.path.realpath(source), target)
            except OSError:  # The file system has no links, or allows none to this file.
                with open(source, "rb") as original, self.create(target) as copy:
                    shutil.copyfileobj(original, copy)

    @contextmanager
    def create(self, uri: str, durable: bool = True, mode: int = 0o666) -> Iterator[Writer]:
        folder, name = os.path.split(uri)
        partial = os.path.join(folder, f".{name}.{uuid.uuid4().hex[:8]}")
        with reporting("write", uri):
            os.makedirs(folder, exist_ok=True)
            try:
                raw = io.FileIO(partial, "w", opener=lambda path, flags: os.open(path, flags, mode))
                with (_DurableFile if durable else io.BufferedWriter)(raw) as file:
                    yield file
                    file.flush()
                    if durable:
                        os.fsync(file.fileno())
                os.replace(partial, uri)
            finally:
                with suppress(FileNotFoundError):
                    os.remove(partial)

    def create_scratch(self, uri: str) -> AbstractContextManager[Writer]:
        return self.create(uri, durable=False)

    def remove(self, uri: str) -> None:
        with reporting("remove", uri), suppress(FileNotFoundError, NotADirectoryError):
            os.remove(uri)

    def abort_uploads(self, uri: str) -> None:
        folder, name = os.path.split(uri)
        for entry in [*self.list(os.path.join(folder, f".{name}."), 0)]:
            if meant_for(entry.uri) == uri:
                self.remove(entry.uri)

    def remove_folder(self, uri: str) -> None:
        with reporting("remove", uri), suppress(NotADirectoryError):
            while os.path.exists(uri):
                with suppress(FileNotFoundError):  # Another process is removing it too.
                    shutil.rmtree(uri)
