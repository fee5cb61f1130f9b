"""The steps from dealt rows to shards.

A run is some buckets that follow each other in every split: a shuffle group's, or a part of those if they
had to be finished. The shards are planned from the runs' totals, and only a run's own task sees its buckets.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, chain, count, groupby, pairwise
from typing import NamedTuple

from apache_beam.metrics import Metrics

from headwater.dataset.manifest import Kind, Shard
from headwater.engine.publish.checks import check_no_split_is_empty
from headwater.engine.publish.results import Result, write_companions
from headwater.engine.run.beam.block_table import BlockTable, add_buckets
from headwater.engine.run.beam.messages import Mail, Message
from headwater.engine.run.beam.scratch import Place
from headwater.engine.run.beam.work import Whole, Work, task_blocks
from headwater.engine.run.passes import most_passes
from headwater.engine.run.progress import Progress
from headwater.engine.run.shard_writing import write_shards
from headwater.engine.segments.grouping import SegmentJob
from headwater.engine.segments.stored import seal
from headwater.engine.shuffle.buckets import Bucket
from headwater.engine.shuffle.order import finished, needs_finishing
from headwater.engine.write.shards import Extent, ShardPlan, members_of, plan_shards
from headwater.engine.write.writers import writer_for

_THREADS = 2  # One waits for the store while another compresses, and the last shards use idle cores.

RunName = tuple[int, int]  # Its group, and its part of that.


class Dealt(NamedTuple):
    """The table of one stretch's blocks."""

    passes_done: int
    table: Place


class Group(NamedTuple):
    number: int


class Unfinished(NamedTuple):
    name: RunName
    table: BlockTable


class Run(NamedTuple):
    name: RunName
    tables: list[Place]
    is_shuffled: bool


class Totals(NamedTuple):
    name: RunName
    splits: list[Extent]


class Claim(NamedTuple):
    """The rows of a run that one writer needs."""

    writer: int
    split: int
    rows: range


class Share(NamedTuple):
    table: BlockTable
    passed: int  # Its first rows, which belong to the writer before.


class Writer(NamedTuple):
    shards: list[ShardPlan]
    numbers: range  # Of those among all shards.
    total: int
    kinds: Mapping[str, Kind | None]


def start(whole: Whole, result: Result) -> Iterator[Message]:
    layout = whole.work.layout
    for number in range(layout.groups or layout.group_of(layout.stretches - 1) + 1):
        yield Message("index", number, whole.work)
        yield Message("index", number, Group(number))
    yield Message("plan", 0, whole)
    yield Message("plan", 0, result)


def index(mail: Mail) -> Iterator[Message]:
    if not (work := mail.first(Work)):
        return
    (group,) = mail.all(Group)
    if not (places := [it.table for it in mail.all(Dealt) if it.passes_done == work.passes_done]):
        return
    table = BlockTable.load(places, work.config.shuffle)
    if not any(needs_finishing(work.config, it) for it in table.buckets()):
        yield from _offer(work, Run((group.number, 0), places, table.is_shuffled), table)
        return
    for number, part in enumerate(table.divided(work.layout.group_stretches)):
        yield Message("finish", name := (group.number, number), work)
        yield Message("finish", name, Unfinished(name, part))


def finish(mail: Mail) -> Iterator[Message]:
    """Groups contexts, and deals again the buckets that are too large."""
    (work,), ((name, table),) = mail.all(Work), mail.all(Unfinished)

    def final_buckets() -> Iterator[tuple[int, Bucket]]:
        numbers = count()
        for split in range(len(work.config.split_names)):
            for bucket in table.of_split(split).fetched_buckets():
                with task_blocks() as store:
                    for it in finished(work.config, store, bucket):
                        yield split, replace(it, number=next(numbers))

    with work.scratch.create() as file:
        places = [add_buckets(file, final_buckets(), work.saves_space)]
    yield from _offer(work, Run(name, places, True), BlockTable.load(places, True))


