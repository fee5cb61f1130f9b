"""Transforms with which a Beam pipeline of your own writes a Headwater dataset.

Each gives one element, the dataset's URI, once that is published.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import pyarrow as pa

from headwater import storage
from headwater._util.extras import require
from headwater.dataset import Dataset, commit, runs, states
from headwater.dataset.manifest import Manifest
from headwater.dataset.names import name_of
from headwater.engine.publish.privacy import make_folder_for
from headwater.engine.publish.provenance.dvc import with_dvc_hashes
from headwater.engine.publish.provenance.events import Subject
from headwater.engine.publish.provenance.journal import recorded
from headwater.engine.resolve.inputs import resolve
from headwater.engine.resolve.job import Job, Request
from headwater.engine.resolve.tfmd import read_kinds
from headwater.engine.run.launch import dated, look_up
from headwater.errors import DataError, HeadwaterError, UsageError
from headwater.options.config import COLLECTION, IngestConfig
from headwater.sources.arrow_streams import as_ipc_file
from headwater.sources.base import InputFile
from headwater.sources.python_values import table_of_rows
from headwater.sources.registry import IN_MEMORY
from headwater.storage import leases

beam = require("apache_beam", "beam")

_BATCH_ROWS = 10_000


def _clear_after_failure(pipeline: Any, folder: str) -> None:
    """Beam tells a transform nothing of a failure elsewhere, so this watches the pipeline's own run."""

    def clear() -> None:
        with suppress(HeadwaterError):  # The pipeline's failure is the one to report.
            commit.clear(folder)

    def run(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            result = original(*arguments, **options)
        except BaseException:
            clear()
            raise
        result.wait_until_finish = partial(wait, result, result.wait_until_finish)
        return result

    def wait(result: Any, original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return original(*arguments, **options)
        finally:
            if result.state in ("FAILED", "CANCELLED"):  # One that is no longer waited for may yet succeed.
                clear()

    pipeline.run = partial(run, pipeline.run)


def _parsed(options: dict[str, Any]) -> IngestConfig:
    if (config := IngestConfig.parse(options)).incremental:
        raise UsageError(
            "incremental decides between Beam jobs what to convert, so it cannot be a step of one. "
            "Call headwater.ingest with beam_args."
        )
    return config


def _confirmed(root: str, dataset: Dataset, started: datetime) -> str:
    if not states.confirm(root, dataset, started):
        raise leases.lost(dataset.uri)
    return dataset.uri


def _published(
    starts: Any, job: Request, root: str, folder: str, pinned: datetime | None, stretches: int | None
) -> Any:
    """`pinned` is when the run fixed its inputs. A collection's run counts from when it has them all."""
    from headwater.engine.run.beam.chain import Convert
    from headwater.engine.run.beam.scratch import Scratch

    subject = Subject.of(job)

    def publish(result: bytes) -> str:
        manifest = Manifest.from_bytes(result, folder)
        Scratch(folder).remove()
        started = pinned or runs.start(root, manifest.series)
        # A retry finds its own dataset, as the loser of a race finds the winner's.
        write = partial(commit.commit, root, folder, lambda _: dated(with_dvc_hashes(manifest), started))
        return _confirmed(root, recorded(subject, root, write), started)

    _clear_after_failure(starts.pipeline, folder)
    return (
        starts
        | "Convert" >> Convert(job.config, stretches)
        | "Checkpoint" >> beam.Reshuffle()
        | "Publish" >> beam.Map(publish)
    )


class Ingest(beam.PTransform):  # type: ignore[name-defined]
    """Starts a Beam pipeline with `headwater.ingest`, for files. Its one element is the dataset's URI.

    The inputs are pinned when the transform is applied.

    Args:
        input: A file, a folder, or an s3:// or gs:// URI.
        output: The root folder of the dataset.
        **options: Any of the [options](options.md), such as `split` or `pattern`.

    Raises:
        UsageError: An option is wrong, or the input is a query service.
    """

    def __init__(self, input: str, output: str, **options: Any) -> None:
        super().__init__()
        self._config = _parsed({"input": input, "output": output, **options})
        if self._config.service:
            raise UsageError("Ingest reads files. For a query, call headwater.ingest with beam_args.")

    def expand(self, begin: Any) -> Any:
        from headwater.engine.run.beam.chain import create, plan_job

        root = storage.normalize(self._config.output or "")
        job, found = look_up(resolve(self._config), root)
        assert isinstance(job, Job)
        started = runs.start(root, job.series)
        if found:
            return (
                begin
                | beam.Create([found.uri])
                | "Reuse" >> beam.Map(lambda _: _confirmed(root, found, started))
            )
        folder = commit.attempt_folder(root, name_of(job.span, job.id))
        try:
            make_folder_for(job, folder)
            start = plan_job(job, folder)
        except BaseException:
            commit.clear(folder)
            raise
        return _published(begin | create([start]), job, root, folder, started, start.stretches)


class _SaveParts(beam.DoFn):  # type: ignore[name-defined]
    def __init__(self, folder: str, scratch: Any) -> None:
        self._folder, self._scratch, self._is_leased = folder, scratch, False

    def process(self, batch: list[Any]) -> Iterator[str]:
        if not self._is_leased:  # Only now, since the steps before may take longer than a lease lasts.
            leases.grant_once(self._folder)
            self._is_leased = True
        rows = [item for item in batch if not isinstance(item, pa.Table | pa.RecordBatch)]
        tables = [item for item in batch if isinstance(item, pa.Table | pa.RecordBatch)]
        if rows:
            tables.append(table_of_rows(rows))
        for table in tables:
            whole = pa.Table.from_batches([table]) if isinstance(table, pa.RecordBatch) else table
            yield self._scratch.write(as_ipc_file(whole).to_pybytes(), ".arrow")


class WriteDataset(beam.PTransform):  # type: ignore[name-defined]
    """Writes a bounded PCollection of dicts, named tuples, Beam rows or Arrow tables as a dataset.

    Its one element is the dataset's URI. As for a query, the id comes from the rows, whatever their order.
    Datasets follow each other, in their types and for gc, only if they have the same `series`.

    Args:
        output: The root folder of the dataset.
        **options: Any of the [options](options.md), such as `split` or `pattern`.

    Raises:
        UsageError: An option is unknown, has a wrong value or contradicts another.
        DataError: The collection is empty. This is raised as the pipeline runs.
    """

    def __init__(self, output: str, **options: Any) -> None:
        super().__init__()
        self._config = _parsed({"input": COLLECTION, "output": storage.normalize(output), **options})

    def expand(self, rows: Any) -> Any:
        from headwater.engine.run.beam.chain import plan_job
        from headwater.engine.run.beam.scratch import Scratch, entry_at

        config, root, span = self._config, self._config.output or "", self._config.span or 0
        kinds = read_kinds(config.schema_file)
        job, _ = look_up(Request(config, (span,), None, schema_kinds=kinds), root)
        folder = commit.attempt_uri(root, name_of(span, job.id))

        def plan(parts: Iterable[str]) -> tuple[str, bytes]:
            inputs = tuple(InputFile(entry_at(uri), "part.arrow", None, "") for uri in sorted(parts))
            if not inputs:
                raise DataError("The collection has no elements, so there is nothing to write.")
            return plan_job(
                Job(config, (span,), None, IN_MEMORY, inputs, schema_kinds=kinds, inherited=job.inherited),
                folder,
            ).element

        def weight(item: Any) -> int:
            return _BATCH_ROWS if isinstance(item, pa.Table | pa.RecordBatch) else 1

        starts = (
            rows
            | "Batch" >> beam.BatchElements(_BATCH_ROWS, _BATCH_ROWS, element_size_fn=weight)
            | "SaveParts" >> beam.ParDo(_SaveParts(folder, Scratch(folder)))
            | "ListParts" >> beam.combiners.ToList()
            | "Plan" >> beam.Map(plan)
        )
        return _published(starts, job, root, folder, None, None)
