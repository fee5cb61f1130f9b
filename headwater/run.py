"""Runs a job, and publishes its dataset whole or not at all."""

import os
import uuid

from headwater import storage
from headwater.dataset import Dataset
from headwater.errors import UsageError
from headwater.manifest import FILE_NAME, Manifest
from headwater.progress import Progress
from headwater.resolve import Job


def _convert(job: Job, folder: str, progress: Progress) -> Manifest:
    from headwater import threads  # Loads the kernels, which a reused run does not need.

    store = storage.store_for(folder)
    try:
        manifest = threads.run(job, folder, progress).manifest(job)
        store.write(storage.join(folder, FILE_NAME), manifest.to_bytes())
    except BaseException:
        store.remove_folder(folder)
        raise
    return manifest


def write_into(job: Job, uri: str) -> Dataset:
    """Writes the dataset straight into a folder that an orchestrator chose, after clearing it."""
    folder = storage.normalize(uri)
    if any(file.uri.startswith(f"{folder}/") for file in job.inputs):
        raise UsageError(f"{folder} holds input files, so it cannot be cleared for the output.")
    storage.store_for(folder).remove_folder(folder)
    return Dataset(folder, _convert(job, folder, Progress()))


def publish(job: Job, root: str, progress: Progress) -> Dataset:
    """The job's dataset in an output root, written now unless it is there already."""
    folder = storage.join(root, f"span-{job.span}-{job.id}")
    if found := Dataset.find(folder, reused=True):
        return found
    staged = storage.join(root, f".staging-{uuid.uuid4().hex}")
    manifest = _convert(job, staged, progress)
    try:
        os.rename(staged, folder)
    except OSError:
        storage.store_for(root).remove_folder(staged)
        if found := Dataset.find(folder, reused=True):
            return found
        raise
    return Dataset(folder, manifest)
