"""Runs a statistics-only pass on threads or on Beam, with the same result."""

import math
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from headwater import storage
from headwater._util.digests import digest
from headwater._util.parallel import ordered_map
from headwater._util.resources import usable_cores
from headwater.dataset import Dataset
from headwater.engine.resolve.listing import list_input
from headwater.engine.run.options import names_a_runner
from headwater.engine.statistics.files import added_up, summarize_file
from headwater.engine.statistics.tables import StatisticsOptions, TableSummary
from headwater.errors import StorageError, UsageError
from headwater.options.config import IngestConfig
from headwater.sources.base import InputFile


class Summarizer(Protocol):
    def __call__(self, file: InputFile, *, workers: int) -> TableSummary: ...


@dataclass(frozen=True)
class SummaryFolder:
    """Where workers leave each file's summary. One that reads a file again only replaces it."""

    uri: str

    def save(self, file: InputFile, summary: TableSummary) -> None:
        storage.write(storage.join(self.uri, digest(file.uri)), pickle.dumps(summary))

    def _load(self, file: InputFile) -> TableSummary:
        if (data := storage.read_whole(storage.join(self.uri, digest(file.uri)))) is None:
            raise StorageError(
                f"No statistics of {file.uri} arrived in {self.uri}, which workers must share."
            )
        return pickle.loads(data)

    def total(self, files: Sequence[InputFile]) -> TableSummary:
        return added_up((it.uri, self._load(it)) for it in files)


def threads_for(file: InputFile, total_size: int, workers: int) -> int:
    """A gzip file cannot be cut, so one that is much of the input gets as much of the workers."""
    return math.ceil(workers * file.size / max(total_size, 1))


def summarize_files(
    files: Sequence[InputFile], summarize: Summarizer, beam_args: Sequence[str] = (), scratch: str = ""
) -> TableSummary:
    if names_a_runner(beam_args):
        return _on_beam(files, summarize, beam_args, SummaryFolder(scratch))
    workers, size = usable_cores(), sum(it.size for it in files)

    def work(file: InputFile) -> tuple[str, TableSummary]:
        return file.uri, summarize(file, workers=threads_for(file, size, workers))

    return added_up(ordered_map(work, files, workers))


def _on_beam(
    files: Sequence[InputFile], summarize: Summarizer, beam_args: Sequence[str], folder: SummaryFolder
) -> TableSummary:
    import apache_beam as beam

    from headwater._util.beam_jobs import run_pipeline

    def build(pipeline: Any) -> None:
        _ = (
            pipeline
            | beam.Create(files)
            | "Summarize" >> beam.Map(lambda it: folder.save(it, summarize(it, workers=1)))
        )

    try:
        run_pipeline(beam_args, build)
        return folder.total(files)
    finally:
        storage.store_for(folder.uri).remove_folder(folder.uri)


def describe_files(locations: Sequence[str], options: StatisticsOptions, output: str | None) -> Any:
    """The DatasetFeatureStatisticsList of some files or folders, which is also written to `output`."""
    entries = {it.uri: it for location in locations for it in _entries(storage.normalize(location))}
    if output and storage.normalize(output) in entries:
        raise UsageError(f"{output} is one of the inputs. Write the statistics to another file.")
    files = [InputFile(it, it.uri, None, "") for it in entries.values()]
    total = summarize_files(files, partial(summarize_file, options=options))
    for name in sorted(
        {*(options.features or ()), *(it for slicing in options.slicings or () for it in slicing)}
    ):
        if total.plain and name not in total.kinds:
            raise UsageError(
                f"No record has the feature {name!r}. Run without options to see which they have."
            )
    result = total.to_proto(options)
    if output:
        storage.write(storage.normalize(output), result.SerializeToString(deterministic=True))
    return result


def _entries(location: str) -> list[storage.Entry]:
    """A dataset's folder stands for its shards, and any other for the files that an ingest would read."""
    if not storage.store_for(location).stat(location) and (dataset := Dataset.find(location)):
        return [it for split in dataset.rows for it in _entries(storage.join(location, f"Split-{split}"))]
    listing = list_input(IngestConfig.parse({"input": location, "format": "tfrecord"}))
    return [entry for _, entry in listing.matches[None]]
