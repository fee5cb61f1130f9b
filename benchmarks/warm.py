"""Measures many inputs in one process for each contender, since importing TFX takes seconds."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from benchmarks.datasets import Data, scratch_folder
from benchmarks.harness import ContenderError, Entry, Result, checked, median_run, place
from benchmarks.worker import timed


def _silence() -> None:
    """The contenders' own output would break up the table."""
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    os.chdir(Path(__file__).parent.parent)


def _timed_afresh(entry: Entry, source: Path, output: Path) -> dict[str, Any]:
    # Or a run would find the input's fingerprint remembered from the run before.
    os.environ["XDG_CACHE_HOME"] = str(output.with_name("cache"))
    return timed(entry.contender, source, output, entry.options)


class WarmProcess(AbstractContextManager["WarmProcess"]):
    """Starts on first use. A result's peak memory is that of the process's whole life, so it means little."""

    def __init__(self, entry: Entry, primer: Entry) -> None:
        """`primer` loads what each new input needs, such as its reader and kernels."""
        self._entry, self._primer, self._is_warm = entry, primer, False
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _silence)

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def measure(self, data: Data, warm_up: Data, repeat: int) -> Result:
        self._run(self._primer, warm_up)
        if not self._is_warm:
            self._run(self._entry, warm_up)
            self._is_warm = True
        return median_run(self._run(self._entry, data) for _ in range(repeat))

    def _run(self, entry: Entry, data: Data) -> Result:
        with scratch_folder() as scratch:
            source, output = scratch / "input", scratch / "output"
            place(data.path, source)
            try:
                figures = self._pool.submit(_timed_afresh, entry, source, output).result()
            except Exception as error:
                raise ContenderError(f"{entry.name} failed on {data.path.name}: {error!r}") from error
            return checked(Result(entry, data.rows, 0, **figures), output)
