"""A checkpoint's own files, as they lie on a disk or in a bucket."""

import os
import posixpath
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import PurePosixPath
from typing import Protocol

from headwater import storage
from headwater.checkpoint.archive import Origin
from headwater.checkpoint.table import File, check_paths
from headwater.errors import DataError
from headwater.storage import permissions
from headwater.storage.local import reporting


class Contents(Protocol):
    """Files with random access, whether packed or not."""

    files: list[File]
    folders: list[str]
    depth: int  # How many differences a read goes through.

    def read(self, file: int, start: int, stop: int) -> bytes: ...

    def digest(self, file: int) -> str: ...


def _walk(folder: str, prefix: str, parents: frozenset[str]) -> Iterator[tuple[str, storage.Entry | None]]:
    """A store's listing would pass over empty folders and loops of links. None stands for an empty folder."""
    if (real := os.path.realpath(folder)) in parents:
        raise DataError(f"Cannot pack {folder}: it links to a folder that holds it. Remove the link.")
    with reporting("list", folder):
        names = os.listdir(folder)
    if prefix and not names:
        yield prefix[:-1], None
    for name in names:
        if os.path.isdir(path := os.path.join(folder, name)):
            yield from _walk(path, f"{prefix}{name}/", parents | {real})
        elif entry := storage.store_for(path).stat(path):
            yield prefix + name, entry
        else:
            raise DataError(f"Cannot pack {path}: it is a broken link, or not a regular file. Remove it.")


class Originals:
    depth = 0

    def __init__(self, uri: str) -> None:
        self._store, local = storage.store_for(uri), uri.startswith("/")
        found: dict[str, storage.Entry | None]
        if entry := self._store.stat(uri):
            found = {posixpath.basename(uri): entry}
        elif local and os.path.isdir(uri):
            found = dict(_walk(uri, "", frozenset()))
        elif local or not (found := dict(storage.listing(uri))):
            raise DataError(f"There is no file or folder at {uri}. Check the path.")
        entries = {path: entry for path in sorted(found) if (entry := found[path])}
        self._entries = list(entries.values())
        self.folders = sorted(found.keys() - entries.keys())
        with reporting("read", uri):
            statuses = {path: os.stat(entry.uri) for path, entry in entries.items() if local}
        self.files = [
            File(path, entry.size, local and bool(statuses[path].st_mode & 0o100))
            for path, entry in entries.items()
        ]
        times = [datetime.fromtimestamp(it.st_mtime, timezone.utc) for it in statuses.values()]
        self._uri, self._saved = uri, max(times, default=None)
        try:
            check_paths(self.files, self.folders)
        except ValueError as error:
            raise DataError(f"Cannot pack {uri}: {error}. Rename it.") from None

    def origin(self, archive: str) -> Origin:
        paths = [PurePosixPath(it) for it in [*(file.path for file in self.files), *self.folders]]
        folders = {*self.folders, *(str(folder) for path in paths for folder in path.parents[:-1])}
        uris = [self._uri, *(it.uri for it in self._entries), *(f"{self._uri}/{it}" for it in folders)]
        size = sum(file.size for file in self.files)
        return Origin(self._uri, size, self._saved, permissions.limit_for(uris, archive))

    def read(self, file: int, start: int, stop: int) -> bytes:
        return self._store.read(self._entries[file], start, stop)

    def digest(self, file: int) -> str:
        return storage.checksum(self._entries[file]).removeprefix("xxh128:")
