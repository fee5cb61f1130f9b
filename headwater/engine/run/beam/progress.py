"""Shows a job's progress. Runners differ in what they tell, so tasks leave marks for the launcher to count.

A stage leaves at most a hundred, however many tasks it has. In a bucket each costs two requests, so there a
small job leaves fewer.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Event, Thread

from headwater import storage
from headwater.engine.run.beam.scratch import Scratch
from headwater.engine.run.progress import Progress
from headwater.errors import StorageError

_FOLDER, _STEPS, _POLL_SECONDS = "progress", 100, 1.0
_TASKS_PER_REMOTE_MARK = 4


@dataclass(frozen=True)
class Reporter:
    scratch: Scratch | None  # None where no launcher watches.
    jobs_before: int = 0  # The segments of a dataset share one bar.
    jobs: int = 1

    def done(self, order: int, stage: str, part: range, total: int) -> None:
        tasks = self.jobs * total
        is_remote = self.scratch and storage.store_for(self.scratch.uri).remote
        marks = max(tasks // _TASKS_PER_REMOTE_MARK, 1) if is_remote else tasks
        start, stop = (
            (self.jobs_before * total + it) * marks // tasks * _STEPS // marks
            for it in (part.start, part.stop)
        )
        if self.scratch and stop > start:
            self.scratch.write(b"", name=f"{_FOLDER}/{order}-{stage}-{start}-{stop}")


@contextmanager
def watching(scratch: Scratch, progress: Progress) -> Iterator[None]:
    ended, shown, steps_shown = Event(), "", 0

    def look() -> None:
        nonlocal shown, steps_shown
        with suppress(StorageError):  # The job may well outlast it.
            names = storage.listing(storage.join(scratch.uri, _FOLDER), 0)
            if marks := [it.split("-") for it in names if it[0].isdigit()]:
                order, stage, *_ = max(marks)
                if order != shown:
                    progress.start(stage, _STEPS)
                    shown, steps_shown = order, 0
                steps = sum(int(stop) - int(start) for own, _, start, stop in marks if own == order)
                progress.advance(steps - steps_shown)
                steps_shown = steps

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS):
            look()

    progress.start("Running on Beam", None)
    (thread := Thread(target=watch, name="headwater-progress", daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
    look()
