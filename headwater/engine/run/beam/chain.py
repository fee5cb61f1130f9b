"""The Beam graph, and the launcher that runs it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam

from headwater._util.beam_jobs import run_pipeline, runner_failed
from headwater.dataset.manifest import Manifest
from headwater.engine.encode.evidence import merge_into
from headwater.engine.encode.schema import Schema
from headwater.engine.plan import MAX_WEIGHT, Plan, cut_section, make_plan
from headwater.engine.resolve.job import Job
from headwater.engine.run.beam import census, encoding, merging, writing
from headwater.engine.run.beam.messages import Element, Mail, Message, Step, elements
from headwater.engine.run.beam.packing import Packed
from headwater.engine.run.beam.progress import Reporter, watching
from headwater.engine.run.beam.scratch import Scratch
from headwater.engine.run.beam.work import Whole, Work, resume, task_blocks
from headwater.engine.run.passes import Pass, most_passes
from headwater.engine.run.progress import Progress
from headwater.engine.run.units import EncodePass
from headwater.engine.segments.schema import SegmentSchema
from headwater.errors import DataError, HeadwaterError, UsageError
from headwater.options.config import IngestConfig

_PLANNERS, _MANY_UNITS, _MOST_PARTITIONS = 8, 32, 1024
_ERROR, _RESULT = "error", "result"
_RESUME = Step("resume", resume, is_gate=True)


class Start(NamedTuple):
    """A planned job."""

    element: Element  # The one that `Convert` takes.
    stretches: int


def plan_job(job: Job, folder: str, reporter: Reporter | None = None, whole: Schema | None = None) -> Start:
    """`whole` is the schema of the dataset that the job is a segment of."""
    (scratch := Scratch(folder)).open()
    job = replace(job, inputs=scratch.for_workers(job.inputs))
    plan, reporter = make_plan(job, _PLANNERS), reporter or Reporter(None)
    if whole:
        plan = replace(plan, guess=SegmentSchema(plan.guess.evidence, whole, job.config))
    work = Work(job.config, plan.source, plan.layout, scratch, reporter, Pass(_better_guess(plan)))
    files = [Packed.of(it.files) for it in plan.sections]
    sections = [replace(it, files=own) for it, own in zip(plan.sections, files, strict=True)]
    first = Message(_RESUME.name, 0, Whole(replace(job, inputs=Packed.joined(files)), sections, work))
    return Start(next(elements(reporter.jobs_before, [first])), plan.layout.stretches)


def _better_guess(plan: Plan) -> Schema:
    """Beam cannot start again early, so a column that the sample found blank is sought in two whole units."""
    layout, size = plan.layout, sum(file.size for it in plan.sections for file in it.files)
    if None not in plan.guess.kinds.values() or size * layout.expansion < _MANY_UNITS * layout.unit_weight:
        return plan.guess
    evidence = dict(plan.guess.evidence)
    with task_blocks() as blocks:
        (survey := EncodePass(plan.source, Pass(plan.guess), blocks)).disproved.set()
        for end in (0, -1):
            unit = cut_section(plan.source, layout, plan.sections[end], _PLANNERS)[end].units[end]
            if unit.weight <= 2 * MAX_WEIGHT:
                merge_into(evidence, survey.process(unit).summary.evidence)
    return plan.guess.with_evidence(evidence)


def steps_for(config: IngestConfig, stretches: int | None) -> list[Step]:
    """The graph is built before it runs, with the steps of every pass that there may be."""
    reading = [
        Step("cut", encoding.cut),
        Step("encode", encoding.encode),
        Step("reread", encoding.reread),
        Step("follow", encoding.follow),
        *(Step(f"merge{it + 1}", merging.merge) for it in range(merging.merge_levels(stretches))),
        Step("decide", merging.decide, is_gate=True),
    ]
    judging = [Step("count", census.count)] * bool(config.stratify) + [Step("judge", census.judge), _RESUME]
    return [
        _RESUME,
        *(reading + judging * config.needs_census) * (most_passes(config) - 1),
        *reading,
        Step("index", writing.index),
        Step("finish", writing.finish),
        Step("plan", writing.plan, is_gate=True),
        Step("assign", writing.assign),
        Step("write", writing.write),
        Step("describe", writing.describe, is_gate=True),
    ]


def _fail(launcher: Scratch | None, error: Any) -> None:
    if not launcher:
        raise error
    launcher.write(f"{error.exit_status}{error}".encode(errors="replace"), name=_ERROR)


def _manifests(key: str, packed: bytes) -> Iterator[bytes]:
    yield from Mail([packed]).all(bytes) if key.startswith("result/") else ()


def create(starts: Sequence[Start]) -> Any:
    """Dask keeps the partitions of the first collection to the end, so blank elements make enough of them."""
    blanks = min(sum(it.stretches for it in starts), _MOST_PARTITIONS) - len(starts)
    return beam.Create([it.element for it in starts] + [("", b"")] * blanks, reshuffle=False)


class Convert(beam.PTransform):
    """From the elements of planned jobs to their manifests' bytes. A `launcher` is left any error."""

    def __init__(self, config: IngestConfig, stretches: int | None, launcher: Scratch | None = None) -> None:
        super().__init__()
        self._steps, self._fail = steps_for(config, stretches), partial(_fail, launcher)

    def expand(self, messages: Any) -> Any:
        messages |= "Start" >> beam.FlatMapTuple(lambda key, packed: [(key, [packed])] * bool(key))
        for number, step in enumerate(self._steps):
            label = f"{number:02}-{step.name}"
            gate = next(it.name for it in self._steps[number:] if it.is_gate)
            if number:
                messages |= f"{label}-gather" >> beam.GroupByKey()
            run = partial(step.run, gate=gate, fail=self._fail)
            messages |= label >> beam.FlatMap(lambda it, run=run: run(*it)).with_output_types(Element)
        return messages | "Manifests" >> beam.FlatMapTuple(_manifests)


