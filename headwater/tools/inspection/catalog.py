"""Finds what an output root or a pipeline root holds."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from headwater import storage
from headwater._util.parallel import ordered_map
from headwater._util.terminal import defused
from headwater.dataset import Dataset, commit, runs
from headwater.dataset.manifest import FILE_NAME
from headwater.dataset.names import ARTIFACT, GIVEN, is_attempt, may_hold_a_dataset
from headwater.dataset.states import States
from headwater.errors import StorageError
from headwater.storage import Entry, leases
from headwater.storage.local import reporting

if TYPE_CHECKING:
    from headwater.checkpoint import Archive

T = TypeVar("T")
R = TypeVar("R")

_MAY_BE_ARCHIVE = re.compile(r"([^/.][^/]*/archive/[^/]+/)?[^/.][^/]*")
_LEASE = re.compile(rf"((?:[^/]+/examples/|[^/]+/archive/[^/]+/)?){re.escape(leases.PREFIX)}([^/]+)")
_MAY_HOLD_ARCHIVE = re.compile(r"[^/.][^/]*/archive/[^/]+")


class ClosedDataset(NamedTuple):
    """What its name and the record of runs tell of a dataset that this user may not read."""

    uri: str
    span: int | None
    run: runs.Run | None


class Catalog:
    """A root as it was first looked at. What the disk keeps from this user is passed over, as `closed`."""

    def __init__(self, root: str) -> None:
        self.root, self._store = root, storage.store_for(root)
        self._names = commit.published_names(root)
        self._closed: set[str] = set()

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """For functions that wait for the root's store."""
        return list(ordered_map(function, items, storage.requests_at_once(self.root)))

    def if_allowed(self, read: Callable[[str], R], uri: str) -> R | None:
        try:
            return read(uri)
        except StorageError as error:
            if not isinstance(error.__cause__, PermissionError):
                raise
        self._closed.add(uri)
        return None

    @cached_property
    def paths(self) -> list[str]:
        """The files down to those in an artifact's folder. A published dataset's may be left out."""
        if self._store.remote or not os.path.isdir(self.root):
            return list(storage.listing(self.root, 3))
        with reporting("list", self.root):
            others = sorted({*os.listdir(self.root)} - {*self._names})
        return [*others, *(path for it in others for path in self._below(it, 2))]

    def _below(self, path: str, depth: int) -> list[str]:
        uri = storage.join(self.root, path)
        if (files := self.if_allowed(lambda it: storage.listing(it, depth), uri)) is not None:
            return [f"{path}/{it}" for it in files]
        if not os.access(uri, os.R_OK | os.X_OK):
            return []
        self._closed.remove(uri)  # It is something further down.
        found = []
        for name in commit.names_in(uri):
            if not os.path.isdir(storage.join(uri, name)):
                found.append(f"{path}/{name}")
            elif depth:
                found += self._below(f"{path}/{name}", depth - 1)
        return found

    @cached_property
    def artifacts(self) -> list[Dataset]:
        """The datasets that components wrote."""
        sealed = (it.removesuffix(f"/{FILE_NAME}") for it in self.paths if it.endswith(f"/{FILE_NAME}"))
        folders = [storage.join(self.root, it) for it in sealed if ARTIFACT.fullmatch(it)]
        return list(filter(None, self.map(lambda it: self.if_allowed(Dataset.find, it), folders)))

    @cached_property
    def datasets(self) -> list[Dataset]:
        """Oldest span first."""

        def find(name: str) -> Dataset | None:
            return self.if_allowed(lambda _: commit.find(self.root, name), storage.join(self.root, name))

        published = filter(None, self.map(find, self._names))
        return sorted([*published, *self.artifacts], key=lambda it: (it.span, it.manifest.created))

    @property
    def closed(self) -> list[str]:
        """What was passed over in the search for datasets, and in any other so far."""
        _ = self.datasets
        return sorted(self._closed)

    @cached_property
    def closed_datasets(self) -> list[ClosedDataset]:
        paths = [it.removeprefix(storage.join(self.root, "")) for it in self.closed]
        paths = [it for it in paths if ARTIFACT.fullmatch(it) or GIVEN.fullmatch(it)]
        recorded = runs.listed(self.root) if paths else []
        last = {record["folder"]: it for it in recorded if (record := runs.read(self.root, it))}

        def described(path: str) -> ClosedDataset:
            run, named = last.get(path), GIVEN.fullmatch(path)
            span = int(named[1]) if named else run.span if run else None
            return ClosedDataset(storage.join(self.root, path), span, run)

        return list(map(described, paths))

    @property
    def closed_archives(self) -> list[str]:
        """The closed files and artifacts that may be, or hold, an archive."""
        _ = self.archives
        paths = {it: it.removeprefix(storage.join(self.root, "")) for it in self.closed}
        return [
            uri
            for uri, path in paths.items()
            if _MAY_HOLD_ARCHIVE.fullmatch(path) or (_MAY_BE_ARCHIVE.fullmatch(path) and os.path.isfile(uri))
        ]

    def unfinished(self) -> Iterator[tuple[str, Mapping[str, Entry]]]:
        """Leased folders, and attempts whose lease is lost, each with its files."""
        root, paths = self.root, self.paths
        leased = {it[1] + it[2] for it in map(_LEASE.fullmatch, paths) if it}
        attempts = {name for it in paths if is_attempt(name := it.partition("/")[0])}
        whole, closed = {it.uri for it in self.datasets}, {*self.closed}
        if not self._store.remote:  # Where Headwater gives only hidden names to attempts.
            attempts = {it for it in attempts if it.startswith(".")}
        for name in sorted(leased | attempts):
            uri = storage.join(root, name)
            if uri in closed or (name not in leased and uri in whole):
                continue
            files = storage.listing(uri) if may_hold_a_dataset(uri) and uri not in whole else {}
            if name not in leased and FILE_NAME in files and not name.startswith("."):
                continue  # A dataset that someone copied into a bucket.
            yield uri, files

    def passed_over(self) -> str:
        """A sentence about what is closed, or nothing. A run that is under way holds no dataset yet."""
        if not (closed := [it for it in self.closed if not is_attempt(it)]):
            return ""
        more = f" and {len(closed) - 1:,} more" * (len(closed) > 1)
        return f"Passed over {defused(closed[0])}{more}, which you may not read."

    def warn_of_closed(self) -> None:
        if sentence := self.passed_over():
            logging.getLogger("headwater").warning(sentence)

    @cached_property
    def states(self) -> States:
        return States(self.root, self.datasets, runs.listed(self.root))

    def is_current(self, dataset: Dataset) -> bool:
        return self.states.is_current(dataset)

    def with_states(self) -> list[Dataset]:
        return [replace(it, state="current" if self.is_current(it) else "superseded") for it in self.datasets]

    @cached_property
    def archives(self) -> "list[Archive]":
        """The checkpoint archives in the root itself, and those that ModelArchiver wrote."""
        if not (paths := list(filter(_MAY_BE_ARCHIVE.fullmatch, self.paths))):
            return []
        from headwater.checkpoint import Archive

        found = self.map(lambda it: self.if_allowed(Archive.find, storage.join(self.root, it)), paths)
        return list(filter(None, found))
