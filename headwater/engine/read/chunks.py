"""Reads a unit as chunks: tables large enough to encode well, whose rows can be traced to their files."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater.engine.plan import Unit
from headwater.errors import RowError, naming
from headwater.sources.base import Piece, Reading, Source
from headwater.sources.expansion import working_size
from headwater.sources.reshape import reshaped, with_partitions
from headwater.storage import store_for
from headwater.storage.files import FetchedEntry
from headwater.storage.prefetch import fetched_ahead

_CHUNK_BYTES, _JOINED_BYTES = 4 << 20, 1 << 20


class Origin(NamedTuple):
    """Where some consecutive rows came from."""

    uri: str
    rows: int
    first_row: int
    lines: NDArray[np.int64] | None


@dataclass
class Chunk:
    first_row: int  # Within the unit.
    tables: list[pa.Table] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    size: int = 0

    def table(self) -> pa.Table:
        return self.tables[0] if len(self.tables) == 1 else pa.concat_tables(self.tables)

    def error(self, row: int, column: str | None, problem: str) -> RowError:
        for origin in self.origins:
            if row < origin.rows:
                break
            row -= origin.rows
        position = origin.first_row + row if origin.lines is None else int(origin.lines[row])
        return RowError(origin.uri, position, column, problem)


def read_chunks(source: Source, unit: Unit, readings: list[Reading]) -> Iterator[Chunk]:
    """Adds a reading to `readings` as it starts on each piece."""
    with closing(_fetched_ahead(source, unit.pieces)) as pieces:
        if source.one_row_per_file:
            yield from _chunks(_many_files(source, unit, pieces, readings))
        else:
            yield from _chunks(_joining_files(source, pieces, readings))


def _fetched_ahead(source: Source, pieces: Sequence[Piece]) -> Generator[Piece, None, None]:
    ends = pieces[0].file.entry, pieces[-1].file.entry
    # A source of whole files reads each in one call, so only waiting for a network is worth sharing.
    is_quick = source.one_row_per_file and not any(store_for(it.uri).remote for it in ends)
    if is_quick or all(isinstance(it.file.entry, FetchedEntry) for it in pieces):
        yield from pieces
        return
    whole = [
        it.file.entry if it.start == 0 and it.share == 1 and not source.reads_streams else None
        for it in pieces
    ]
    with closing(fetched_ahead(whole)) as entries:
        for piece, entry in zip(pieces, entries, strict=True):
            yield piece.with_entry(entry) if entry else piece


def _chunks(batches: Iterator[tuple[pa.Table, list[Origin]]]) -> Iterator[Chunk]:
    chunk, rows = Chunk(0), 0
    for table, origins in batches:
        if chunk.tables and not table.schema.equals(chunk.tables[0].schema, check_metadata=True):
            yield chunk
            chunk = Chunk(rows)
        chunk.tables.append(table)
        chunk.origins += origins
        chunk.size += working_size(table)
        rows += table.num_rows
        if chunk.size >= _CHUNK_BYTES:
            yield chunk
            chunk = Chunk(rows)
    if chunk.tables:
        yield chunk


def _groups(pieces: Iterator[Piece]) -> Iterator[list[Piece]]:
    """Whole fetched files outside partition folders, many at a time, and any other piece alone."""
    group: list[Piece] = []
    size = 0
    for piece in pieces:
        file = piece.file
        joins = isinstance(file.entry, FetchedEntry) and piece.stop is None and "=" not in file.path
        weight = file.size if joins else _JOINED_BYTES + 1
        if group and size + weight > _JOINED_BYTES:
            yield group
            group, size = [], 0
        group.append(piece)
        size += weight
    if group:
        yield group


def _joining_files(
    source: Source, pieces: Iterator[Piece], readings: list[Reading]
) -> Iterator[tuple[pa.Table, list[Origin]]]:
    for group in _groups(pieces):
        if len(group) < 2 or not (joined := source.read_joined([piece.file for piece in group])):
            yield from _file_by_file(source, iter(group), readings)
            continue
        readings += joined.readings
        joined.readings[0].names.update(joined.table.schema.names)
        origins = [
            Origin(piece.file.uri, reading.rows, joined.first_line, None)
            for piece, reading in zip(group, joined.readings, strict=True)
        ]
        yield reshaped(joined.table, source), origins


def _file_by_file(
    source: Source, pieces: Iterator[Piece], readings: list[Reading]
) -> Iterator[tuple[pa.Table, list[Origin]]]:
    for piece in pieces:
        reading = Reading()
        readings.append(reading)
        with naming(piece.file.uri):
            for batch in source.read(piece, reading):
                table = with_partitions(batch.table, piece.file, source)
                origin = Origin(
                    piece.file.uri, table.num_rows, reading.rows + len(reading.set_aside), batch.lines
                )
                reading.rows += table.num_rows
                if source.config.names_columns:
                    reading.names.update(table.schema.names)
                yield reshaped(table, source, reading.names), [origin]


def _many_files(
    source: Source, unit: Unit, pieces: Iterator[Piece], readings: list[Reading]
) -> Iterator[tuple[pa.Table, list[Origin]]]:
    uris = (piece.file.entry.uri for at, piece in enumerate(unit.pieces) if readings[at].rows)
    for table, _ in source.read_many(pieces, readings):
        origins = [Origin(uri, 1, 0, None) for uri in islice(uris, table.num_rows)]
        readings[0].names.update(table.schema.names)
        yield reshaped(table, source), origins
