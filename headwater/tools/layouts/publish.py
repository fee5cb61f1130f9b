"""Writes an export and publishes it, whole or not at all."""

import os
from contextlib import suppress
from typing import Any

from headwater import storage
from headwater._util.digests import digest
from headwater._util.parallel import ordered_map
from headwater.dataset import Dataset, tags_and_pins
from headwater.errors import DataError, StorageError, UsageError, suggest
from headwater.sources.export import FILE_NAME, SUFFIXES, Export, StoredFile, is_export
from headwater.sources.registry import FORMATS
from headwater.storage import ObjectStore, documents, permissions, staging
from headwater.storage.local import reporting
from headwater.tools.inspection import verify
from headwater.tools.layouts.upload import CLAIM, Upload

_WORKERS = 4


def find_faults(uri: str) -> list[str] | None:
    """What is wrong with an export's files, or None if `uri` is no export."""
    if not is_export(uri) or (found := Export.find(uri)) is None:
        return None
    files, entries = found.files, storage.listing(uri)
    faults = ordered_map(
        lambda path: verify.file_fault(path, entries.get(path), files[path]), files, _WORKERS
    )
    return list(filter(None, faults))


def export(dataset: Dataset, target: str, layout: str) -> dict[str, Any]:
    if layout not in SUFFIXES:
        raise UsageError(f"Unknown layout {layout!r}. {suggest(layout, SUFFIXES)}")
    dataset.require_examples()
    if not dataset.manifest.features:
        raise UsageError("The dataset has no features, so there is nothing to export.")
    if storage.is_inside(target, dataset.uri):
        raise UsageError(f"{target} lies in the dataset's own folder. Give a folder outside it.")
    with reporting("write", target):
        done, reused = _publish(dataset, target, layout)
    with suppress(DataError):  # The export stands even if gc has removed the dataset meanwhile.
        tags_and_pins.add_if_writable(dataset.uri, tags_and_pins.Mark("export", target))
    facts = done.model_dump(mode="json", exclude={"files", "feature_order", "dataset_checksum"})
    size = sum(it.size for it in done.files.values())
    return {"uri": target, **facts, "files": list(done.files), "size": size, "reused": reused}


def _publish(dataset: Dataset, target: str, layout: str) -> tuple[Export, bool]:
    """The export, and whether it was there already."""
    store = storage.store_for(target)
    staging.clear_abandoned(target, "staging")
    try:
        if done := _earlier(dataset, target, layout):
            return done, True
        if faults := verify.find_faults(dataset, sources=False):
            raise DataError(f"{dataset.uri} is damaged: {faults[0]}. Restore it, or ingest it again.")
        if isinstance(store, ObjectStore):
            return _upload(store, dataset, target, layout), False
        return _rename(dataset, target, layout), False
    except staging.OccupiedError:
        if done := _earlier(dataset, target, layout):  # Another run got there first.
            return done, True
        raise


def _checksum_of(dataset: Dataset) -> str:
    return digest([(it.split, it.checksum) for it in dataset.manifest.shards])


def _is_of(found: Export, dataset: Dataset) -> bool:
    """An id is no proof: a query's leaves out the order, and in 0.1.0 a Reader's could be stale."""
    if found.dataset_id != dataset.id or found.rows != dataset.rows:
        return False
    if found.dataset_checksum:
        return found.dataset_checksum == _checksum_of(dataset)
    manifest = dataset.manifest
    is_certain = bool(manifest.inputs) and manifest.config["format"] in FORMATS
    return is_certain or found.dataset_uri == dataset.uri


def _earlier(dataset: Dataset, target: str, layout: str) -> Export | None:
    """The same export if it is there, or None if nothing stands in the way of writing it."""
    store, claim = storage.store_for(target), storage.join(target, CLAIM)
    if (found := Export.find(target) if is_export(target) else None) is None:
        if not store.remote:
            staging.require_vacant(target, "staging")
        elif store.stat(target) or ((files := storage.listing(target)) and CLAIM not in files):
            raise staging.OccupiedError.of(target)
        return None
    if found.layout != layout or not _is_of(found, dataset):
        raise staging.OccupiedError.of(target)
    if faults := find_faults(target):
        raise DataError(f"{target} is damaged: {faults[0]}. Remove the folder and run again.")
    with suppress(StorageError):  # Left by a run that was killed at its very end.
        if store.remote and store.stat(claim):
            store.remove(claim)
    return found


def _write(dataset: Dataset, folder: str, layout: str) -> Export:
    """Into a local folder, and without export.json."""
    from headwater.loader.contents import read_blocks
    from headwater.tools.layouts import arrays, lmdb, parquet
    from headwater.tools.layouts.cells import cells_of
    from headwater.tools.layouts.survey import survey

    writers = {"npy": arrays.write_npy, "hdf5": arrays.write_hdf5, "zarr": arrays.write_zarr}
    write = (writers | {"lmdb": lmdb.write, "parquet": parquet.write})[layout]
    features = survey(dataset)
    for split in dataset.rows:
        batches = ([cells_of(block, it) for it in features] for block in read_blocks(dataset, split))
        write(storage.join(folder, split + SUFFIXES[layout]), features, batches)
    entries = dict(sorted(storage.listing(folder).items()))
    checksums = ordered_map(storage.checksum, entries.values(), _WORKERS)
    files = {
        path: StoredFile(size=entries[path].size, checksum=checksum)
        for path, checksum in zip(entries, checksums, strict=True)
    }
    manifest = dataset.manifest
    return Export.model_validate(
        {"layout": layout, "dataset_uri": dataset.uri, "dataset_id": dataset.id, "rows": dataset.rows}
        | {"feature_order": manifest.config.get("feature_order", "tfx"), "labels": manifest.labels}
        | {"dataset_checksum": _checksum_of(dataset), "features": features, "files": files}
    )


def _rename(dataset: Dataset, target: str, layout: str) -> Export:
    limit = permissions.limit_for_tree(dataset.uri, target)
    with staging.staged(target, "staging", limit, last=FILE_NAME) as folder:
        done = _write(dataset, folder, layout)
        for path in done.files:
            with open(storage.join(folder, path), "rb") as file:
                os.fsync(file.fileno())
        documents.write(storage.join(folder, FILE_NAME), done.model_dump(mode="json"))
        for parent, folders, files in os.walk(folder):
            for name in [*folders, *files]:
                permissions.narrow(os.path.join(parent, name), limit)
    return done


def _upload(store: ObjectStore, dataset: Dataset, target: str, layout: str) -> Export:
    with staging.temporary_folder() as folder:
        Upload(store, target, done := _write(dataset, folder, layout)).send(folder)
    return done