def run(job: Job, folder: str, progress: Progress) -> Manifest:
    scratch = Scratch(folder)
    _convert(job.config, [plan_job(job, folder, Reporter(scratch))], scratch, progress)
    if (result := scratch.read(_RESULT)) is None:
        raise runner_failed(job.config.beam_args, "it ended without a result")
    return Manifest.from_bytes(result, scratch.uri)


def run_segments(jobs: Mapping[str, Job], whole: Schema, folder: str, progress: Progress) -> None:
    """Converts each segment into its own folder, all in one Beam job. `folder` is the dataset's."""
    scratch = Scratch(folder)
    starts = [
        plan_job(job, own, Reporter(scratch, number, len(jobs)), whole)
        for number, (own, job) in enumerate(jobs.items())
    ]
    try:
        _convert(next(iter(jobs.values())).config, starts, scratch, progress)
    finally:
        scratch.remove()


def _convert(config: IngestConfig, starts: list[Start], scratch: Scratch, progress: Progress) -> None:
    def build(pipeline: Any) -> None:
        convert = Convert(config, max(it.stretches for it in starts), scratch)
        manifests = pipeline | create(starts) | "Headwater" >> convert
        _ = manifests | "Report" >> beam.Map(lambda it: scratch.write(it, name=_RESULT))

    try:
        with watching(scratch, progress):
            run_pipeline(config.beam_args, build, sum(it.stretches for it in starts), __name__)
    except Exception as error:
        raise _reported(scratch) or runner_failed(config.beam_args, error) from error
    if reported := _reported(scratch):
        raise reported


def _reported(scratch: Scratch) -> HeadwaterError | None:
    if text := scratch.read(_ERROR):
        return (UsageError if text[:1] == b"2" else DataError)(text[1:].decode())
    return None
