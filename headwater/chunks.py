"""Reads a unit as chunks: tables large enough to encode well, whose rows can be traced to their files."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater import storage
from headwater.parallel import ordered_map
from headwater.plan import Unit, naming
from headwater.sources.base import Batch, Piece, Reading, RowError, Source

_CHUNK_BYTES = 4 << 20
_SMALL_FILE_BYTES, _AHEAD_BYTES, _AHEAD_REQUESTS = 8 << 20, 32 << 20, 16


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
    with closing(_fetched_ahead(unit.pieces)) as pieces:
        yield from _chunks(source, pieces, readings)


def _is_small_and_remote(piece: Piece) -> bool:
    is_whole = piece.start == 0 and piece.share == 1
    return is_whole and piece.file.size <= _SMALL_FILE_BYTES and storage.store_for(piece.file.uri).remote


def _fetched_ahead(pieces: tuple[Piece, ...]) -> Generator[Piece, None, None]:
    """Small remote files take one request each, and many requests wait at once."""

    def fetch(piece: Piece) -> Piece:
        if not _is_small_and_remote(piece):
            return piece
        return replace(piece, file=replace(piece.file, entry=storage.fetch(piece.file.entry)))

    sizes = [piece.file.size for piece in pieces if _is_small_and_remote(piece)]
    within_memory = _AHEAD_BYTES // (2 * max([1, *sizes]))
    return ordered_map(fetch, pieces, min(len(sizes), _AHEAD_REQUESTS, within_memory))


def _chunks(source: Source, pieces: Iterator[Piece], readings: list[Reading]) -> Iterator[Chunk]:
    chunk, rows = Chunk(0), 0
    for piece in pieces:
        reading = Reading()
        readings.append(reading)
        for table, lines in _batches(source, piece, reading):
            if chunk.tables and not table.schema.equals(chunk.tables[0].schema, check_metadata=True):
                yield chunk
                chunk = Chunk(rows)
            chunk.tables.append(table)
            chunk.origins.append(Origin(piece.file.uri, table.num_rows, reading.rows, lines))
            chunk.size += table.get_total_buffer_size()
            reading.rows += table.num_rows
            rows += table.num_rows
            if chunk.size >= _CHUNK_BYTES:
                yield chunk
                chunk = Chunk(rows)
    if chunk.tables:
        yield chunk


def _batches(source: Source, piece: Piece, reading: Reading) -> Iterator[Batch]:
    with naming(piece.file):
        yield from source.read(piece, reading)
