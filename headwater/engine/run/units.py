"""Takes one unit through the stages, from reading it to dealing its records."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from headwater.engine.encode.table import Surveyed
from headwater.engine.merge.results import UnitResult
from headwater.engine.merge.summaries import Summary
from headwater.engine.plan import Unit, derive_seed
from headwater.engine.read.chunk_evidence import (
    add_counts,
    certain_columns,
    check_fixed_types,
    decimal_marks_by_file,
)
from headwater.engine.read.chunks import Chunk, read_chunks
from headwater.engine.read.row_selection import RowSelection
from headwater.engine.run.chunk_encoding import ChunkEncoder
from headwater.engine.run.passes import Pass
from headwater.engine.shuffle.blocks import BlockStore
from headwater.engine.shuffle.census import Digests, entries_of
from headwater.engine.shuffle.dealing import deal_records
from headwater.engine.shuffle.split_keys import KeyRule
from headwater.engine.statistics.summary import summarize
from headwater.errors import DataError
from headwater.kernels import evidence as ev
from headwater.sources.base import Reading, Source

_NO_ROWS = np.zeros(0, np.int8)

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@dataclass
class EncodePass:
    """One pass over the units under one schema. Once that is disproved, the units only survey."""

    source: Source
    current: Pass
    blocks: BlockStore
    disproved: Event = field(default_factory=Event)
    cancelled: Event = field(default_factory=Event)

    def process(self, unit: Unit, mapper: Mapper = map) -> UnitResult:
        summary, readings = Summary(), list[Reading]()
        result, chunks = UnitResult(summary, readings=readings), read_chunks(self.source, unit, readings)
        try:
            for part in mapper(lambda chunk: self._process_chunk(unit, chunk, summary.is_encoded), chunks):
                summary.add(part.summary)
                result.block_sets += part.block_sets
                result.bad_rows += part.bad_rows
                if self.cancelled.is_set():
                    break
        except DataError as error:
            result.error = error
        summary.span_columns[unit.span] = {
            name: not it.optional for name, it in summary.evidence.items() if not it.evidence & ev.HIDDEN
        }
        summary.row_digests.setdefault(unit.split or "", 0)
        return result

    def _process_chunk(self, unit: Unit, chunk: Chunk, wanted: bool) -> UnitResult:
        config, schema, rows = (
            self.source.config,
            self.current.schema,
            RowSelection(chunk, self.source.config),
        )
        summary = Summary(decimal_marks=decimal_marks_by_file(schema, chunk, rows.surveyed), is_encoded=False)
        # Rows that cannot be kept must have no say in the other columns' types. A filter sees them first.
        if config.rejects and not config.where:
            rows.without_bad_rows(partial(check_fixed_types, schema), self._judged(rows.surveyed))
        summary.evidence, result = dict(rows.surveyed.evidence), UnitResult(summary, bad_rows=rows.set_aside)
        if not wanted or self.disproved.is_set() or not schema.admits(summary.evidence):
            return result

        typed_missing = (config.missing or self.source.missing) == "empty"
        rule = KeyRule(config, schema, typed_missing, self.source.rows_have_own_columns, unit.hashed_before)

        verdicts = self.current.verdicts
        own = (
            None if verdicts is None else verdicts.get(unit.index, _NO_ROWS)[chunk.first_row :][: rows.count]
        )
        if (encoded := ChunkEncoder(rows, rule, unit.split, self._judged(rows.surveyed)).encode(own)) is None:
            return result
        surveyed, columns, features, records, splits = encoded
        summary.evidence |= {
            name: it.result._replace(evidence=schema.columns[name].evidence)
            for name, it in schema.derived.items()
        }
        add_counts(summary.evidence, surveyed, columns, records.rows)
        summary.left_out, summary.is_encoded = rows.left_out, True
        if not len(records.rows):
            return result
        if config.needs_census and verdicts is None:
            places = chunk.first_row + rows.places[records.rows]
            entries = entries_of(rule, surveyed, columns, records, splits, places, unit.index)
            summary.digests = [Digests.of(entries, unit.index, self.blocks)]
            return result

        result.block_sets, splits, summary.row_digests[unit.split or ""] = deal_records(
            config, unit, chunk.first_row, records, splits, self.blocks
        )
        if config.statistics:
            nowhere = len(config.split_names)  # The split of rows that were left out.
            row_splits = np.full(surveyed.rows, nowhere)
            row_splits[records.rows] = splits
            sampling = derive_seed("statistics", unit.index, chunk.first_row)
            summary.statistics = summarize(features, row_splits, typed_missing, sampling)
            summary.statistics.pop(nowhere, None)
        return result

    def _judged(self, surveyed: Surveyed) -> Container[str] | None:
        return None if self.current.settled else certain_columns(self.current.schema, surveyed)
