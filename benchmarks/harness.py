"""Describes what to measure, measures it in a fresh process and checks what came out."""

from __future__ import annotations

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from isal import igzip

from benchmarks.datasets import Data, data_folder, taxi

_WARM_UP_ROWS = 100
_ENVIRONMENT = {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true", "TF_CPP_MIN_LOG_LEVEL": "3"}


class ContenderError(Exception):
    """A contender crashed or wrote the wrong number of records."""


@dataclass(frozen=True)
class Entry:
    """One line of a table."""

    name: str
    contender: str  # a module of benchmarks.contenders
    options: Mapping[str, object] = field(default_factory=dict)
    peer: bool = False  # not Headwater: ratios are given against it
    max_rows: int = sys.maxsize  # for a peer too slow for the whole input
    python: Sequence[str] = (sys.executable,)


@dataclass(frozen=True)
class Comparison:
    """One table: entries that do the same job on the same data."""

    title: str
    entries: Sequence[Entry]
    dataset: Callable[[int], Data] = taxi
    rows: int = 0  # none for a job that reads nothing


@dataclass(frozen=True)
class Result:
    entry: Entry
    rows: int
    output_bytes: int
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    software: str

    @property
    def rate(self) -> float:
        return self.rows / self.seconds


def measure(entry: Entry, dataset: Callable[[int], Data], rows: int, repeat: int) -> Result:
    """The run with the median time, or the slower of the middle two."""
    if not entry.peer:
        _compile_kernels()
    data = dataset(min(rows, entry.max_rows))
    runs = [_run(entry, data, dataset(_WARM_UP_ROWS)) for _ in range(repeat)]
    return sorted(runs, key=lambda run: run.seconds)[repeat // 2]


@functools.cache
def _compile_kernels() -> None:
    """Fills Numba's cache in a process of its own, so that no result includes the compiler's memory."""
    _run(Entry("Compiling kernels", "function"), taxi(_WARM_UP_ROWS), taxi(_WARM_UP_ROWS))


def _run(entry: Entry, data: Data, warm_up: Data) -> Result:
    with tempfile.TemporaryDirectory(prefix="run-", dir=data_folder()) as folder:
        scratch = Path(folder)
        _place(data.path, scratch / "input")
        _place(warm_up.path, scratch / "warm-up-input")
        job = scratch / "job.json"
        job.write_text(json.dumps({"contender": entry.contender, "options": dict(entry.options)}))
        process = subprocess.run(
            [*entry.python, "-m", "benchmarks.worker", str(job)],
            cwd=Path(__file__).parent.parent,
            env={**os.environ, **_ENVIRONMENT},
            capture_output=True,
            text=True,
        )
        if process.returncode:
            raise ContenderError(f"{entry.name} exited with {process.returncode}:\n{process.stderr[-3000:]}")
        shards = list((scratch / "output").rglob("Split-*/*.gz"))
        if (records := sum(map(_count_records, shards))) != data.rows:
            raise ContenderError(f"{entry.name} wrote {records:,} records for {data.rows:,} rows")
        size = sum(shard.stat().st_size for shard in shards)
        return Result(entry, data.rows, size, **json.loads((scratch / "result.json").read_text()))


def _place(file: Path, folder: Path) -> None:
    """ExampleGen reads whole folders, so each input gets one to itself."""
    if file.is_dir():
        folder.symlink_to(file)
        return
    folder.mkdir()
    try:
        os.link(file, folder / file.name)
    except OSError:
        shutil.copy(file, folder)


def _count_records(shard: Path) -> int:
    count = 0
    with igzip.open(shard) as file:
        while header := file.read(12):
            file.read(int.from_bytes(header[:8], "little") + 4)
            count += 1
    return count
