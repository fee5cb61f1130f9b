"""Brings the plain files and links of a backup up to date, and never trades a good copy for a bad one."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from headwater import storage
from headwater._util.parallel import ordered_map
from headwater.checkpoint import Archive, find_faults
from headwater.checkpoint.reading import Stored
from headwater.dataset import tags_and_pins
from headwater.dataset.manifest import FILE_NAME
from headwater.errors import DataError, StorageError
from headwater.storage import Entry, checksum, documents, permissions
from headwater.storage.local import meant_for, real, reporting
from headwater.tools.mirroring.files import SEAL_NAMES, Seal, folders_above, inside

RECORD = ".copied.json"
WORKERS = 4


class File(NamedTuple):
    entry: Entry
    origin: str  # Where the user keeps it, which for a snapshot is not where it is read.
    checksum: str | None = None
    turn: int = 0  # Files are written in the order of their turns.


def _parts(target: str, files: Mapping[str, File]) -> dict[str, str]:
    """The copies and their folders, outermost first, each with its source."""
    parts = {}
    for path, file in files.items():
        source = file.origin
        for part in (path, *folders_above(path)):
            parts[storage.join(target, part)], source = source, source.rpartition("/")[0]
    return dict(sorted(parts.items()))


class Destination:
    """A folder, in which no copy allows more than its source, nor an entry at the top more than `limit`."""

    def __init__(self, uri: str, limit: int = permissions.ALL) -> None:
        self.uri, self.limit, self._store = uri, limit, storage.store_for(uri)

    def mode_for(self, source: str, uri: str) -> int:
        limit = self.limit if uri.rpartition("/")[0] == self.uri else permissions.ALL
        return limit & permissions.mode_for(source, uri)

    def protect(self, files: Mapping[str, File]) -> None:
        for uri, source in () if self._store.remote else _parts(self.uri, files).items():
            if os.path.exists(source):
                permissions.narrow(uri, self.mode_for(source, uri))

    def send(self, path: str, file: File) -> Entry:
        """Writes the file, and reads it back."""
        *folders, (uri, _) = _parts(self.uri, {path: file}).items()
        for folder, source in folders:
            permissions.make_folder(folder, self.mode_for(source, folder))
        mode = self.mode_for(file.origin, uri) & (0o666 if storage.store_for(file.origin).remote else 0o777)
        with permissions.create(uri, mode) as output:
            sent = checksum(file.entry, also_to=output)
            if file.checksum not in (None, sent):
                raise _damaged(file)
        if (written := self._store.stat(uri)) is None or checksum(written) != sent:
            self._store.remove(uri)
            raise StorageError(
                f"{uri} reads back other bytes than were written. Check the store, and run again."
            )
        return written


def _damaged(file: File) -> DataError:
    return DataError(f"{file.origin} is damaged, so it was not copied. `headwater verify` tells more.")


def _would_lose(old: Entry) -> DataError:
    return DataError(
        f"{old.uri} differs from its source, and copying would lose it. Remove it, or copy to another place."
    )


def _sound_archive(uri: str) -> Archive | None:
    with suppress(DataError):
        if archive := Archive.find(uri):
            Stored(archive).check()
        return archive
    return None


def _check_archive(file: File, old: Entry | None) -> None:
    """Bases need not be at hand, unless the archive is to replace a good one."""
    earlier = old and _sound_archive(old.uri)
    try:
        if archive := Archive.find(file.entry.uri):
            Stored(archive).check()
        elif earlier or (file.origin.endswith(".hwc") and not file.entry.size):
            raise DataError(f"{file.origin} is damaged: it does not start as an archive does.")
        if earlier and (faults := find_faults(file.entry.uri)):
            raise DataError(faults[0])
    except DataError as error:
        raise DataError(f"{file.origin} was not copied. {error}") from error
    if (
        old
        and earlier
        and archive
        and archive.id != earlier.id
        and tags_and_pins.of(earlier.uri, is_archive=True)
    ):
        raise _would_lose(old)


class Mirror:
    """The record tells which files in the target are copies, and of what. Only those may be overwritten."""

    def __init__(self, destination: Destination) -> None:
        self._to, self._record_uri = destination, storage.join(destination.uri, RECORD)
        self._store = storage.store_for(destination.uri)
        record = documents.read(self._record_uri, "files") or {"files": {}}
        self._revisions: dict[str, list[str]] = record["files"]
        self._sources: dict[str, str] = record.get("sources", {})
        self._links: dict[str, str] = record.get("links", {})
        self._there: dict[str, Entry] = {}
        self.written: list[Entry] = []
        self.unchanged = 0
        self.faults: dict[str, str] = {}  # By path.

    def _save(self, claimed: Iterable[str] = ()) -> None:
        """An empty note claims a file that a killed copy may have written."""
        files: dict[str, list[str]] = self._revisions | {path: [] for path in claimed}
        documents.write(self._record_uri, {"files": files, "sources": self._sources, "links": self._links})
        permissions.narrow(self._record_uri, self._to.limit)

    def _note(self, path: str, file: File, copy: Entry) -> None:
        self._revisions[path], self._sources[path] = [file.entry.revision, copy.revision], real(file.origin)

    def _is_wanted(self, path: str, file: File) -> bool:
        """Raises DataError if it is, and must not be sent."""
        note, old = self._revisions.get(path), self._there.get(path)
        is_same = old is not None and note == [file.entry.revision, old.revision]
        if old and not is_same and old.size == file.entry.size and checksum(old) == checksum(file.entry):
            self._note(path, file, old)
            is_same = True
        if is_same:
            if path.endswith(".hwc"):
                Archive.find(file.entry.uri)  # 0.1.0 would copy one that was cut short.
            return False
        if file.checksum is None:
            _check_archive(file, old)
        elif old and checksum(file.entry) != file.checksum:
            raise _damaged(file)
        if old and (note is None or note[1:] not in ([], [old.revision])):
            raise _would_lose(old)
        if old and self._sources.get(path) not in (None, real(file.origin)):
            raise _would_lose(old)
        return True

    def _check_sealed(self, path: str, files: Mapping[str, File]) -> None:
        """A dataset's copy never changes, and an export's gives way only to a whole export."""
        for folder in (*folders_above(path), ""):
            for name in SEAL_NAMES:
                seal = Seal.find(old.uri) if (old := self._there.get(inside(folder, name))) else None
                if seal and path.removeprefix(inside(folder, "")) in (name, *seal.checksums):
                    new = files.get(inside(folder, name))
                    if name == FILE_NAME or new is None or not Seal.find(new.entry.uri):
                        raise _would_lose(self._there[path])

    def _wanted(self, files: Mapping[str, File]) -> list[str]:
        def judge(path: str) -> bool:
            try:
                if (is_wanted := self._is_wanted(path, files[path])) and path in self._there:
                    self._check_sealed(path, files)
            except DataError as error:
                self.faults[path], is_wanted = str(error), False
            return is_wanted

        return [path for path, it in zip(files, ordered_map(judge, files, WORKERS), strict=True) if it]

    def _spoiled(self, sealed: Mapping[str, Seal]) -> set[str]:
        """The files of each dataset or export that has a fault."""
        groups = (
            {inside(folder, it) for it in (seal.name, *seal.checksums)} for folder, seal in sealed.items()
        )
        return {path for group in groups if not group.isdisjoint(self.faults) for path in group}

    def _protect(self, files: Mapping[str, File]) -> None:
        self._to.protect(files)
        for path in () if self._store.remote else files:  # A change of mode is a new revision.
            old = self._there[path]
            self._note(path, files[path], self._store.stat(old.uri) or old)

    def _clear_partial_files(self, files: Mapping[str, File]) -> None:
        for path, old in self._there.items():
            meant = meant_for(path)
            if meant and path not in files and (meant == RECORD or self._revisions.get(meant) == []):
                self._store.remove(old.uri)

    def update(self, files: Mapping[str, File], sealed: Mapping[str, Seal]) -> None:
        """A file that cannot be copied goes into `faults`, and does not hold up the others."""
        for path in self._links.keys() & {it for file in files for it in (file, *folders_above(file))}:
            self._unlink(path)
        self._there = storage.listing(self._to.uri)
        wanted = self._wanted(files)
        unchanged = files.keys() - {*wanted, *self.faults}
        self.unchanged = len(unchanged)
        self._protect({path: files[path] for path in unchanged})
        self._clear_partial_files(files)
        self._sources |= {path: real(files[path].origin) for path in wanted}
        self._save(claimed=wanted)

        def send(path: str) -> None:
            try:
                self.written.append(copy := self._to.send(path, files[path]))
                self._note(path, files[path], copy)
            except DataError as error:
                self.faults[path] = str(error)

        for turn in sorted({files[it].turn for it in wanted}):
            spoiled = self._spoiled(sealed)
            due = [it for it in wanted if files[it].turn == turn and it not in spoiled]
            list(ordered_map(send, due, WORKERS))
        self._save()

    def _unlink(self, path: str) -> None:
        if os.path.islink(link := storage.join(self._to.uri, path)):
            self._store.remove(link)
        del self._links[path]

    def link(self, links: Mapping[str, str]) -> list[str]:
        """A bucket has no links, so it only records them. Returns the paths where something is in the way."""
        blocked = []
        for path, end in links.items():
            if not self._store.remote and not self._link(path, end):
                blocked.append(path)
            else:
                self._links[path] = end
        if links:
            self._save()
        return blocked

    def _link(self, path: str, end: str) -> bool:
        link, end = storage.join(self._to.uri, path), real(storage.join(self._to.uri, end))
        if real(link) == end:
            return True
        is_ours = (
            os.path.islink(link)
            and path in self._links
            and real(link) == real(storage.join(self._to.uri, self._links[path]))
        )
        if not os.path.exists(end) or (os.path.lexists(link) and not is_ours):
            return False
        with reporting("write", link):
            os.makedirs(folder := os.path.dirname(link), exist_ok=True)
            with suppress(FileNotFoundError):
                os.remove(link)
            os.symlink(os.path.relpath(end, real(folder)), link)
        return True


def recorded_links(root: str) -> dict[str, str]:
    """Those that a backup in a bucket stands for."""
    links = (documents.read(storage.join(root, RECORD), "files") or {}).get("links", {})
    return {path: end for path, end in links.items() if ".." not in f"{path}/{end}".split("/")}
