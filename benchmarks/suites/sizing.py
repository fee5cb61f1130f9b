"""A Beam job over 100 TB of taxi CSV, simulated: the memory and the requests of each step.

The launcher and one task of each step run for real, each in a fresh process, on as many messages as they
would get. What the other tasks would have sent is made up from copies of what that one task sent.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.counting_store import BUCKET, CountingStore
from benchmarks.datasets import scratch_folder, taxi
from benchmarks.report import markdown
from benchmarks.worker import _peak_bytes
from headwater._util.digests import digest
from headwater.dataset.manifest import Manifest, Shard
from headwater.engine.merge.summaries import BRANCHES
from headwater.engine.resolve.job import Job
from headwater.engine.run.beam import chain, encoding, merging, writing
from headwater.engine.run.beam.messages import Element, Mail, Message, elements
from headwater.engine.run.beam.work import Whole
from headwater.options.config import IngestConfig
from headwater.sources.base import InputFile
from headwater.storage import Entry

T = TypeVar("T")

_BYTES, _FILE_ROWS = 100 * 10**12, 10_000_000
_CONFIG = IngestConfig.parse({"input": f"{BUCKET}/in", "output": f"{BUCKET}/out"})
_HEADER = [
    "Step",
    "Tasks",
    "Messages to one",
    "Its peak MB",
    "Its CPU seconds",
    "Reads by all",
    "Writes by all",
]


def _plan(files: int, size: int) -> list[Element]:
    names = (f"part-{number:06}.csv" for number in range(files))
    inputs = tuple(
        InputFile(Entry(f"{BUCKET}/in/{it}", size, digest(it)), it, None, digest([it])) for it in names
    )
    return [chain.plan_job(Job(_CONFIG, (0,), None, "csv", inputs), f"{BUCKET}/out/attempt").element]


def _publish(packed: bytes) -> list[Element]:
    """The manifest is stored for the launcher, which reads it and stores it for good."""
    Manifest.from_bytes(packed, BUCKET).to_bytes()
    return []


def _task(name: str, packed: list[bytes]) -> list[Element]:
    """Keeps all that the task sends until it ends, as Dask does."""

    def fail(error: Exception) -> None:
        raise error

    step = next(it for it in chain.steps_for(_CONFIG, None) if it.name == name)
    return list(replace(step, is_gate=True).run(f"{name}/0/0", packed, "", fail))


def _measured(
    store: tuple[Path, Path], run: Callable[..., list[Element]], *arguments: Any
) -> tuple[Any, ...]:
    (counting := CountingStore(*store)).install()
    started = time.process_time()
    sent = run(*arguments)
    return sent, _peak_bytes(), time.process_time() - started, counting.scratch_requests()


@dataclass
class _Simulation:
    store: tuple[Path, Path]
    lines: list[list[str]]
    requests: Counter[str]
    sent: dict[str, list[bytes]]  # By key.
    seconds: float = 0

    def measure(self, name: str, tasks: int, messages: int, *call: Any) -> None:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            sent, peak, seconds, requests = process.submit(_measured, self.store, *call).result()
        self.seconds += tasks * seconds
        self.requests.update(counts := {it: tasks * requests[it] for it in ("read", "write")})
        figures = tasks, messages, round(peak / 1e6), round(seconds, 1), *counts.values()
        self.lines.append([name, *(f"{it:,}" for it in figures)])
        for key, packed in sent:
            self.sent.setdefault(key, []).append(packed)

    def run(self, step: str, tasks: int, made_up: Iterable[tuple[Any, Any]] = ()) -> None:
        """Runs the step's first task, which also gets the `made_up` bodies, each with its order."""
        more = elements(0, (Message(step, 0, body, order) for order, body in made_up))
        packed = [*self.sent[self.keys(step)[0]], *(it for _, it in more)]
        self.measure(step, tasks, len(packed), _task, step, packed)

    def keys(self, step: str) -> list[str]:
        return [it for it in self.sent if it.startswith(f"{step}/")]

    def body(self, step: str, kind: type[T], task: int = 0) -> T:
        return Mail(self.sent[self.keys(step)[task]]).all(kind)[0]