def _offer(work: Work, run: Run, table: BlockTable) -> Iterator[Message]:
    splits = [table.of_split(it).extent() for it in range(len(work.config.split_names))]
    yield Message("plan", 0, Totals(run.name, splits), run.name)
    yield Message("assign", run.name, run)


def plan(mail: Mail) -> Iterator[Message]:
    if not (whole := mail.first(Whole)):
        return
    (result,), runs, (job, _, work) = mail.all(Result), mail.all(Totals), whole
    extents = {name: [it.splits[split] for it in runs] for split, name in enumerate(job.config.split_names)}
    check_no_split_is_empty(job, shards := plan_shards(job.config, extents))
    write_companions(job, work.scratch.folder, result.schema, result.merged)
    size, first = sum(it.size for own in extents.values() for it in own), 0
    for split, (name, planned) in enumerate(groupby(shards, lambda it: it.split)):
        writers = math.ceil(work.layout.stretches * sum(it.size for it in extents[name]) / max(size, 1))
        edges = [0, *accumulate(it.rows for it in extents[name])]
        for own in _divided(list(planned), max(writers, 1)):
            yield Message("write", first, work)
            yield Message(
                "write", first, Writer(own, range(first, first + len(own)), len(shards), result.schema.kinds)
            )
            for run, rows in _overlaps(edges, own[0].first_row, own[-1].first_row + own[-1].rows):
                yield Message("assign", runs[run].name, Claim(first, split, rows), first)
            first += len(own)
    yield from (Message("describe", 0, it) for it in (whole, result))


def _divided(shards: list[ShardPlan], parts: int) -> Iterator[list[ShardPlan]]:
    edges = sorted({len(shards) * it // parts for it in range(parts + 1)})
    return (shards[start:stop] for start, stop in pairwise(edges))


def _overlaps(edges: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, range]]:
    """The runs that hold a split's rows from `start` to `stop`, and which of their own rows those are."""
    while start < stop:
        run = bisect_right(edges, start) - 1
        end = min(stop, edges[run + 1])
        yield run, range(start - edges[run], end - edges[run])
        start = end


def assign(mail: Mail) -> Iterator[Message]:
    if not (claims := mail.all(Claim)):
        return
    (run,) = mail.all(Run)
    table = BlockTable.load(run.tables, run.is_shuffled)
    for split, alike in groupby(claims, lambda it: it.split):
        own = list(alike)
        for claim, share in zip(own, table.of_split(split).holding(it.rows for it in own), strict=True):
            yield Message("write", claim.writer, Share(*share), run.name)


def write(mail: Mail) -> Iterator[Message]:
    (work,), (own,), shares = mail.all(Work), mail.all(Writer), mail.all(Share)
    work.scratch.keep_alive()
    buckets = chain.from_iterable(it.table.fetched_buckets() for it in shares)
    members = members_of(own.shards, buckets, shares[0].passed if shares else 0)
    writer = writer_for(work.config, own.kinds)
    shards = write_shards(writer, work.scratch.folder, own.shards, members, _THREADS, Progress())
    Metrics.counter("headwater", "shards_written").inc(len(shards))
    work.reporter.done(most_passes(work.config), "Writing", own.numbers, own.total)
    for number, shard in zip(own.numbers, shards, strict=True):
        yield Message("describe", 0, shard, number)


def describe(mail: Mail) -> Iterator[Message]:
    if not (whole := mail.first(Whole)):
        return
    (result,), job = mail.all(Result), whole.job
    written = replace(result, shards=mail.all(Shard))
    if isinstance(job, SegmentJob):
        seal(job, whole.work.scratch.folder, written)
        return
    manifest = written.manifest(job)
    counts = {
        "rows_read": manifest.rows_read,
        "rows_set_aside": manifest.rows_set_aside,
        "rows_written": sum(manifest.rows.values()),
        "bytes_read": sum(file.size for file in job.inputs),
        "bytes_written": sum(shard.size for shard in manifest.shards),
    }
    for name, value in counts.items():  # Counted here, where a duplicated bundle cannot inflate them.
        Metrics.counter("headwater", name).inc(value)
    yield Message("result", 0, manifest.to_bytes())
