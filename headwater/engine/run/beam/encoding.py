"""The steps that read the input: cut a section, encode a stretch, and check where each stretch began."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from apache_beam.metrics import Metrics

from headwater.engine.merge.boundaries import Boundaries, corrected
from headwater.engine.merge.results import UnitResult
from headwater.engine.merge.summaries import Summary
from headwater.engine.plan import Section, Stretch, cut_section
from headwater.engine.run.beam import census, merging
from headwater.engine.run.beam.block_table import READERS, add_buckets
from headwater.engine.run.beam.messages import Mail, Message
from headwater.engine.run.beam.packing import Packed
from headwater.engine.run.beam.scratch import Place
from headwater.engine.run.beam.work import Work, task_blocks
from headwater.engine.run.beam.writing import Dealt
from headwater.engine.run.units import EncodePass
from headwater.engine.shuffle.buckets import BlockIndex, Bucket
from headwater.errors import DataError

_BUCKET_BITS = 32


class Task(NamedTuple):
    section: int
    stretch: Stretch


class Expected(NamedTuple):
    reports: int


class EndBefore(NamedTuple):
    """Where the stretch before ended, if its own guess was right."""

    position: int | None


@dataclass(frozen=True)
class Report:
    task: Task
    judged: list[census.Judged]
    start: int | None  # Where it took its first record to start.
    results: list[UnitResult]  # Without their summaries and blocks, and none after an error.
    summary: Place
    table: Place
    digests: list[Place]  # For each judge, in a census.

    def is_misplaced(self, end_before: int | None) -> bool:
        is_guessed = not self.task.stretch.units[0].pieces[0].exact_start
        return is_guessed and end_before not in (None, self.start)


def cut(mail: Mail) -> Iterator[Message]:
    (work,), (section,) = mail.all(Work), mail.all(Section)
    for stretch in (stretches := cut_section(work.source, work.layout, section, READERS)):
        yield Message("encode", stretch.numbers.start, work)
        units = [replace(it, pieces=Packed.of(it.pieces)) for it in stretch.units]
        yield Message("encode", stretch.numbers.start, Task(section.number, replace(stretch, units=units)))
    yield Message("follow", section.number, work)
    yield Message("follow", section.number, Expected(len(stretches)))


def encode(mail: Mail) -> Iterator[Message]:
    if not (work := mail.first(Work)):
        return
    (task,) = mail.all(Task)
    report, numbers = encode_stretch(work, task, mail.all(census.Judged), None), task.stretch.numbers
    Metrics.counter("headwater", "units_encoded").inc(len(report.results))
    work.reporter.done(work.passes_done, "Encoding", numbers, work.layout.stretches)
    yield Message("reread", numbers.start, work)
    yield Message("reread", numbers.start, report)
    yield Message("reread", numbers.stop, EndBefore(_end_of(report.results[-1])))


def _end_of(result: UnitResult) -> int | None:
    return result.readings[-1].end if result.readings and not result.error else None


def encode_stretch(work: Work, task: Task, judged: list[census.Judged], end: int | None) -> Report:
    """`end` is where the stretch before ended, if that is known."""
    current, start = work.current, None
    if current.verdicts is not None:
        current = replace(current, verdicts=census.verdicts_of(work.config, judged))
    summary, index, results = Summary(), BlockIndex(), list[UnitResult]()
    with task_blocks() as blocks:
        encoding = EncodePass(work.source, current, blocks)
        for unit in task.stretch.units:
            result = encoding.process(unit)
            if better := corrected(unit, result.readings, end):
                result = encoding.process(better)
            if not results and result.readings:
                start = end if better else result.readings[0].first
            try:
                summary.add(result.summary)
            except DataError as error:  # Its cause too may be a wrong guess.
                result.error = result.error or error
            readings = Packed.of(result.readings)
            results.append(replace(result, summary=Summary(), block_sets=[], readings=readings))
            if result.error:
                break
            index.add(unit, result.block_sets)
            if not result.summary.is_encoded:
                encoding.disproved.set()
            end = _end_of(result)
        is_of_use = summary.is_encoded and not results[-1].error
        with work.scratch.create() as file:
            table = add_buckets(
                file, _buckets(work, task.stretch, index) if is_of_use else [], work.saves_space
            )
            digests = census.add_digests(file, work, summary.digests if is_of_use else [])
            kept = file.add_value(replace(summary, digests=[]))
    return Report(task, judged, start, results, kept, table, digests)


def _buckets(work: Work, stretch: Stretch, index: BlockIndex) -> Iterator[tuple[int, Bucket]]:
    """In a shuffle, the stretches of a group fill the same buckets. Otherwise each has its own."""
    shuffle, first = work.config.shuffle, stretch.numbers.start << _BUCKET_BITS
    for split in range(len(work.config.split_names)):
        for number, bucket in enumerate(index.buckets(split, shuffle), first):
            yield split, bucket if shuffle else replace(bucket, number=number)


def reread(mail: Mail) -> Iterator[Message]:
    """Mends the wrong guesses side by side."""
    if report := mail.first(Report):
        (work,), before = mail.all(Work), mail.first(EndBefore)
        if before and report.is_misplaced(before.position):
            report = encode_stretch(work, report.task, report.judged, before.position)
        yield Message("follow", report.task.section, report, report.task.stretch.numbers.start)


def follow(mail: Mail) -> Iterator[Message]:
    """Follows a section's files. Only a wrong guess that came right after another is left to mend."""
    (work,), (expected,), reports = mail.all(Work), mail.all(Expected), mail.all(Report)
    if not reports or len(reports) < expected.reports:
        return  # A task has failed, or there are no files.
    boundaries = Boundaries(work.source)
    tree = merging.Tree(work.scratch, merging.merge_levels(work.layout.stretches))
    for report in reports:
        if report.is_misplaced(boundaries.end):
            report = encode_stretch(work, report.task, report.judged, boundaries.end)
        numbers, units = report.task.stretch.numbers, report.task.stretch.units
        for unit, result in zip(units, report.results, strict=False):
            boundaries.add(unit, result.readings, result.bad_rows, result.error)
        yield from merging.upwards(tree, merging.Node(0, numbers.start, len(numbers), report.summary))
        yield from census.to_judges(work, numbers.start, report.digests)
        dealt = Dealt(work.passes_done, report.table)
        yield Message("index", units[0].group, dealt, (work.passes_done, numbers.start))
    section, first = reports[0].task
    yield Message("decide", 0, merging.Followed(first.units[0].pieces[0].file.uri, boundaries.files), section)
