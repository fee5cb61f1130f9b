"""Runs a job, and publishes its dataset whole or not at all."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial

from headwater import storage
from headwater._util.extras import require_runner
from headwater.dataset import Dataset, commit, runs, states
from headwater.dataset.manifest import Manifest
from headwater.dataset.names import name_of, root_of
from headwater.engine.publish.privacy import make_folder_for
from headwater.engine.publish.provenance.dvc import with_dvc_hashes
from headwater.engine.publish.provenance.events import Subject
from headwater.engine.publish.provenance.journal import recorded, send_backlog
from headwater.engine.resolve.inheritance import with_earlier_types
from headwater.engine.resolve.job import Job, Request
from headwater.engine.resolve.query_results import as_job
from headwater.engine.run.progress import Progress
from headwater.errors import StorageError, UsageError, reporting_memory
from headwater.storage import leases

_TRIES = 3


@reporting_memory()
def _write_shards(job: Request, progress: Progress, root: str, folder: str) -> Manifest:
    """The drivers are imported late, since they load the kernels, which a reused run does not need."""
    make_folder_for(job, folder)
    if job.config.service:
        progress.start("Querying", None)
    if job.config.incremental:
        from headwater.engine.run import incremental

        assert isinstance(job, Job)
        return with_dvc_hashes(incremental.run(job, root, folder, progress))
    if not job.config.uses_beam:
        from headwater.engine.run import threads

        with as_job(job) as ready:
            return with_dvc_hashes(threads.run(ready, folder, progress).manifest(ready))

    from headwater.engine.run.beam import chain
    from headwater.engine.run.beam.scratch import Scratch

    scratch = Scratch(folder)
    with as_job(job, storage.join(scratch.uri, "results")) as ready:
        manifest = chain.run(ready, folder, progress)
    scratch.remove()
    return with_dvc_hashes(manifest)


def dated(manifest: Manifest, started: datetime) -> Manifest:
    return manifest.model_copy(update={"started": started})


def _run(job: Request, root: str, work: Callable[[], Dataset]) -> Dataset:
    """A mistake that shows before the work starts leaves no event."""
    if job.config.incremental and not job.is_id_final:
        raise UsageError(
            "incremental needs files in a built-in format, since only those are known to give the same rows "
            "again. Leave it out."
        )
    if job.config.uses_beam:
        require_runner(job.config.beam_args)
    return recorded(Subject.of(job), root, work)


def write_into(job: Request, uri: str, root: str | None = None) -> Dataset:
    """Writes the dataset straight into a folder that an orchestrator chose, after clearing it.

    Its lineage events go beside that folder, where they are not taken for data and outlive a failure.
    The run is recorded in `root`, by default the one that the folder's path implies.
    """
    folder = storage.normalize(uri)
    if any(file.uri.startswith(f"{folder}/") for file in job.files):
        raise UsageError(f"{folder} holds input files, so it cannot be cleared for the output.")
    if (parent := folder.rpartition("/")[0] or "/").endswith(":/"):
        raise UsageError(f"{folder} is a whole bucket, so it cannot be cleared for the output.")
    return _run(job, parent, partial(_fill, job, folder, storage.normalize(root or root_of(folder))))


def _fill(job: Request, folder: str, root: str) -> Dataset:
    started = runs.start(root, job.series)
    commit.discard(folder)
    leases.grant(folder)
    with leases.kept(folder):
        try:
            manifest = dated(_write_shards(job, Progress(), root, folder), started)
            commit.seal(folder, manifest)
            if not leases.is_held(folder):
                raise leases.lost(folder)
        except BaseException:
            with suppress(StorageError):  # The first failure is the one to report.
                commit.discard(folder)
            raise
    states.confirm(root, dataset := Dataset(folder, manifest), started)
    _clear_waiting_segments(root, dataset)
    return dataset


def _clear_waiting_segments(root: str, dataset: Dataset) -> None:
    if dataset.manifest.segments and not dataset.reused:
        from headwater.engine.segments.finding import clear_waiting

        with suppress(StorageError):  # gc clears them otherwise.
            clear_waiting(root, {it.key for it in dataset.manifest.segments})


def note_cached(job: Request, root: str) -> None:
    """Records a run that an orchestrator may answer from its cache, if the root holds the job's dataset."""
    root = storage.normalize(root)
    earlier = [it for it in runs.listed(root, job.series) if it.id == job.id]
    if earlier and (record := runs.read(root, earlier[-1])):
        dataset = Dataset.find(storage.join(root, record["folder"]), reused=True)
        if dataset and dataset.id == job.id:
            states.confirm(root, dataset, runs.start(root, job.series))


def look_up(job: Request, root: str, series: states.Series | None = None) -> tuple[Request, Dataset | None]:
    """The job as it would run in an output root, and its dataset if that is there already."""
    job = with_earlier_types(job, series or states.Series(root, job.series))
    return job, commit.find(root, name_of(job.span, job.id), reused=True) if job.is_id_final else None


def publish(job: Request, root: str, progress: Progress) -> Dataset:
    started = runs.start(root, job.series)
    for _ in range(_TRIES):
        dataset = _find_or_write(job, root, progress, started)
        if states.confirm(root, dataset, started):
            _clear_waiting_segments(root, dataset)
            return dataset
    raise leases.lost(dataset.uri)


def publish_each(jobs: Iterable[Request], root: str, run: Callable[[Request], Dataset]) -> Iterator[Dataset]:
    """For the spans of one series. The root is listed once for each stretch of them that needs no `run`."""
    series, is_listed = None, False
    for job in jobs:
        if job.is_id_final and not is_listed:
            series, is_listed = states.at_rest(root, job.series), True
        found = series and look_up(job, root, series)[1]
        if series and found and series.is_settled(found) and states.outlives_gc(found):
            send_backlog(root)
            yield found
        else:
            yield (dataset := run(job))
            series, is_listed = None, not dataset.reused  # The span after a new one is likely new too.


def _find_or_write(job: Request, root: str, progress: Progress, started: datetime) -> Dataset:
    job, found = look_up(job, root)
    if found:
        send_backlog(root)
        return found

    def attempt() -> Dataset:
        states.record_earlier(root)
        folder = commit.attempt_folder(root, name_of(job.span, job.id))
        return commit.commit(root, folder, lambda it: dated(_write_shards(job, progress, root, it), started))

    return _run(job, root, attempt)
