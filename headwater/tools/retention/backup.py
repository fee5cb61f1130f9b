"""Copies a dataset, an archive or a whole root to any store, verified, and only what is not there yet."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from headwater import checkpoint, storage
from headwater._util.parallel import ordered_map
from headwater.checkpoint import Archive
from headwater.dataset import Dataset, commit, runs, tags_and_pins
from headwater.dataset.manifest import FILE_NAME, Manifest
from headwater.dataset.names import GIVEN, name_of, root_of
from headwater.errors import DataError, UsageError
from headwater.storage import Entry, permissions
from headwater.storage.local import meant_for, real
from headwater.tools.inspection import metadata
from headwater.tools.mirroring.files import SEAL_NAMES, Seal, Tree, inside, snapshot
from headwater.tools.mirroring.mirror import RECORD, WORKERS, Destination, File, Mirror, recorded_links

# All that a seal or the metadata names is in the copy before they are.
_SEAL_TURN, _METADATA_TURN = 1, 2
_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")
_MOST_FAULTS = 10
_DISPLACED_METADATA = "metadata.root.sqlite"


@dataclass
class Outcome:
    uri: str
    datasets: list[str] = field(default_factory=list)  # Their copies.
    files: int = 0
    size: int = 0
    unchanged: int = 0  # Files that were there already.
    left_out: list[str] = field(default_factory=list)  # A sentence for each link, special file or base.


class Backup:
    def __init__(self, source: str, target: str) -> None:
        if storage.is_inside(target, source):
            raise UsageError(f"Cannot copy {source} into itself. Give a target outside it.")
        self._source, self._target, self._outcome = source, target, Outcome(target)
        self._destination = Destination(target)
        self._faults: list[str] = []
        # What is left for the mirror, by paths in the target.
        self._files: dict[str, File] = {}
        self._sealed: dict[str, Seal] = {}
        self._links: dict[str, str] = {}

    def run(self, database: str | None) -> Outcome:
        if dataset := Dataset.find(real(self._source)):
            self._copy_dataset(dataset)
        elif archive := Archive.find(self._source):
            self._copy_archive(archive)
        else:
            self._copy_root(database and storage.normalize(database))
        if faults := list(dict.fromkeys(self._faults)):
            more = [f"And {len(faults) - _MOST_FAULTS:,} more."] * (len(faults) > _MOST_FAULTS)
            rest = ["All else was copied."] * bool(self._outcome.files or self._outcome.unchanged)
            raise DataError("\n".join([*faults[:_MOST_FAULTS], *more, *rest]))
        return self._outcome

    @contextmanager
    def _going_on(self) -> Iterator[None]:
        """One damaged dataset must not cost the others their backup."""
        try:
            yield
        except DataError as error:
            self._faults.append(str(error))

    def _copy_dataset(self, dataset: Dataset) -> None:
        tree, name = Tree(dataset.uri), dataset.uri.rpartition("/")[2]
        # A step's artifact is named by its orchestrator, and so has no name to keep.
        is_artifact = (
            "output" not in dataset.manifest.config or storage.join(root_of(dataset.uri), name) != dataset.uri
        )
        if is_artifact or GIVEN.fullmatch(name):
            name = self._publish(dataset, tree, "")
        else:
            tree.take_sealed("", seal := Seal.of(dataset.manifest))
            self._sealed[name] = seal
        self._take(tree, lambda path: f"{name}/{path}")
        self._mirror()
        if not self._faults:
            runs.carry(root_of(dataset.uri), self._target, only=dataset)
        self._outcome.uri = storage.join(self._target, name)

    def _copy_archive(self, archive: Archive) -> None:
        """With its bases in the same store, which keep their places relative to it."""
        if faults := checkpoint.find_faults(archive.uri):
            raise DataError(f"{archive.uri} was not copied. {faults[0]}")
        if archive.name:  # Its base's place was recorded with links resolved.
            archive = Archive.find(real(archive.uri)) or archive
        bucket = "/".join(archive.uri.split("/")[: 3 if "://" in archive.uri else 1]) + "/"
        uris, link = [archive.uri], archive
        while link.base_uri and link.base_uri.startswith(bucket):
            uris.append(link.base_uri)
            if (base := Archive.find(link.base_uri)) is None:
                break  # The original files.
            link = base
        common = os.path.commonprefix(uris).rpartition("/")[0] + "/"  # noqa: RUF071
        for turn, uri in enumerate(reversed(uris)):  # No difference appears before its base.
            entries = [it] if (it := storage.store_for(uri).stat(uri)) else [*storage.listing(uri).values()]
            entries += storage.listing(tags_and_pins.folder_of(uri, is_archive=True)).values()
            self._files |= {it.uri.removeprefix(common): File(it, it.uri, turn=turn) for it in entries}
        self._mirror()
        self._outcome.uri = storage.join(self._target, archive.uri.removeprefix(common))

    def _copy_root(self, database: str | None) -> None:
        with ExitStack() as stack:
            databases = self._databases(database)
            for name, path in databases.items():  # Taken first, so that all they name is listed.
                with self._going_on():
                    self._files[name] = File(stack.enter_context(snapshot(path)), path, turn=_METADATA_TURN)
            tree = Tree(self._source)
            if not tree.files:
                raise DataError(f"There is nothing to copy under {self._source}.")
            self._open_target()
            if storage.store_for(self._source).remote:
                tree.links = recorded_links(self._source)
            self._drop_bookkeeping(tree, {name + it for name in databases for it in _SQLITE_SUFFIXES})
            names = self._publish_all(tree)
            runs.carry(self._source, self._target)
            permissions.narrow(storage.join(self._target, runs.FOLDER), self._destination.limit)
            self._seal_all(tree)
            self._note_outside_bases(tree)

            def place(path: str) -> str:
                first, slash, rest = path.partition("/")
                return names.get(first, first) + slash + rest

            self._take(tree, place)
            self._mirror()

    def _databases(self, named: str | None) -> dict[str, str]:
        """By their paths in the backup. A named one from elsewhere takes the place of the root's."""
        own = metadata.default_file(self._source)
        found = {metadata.FILE_NAME: own} if own else {}
        if named is None or (own and real(own) == real(named)):
            return found
        if real(named).startswith(root := storage.join(real(self._source), "")):
            return {metadata.FILE_NAME: named} | found | {real(named).removeprefix(root): named}
        return {metadata.FILE_NAME: named} | ({_DISPLACED_METADATA: own} if own else {})

    def _open_target(self) -> None:
        """A target that is more open than the root stays so, and what goes into it is closed instead."""
        permissions.make_folder(self._target, permissions.mode_for(self._source, self._target))
        limit = permissions.limit_for([self._source], self._target)
        if not permissions.is_within(self._target, limit):
            self._destination = Destination(self._target, limit)

    def _drop_bookkeeping(self, tree: Tree, databases: set[str]) -> None:
        whole = {path.rpartition("/")[0] for path in tree.files if path.endswith(f"/{FILE_NAME}")}
        unwanted = tree.unfinished(whole) | databases | {".commits", runs.FOLDER, RECORD}
        # A run in the copy would send the unsent events again.
        tree.drop(unwanted | {it for it in tree.files if ".lineage/unsent/" in it or meant_for(it) == RECORD})

    def _publish_all(self, tree: Tree) -> dict[str, str]:
        """Takes the datasets that lie under their own names out of the tree. Gives their new names."""
        names, is_remote = {}, storage.store_for(self._source).remote
        for name in commit.published_names(self._source):
            if name in tree.links or name in tree.left_out or not GIVEN.fullmatch(name):
                continue
            dataset = None
            with self._going_on():
                dataset = commit.find(self._source, name)
            if dataset and not is_remote and name != name_of(dataset.span, dataset.id):
                continue
            folder = dataset.uri.rpartition("/")[2] if dataset else name
            if dataset:
                with self._going_on():
                    names[folder] = self._publish(dataset, tree, folder)
            if folder not in names:
                tree.drop({folder})
        return names

    def _publish(self, dataset: Dataset, tree: Tree, folder: str) -> str:
        """By the same commit as an ingest, so the copy appears whole or not at all. Gives its name."""
        manifest, name = dataset.manifest, name_of(dataset.span, dataset.id)
        tree.take_sealed(folder, seal := Seal.of(manifest))
        marked = (
            f"{tags_and_pins.FOLDER}/{it}" for it in storage.listing(tags_and_pins.folder_of(dataset.uri))
        )
        taken = tree.pop(folder, [FILE_NAME, *marked, *seal.checksums])
        files = {path: File(it, it.uri, seal.checksums.get(path)) for path, it in taken.items()}

        def write(staged: str) -> Manifest:
            def send(path: str) -> Entry:
                return self._destination.send(f"{staged.rpartition('/')[2]}/{path}", files[path])

            self._count(list(ordered_map(send, seal.checksums, WORKERS)))
            return manifest

        if copy := commit.find(self._target, name, reused=True):
            self._outcome.unchanged += len(seal.checksums)
        else:
            copy = commit.commit(self._target, commit.attempt_folder(self._target, name), write)
        if copy.manifest.shards != manifest.shards:
            raise DataError(
                f"{copy.uri} has the id of {dataset.uri} and other shards, so that was not copied. "
                "Remove one of them, or copy to another place."
            )
        for mark in {*tags_and_pins.of(dataset.uri)} - {*tags_and_pins.of(copy.uri)}:
            tags_and_pins.add(copy.uri, mark)
        new_name = copy.uri.rpartition("/")[2]
        self._destination.protect({f"{new_name}/{path}": it for path, it in files.items()})
        self._outcome.datasets.append(copy.uri)
        return new_name

    def _seal_all(self, tree: Tree) -> None:
        """Finds the exports, and the datasets that keep their paths: renamed ones, and a pipeline's."""
        for path in [it for it in tree.files if it.rpartition("/")[2] in SEAL_NAMES]:
            if path in tree.files and (seal := Seal.find(tree.files[path].uri)):
                folder = path.rpartition("/")[0]
                with self._going_on():
                    tree.take_sealed(folder, seal)
                    self._sealed[folder] = seal
                if folder not in self._sealed:
                    tree.pop(folder, [seal.name, *seal.checksums])

    def _note_outside_bases(self, tree: Tree) -> None:
        def base_of(entry: Entry) -> str | None:
            with suppress(DataError):  # The mirror reports it.
                return archive.base_uri if (archive := Archive.find(entry.uri)) else None
            return None

        archives = [it for path, it in tree.files.items() if path.endswith(".hwc")]
        root = storage.join(real(tree.uri), "")
        for entry, base in zip(archives, ordered_map(base_of, archives, WORKERS), strict=True):
            if base and not real(base).startswith(root):
                self._outcome.left_out.append(f"Left out {base}, the base of {entry.uri}: it lies outside.")

    def _take(self, tree: Tree, place: Callable[[str], str]) -> None:
        checksums = {
            inside(folder, path): it
            for folder, seal in self._sealed.items()
            for path, it in seal.checksums.items()
        }
        seals = {inside(folder, seal.name) for folder, seal in self._sealed.items()}
        for path, entry in tree.files.items():
            new = place(path)
            self._files[new] = File(entry, entry.uri, checksums.get(new), _SEAL_TURN * (new in seals))
        self._links = {place(path): place(end) for path, end in tree.links.items()}
        for path, reason in sorted(tree.left_out.items()):
            self._outcome.left_out.append(f"Left out {storage.join(tree.uri, path)}: {reason}.")

    def _mirror(self) -> None:
        if not self._files and not self._links:
            return
        mirror = Mirror(self._destination)
        mirror.update(self._files, self._sealed)
        for path in mirror.link(self._links):
            self._outcome.left_out.append(
                f"Left out the link {path}: in the backup its name is taken, or its target is missing."
            )
        self._count(mirror.written)
        self._outcome.unchanged += mirror.unchanged
        self._faults += mirror.faults.values()
        self._outcome.datasets += [
            storage.join(self._target, folder)
            for folder, seal in self._sealed.items()
            if seal.name == FILE_NAME
        ]

    def _count(self, written: list[Entry]) -> None:
        self._outcome.files += len(written)
        self._outcome.size += sum(it.size for it in written)
