"""The Python functions."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from headwater import queries, storage
from headwater.config import IngestConfig
from headwater.dataset import Dataset
from headwater.errors import DataError, UsageError
from headwater.inspection.catalog import find_datasets
from headwater.inspection.diff import compare
from headwater.inspection.lineage import trace
from headwater.inspection.verify import find_faults
from headwater.progress import progress_bar
from headwater.python_data import as_location
from headwater.resolve import resolve_backfill
from headwater.run import look_up, publish

Location = str | os.PathLike[str]


def ingest(input: Any, output: Location, **options: Any) -> Dataset:
    """Converts a location, or a pandas, Polars or Arrow table, to a dataset under the root `output`.

    docs/options.md lists the options.
    """
    if options.get("backfill"):
        raise UsageError("A backfill makes one dataset for each span. Call headwater.backfill for it.")
    with as_location(input) as location:
        (dataset,) = ingest_each(IngestConfig.parse({"input": location, "output": output, **options}))
    return dataset


def backfill(input: Location, output: Location, spans: str = "all", **options: Any) -> list[Dataset]:
    """One dataset for each span in a range such as "3..7". Those that are finished are reused."""
    return list(
        ingest_each(IngestConfig.parse({"input": input, "output": output, "backfill": spans, **options}))
    )


def dry_run(input: Location, output: Location | None = None, **options: Any) -> list[dict[str, Any]]:
    """What each dataset of an ingest or a backfill would be made of. Nothing is written."""
    return list(preview_each(IngestConfig.parse({"input": input, "output": output, **options})))


def ingest_each(config: IngestConfig) -> Iterator[Dataset]:
    if config.output is None:
        raise UsageError("Give an output: the folder that is to hold the dataset.")
    for job in resolve_backfill(config):
        with progress_bar(shown=sys.stderr is not None and sys.stderr.isatty()) as progress:
            dataset = publish(job, storage.normalize(config.output), progress)
        yield dataset


def preview_each(config: IngestConfig) -> Iterator[dict[str, Any]]:
    for resolved in resolve_backfill(config):
        job, found = look_up(resolved, resolved.config.output) if resolved.config.output else (resolved, None)
        yield {
            "span": job.span,
            "version": job.version,
            "spans": list(job.spans),
            "format": job.format,
            "inputs": [{"uri": file.uri, "size": file.size, "split": file.split} for file in job.inputs],
            "bytes": sum(file.size for file in job.inputs),
            "queries": [it._asdict() | queries.connect(job.config).estimate(it) for it in job.queries],
            "skipped": list(job.skipped),
            "reused": found is not None,
            "uri": found and found.uri,
        }


def open(uri: Location) -> Dataset:
    """The dataset in the folder `uri`."""
    folder = storage.normalize(uri)
    if dataset := Dataset.find(folder):
        return dataset
    raise DataError(f"{folder} is not a dataset: it has no manifest.json. Give the uri that ingest returned.")


def _opened(dataset: Dataset | Location) -> Dataset:
    return dataset if isinstance(dataset, Dataset) else open(dataset)


def datasets(root: Location) -> list[Dataset]:
    """The datasets under an output root or a pipeline root, oldest span first."""
    return find_datasets(storage.normalize(root))


def verify(dataset: Dataset | Location, sources: bool = False) -> list[str]:
    """What is wrong with the dataset's files and, with `sources`, which inputs have changed since."""
    return find_faults(_opened(dataset), sources)


def diff(old: Dataset | Location, new: Dataset | Location) -> dict[str, Any]:
    """The inputs, options, rows and types that differ, and the features that moved most."""
    return compare(_opened(old), _opened(new))


def lineage(target: Location, root: Location) -> dict[str, Any]:
    """What went into a model or a dataset, and what a file or a table reached, as `root` records it."""
    return trace(os.fspath(target), storage.normalize(root))


def to_arrow(dataset: Dataset | Location, split: str | None = None, rows: int | None = None) -> Any:
    """The first `rows` of one split, or of all splits in turn, as an Arrow table."""
    from headwater.inspection.contents import read_table, with_scalars

    opened = _opened(dataset)
    return with_scalars(read_table(opened, split, rows), opened)
