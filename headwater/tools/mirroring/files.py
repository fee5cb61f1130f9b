"""What a backup takes from a folder, and the checksums that those files must have."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from headwater import storage
from headwater.dataset import Dataset, tags_and_pins
from headwater.dataset.manifest import FILE_NAME, Manifest
from headwater.dataset.names import is_attempt
from headwater.errors import DataError
from headwater.sources import export
from headwater.storage import Entry, leases, staging
from headwater.storage.local import meant_for, real, reporting
from headwater.tools.inspection.verify import companions

SEAL_NAMES = (FILE_NAME, export.FILE_NAME)


class Seal(NamedTuple):
    """The manifest or export.json that makes a folder whole, and the files it names, by their paths there."""

    name: str
    checksums: dict[str, str | None]

    @classmethod
    def of(cls, manifest: Manifest) -> "Seal":
        shards = {it.path: it.checksum for it in manifest.shards}
        return cls(FILE_NAME, {**dict.fromkeys(companions(manifest)), **shards})

    @classmethod
    def find(cls, uri: str) -> "Seal | None":
        """None for any other file, which may be a user's own of the same name."""
        folder, _, name = uri.rpartition("/")
        with suppress(DataError):
            if name == FILE_NAME and (dataset := Dataset.find(folder)):
                return cls.of(dataset.manifest)
            if (
                name == export.FILE_NAME
                and export.is_export(folder)
                and (found := export.Export.find(folder))
            ):
                return cls(name, {path: it.checksum for path, it in found.files.items()})
        return None


def inside(folder: str, path: str) -> str:
    """Joins relative paths, of which the first may be empty."""
    return f"{folder}/{path}" if folder else path


def folders_above(path: str) -> Iterator[str]:
    """Those of a relative path, innermost first."""
    return storage.upwards(path.rpartition("/")[0])


class Tree:
    """A folder's files and links by their paths in it. No link is followed."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.files: dict[str, Entry] = {}
        self.links: dict[str, str] = {}  # Each with the path in the tree that it leads to.
        self.left_out: dict[str, str] = {}  # Each with the reason.
        if storage.store_for(uri).remote:
            self.files = storage.listing(uri)
        elif os.path.isdir(uri):
            self._walk("")

    def _walk(self, prefix: str) -> None:
        with reporting("list", folder := storage.join(self.uri, prefix)), suppress(FileNotFoundError):
            for child in list(os.scandir(folder)):
                path = prefix + child.name
                if child.is_symlink():
                    self._note_link(path, real(child.path))
                elif child.is_dir():
                    self._walk(f"{path}/")
                elif not child.is_file():
                    self.left_out[path] = "it is not a regular file"
                elif entry := storage.store_for(folder).stat(child.path):
                    self.files[path] = entry

    def _note_link(self, path: str, end: str) -> None:
        if not os.path.exists(end):
            self.left_out[path] = "it is a broken link"
        elif end.startswith(root := storage.join(real(self.uri), "")):
            self.links[path] = end.removeprefix(root)
        else:
            self.left_out[path] = f"it is a link that leads outside, to {end}"

    def take_sealed(self, folder: str, seal: Seal) -> None:
        """A file that a seal names is part of the data, even where a tool has put a link in its place."""
        for path in (inside(folder, it) for it in seal.checksums):
            uri = storage.join(self.uri, path)
            if path not in self.files:
                if ".." in path.split("/") or (entry := storage.store_for(uri).stat(uri)) is None:
                    raise DataError(f"{uri} is missing, so its folder was not copied.")
                self.files[path] = entry
                for link in (path, *folders_above(path)):
                    self.links.pop(link, None)
                    self.left_out.pop(link, None)

    def drop(self, paths: set[str]) -> None:
        """Forgets these files and links, and all that is in these folders."""
        for known in (self.files, self.links, self.left_out):
            for path in [it for it in known if not paths.isdisjoint((it, *folders_above(it)))]:
                del known[path]

    def pop(self, folder: str, paths: Iterable[str]) -> dict[str, Entry]:
        """Takes out these files of a folder, and gives them by their paths in it."""
        found = {path: self.files.pop(inside(folder, path), None) for path in paths}
        return {path: entry for path, entry in found.items() if entry}

    def unfinished(self, whole: set[str]) -> set[str]:
        """The paths of leases, and of what runs are writing, but for the folders in `whole`."""
        found = set()
        for path, entry in self.files.items():
            parent, _, name = path.rpartition("/")
            if name.startswith(leases.PREFIX):
                leased = inside(parent, name.removeprefix(leases.PREFIX))
                if not entry.size or leases.renewed(storage.join(self.uri, leased)) is not None:
                    found |= {path} if leased in whole or leased in self.files else {path, leased}
        for path in self.files:
            *folders, name = (meant_for(path) or "").split("/")
            is_bookkeeping = name.startswith(leases.PREFIX) or {".lineage", tags_and_pins.FOLDER} & {*folders}
            if is_bookkeeping or "/".join([*folders, name]) in found:
                found.add(path)
        for folder in {it for path in self.files for it in folders_above(path)}:
            name = folder.rpartition("/")[2]
            if is_attempt(name) and (name[0] == "." or f"{folder}/{FILE_NAME}" not in self.files):
                found.add(folder)
        return found


@contextmanager
def snapshot(database: str) -> Iterator[Entry]:
    """A consistent copy of a SQLite file, even while a pipeline writes."""
    with staging.temporary_folder() as folder:
        path, live_uri = os.path.join(folder, "snapshot"), Path(database).as_uri()
        try:
            with (
                closing(sqlite3.connect(f"{live_uri}?mode=ro", uri=True, timeout=60)) as live,
                closing(sqlite3.connect(path)) as copy,
            ):
                live.backup(copy)
                if copy.execute("PRAGMA quick_check").fetchone() != ("ok",):
                    raise sqlite3.DatabaseError("it is damaged")
                if not copy.execute("SELECT 1 FROM sqlite_master").fetchone():
                    raise sqlite3.DatabaseError("it is empty")
        except sqlite3.Error as error:
            raise DataError(f"Cannot take a snapshot of {database}, as a SQLite file: {error}.") from None
        entry = storage.store_for(path).stat(path)
        assert entry is not None
        yield entry
