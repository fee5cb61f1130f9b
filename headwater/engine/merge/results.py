"""The result of one unit, and of all."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from headwater.engine.encode.schema import Schema
from headwater.engine.merge.boundaries import BadRows, Boundaries, FilesRead
from headwater.engine.merge.summaries import Summary, SummaryTree
from headwater.engine.plan import Unit
from headwater.engine.shuffle.blocks import BlockSet
from headwater.engine.shuffle.buckets import BlockIndex
from headwater.errors import DataError
from headwater.sources.base import Reading, Source


@dataclass
class UnitResult:
    """What a unit, or a chunk of one, came to."""

    summary: Summary = field(default_factory=Summary)
    block_sets: list[BlockSet] = field(default_factory=list)
    bad_rows: BadRows = field(default_factory=list)
    readings: Sequence[Reading] = ()
    error: DataError | None = None  # Not raised yet, since a wrongly guessed start may be its cause.


@dataclass(frozen=True)
class MergedResults:
    files: FilesRead
    summary: Summary

    def confirms(self, guess: Schema, settled: Schema) -> bool:
        """Whether the records that were made under `guess` are the final ones."""
        return self.summary.is_encoded and settled.reads_like(guess)


class Merger:
    """Takes the units in the order of the input, once they need no correction."""

    def __init__(self, source: Source) -> None:
        self.boundaries, self.blocks, self._summaries = Boundaries(source), BlockIndex(), SummaryTree()

    def add(self, unit: Unit, result: UnitResult) -> None:
        self.boundaries.add(unit, result.readings, result.bad_rows, result.error)
        self._summaries.add(result.summary, unit.stretch)
        self.blocks.add(unit, result.block_sets)

    def results(self) -> MergedResults:
        return MergedResults(self.boundaries.files, self._summaries.total())