def _read(job: _Simulation) -> None:
    job.run("resume", 1)
    _, sections, work = job.body("decide", Whole)
    job.run("cut", len(sections))
    job.run("encode", stretches := work.layout.stretches)
    job.run("reread", stretches)
    report = job.body("follow", encoding.Report)
    result = report.results[0]
    result = replace(result, readings=[replace(result.readings[0], end=None)])  # So no start is wrong.
    tasks = (job.body("encode", encoding.Task, it) for it in range(len(job.keys("encode"))))
    reports = (replace(report, task=it, results=[result] * len(it.stretch.units)) for it in tasks)
    job.sent[job.keys("follow")[0]].pop()
    job.run("follow", len(sections), ((it.task.stretch.numbers.start, it) for it in reports))

    def nodes(step: str, level: int, stop: int) -> Iterator[tuple[int, merging.Node]]:
        node, width = job.body(step, merging.Node), BRANCHES**level
        starts = range(0, min(stop, stretches), width)
        return ((it, node._replace(first=it, stretches=min(width, stretches - it))) for it in starts)

    levels = merging.merge_levels(stretches)
    for level in range(1, levels + 1):
        step, width = f"merge{level}", BRANCHES**level
        job.run(step, math.ceil(stretches / width), nodes(step, level - 1, width))
    files = job.body("decide", merging.Followed).files
    rows = next(iter(files.rows.values()))
    followed = (
        (
            it.number,
            merging.Followed(
                it.files[0].uri, replace(files, rows={(file.uri, None): rows for file in it.files})
            ),
        )
        for it in sections
    )
    job.run("decide", 1, [*nodes("decide", levels, stretches), *followed])


def _write(job: _Simulation) -> None:
    layout, dealt = job.body("plan", Whole).work.layout, job.body("index", writing.Dealt)
    groups = layout.groups or 1
    key = job.keys("index")[0]
    job.sent[key] = [it for it in job.sent[key] if not Mail([it]).first(writing.Dealt)]
    job.run("index", groups, (((0, it), dealt) for it in range(layout.group_stretches)))
    totals, run = job.body("plan", writing.Totals), job.body("assign", writing.Run)
    del job.sent[job.keys("assign")[0]]
    job.run("plan", 1, (((it, 0), totals._replace(name=(it, 0))) for it in range(groups)))
    job.run("assign", groups, [(0, run)])
    job.run("write", len(job.keys("write")))
    shard = job.body("describe", Shard)
    copies = range(1, job.body("write", writing.Writer).total)
    job.run("describe", 1, ((it, shard.model_copy(update={"path": f"{shard.path}{it}"})) for it in copies))


def lines(repeat: int, max_rows: int, only: Sequence[str]) -> Iterator[str]:
    source = taxi(min(_FILE_ROWS, max_rows)).path
    size = source.stat().st_size
    files = _BYTES * min(_FILE_ROWS, max_rows) // _FILE_ROWS // size
    with scratch_folder() as folder:
        job = _Simulation((folder, source), [], Counter(), {})
        job.measure("Launcher, planning", 1, 0, _plan, files, size)
        _read(job)
        work = job.body("plan", Whole).work
        held = job.body("index", writing.Dealt).table.file.size
        _write(job)
        job.measure("Launcher, publishing", 1, 1, _publish, manifest := job.body("result", bytes))
    written = sum(it.size for it in Manifest.from_bytes(manifest, BUCKET).shards)
    yield markdown(
        f"Simulated: {files * size / 1e12:,.0f} TB of taxi CSV in {files:,} files", _HEADER, job.lines
    )
    scratch_files = work.layout.stretches + math.ceil(work.layout.stretches / (BRANCHES - 1))
    total = job.requests.total() + scratch_files
    yield f"With {scratch_files:,} deletions, the scratch folder gets {total:,} requests."
    yield f"That is {total / (files * size / 1e6):.2f} for each megabyte of input."
    yield f"All tasks take {job.seconds / 3600:,.0f} core hours."
    yield f"The scratch folder holds {held * work.layout.stretches / 1e12:.2g} TB."
    yield f"The shards hold {written / 1e12:.2g} TB.\n"
