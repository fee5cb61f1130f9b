"""A Beam job that hashes local files. It comes before the conversion, whose id follows from the hashes."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import Any

from headwater import storage
from headwater._util.digests import digest
from headwater._util.extras import require_runner
from headwater.dataset import commit
from headwater.dataset.names import name_of
from headwater.storage import Entry, leases, remembered
from headwater.storage.local import reporting

_LEAST_BYTES = 16 << 30  # The launcher hashes less in the time that a job takes to start.
_MOST_TASKS = 1024


def hashed_by_workers(entries: Sequence[Entry], beam_args: Sequence[str], root: str) -> dict[Entry, str]:
    """The fingerprints of the local files that are not remembered, if those are worth a job."""
    local = [it for it in entries if type(it) is Entry and it.uri.startswith("/") and it.size]
    if sum(it.size for it in local) < _LEAST_BYTES:
        return {}
    keys = {it: _key(it) for it in local if it.size >= remembered.LEAST_BYTES}
    new = [it for it in local if not remembered.recall(keys.get(it))]
    if sum(it.size for it in new) < _LEAST_BYTES:
        return {}
    require_runner(beam_args)
    folder = commit.attempt_folder(root, name_of(0, digest([it.uri for it in new])))
    with leases.kept(folder):
        try:
            found = _run(
                [new[first::_MOST_TASKS] for first in range(min(len(new), _MOST_TASKS))], beam_args, folder
            )
        finally:
            storage.store_for(folder).remove_folder(folder)
    for entry, fingerprint in found.items():
        remembered.remember(keys.get(entry), fingerprint)
    return found


def _key(entry: Entry) -> str | None:
    with reporting("read", entry.uri):
        return remembered.key_of(os.stat(entry.uri))


def _hash(task: tuple[int, Iterable[Any]], folder: str) -> None:
    number, (batch, *_) = task
    found = [storage.store_for(it.uri).fingerprint(it) for it in batch]
    storage.write(storage.join(folder, f"{number}.json"), json.dumps(found).encode())


def _run(batches: list[list[Entry]], beam_args: Sequence[str], folder: str) -> dict[Entry, str]:
    import apache_beam as beam

    from headwater._util.beam_jobs import run_pipeline, runner_failed

    def build(pipeline: beam.Pipeline) -> None:
        tasks = pipeline | beam.Create(enumerate(batches), reshuffle=False) | beam.GroupByKey()
        _ = tasks | "Hash" >> beam.Map(_hash, folder)

    try:
        run_pipeline(beam_args, build, len(batches))
    except Exception as error:
        raise runner_failed(beam_args, error) from error
    found: dict[Entry, str] = {}
    for number, batch in enumerate(batches):
        if (data := storage.read_whole(storage.join(folder, f"{number}.json"))) is None:
            raise runner_failed(beam_args, "it ended without a result")
        found.update(zip(batch, json.loads(data), strict=True))
    return found
