"""The functions that make datasets."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from headwater import storage
from headwater._util.resources import rare_collections
from headwater._util.terminal import defused
from headwater.api import Location
from headwater.api.python_data import input_options
from headwater.dataset import Dataset
from headwater.dataset.remarks import remarks
from headwater.engine.resolve.inheritance import with_types_compared
from headwater.engine.resolve.inputs import resolve, resolve_backfill
from headwater.engine.resolve.job import Job, QueryRequest, Request
from headwater.engine.run.launch import look_up, publish, publish_each
from headwater.engine.run.progress import is_watched, progress_bar
from headwater.errors import HeadwaterWarning, UsageError, reporting_memory
from headwater.options.config import IngestConfig
from headwater.sources.queries.base import connect

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from headwater.api.keywords import Options


def ingest(input: Any, output: Location, **options: "Unpack[Options]") -> Dataset:
    """Converts files, a query's result or Python data to a split and shuffled dataset.

    If the root has a dataset of the same content and options already, that one is returned. Whatever the run
    skipped, rounded or guessed is raised as a `HeadwaterWarning`.

    Args:
        input: A file, a folder, an s3:// or gs:// URI, or a query service. Or the data itself: a pandas,
            Polars or Arrow table, a dict of columns or a list of dicts. A dict of tables, such as
            `{"train": a, "eval": b}`, gives splits that were made elsewhere.
        output: The root folder, in which the dataset gets a folder of its own.
        **options: Any of the [options](options.md), such as `split` or `pattern`.

    Returns:
        The dataset. A run that fails publishes nothing.

    Raises:
        UsageError: An option is unknown, has a wrong value or contradicts another.
        DataError: The input is missing, damaged or ambiguous.
        HeadwaterError: A disk, a store or a service failed.
    """
    with reporting_memory(), rare_collections(), input_options(input) as source:
        config = IngestConfig.parse({**source, "output": output, **options})
        dataset = _publish(_root(config), resolve(config))
    _warn_of([dataset])
    return dataset


def backfill(
    input: Location, output: Location, spans: str = "all", **options: "Unpack[Options]"
) -> list[Dataset]:
    """Makes one dataset for each span in a range, lowest first. Finished ones are reused.

    Args:
        input: A folder, an s3:// or gs:// URI, or a query service.
        output: The root folder of the datasets.
        spans: A range such as "3..7" or "2024-01-01..", or "all".
        **options: Any of the [options](options.md), such as `split` or `pattern`.

    Returns:
        The datasets, in the order of their spans.

    Raises:
        UsageError: An option is unknown, has a wrong value or contradicts another.
        DataError: The input is missing, damaged or ambiguous. The spans before it stay published.
        HeadwaterError: A disk, a store or a service failed.
    """
    config = IngestConfig.parse({"input": input, "output": output, "backfill": spans, **options})
    _warn_of(datasets := list(ingest_each(config)))
    return datasets


def _warn_of(datasets: list[Dataset]) -> None:
    for remark in dict.fromkeys(it for dataset in datasets for it in remarks(dataset.manifest)):
        warnings.warn(defused(remark), HeadwaterWarning, stacklevel=3)


def dry_run(
    input: Location, output: Location | None = None, **options: "Unpack[Options]"
) -> list[dict[str, Any]]:
    """Shows what an ingest or a backfill would read, and writes nothing.

    Args:
        input: A file, a folder, an s3:// or gs:// URI, or a query service.
        output: The root in which to look for datasets that would be reused.
        **options: Any of the [options](options.md), such as `split` or `pattern`.

    Returns:
        For each dataset its `span`, `version`, `spans`, `format`, `inputs`, `bytes`, `queries` with their
        estimates, `skipped` files, whether it would be `reused`, and then its `uri`.

    Raises:
        UsageError: An option is unknown, has a wrong value or contradicts another.
        DataError: The input is missing, damaged or ambiguous.
    """
    return list(preview_each(IngestConfig.parse({"input": input, "output": output, **options})))


def ingest_each(config: IngestConfig) -> Iterator[Dataset]:
    root = _root(config)
    run, jobs = partial(_publish, root), resolve_backfill(config)
    with rare_collections():
        if config.backfill:
            yield from with_types_compared(publish_each(jobs, root, run), root)
        else:
            yield from map(run, jobs)


def _root(config: IngestConfig) -> str:
    if config.output is None:
        raise UsageError("Give an output: the folder that is to hold the dataset.")
    return storage.normalize(config.output)


def _publish(root: str, job: Request) -> Dataset:
    with progress_bar(shown=is_watched()) as progress:
        return publish(job, root, progress)


def preview_each(config: IngestConfig) -> Iterator[dict[str, Any]]:
    if not config.service:  # Or a large input would be hashed by a job on the runner.
        config = config.model_copy(update={"beam_args": []})
    for resolved in resolve_backfill(config):
        job, found = look_up(resolved, resolved.config.output) if resolved.config.output else (resolved, None)
        queries = job.queries if isinstance(job, QueryRequest) else ()
        yield {
            "span": job.span,
            "version": job.version,
            "spans": list(job.spans),
            "format": job.format if isinstance(job, Job) else job.config.service,
            "inputs": [{"uri": file.uri, "size": file.size, "split": file.split} for file in job.files],
            "bytes": sum(file.size for file in job.files),
            "queries": [it._asdict() | connect(job.config).estimate(it) for it in queries],
            "skipped": list(job.skipped if isinstance(job, Job) else ()),
            "reused": found is not None,
            "uri": found and found.uri,
        }
