"""Publishes a dataset in an output root, whole or not at all. See docs/explanation/commits.md."""

import json
import os
from collections.abc import Callable
from contextlib import suppress

from headwater import storage
from headwater.dataset import Dataset
from headwater.dataset.manifest import FILE_NAME, Manifest
from headwater.dataset.names import POINTED_TO, attempt_name, name_of
from headwater.errors import DataError, StorageError, refuse_later_format
from headwater.storage import Entry, ObjectStore, leases
from headwater.storage.local import reporting

_POINTERS, _POINTER_VERSION = ".commits", 1

Write = Callable[[str], Manifest]


def find(root: str, name: str, reused: bool = False) -> Dataset | None:
    store = storage.store_for(root)
    if not isinstance(store, ObjectStore):
        dataset = Dataset.find(storage.join(root, name), reused)
        if dataset and reused and (path := _missing_shard(dataset)):
            if not store.stat(storage.join(dataset.uri, FILE_NAME)):
                return None  # gc took it just now.
            raise DataError(
                f"{dataset.uri} is damaged: {path} is missing or cut. Remove the folder and run again."
            )
        return dataset
    return _completed(store, _read_pointer(store, root, name, reused)[1])


def names_in(folder: str, start: str = "") -> tuple[str, ...]:
    """A folder's names that begin with `start`. On disk that spares a listing's look at each file."""
    if isinstance(store := storage.store_for(folder), ObjectStore):
        return tuple(it.uri.rpartition("/")[2] for it in store.list(storage.join(folder, start), 0))
    with reporting("list", folder), suppress(FileNotFoundError, NotADirectoryError):
        names = os.listdir(folder)
        return tuple([it for it in names if it.startswith(start)] if start else names)
    return ()


def possible_names(root: str) -> tuple[str, ...]:
    """All that `find` could find, among names for which it gives None."""
    if isinstance(storage.store_for(root), ObjectStore):
        return tuple(it.removesuffix(".json") for it in names_in(storage.join(root, _POINTERS)))
    return names_in(root)


def published_names(root: str) -> list[str]:
    """May include datasets that were deleted since, for which `find` gives None."""
    names = sorted(it for it in possible_names(root) if not it.startswith("."))
    if isinstance(storage.store_for(root), ObjectStore):
        return names
    return [it for it in names if os.path.isfile(os.path.join(root, it, FILE_NAME))]


def attempt_uri(root: str, name: str) -> str:
    """A new folder. `name` is only the expected one, since a query's id is known once it is read."""
    is_renamed = not isinstance(storage.store_for(root), ObjectStore)
    return storage.join(root, attempt_name() if is_renamed else attempt_name(name))


def attempt_folder(root: str, name: str) -> str:
    """A new, leased folder."""
    leases.grant(folder := attempt_uri(root, name))
    try:
        storage.store_for(root).require_conditional_writes(folder)
    except StorageError:
        with suppress(StorageError):  # It expires anyway.
            leases.release(folder)
        raise
    return folder


def commit(root: str, staged: str, write: Write) -> Dataset:
    """Publishes the shards that `write` puts in an attempt's folder, unless another run gets there first."""
    store = storage.store_for(root)
    with leases.kept(staged):
        if isinstance(store, ObjectStore):
            return _commit_by_pointer(store, root, staged, write)
        return _commit_by_rename(root, staged, write)


def seal(folder: str, manifest: Manifest) -> None:
    """Writes the manifest of a leased folder, unless gc has been at its files."""
    if not leases.is_held(folder) or _missing_shard(Dataset(folder, manifest)):
        raise leases.lost(folder)
    storage.write(storage.join(folder, FILE_NAME), manifest.to_bytes())


def discard(folder: str) -> None:
    """The manifest goes first, so that a folder which has one is whole even if this is cut short."""
    store = storage.store_for(folder)
    store.remove(storage.join(folder, FILE_NAME))
    store.remove_folder(folder)


def remove(folder: str, signature: str | None) -> bool:
    """Removes a dataset or an attempt whose lease was ended with `signature`. False if it was spared."""
    store = storage.store_for(folder)
    if isinstance(store, ObjectStore):
        with leases.condemning(folder, signature) as is_condemned:
            if not is_condemned:
                return False
            with suppress(DataError):  # Another process is removing it too.
                if (dataset := Dataset.find(folder)) and _is_committed(dataset):
                    store.remove(_pointer_to(dataset))
        discard(folder)
        leases.release(folder)
        return True
    # Under another name, it can be neither read nor published while its files go.
    leases.end(hidden := os.path.join(os.path.dirname(folder), attempt_name()))
    with leases.condemning(folder, signature) as is_condemned:
        if is_condemned:
            with reporting("remove", folder), suppress(FileNotFoundError):
                os.rename(folder, hidden)
            leases.release(folder)
    discard(hidden)
    leases.release(hidden)
    return is_condemned


def clear(folder: str, is_left_over: Callable[[str], bool] = lambda it: not is_published(it)) -> bool:
    """Ends the lease of a folder whose run is over, and removes it if it is left over. Tells if it did."""
    signature = leases.end(folder)
    storage.store_for(folder).abort_uploads(folder)
    if leases.is_condemned(folder) or is_left_over(folder):
        return remove(folder, signature)
    leases.spare(folder, signature)
    return False


