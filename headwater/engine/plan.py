"""Cuts a job into work units, and guesses its schema. Both depend on the input and the seed alone.

A section is some consecutive files, which are cut without knowing the others. A stretch is some consecutive
units of a section. Its results are added up first, and it is one task on Beam.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater._util.parallel import ordered_map
from headwater.dataset.manifest import HashedColumns
from headwater.engine.encode.evidence import TypeEvidence, merge_into
from headwater.engine.encode.expressions import NoSuchColumnError
from headwater.engine.encode.schema import Given, Schema
from headwater.engine.encode.table import survey
from headwater.engine.resolve.job import Job
from headwater.errors import DataError, naming
from headwater.options.config import IngestConfig
from headwater.sources.base import InputFile, Piece, Source
from headwater.sources.expansion import weight_of
from headwater.sources.reshape import reshaped, with_partitions

T = TypeVar("T")

# A weight is an estimate of the bytes that some rows will take as records.
MIN_WEIGHT, MAX_WEIGHT = 1 << 20, 32 << 20  # Of a unit, and of a bucket.
MAX_BUCKETS = 512
GROUP_WEIGHT = 32 << 30  # Blocks grow as units times buckets, so larger inputs are shuffled in groups.
_UNKNOWN_EXPANSION = 10.0
_FILE_WEIGHT = 16 << 10  # Opening a file costs about as much as encoding this.
_SAMPLED_FILES = 4
_INPUT_PER_READ = 4 << 20
_STRETCH_STEP = 4  # So that two or four workers get equal shares.
_LEAST_FILE_BYTES = 64 << 10  # A smaller file costs as much to fetch.
_SECTION_BITS = 32


@dataclass(frozen=True)
class Unit:
    """One worker's task: a part of a large file, or some small files of one input split and span."""

    index: int  # Rises through the input, with gaps between sections.
    stretch: int
    pieces: Sequence[Piece]
    weight: int
    group: int
    buckets: int  # That its rows are dealt to, in each split.
    span: int
    hashed_before: HashedColumns | None
    seed: int  # Of the shuffle.

    @property
    def split(self) -> str | None:
        return self.pieces[0].file.split


@dataclass(frozen=True)
class Stretch:
    """Stretches are numbered by their place in the input, so a file that cannot be cut takes many numbers."""

    numbers: range
    units: list[Unit]


@dataclass(frozen=True)
class Section:
    number: int
    files: Sequence[InputFile]
    spans: Sequence[int]  # Of each file.
    stretches: range  # The numbers that its stretches share.


