"""What the object stores have in common."""

import os
import threading
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, ClassVar, Protocol

from headwater._util.parallel import ordered_map
from headwater.errors import StorageError
from headwater.storage.base import AccessDeniedError, Entry, Store, Writer, settled

CONNECTIONS = 128
PART_BYTES = 8 << 20
PROBE = ".headwater-probe"  # An empty object that tests a store for a moment, and is never listed.
_NOT_FILES = "/", "_$folder$", f"/{PROBE}"
_REMOVALS = 16  # At once.
_PARTS_PER_SIZE = 1000  # Then parts double in size, so that S3's 10,000 parts hold any object.


def split(uri: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = uri.partition("://")[2].partition("/")
    return bucket, key


class Upload(Protocol):
    """An object on its way up in parts, of which `concurrency` may be sent at once."""

    concurrency: int

    def send(self, number: int, data: bytes) -> None: ...
    def finish(self) -> None: ...
    def abort(self) -> None: ...


class _PartWriter:
    """Sends parts in the background. An object smaller than one part starts no upload."""

    def __init__(self, begin: Callable[[], Upload]) -> None:
        self._begin, self._parts = begin, 0
        self._pool: ThreadPoolExecutor | None = None
        self._sending: deque[Future[None]] = deque()
        self.upload: Upload | None = None
        self.unsent = bytearray()

    def write(self, data: bytes, /) -> None:
        self.unsent += data
        if len(self.unsent) >= PART_BYTES << self._parts // _PARTS_PER_SIZE:
            self._send()

    def _send(self) -> None:
        self.upload = self.upload or self._begin()
        self._pool = self._pool or ThreadPoolExecutor(self.upload.concurrency, "headwater-upload")
        if len(self._sending) > self.upload.concurrency:
            self._sending.popleft().result()
        self._parts += 1
        self._sending.append(self._pool.submit(self.upload.send, self._parts, bytes(self.unsent)))
        self.unsent.clear()

    def drain(self) -> None:
        if self.unsent:
            self._send()
        for part in self._sending:
            part.result()

    def stop(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


class ObjectStore(Store):
    remote = True
    settings: ClassVar[tuple[str, ...]]  # The environment variables that call for a new client.

    def __init__(self) -> None:
        self._forget_client()
        os.register_at_fork(after_in_child=self._forget_client)

    def _forget_client(self) -> None:
        self._lock = threading.Lock()
        self._connected: tuple[object, Any] = None, None

    @property
    def client(self) -> Any:
        settings = [os.environ.get(name) for name in self.settings]
        with self._lock:
            if self._connected[0] != settings:
                self._connected = settings, self._connect()
            return self._connected[1]

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _reporting(self, action: str, uri: str) -> AbstractContextManager[None]:
        """Turns the client's errors into a StorageError that holds no credential."""

    @abstractmethod
    def _objects(self, prefix: str, recursive: bool) -> Iterator[Entry]:
        """Folder markers included."""

    @abstractmethod
    def _head(self, uri: str) -> Entry | None: ...

    @abstractmethod
    def _get(self, entry: Entry, start: int, stop: int) -> bytes: ...

    @abstractmethod
    def _put(self, uri: str, data: bytes) -> None: ...

    @abstractmethod
    def _begin_upload(self, uri: str) -> Upload: ...

    @abstractmethod
    def _delete(self, uri: str) -> None: ...

    @abstractmethod
    def swap(self, uri: str, data: bytes, expected: Entry | None) -> bool:
        """Writes only if the object is still `expected`, or absent where that is None."""

    def list(self, prefix: str, depth: int | None = None) -> Iterator[Entry]:
        with self._reporting("list", prefix):
            if depth == 0:  # Page by page, for callers that need only the first few.
                level = self._objects(prefix, recursive=False)
                yield from (entry for entry in level if not entry.uri.endswith(_NOT_FILES))
                return
            # Below the first level, one flat listing takes fewer requests than one for each folder.
            entries = [*self._objects(prefix, recursive=True)]
        folders: set[str] = set()
        for entry in entries:
            folder = entry.uri
            while (folder := folder.rpartition("/")[0]) and folder not in folders:
                folders.add(folder)
        for entry in entries:
            if not entry.uri.endswith(_NOT_FILES) and (entry.size or entry.uri not in folders):
                yield entry

    def stat(self, uri: str) -> Entry | None:
        try:
            with self._reporting("read", uri):
                entry = self._head(uri) if split(uri)[1] else None
        except AccessDeniedError:
            if self._is_listed_as_no_file(uri):
                return None
            raise
        is_marker = entry and not entry.size and self._first_listed(f"{uri}/")
        return None if is_marker else entry

    def _is_listed_as_no_file(self, uri: str) -> bool:
        """Permissions for `folder/` deny `folder` itself, and S3 then denies a missing key too."""
        if inside := self._first_listed(f"{uri}/"):
            return True
        first = self._first_listed(uri)
        return inside is not None if first is None else first != uri

    def _first_listed(self, prefix: str) -> str | None:
        """The URI, which is empty if nothing has the prefix. None if listing it is denied."""
        with suppress(AccessDeniedError), self._reporting("list", prefix):
            return next((entry.uri for entry in self._objects(prefix, recursive=True)), "")
        return None

    def read(self, entry: Entry, start: int, stop: int) -> bytes:
        stop = min(stop, entry.size)
        if stop <= start:
            return b""
        with self._reporting("read", entry.uri):
            data = self._get(entry, start, stop)
        if len(data) != stop - start:
            raise StorageError(f"Cannot read {entry.uri}: asked for {stop - start} bytes, got {len(data)}.")
        return data

    def load(self, uri: str) -> tuple[Entry | None, bytes]:
        """A small object that others may be replacing, with the revision that was read."""

        def read_once() -> tuple[Entry | None, bytes]:
            entry = self.stat(uri)
            return entry, self.read(entry, 0, entry.size) if entry else b""

        return settled(uri, read_once)

    @contextmanager
    def create(self, uri: str) -> Iterator[Writer]:
        writer = _PartWriter(lambda: self._begin_upload(uri))
        try:
            with self._reporting("write", uri):
                yield writer
                if writer.upload:
                    writer.drain()
                    writer.upload.finish()
                else:
                    self._put(uri, bytes(writer.unsent))
        except BaseException:
            writer.stop()
            if writer.upload:
                with suppress(Exception):  # The first failure is the one to report.
                    writer.upload.abort()
            raise
        writer.stop()

    def remove(self, uri: str) -> None:
        with self._reporting("remove", uri):
            self._delete(uri)

    def remove_folder(self, uri: str) -> None:
        with self._reporting("remove", uri):
            entries = self._objects(f"{uri.rstrip('/')}/", recursive=True)
            for _ in ordered_map(self._delete, [entry.uri for entry in entries], _REMOVALS):
                pass