def is_published(folder: str) -> bool:
    """Whether a pointer leads to this attempt, which is a dataset or lacks only its manifest."""
    store, (root, _, attempt) = storage.store_for(folder), folder.rpartition("/")
    if not isinstance(store, ObjectStore):
        return False
    # A query's pointer has another id than its folder, so every pointer of the span may be the one.
    names = [it for it in published_names(root) if it.startswith(f"{attempt.rsplit('-', 2)[0]}-")]
    for name in names:
        if (named := _read_pointer(store, root, name, reused=False)[1]) and named.uri == folder:
            return bool(store.stat(storage.join(folder, FILE_NAME))) or not _missing_shard(named)
    return False


def _is_committed(dataset: Dataset) -> bool:
    if not isinstance(store := storage.store_for(dataset.uri), ObjectStore):
        return False
    root, name = dataset.uri.rpartition("/")[0], name_of(dataset.span, dataset.id)
    named = _read_pointer(store, root, name, reused=False)[1]
    return named is not None and named.uri == dataset.uri


def _missing_shard(dataset: Dataset, files: dict[str, Entry] | None = None) -> str | None:
    sizes = {path: entry.size for path, entry in (files or storage.listing(dataset.uri)).items()}
    return next((it.path for it in dataset.manifest.shards if sizes.get(it.path) != it.size), None)


def _commit_by_rename(root: str, staged: str, write: Write) -> Dataset:
    try:
        manifest = write(staged)
        name = name_of(manifest.span, manifest.id)
        folder = storage.join(root, name)
        if not leases.is_held(staged) and (winner := find(root, name, reused=True)):
            return winner  # Beam may repeat a commit that went through.
        seal(staged, manifest)
        try:
            if not leases.is_held(staged):
                raise FileNotFoundError
            os.rename(staged, folder)
        except OSError as error:
            if winner := find(root, name, reused=True):
                return winner
            if not leases.is_held(staged):
                raise leases.lost(staged) from None
            remedy = " Remove it, as it holds no dataset." if os.path.lexists(folder) else ""
            raise StorageError(f"Cannot publish {folder}: {error.strerror}.{remedy}") from error
        return Dataset(folder, manifest)
    finally:
        discard(staged)


def _commit_by_pointer(store: ObjectStore, root: str, folder: str, write: Write) -> Dataset:
    may_be_committed = False
    try:
        dataset = Dataset(folder, write(folder))
        name = name_of(dataset.span, dataset.id)
        data, may_be_committed, stale = _pointer(dataset), True, None
        if not leases.is_held(folder):  # Or Beam repeats a commit that went through, and released it.
            raise leases.lost(folder)
        while not store.swap(_pointer_uri(root, name), data, stale):
            refused = stale
            stale, named = _read_pointer(store, root, name, reused=True)
            if named and named.uri == folder:
                break  # The reply was lost, and the retry met our own write.
            if winner := _completed(store, named):
                store.remove_folder(folder)
                return winner
            if stale == refused:
                raise StorageError(f"Cannot publish {folder}: the store refuses a valid conditional write.")
    except BaseException as error:
        named = None
        with suppress(StorageError, DataError):  # If the pointer cannot be read, the files have to stay.
            if may_be_committed:
                named = _read_pointer(store, root, name, reused=False)[1]
            if named is None or named.uri != folder:
                store.remove_folder(folder)
        if named is None or named.uri != folder or not isinstance(error, StorageError):
            raise
    # Another run may have been handed this dataset by now, so only gc may remove it.
    if not _completed(store, dataset):
        raise leases.lost(folder)
    return dataset


def _pointer(dataset: Dataset) -> bytes:
    folder, manifest = dataset.uri.rpartition("/")[2], dataset.manifest.model_dump(mode="json")
    return json.dumps({"format_version": _POINTER_VERSION, "folder": folder, "manifest": manifest}).encode()


def _pointer_to(dataset: Dataset) -> str:
    return _pointer_uri(dataset.uri.rpartition("/")[0], name_of(dataset.span, dataset.id))


def _pointer_uri(root: str, name: str) -> str:
    return storage.join(root, _POINTERS, f"{name}.json")


def _read_pointer(
    store: ObjectStore, root: str, name: str, reused: bool
) -> tuple[Entry | None, Dataset | None]:
    uri = _pointer_uri(root, name)
    entry, data = store.load(uri)
    if entry is None:
        return None, None
    try:
        pointer = json.loads(data)
        refuse_later_format(uri, pointer["format_version"], _POINTER_VERSION)
        if not POINTED_TO.fullmatch(pointer["folder"]):
            raise ValueError("not a dataset's folder")
        manifest = Manifest.from_bytes(json.dumps(pointer["manifest"]).encode(), uri)
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"{uri} is damaged. Remove it and run again.") from error
    return entry, Dataset(storage.join(root, pointer["folder"]), manifest, reused)


def _completed(store: ObjectStore, dataset: Dataset | None) -> Dataset | None:
    """None if any shard is gone, or gc is at work. Writes the manifest if that is all it lacks."""
    if dataset is None:
        return None
    if FILE_NAME in (files := storage.listing(dataset.uri)):
        return None if _missing_shard(dataset, files) else dataset
    # gc ends the lease and then looks for a pointer, so one of us sees the other. The files are listed
    # again, since a gc that saw no pointer may have come and gone.
    if leases.is_ended(dataset.uri) or _missing_shard(dataset) or not _is_committed(dataset):
        return None
    store.write(uri := storage.join(dataset.uri, FILE_NAME), dataset.manifest.to_bytes())
    if _is_committed(dataset):
        return dataset
    store.remove(uri)  # gc retired it meanwhile.
    return None