@dataclass(frozen=True)
class Layout:
    """The sizes that hold for a whole job."""

    expansion: float  # The weight that one byte of input makes.
    file_weight: int
    unit_weight: float
    stretches: int
    group_stretches: int
    groups: int | None  # None keeps the order of the input.
    buckets: int
    seed: int
    hashed_before: Mapping[int, HashedColumns | None]  # By span.

    def group_of(self, stretch: int) -> int:
        """Of any run of as many stretches as there are groups, each group draws one."""
        if self.groups is None:
            return stretch // self.group_stretches
        return (stretch + derive_seed(self.seed, "group", stretch // self.groups)) % self.groups


@dataclass(frozen=True)
class Plan:
    source: Source
    layout: Layout
    sections: list[Section]
    guess: Schema
    workers: int

    @cached_property
    def units(self) -> list[Unit]:
        """All of them, which only a job for one machine can afford."""
        parts = (cut_section(self.source, self.layout, it, self.workers) for it in self.sections)
        return [unit for part in parts for stretch in part for unit in stretch.units]


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little", signed=True)


def make_plan(job: Job, workers: int) -> Plan:
    config, source = job.config, job.prepared_source()
    evidence, expansion = _sample(source, job.inputs)
    sizes = np.array([file.size for file in job.inputs], np.int64)
    total = int(sizes.sum()) * expansion
    # Each unit has a fixed cost for each column, which a wide table needs many rows to repay.
    target = min(max(total / 16, MIN_WEIGHT * (1 + len(evidence) // 32)), MAX_WEIGHT)
    groups = 1 if config.context_columns else max(math.ceil(total / GROUP_WEIGHT), 1)
    file_weight = _FILE_WEIGHT // 16 if source.one_row_per_file else _FILE_WEIGHT
    group_stretches = _count_stretches(config, np.maximum(sizes, _LEAST_FILE_BYTES).sum() / groups)
    passed = np.append(0, np.cumsum(sizes * expansion + file_weight))
    sections = list(_sections(job, passed, max(passed[-1], 1) / groups / group_stretches))
    layout = Layout(
        expansion,
        file_weight,
        target,
        sections[-1].stretches.stop,
        group_stretches,
        groups if config.shuffle else None,
        _count_buckets(config, total / groups, target),
        job.shuffle_seed,
        {span: job.hashed_columns(span) for span in {job.span, *job.input_spans.values()}},
    )
    guess = Schema(evidence, given_for(job))
    are_columns_known = evidence and len(job.inputs) <= _SAMPLED_FILES and not source.rows_have_own_columns
    if job.is_whole and are_columns_known and isinstance(guess.expression_error, NoSuchColumnError):
        raise guess.expression_error
    return Plan(source, layout, sections, guess, workers)


def _count_stretches(config: IngestConfig, size: float) -> int:
    """In a group with `size` bytes of input. About as many writers each read from all of them."""
    size = size if config.context_columns else min(size, GROUP_WEIGHT)
    return max(round(math.sqrt(size / _INPUT_PER_READ) / _STRETCH_STEP), 1) * _STRETCH_STEP


def _sections(job: Job, passed: NDArray[np.float64], stretch_weight: float) -> Iterator[Section]:
    """`passed` is the weight before each file, and then that of all."""
    starts = np.flatnonzero(np.diff(passed[:-1] // GROUP_WEIGHT)) + 1
    first = 0
    for number, (start, stop) in enumerate(pairwise([0, *starts.tolist(), len(job.inputs)])):
        files, count = job.inputs[start:stop], max(round((passed[stop] - passed[start]) / stretch_weight), 1)
        spans = list(map(job.span_of, files)) if job.input_spans else [job.span] * len(files)
        yield Section(number, files, spans, range(first, first + count))
        first += count


def cut_section(source: Source, layout: Layout, section: Section, workers: int) -> list[Stretch]:
    bundles = _bundles(source, layout, section, workers)
    total, passed, numbers = sum(it.weight for it in bundles), 0.0, section.stretches
    units: dict[int, list[Unit]] = {}
    for index, it in enumerate(bundles, section.number << _SECTION_BITS):
        own = units.setdefault(number := numbers[int(passed / total * len(numbers))], [])
        group = own[0].group if own else layout.group_of(number)
        pieces, hashed = tuple(it.pieces), layout.hashed_before[it.span]
        own.append(
            Unit(index, number, pieces, int(it.weight), group, layout.buckets, it.span, hashed, layout.seed)
        )
        passed += it.weight
    return [Stretch(range(start, stop), units[start]) for start, stop in pairwise([*units, numbers.stop])]


@dataclass(slots=True)
class _Bundle:
    """What will be a unit."""

    pieces: list[Piece]
    weight: float
    span: int


def _bundles(source: Source, layout: Layout, section: Section, workers: int) -> list[_Bundle]:
    expansion, target = layout.expansion, layout.unit_weight

    def cut(file: InputFile) -> list[Piece]:
        with naming(file.uri):
            return source.cut(file, math.ceil(file.size * expansion / target))

    weights = [file.size * expansion for file in section.files]
    large = [at for at, weight in enumerate(weights) if weight > target]
    pieces = dict(zip(large, ordered_map(lambda at: cut(section.files[at]), large, workers), strict=True))
    bundles: list[_Bundle] = []
    last, shared_by = _Bundle([], math.inf, 0), None  # Only whole files of one split and span share a unit.
    for at, (file, whole, span) in enumerate(zip(section.files, weights, section.spans, strict=True)):
        for piece in pieces.get(at) or (Piece(file),):
            weight = whole * piece.share + layout.file_weight
            kind = (file.split, span) if piece.stop is None else None
            if kind and kind == shared_by and last.weight + weight <= target:
                last.pieces.append(piece)
                last.weight += weight
            else:
                bundles.append(last := _Bundle([piece], weight, span))
                shared_by = kind
    return bundles


def given_for(job: Job) -> Given:
    return Given.of(job.config, job.schema_kinds, job.inherited, is_window=len(job.spans) > 1)


def _count_buckets(config: IngestConfig, weight: float, target: float) -> int:
    if not config.shuffle:
        return 1
    # Every shard that starts inside a bucket sorts it again, so many shards call for many buckets.
    shards = config.shards or weight / 8 / config.shard_size
    return min(max(math.ceil(weight / target), math.ceil(shards), 1), MAX_BUCKETS)


def _spread(items: Sequence[T], count: int) -> list[T]:
    return [
        items[index] for index in sorted({(len(items) - 1) * n // (count - 1) for n in range(count) if items})
    ]


def _sample(source: Source, files: Sequence[InputFile]) -> tuple[TypeEvidence, float]:
    """The evidence in a few rows, and the weight that one byte of input makes."""
    evidence: TypeEvidence = {}
    weight = size = 0.0
    for file in _spread([file for file in files if file.size], _SAMPLED_FILES):
        # The run reports the first fault, in the order of the input.
        with suppress(DataError), naming(file.uri):
            tables, share = source.sample(file)
            tables = [reshaped(with_partitions(table, file, source), source) for table in tables]
            for _, alike in groupby(tables, key=lambda table: table.schema):
                merge_into(
                    evidence, survey(pa.concat_tables(alike), source.config, (file.uri, file.uri)).evidence
                )
            if share:
                weight, size = weight + sum(map(weight_of, tables)) / share, size + file.size
    return evidence, weight / size if weight else _UNKNOWN_EXPANSION
