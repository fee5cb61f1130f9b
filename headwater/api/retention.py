"""The functions that keep, retire and back up datasets."""

import os
from dataclasses import asdict
from typing import Any

from headwater import storage
from headwater.api import Location
from headwater.api.datasets import open
from headwater.checkpoint import Archive
from headwater.dataset import Dataset, links, tags_and_pins
from headwater.errors import UsageError
from headwater.tools.inspection.lineage_records import model_name
from headwater.tools.retention import pins, removal
from headwater.tools.retention.backup import Backup
from headwater.tools.retention.policy import Policy


def tag(
    dataset: Dataset | Location, *names: str, model: Location | None = None, remove: bool = False
) -> list[str]:
    """Adds or removes the tags of a dataset or a checkpoint archive. `gc` spares whatever has one.

    Args:
        dataset: A `Dataset`, its folder, a root or an archive.
        *names: The tags.
        model: The URI of a model that was trained on the dataset, to pin the dataset to it.
        remove: Takes the tags off, and releases the model's pin.

    Returns:
        The tags that it then has.

    Raises:
        UsageError: A tag is empty, or `model` is given for an archive.
        DataError: There is no dataset there, or its manifest is damaged.
    """
    archive = None if isinstance(dataset, Dataset) else Archive.find(dataset)
    uri = links.resolved((archive or open(dataset)).uri)
    if not all(name.strip() for name in names):
        raise UsageError("A tag cannot be empty.")
    if model is not None and archive:
        raise UsageError(f"{uri} is an archive, and only a dataset can be pinned to a model.")
    if model is not None:
        (pins.release if remove else pins.add)(uri, model_name(os.fspath(model)))
    for name in names:
        (tags_and_pins.remove if remove else tags_and_pins.add)(
            uri, tags_and_pins.Mark("tag", name), bool(archive)
        )
    return tags_and_pins.tags(uri, bool(archive))


def delete(dataset: Dataset | Location, metadata: Any = None) -> dict[str, Any]:
    """Deletes one dataset, and keeps a record of its lineage.

    Args:
        dataset: A `Dataset`, its folder, or a root, which means the current dataset of its latest span.
        metadata: ML Metadata, as a SQLite file, a `ConnectionConfig` or a .pbtxt file of one. By default the
            root's metadata.sqlite.

    Returns:
        Its `uri`, and the `bytes` that were freed.

    Raises:
        HeadwaterError: The dataset is missing, or it is protected, as by a tag, a pin, a link or `min_age`.
    """
    verdict = removal.delete(open(dataset), metadata)
    return {"uri": verdict.uri, "bytes": verdict.size}


def gc(root: Location, *, delete: bool = False, metadata: Any = None, **policy: Any) -> dict[str, Any]:
    """Plans which datasets, archives and leftovers to delete, and deletes them only if asked to.

    Args:
        root: An output root or a pipeline root.
        delete: Carries the plan out.
        metadata: ML Metadata, as a SQLite file, a `ConnectionConfig` or a .pbtxt file of one. By default the
            root's metadata.sqlite.
        **policy: `keep`, `superseded`, `older_than`, `min_age` and `lease_expiry`; see
            [Retention](retention.md).

    Returns:
        The lists `delete` (each item's `uri`, `kind` and `bytes`) and `keep` (with a `reason`), and whether
        the plan was carried out, as `deleted`.

    Raises:
        UsageError: The policy is wrong, or a pipeline root's metadata cannot be found.
        HeadwaterError: The store failed.
    """
    root = storage.normalize(root)
    verdicts = removal.collect(root, Policy.of(root, policy), metadata, delete)
    return {
        "deleted": delete,
        "delete": [{"uri": it.uri, "kind": it.kind, "bytes": it.size} for it in verdicts if not it.spared],
        "keep": [{"uri": it.uri, "kind": it.kind, "reason": it.spared} for it in verdicts if it.spared],
    }


def copy(source: Dataset | Location, target: Location, metadata: Location | None = None) -> dict[str, Any]:
    """Backs up a whole root, one dataset or one archive. To restore, copy the other way.

    Args:
        source: What to copy.
        target: The root to copy it into, on any store.
        metadata: A SQLite file whose snapshot becomes the backup's metadata.sqlite.

    Returns:
        What `headwater copy --json` prints.

    Raises:
        HeadwaterError: Something was damaged, or would have replaced a file that is not its copy. The rest
            has been copied.
    """
    uri = source.uri if isinstance(source, Dataset) else storage.normalize(source)
    return asdict(Backup(uri, storage.normalize(target)).run(os.fspath(metadata) if metadata else None))
