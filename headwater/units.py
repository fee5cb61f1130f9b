"""The work on one unit: read it, encode it, and deal its records to splits and buckets."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import numpy as np

from headwater.blocks import BlockStore, Run, make_run
from headwater.chunks import Chunk, read_chunks
from headwater.encode.columns import BadValueError
from headwater.encode.records import Serializer, ranges
from headwater.encode.table import survey, to_columns
from headwater.errors import DataError
from headwater.kernels.chance import deal
from headwater.limits import MAX_RECORD_BYTES
from headwater.plan import Unit, derive_seed
from headwater.schema import Findings, Schema, merge_into
from headwater.sources.base import Reading, Source
from headwater.splits import choose_splits, splits_before_writing

RUN_BYTES = 48 << 20

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@dataclass
class Outcome:
    """What a unit, or a chunk of one, came to."""

    findings: Findings = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    encoded: bool = True  # False if any of it was only surveyed.
    readings: list[Reading] = field(default_factory=list)
    error: DataError | None = None  # Not raised yet, since a wrongly guessed start may be its cause.


@dataclass
class Attempt:
    """One pass over the units under one schema. Once that is disproved, the units only survey."""

    source: Source
    schema: Schema
    blocks: BlockStore
    settled: bool  # Whether the schema comes from every row.
    disproved: Event = field(default_factory=Event)
    cancelled: Event = field(default_factory=Event)

    def process(self, unit: Unit, mapper: Mapper = map) -> Outcome:
        outcome = Outcome()
        chunks = read_chunks(self.source, unit, outcome.readings)
        try:
            for part in mapper(lambda chunk: self._process_chunk(unit, chunk, outcome.encoded), chunks):
                merge_into(outcome.findings, part.findings)
                outcome.runs += part.runs
                outcome.encoded &= part.encoded
                if self.cancelled.is_set():
                    break
        except DataError as error:
            outcome.error = error
        return outcome

    def _process_chunk(self, unit: Unit, chunk: Chunk, wanted: bool) -> Outcome:
        config = self.source.config
        try:
            surveyed = survey(chunk.table(), config)
        except DataError as error:
            raise DataError(f"{chunk.origins[0].uri}: {error}") from error
        if not wanted or self.disproved.is_set() or not self.schema.admits(surveyed.findings):
            return Outcome(surveyed.findings, encoded=False)
        typed_missing = (config.missing or self.source.missing) == "empty"
        try:
            columns = to_columns(surveyed, self.schema, config)
            splits = splits_before_writing(
                config, unit.pieces[0].file.split, surveyed, columns, typed_missing
            )
        except BadValueError as bad:
            if not self.settled and bad.column not in self.schema.fixed:
                return Outcome(surveyed.findings, encoded=False)  # The column may yet turn out to be text.
            raise chunk.error(bad.row, bad.column, bad.problem) from None

        serializer = Serializer(list(columns.values()), surveyed.rows, typed_missing)
        if (too_large := np.diff(serializer.offsets) > MAX_RECORD_BYTES).any():
            raise chunk.error(
                int(too_large.argmax()), None, f"the record is over the limit of {MAX_RECORD_BYTES >> 20} MB."
            )
        outcome, seed = Outcome(surveyed.findings), derive_seed(config.seed, "deal", unit.index)
        for start, stop in ranges(serializer.offsets, RUN_BYTES):
            records = serializer.write(start, stop)
            keys = choose_splits(config, records) if splits is None else splits[start:stop]
            deal(seed, chunk.first_row + start, unit.buckets, keys)
            key_count = len(config.split_names) * unit.buckets
            outcome.runs.append(
                make_run(
                    records.data, records.offsets[:-1], records.offsets[1:], keys, key_count, self.blocks
                )
            )
        return outcome
