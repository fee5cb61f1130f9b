"""A folder that the launcher and all workers share, inside the attempt's own. It holds data, never code."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from headwater import storage
from headwater.engine.merge import stored
from headwater.engine.shuffle.blocks import Data, pack_block, unpack_block
from headwater.errors import StorageError
from headwater.sources.base import InputFile
from headwater.sources.labelled import LabelledFile, row_of
from headwater.storage import Entry, leases
from headwater.storage.base import InputChangedError, Writer
from headwater.storage.files import FetchedEntry

_NAME, _OPENED = ".work", "opened"
_CARRIED_BYTES = 32 << 10


class Place(NamedTuple):
    """A range of a scratch file."""

    file: "ScratchFile"
    start: int
    stop: int
    size: int  # Of a block, once it is unpacked.
    data: bytes | None = None  # Those of a small value, which spares its readers a request each.

    def read(self) -> bytes:
        return self.data or self.file.read(self.start, self.stop)

    def block(self) -> Data:
        return unpack_block(self.read(), self.size)

    def value(self) -> Any:
        return stored.from_bytes(self.read(), self.file.uri)


def adjacent_blocks(places: Sequence[Place]) -> Iterator[Data]:
    """With one request for those that follow each other in a file."""
    for _, alike in groupby(places, lambda it: it.file.uri):
        first, *_ = own = list(alike)
        data = memoryview(first.file.read(first.start, own[-1].stop))
        yield from (unpack_block(data[it.start - first.start : it.stop - first.start], it.size) for it in own)


@dataclass
class ScratchFile:
    """All that a task leaves goes into one file, since each file costs requests."""

    uri: str
    writer: Writer | None
    size: int = 0
    revision: str = ""  # Known once it is complete.

    def _append(self, *parts: Any, size: int = 0) -> Place:
        assert self.writer is not None
        start = self.size
        for part in parts:
            self.writer.write(memoryview(part))  # type: ignore[arg-type]
            self.size += len(part)
        return Place(self, start, self.size, size)

    def add_block(self, block: Data, compress: bool = False) -> Place:
        return self._append(*pack_block(block, compress), size=len(block))

    def add_value(self, value: Any) -> Place:
        place = self._append(data := stored.to_bytes(value))
        return place._replace(data=data) if len(data) <= _CARRIED_BYTES else place

    def read(self, start: int, stop: int) -> bytes:
        try:
            return storage.store_for(self.uri).read(Entry(self.uri, self.size, self.revision), start, stop)
        except InputChangedError:
            raise _unseen(self.uri) from None


class _SpooledEntry(FetchedEntry):
    """Python data. Messages carry only the place of its bytes, which each worker reads once."""

    def __init__(self, uri: str, size: int, revision: str, copy: Entry) -> None:
        super().__init__(uri, size, revision, _fetch_once(copy).data)
        self._copy = copy

    def __reduce__(self) -> tuple[Any, ...]:
        return _SpooledEntry, (self.uri, self.size, self.revision, self._copy)


def _is_in_memory(entry: Entry) -> bool:
    return isinstance(entry, FetchedEntry) or entry.uri.startswith("memory://")


@dataclass(frozen=True, eq=False)
class _StoredBlock:
    """Rows of the table that lists images or audio."""

    place: Place

    def __bytes__(self) -> bytes:
        return bytes(self.place.block())


_fetch_once = lru_cache(maxsize=4)(storage.fetch_now)


@lru_cache(maxsize=64)
def _renew_once(folder: str, period: float) -> None:
    leases.renew(folder)


@dataclass(frozen=True)
class Scratch:
    """Every file gets a new name, so a retried or duplicated bundle disturbs no other."""

    folder: str  # The attempt's.

    @property
    def uri(self) -> str:
        return storage.join(self.folder, _NAME)

    def keep_alive(self) -> None:
        """The workers do, since a pipeline's launcher need not wait for them."""
        _renew_once(self.folder, time.time() // leases.RENEWAL_SECONDS)

    def write(self, data: bytes, suffix: str = "", name: str | None = None) -> str:
        self.keep_alive()
        uri = storage.join(self.uri, name or uuid.uuid4().hex + suffix)
        storage.store_for(uri).write_scratch(uri, data)
        return uri

    def read(self, name: str) -> bytes | None:
        return storage.read_whole(storage.join(self.uri, name))

    @contextmanager
    def create(self) -> Iterator[ScratchFile]:
        self.keep_alive()
        store = storage.store_for(uri := storage.join(self.uri, uuid.uuid4().hex))
        with store.create_scratch(uri) as writer:
            yield (file := ScratchFile(uri, writer))
        file.writer, file.revision = None, entry_at(uri).revision

    def for_workers(self, files: Sequence[InputFile]) -> list[InputFile]:
        """Inputs that any process can read, and that are small in a message."""
        files = [
            replace(it, entry=self._unfetched(it.entry)) if _is_in_memory(it.entry) else it for it in files
        ]
        if not (blocks := dict.fromkeys(row.block for row in map(row_of, files) if row)):
            return files
        with self.create() as file:
            stored = {it: _StoredBlock(file.add_block(np.frombuffer(bytes(it), np.uint8))) for it in blocks}
        return [
            replace(it, row=it.row._replace(block=stored[it.row.block]))
            if isinstance(it, LabelledFile) and it.row
            else it
            for it in files
        ]

    def _unfetched(self, entry: Entry) -> Entry:
        if entry.uri.startswith("memory://"):
            copy = entry_at(self.write(storage.fetch_now(entry).data))
            return _SpooledEntry(entry.uri, entry.size, entry.revision, copy)
        return Entry(entry.uri, entry.size, entry.revision)

    def open(self) -> None:
        self.write(b"", name=_OPENED)

    def check_is_shared(self) -> None:
        """Raises unless this process sees the folder that the launcher opened."""
        entry_at(storage.join(self.uri, _OPENED))

    def remove(self) -> None:
        _fetch_once.cache_clear()
        storage.store_for(self.uri).remove_folder(self.uri)


def entry_at(uri: str) -> Entry:
    if entry := storage.store_for(uri).stat(uri):
        return entry
    raise _unseen(uri)


def _unseen(uri: str) -> StorageError:
    return StorageError(f"A worker cannot see {uri}. The output must be on a store that all workers share.")
