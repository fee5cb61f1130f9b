"""A folder of bounded size that keeps what was downloaded or worked out. Any number of processes share it."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from headwater._util.digests import digest
from headwater._util.resources import cache_folder

_CHECKSUM_BYTES = 8
_SUFFIX = ".cached"
_SPARE_DISK_BYTES = 2 << 30
_TRIMS_PER_FILL = 16


class Cache:
    """A cache that cannot be read or written only costs time, so that is never an error."""

    def __init__(self, folder: str | None = None, size: int = 0) -> None:
        default = Path(cache_folder(), "loader")
        self._folder, self._size = Path(os.path.abspath(os.path.expanduser(folder or default))), size
        self._room = 0  # What this process may add before it looks at the folder again.

    def get(self, key: Any, make: Callable[[], bytes]) -> bytes:
        """`key` is a JSON value that differs whenever the bytes do."""
        if not self._size:
            return make()
        path = self._folder / f"{digest(key)}{_SUFFIX}"
        with suppress(OSError), path.open("rb") as file:
            checksum, data = file.read(_CHECKSUM_BYTES), file.read()
            if checksum == xxhash.xxh3_64_digest(data):
                os.utime(path)
                return data
        data = make()
        with suppress(OSError):
            self._put(path, data)
        return data

    def _put(self, path: Path, data: bytes) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        size = len(data) + _CHECKSUM_BYTES
        if size > self._size or shutil.disk_usage(self._folder).free < size + _SPARE_DISK_BYTES:
            return
        if size > self._room:
            self._room = max(size, self._size // _TRIMS_PER_FILL)
            self._trim(self._size - self._room)
        self._room -= size
        # With the suffix, what a killed process leaves is trimmed in its turn.
        descriptor, partial = tempfile.mkstemp(_SUFFIX, dir=self._folder)
        with open(descriptor, "wb") as file:
            file.writelines([xxhash.xxh3_64_digest(data), data])
        os.replace(partial, path)

    def _trim(self, size: int) -> None:
        """Removes the files that were used longest ago, down to `size`."""
        files = []
        for path in self._folder.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):
                files.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
        for _, taken, path in sorted(files, reverse=True):
            if (size := size - taken) < 0:
                path.unlink(missing_ok=True)
