"""The functions that look at datasets. Each imports its own libraries, so that the quick ones stay quick."""

import datetime
import os
from collections.abc import Sequence
from typing import Any

from headwater import storage
from headwater.api import Location
from headwater.dataset import Dataset, links
from headwater.dataset.names import root_of
from headwater.tools.inspection.catalog import Catalog
from headwater.tools.inspection.choice import choose, confirmed


def open(
    uri: Dataset | Location, *, span: int | str | datetime.date | None = None, tag: str | None = None
) -> Dataset:
    """Opens a dataset, by its folder or by picking one in a root.

    Args:
        uri: A dataset's folder, or a root, which means the current dataset of its latest span.
        span: Picks the current dataset of this span, a number or a date.
        tag: Picks the dataset that has this tag, current or not.

    Raises:
        DataError: There is no dataset there, or its manifest is damaged.
        UsageError: Several datasets in the root fit.
        HeadwaterError: You may not read the dataset, or one in the root that may be the right one.
    """
    if isinstance(uri, Dataset):
        return confirmed(uri, span, tag)
    dataset = Dataset.find(folder := storage.normalize(uri))
    return confirmed(dataset, span, tag) if dataset else choose(Catalog(folder), span, tag)


def datasets(root: Location) -> list[Dataset]:
    """Lists the datasets in a root, oldest span first, each with its `state`.

    Folders on disk that you may not read are passed over, with a warning in the log.

    Args:
        root: An output root or a pipeline root.

    Raises:
        HeadwaterError: The root or a manifest in it cannot be read.
    """
    catalog = Catalog(storage.normalize(root))
    catalog.warn_of_closed()
    return catalog.with_states()


def verify(dataset: Dataset | Location, sources: bool = False) -> list[str]:
    """Reads every file of a dataset, an export or an archive, and compares it with its checksum.

    Args:
        dataset: A `Dataset`, its folder, an export or an archive. Or a root, all of whose datasets and
            archives are then checked.
        sources: Also reports the inputs that have changed, and files that have arrived since. In a root,
            only for current datasets.

    Returns:
        A sentence for each fault, so an empty list if all is sound.

    Raises:
        DataError: There is no dataset there, or its manifest is damaged.
    """
    from headwater.tools.inspection.verify import find_faults, find_faults_in_root

    if not isinstance(dataset, Dataset) and not Dataset.find(uri := storage.normalize(dataset)):
        from headwater import checkpoint
        from headwater.tools import layouts

        faults = checkpoint.find_faults(uri) if checkpoint.Archive.find(uri) else layouts.find_faults(uri)
        if faults is not None:
            return faults
        if (catalog := Catalog(uri)).datasets or catalog.archives:
            return find_faults_in_root(catalog, sources)
    return find_faults(open(dataset), sources)


def diff(old: Dataset | Location, new: Dataset | Location) -> dict[str, Any]:
    """Compares two datasets.

    Args:
        old: The earlier dataset, its folder or its root.
        new: The later one.

    Returns:
        The inputs, options, rows and types that differ, the features that moved most, and in `split_changes`
        why a row may have changed its split.

    Raises:
        DataError: There is no dataset there, or its manifest is damaged.
        UsageError: Several datasets in the root fit.
    """
    from headwater.tools.inspection.diff import compare

    return compare(open(old), open(new))


def lineage(target: Dataset | Location, root: Location | None = None, metadata: Any = None) -> dict[str, Any]:
    """Finds all that went into something, and all that was made from it.

    Args:
        target: A file, a table's name, a dataset or its id, or a model's URI.
        root: The root whose records to search. By default the one that holds the target.
        metadata: ML Metadata, as a SQLite file, a `ConnectionConfig` or a .pbtxt file of one. By default the
            root's metadata.sqlite.

    Returns:
        What `headwater lineage --json` prints.

    Raises:
        HeadwaterError: The root has no record of the target.
    """
    from headwater.tools.inspection.lineage import trace

    name = target.uri if isinstance(target, Dataset) else os.fspath(target)
    place = links.resolved(storage.normalize(name))
    where = storage.normalize(root) if root else None
    catalog = Catalog(place) if where in (None, place) and not Dataset.find(place) else None
    if catalog and (catalog.datasets or catalog.closed_datasets):
        name = place = open(place).uri
    return trace(name, where or root_of(place), metadata)


def report(dataset: Dataset | Location, against: Dataset | Location | None = None) -> str:
    """Describes a dataset as one HTML page that loads nothing and has no script.

    Args:
        dataset: A `Dataset`, its folder, or a root, which means the current dataset of its latest span.
        against: The dataset to compare with. By default that of the span before.

    Returns:
        The page's text.

    Raises:
        DataError: There is no dataset there, or its manifest is damaged.
    """
    from headwater.tools.reporting import render

    return render(open(dataset), None if against is None else open(against))


def croissant(
    dataset: Dataset | Location, *, license: str | None = None, creator: str | Sequence[str] = ()
) -> dict[str, Any]:
    """Describes a dataset in Croissant 1.0. A warning names the licence or creator if it is missing.

    Args:
        dataset: A `Dataset`, its folder, or a root, which means the current dataset of its latest span.
        license: The URL of the data's licence.
        creator: One or more, each as `person:NAME` or `organization:NAME`.

    Returns:
        The JSON-LD document.

    Raises:
        UsageError: A creator is written in another way.
        DataError: There is no dataset there, or its manifest is damaged.
    """
    from headwater.tools.croissant import describe

    return describe(open(dataset), license, creator)


def to_arrow(dataset: Dataset | Location, split: str | None = None, rows: int | None = None) -> Any:
    """The first `rows` of one split, or of all splits in turn, as an Arrow table.

    A feature that was no list in the source has one value a row. Text is `binary`.

    Args:
        dataset: A `Dataset`, its folder, or a root, which means the current dataset of its latest span.
        split: The split to read. By default all splits, one after another.
        rows: How many rows to read from the start. By default all.

    Raises:
        UsageError: There is no such split, or the records are not Examples.
        DataError: A shard is missing or damaged.
    """
    from headwater.loader.contents import read_table

    return read_table(open(dataset), split, rows, scalars=True)


def to_pandas(dataset: Dataset | Location, split: str | None = None, rows: int | None = None) -> Any:
    """The same rows as `to_arrow`, as a DataFrame with text decoded. Needs the `pandas` extra.

    Args:
        dataset: A `Dataset`, its folder, or a root, which means the current dataset of its latest span.
        split: The split to read. By default all splits, one after another.
        rows: How many rows to read from the start. By default all.

    Raises:
        UsageError: There is no such split, or the records are not Examples.
        DataError: A shard is missing or damaged.
    """
    from headwater.loader.frames import read_frame

    return read_frame(open(dataset), split, rows)
