"""The driver for one machine: a pool of threads, within a memory budget."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from threading import Semaphore
from typing import Any

from headwater import storage
from headwater._util.parallel import ordered_map
from headwater._util.resources import default_memory, usable_cores
from headwater.engine.encode.evidence import merge_into
from headwater.engine.encode.schema import Schema
from headwater.engine.merge.boundaries import corrected
from headwater.engine.merge.results import Merger, UnitResult
from headwater.engine.plan import MAX_WEIGHT, Plan, Unit, make_plan
from headwater.engine.publish.checks import check_no_split_is_empty
from headwater.engine.publish.results import Result, write_companions
from headwater.engine.resolve.job import Job
from headwater.engine.run.passes import Pass, after
from headwater.engine.run.progress import Progress
from headwater.engine.run.shard_writing import write_shards
from headwater.engine.run.units import EncodePass
from headwater.engine.segments.schema import SegmentSchema
from headwater.engine.shuffle.blocks import LocalBlockStore
from headwater.engine.shuffle.order import final_buckets
from headwater.engine.write.shards import members_of, plan_shards
from headwater.engine.write.writers import writer_for

_WORKER_MEMORY = 160 << 20  # One unit as text, as columns, as records and as frames.
_EARLY_SHARE = 0.25  # Until this share of the units is spent, starting again beats surveying the rest.


def run(job: Job, folder: str, progress: Progress, whole: Schema | None = None) -> Result:
    """`whole` is the schema of the dataset that the job is a segment of."""
    memory = job.config.memory or default_memory()
    workers = max(1, min(job.config.workers or usable_cores(), memory // _WORKER_MEMORY))
    # While some threads wait for an object store, as many others encode.
    is_remote = any(storage.store_for(file.uri).remote for file in job.inputs) or job.source().reads_streams
    readers = max(workers, min(2 * workers, memory // (2 * _WORKER_MEMORY))) if is_remote else workers
    plan = make_plan(job, readers)
    guess = SegmentSchema(plan.guess.evidence, whole, job.config) if whole else plan.guess
    current, early_units = Pass(guess), int(_EARLY_SHARE * len(plan.units))
    while True:
        with closing(LocalBlockStore(memory - readers * _WORKER_MEMORY)) as blocks:
            encoding = EncodePass(plan.source, current, blocks)
            merger, units_done = _encode(plan, encoding, workers, readers, early_units, progress)
            merged = merger.results()
            if units_done < len(plan.units):
                early_units -= units_done + readers
                merge_into(merged.summary.evidence, current.schema.evidence)
                current = Pass(current.schema.with_evidence(merged.summary.evidence))
            elif isinstance(following := after(job, current, merged), Pass):
                current, early_units = following, 0
            else:
                buckets = final_buckets(job.config, merger.blocks, blocks, workers)
                check_no_split_is_empty(job, planned := plan_shards(job.config, buckets))
                members = list(members_of(planned, chain.from_iterable(buckets.values())))
                progress.start("Writing", len(members))
                writer = writer_for(job.config, following.kinds)
                shards = write_shards(writer, folder, planned, members, workers, progress)
                write_companions(job, folder, following, merged)
                return Result(following, merged, shards)
            del merger, merged  # Their records and digests must go before the next pass makes its own.


def _encode(
    plan: Plan, encoding: EncodePass, workers: int, readers: int, early_units: int, progress: Progress
) -> tuple[Merger, int]:
    """Stops short if one of the first `early_units` disproves the schema, so it tells how many it did."""
    heavy = {unit.index for unit in plan.units if unit.weight > 2 * MAX_WEIGHT or len(plan.units) < workers}
    # A file that cannot be cut is read by one thread, so the others help to encode it.
    helpers = partial(ordered_map, workers=-(-workers // max(len(heavy), 1)))

    cores = Semaphore(workers)

    def in_turn(encode: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterator[Any]:
        for chunk in chunks:
            with cores:
                encoded = encode(chunk)
            yield encoded

    def process(unit: Unit) -> UnitResult:
        return encoding.process(unit, helpers if unit.index in heavy else in_turn)

    merger = Merger(plan.source)
    progress.start("Encoding", sum(unit.weight for unit in plan.units))
    with closing(ordered_map(process, plan.units, readers)) as results:
        try:
            for place, (unit, result) in enumerate(zip(plan.units, results, strict=True)):
                if better := corrected(unit, result.readings, merger.boundaries.end):
                    unit, result = better, process(better)
                merger.add(unit, result)
                progress.advance(unit.weight)
                if not result.summary.is_encoded:
                    encoding.disproved.set()
                    if place < early_units:
                        return merger, place + 1
        finally:
            encoding.cancelled.set()
    return merger, len(plan.units)
