"""Uploads an export into a folder of an object store, which cannot appear in one step.

A claim names the files with their checksums. Nothing tells a killed run from a slow one, but a run with
the same bytes can do no harm to either, so it joins in. Any other waits until the claim has expired.
"""

import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timezone

from pydantic import BaseModel, ValidationError

from headwater import storage
from headwater._util.parallel import ordered_map
from headwater.errors import StorageError, UsageError
from headwater.sources.export import FILE_NAME, Export
from headwater.storage import Entry, ObjectStore, documents
from headwater.storage.staging import OccupiedError

CLAIM = ".exporting"
_CLAIM_ATTEMPTS = 20
_UPLOAD_SECONDS, _CLEARING_SECONDS, _WORKERS = 24 * 3600, 3600, 4


class _Claim(BaseModel):
    format_version: int = 1
    owner: str
    expires: float  # In seconds since 1970.
    files: dict[str, str]  # The checksums, which are empty while the files are being removed.


class Upload:
    def __init__(self, store: ObjectStore, target: str, export: Export) -> None:
        self._store, self._target, self._export = store, target, export
        self._uri, self._owner = storage.join(target, CLAIM), uuid.uuid4().hex
        self._files = {path: it.checksum for path, it in export.files.items()}

    def _read(self) -> tuple[Entry | None, _Claim | None]:
        entry, data = self._store.load(self._uri)
        try:
            return entry, _Claim.model_validate_json(data) if entry else None
        except ValidationError:  # That of 0.1.0 is only a token.
            return entry, _Claim(owner="", expires=0, files=dict.fromkeys(self._files, ""))

    def _swap(self, files: dict[str, str], seconds: float, expected: Entry | None) -> bool:
        claim = _Claim(owner=self._owner, expires=time.time() + seconds, files=files)
        if self._store.swap(self._uri, claim.model_dump_json().encode(), expected):
            return True
        return self._read()[1] == claim  # A retry whose first reply was lost meets our own claim.

    def _claim(self) -> bool:
        """Returns whether another run may be uploading the same files."""
        # A refusal proves nothing alone: another run's claim may have come and gone since we looked.
        for _ in range(_CLAIM_ATTEMPTS):
            entry, earlier = self._read()
            is_shared = earlier is not None and earlier.files == self._files
            if earlier and not is_shared and earlier.expires > time.time():
                raise UsageError(
                    f"Another export is writing {self._target}, or was killed. Run that one again to finish "
                    "it, or give another folder. This one is free again at "
                    f"{datetime.fromtimestamp(earlier.expires, timezone.utc):%Y-%m-%d %H:%M:%S} UTC."
                )
            if earlier and not is_shared:
                self._require_only(earlier.files)
                if self._swap(dict.fromkeys(earlier.files, ""), _CLEARING_SECONDS, entry):
                    self._clear(earlier.files)
            elif self._swap(self._files, _UPLOAD_SECONDS, entry):
                return is_shared
        raise StorageError(f"Cannot publish {self._target}: the store refuses a conditional write.")

    def _require_only(self, paths: Iterable[str]) -> None:
        if storage.listing(self._target).keys() - {CLAIM, *paths}:
            raise OccupiedError.of(self._target)

    def _clear(self, paths: Iterable[str]) -> None:
        self._abort_uploads()
        list(ordered_map(self._store.remove, [storage.join(self._target, it) for it in paths], _WORKERS))
        self._store.remove(self._uri)

    def _abort_uploads(self) -> None:
        with suppress(StorageError):  # It takes a permission that nothing else here needs.
            self._store.abort_uploads(self._target)

    def send(self, folder: str) -> None:
        """Raises OccupiedError if the target holds anything else, or another run has finished there."""
        is_shared = self._claim()
        try:
            self._require_only(self._files if is_shared else ())
        except OccupiedError:
            if not is_shared and (claim := self._read()[1]) and claim.owner == self._owner:
                self._store.remove(self._uri)
            raise
        try:
            self._send_files(folder)
        except BaseException as error:
            with suppress(StorageError):  # The first failure is the one to report.
                if isinstance(error, StorageError) and self._store.stat(
                    storage.join(self._target, FILE_NAME)
                ):
                    raise OccupiedError.of(self._target) from error
                if not is_shared:
                    self._withdraw()
            raise
        with suppress(StorageError):
            self._store.remove(self._uri)
        if is_shared:
            self._abort_uploads()

    def _send_files(self, folder: str) -> None:
        def send(item: tuple[str, Entry]) -> None:
            with self._store.create(storage.join(self._target, item[0])) as file:
                storage.checksum(item[1], also_to=file)

        list(ordered_map(send, storage.listing(folder).items(), _WORKERS))
        if (claim := self._read()[1]) is None or claim.files != self._files:
            raise StorageError(f"Cannot publish {self._target}: another run took the folder over. Run again.")
        documents.write(storage.join(self._target, FILE_NAME), self._export.model_dump(mode="json"))

    def _withdraw(self) -> None:
        """Removes this run's files, unless another run has joined in and needs them."""
        entry, claim = self._read()
        is_ours = claim is not None and claim.owner == self._owner
        if is_ours and self._swap(dict.fromkeys(self._files, ""), _CLEARING_SECONDS, entry):
            self._store.remove(storage.join(self._target, FILE_NAME))
            self._clear(self._files)
