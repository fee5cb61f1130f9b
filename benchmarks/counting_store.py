"""An object store on the local disk that counts its requests. All keys under `in/` are one file."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import quote

from headwater import storage
from headwater.storage.base import Entry
from headwater.storage.objects import ObjectStore, Upload

BUCKET = "s3://simulated"


class CountingStore(ObjectStore):
    def __init__(self, folder: Path, source: Path) -> None:
        super().__init__()
        self._folder, self._source = folder, source
        self._requests: list[tuple[str, bool]] = []

    def install(self) -> None:
        """In place of every object store of this process."""
        storage._object_store = lambda scheme: self  # type: ignore[assignment]

    def scratch_requests(self) -> Counter[str]:
        return Counter(kind for kind, is_scratch in self._requests if is_scratch)

    def request(self, kind: str, uri: str) -> Path:
        self._requests.append((kind, "/.work/" in uri and "/progress/" not in uri))
        return self._source if uri.startswith(f"{BUCKET}/in/") else self._folder / quote(uri, "")

    def _reporting(self, action: str, uri: str) -> AbstractContextManager[None]:
        return nullcontext()

    def _head(self, uri: str) -> Entry | None:
        return Entry(uri, path.stat().st_size, "") if (path := self.request("read", uri)).exists() else None

    def _get(self, entry: Entry, start: int, stop: int) -> bytes:
        with self.request("read", entry.uri).open("rb") as file:
            return os.pread(file.fileno(), stop - start, start)

    def _put(self, uri: str, data: bytes) -> None:
        self.request("write", uri).write_bytes(data)

    def _begin_upload(self, uri: str) -> Upload:
        self._put(uri, b"")
        return _Upload(self, uri)

    def swap(self, uri: str, data: bytes, expected: Entry | None) -> bool:
        self._put(uri, data)
        return True

    def _objects(self, prefix: str, recursive: bool) -> Iterator[Entry]:
        return iter(())

    def _delete(self, uri: str) -> None:
        self.request("write", uri).unlink(missing_ok=True)

    def _connect(self) -> Any:
        raise NotImplementedError

    def fingerprint(self, entry: Entry) -> str:
        raise NotImplementedError


class _Upload:
    concurrency = 1

    def __init__(self, store: CountingStore, uri: str) -> None:
        self._store, self._uri = store, uri

    def send(self, number: int, data: bytes) -> None:
        with self._store.request("write", self._uri).open("ab") as file:
            file.write(data)

    def finish(self) -> None:
        self._store.request("write", self._uri)

    abort = finish
