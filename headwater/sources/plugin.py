"""Runs a user's Reader as a source."""

import io
from collections.abc import Iterator

import pyarrow as pa

from headwater.config import IngestConfig
from headwater.plugins import Reader
from headwater.sources.base import Batch, Piece, Reading, Source
from headwater.sources.streams import open_bytes


class PluginSource(Source):
    def __init__(self, config: IngestConfig, reader: type[Reader]) -> None:
        super().__init__(config)
        self._reader = reader

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        stream = open_bytes(piece.file)
        with io.BufferedReader(stream, 1 << 20) if isinstance(stream, io.RawIOBase) else stream as file:
            for batch in self._reader().read(file):
                table = batch if isinstance(batch, pa.Table) else pa.Table.from_batches([batch])
                table.validate(full=True)  # The encoder trusts Arrow's offsets.
                yield Batch(table)
