"""ORC, a stripe at a time."""

from collections.abc import Iterator

from headwater.sources.base import Batch, InputFile, Piece, Reading, Sample, Source
from headwater.sources.orc.reader import open_orc
from headwater.sources.parts import checked_batches, cut_evenly, sample_of
from headwater.sources.streams import open_bytes
from headwater.sources.streams import open_seekable as open_seekable
from headwater.storage.files import EntryFile


class OrcSource(Source):
    def cut(self, file: InputFile, parts: int) -> list[Piece]:
        if not isinstance(stream := open_bytes(file), EntryFile):
            return [Piece(file)]
        with open_orc(stream) as ask:
            return cut_evenly(file, ask("outline")[0], parts)

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        with open_orc(open_seekable(piece.file)) as ask:
            stripes, rows, schema = ask("outline")
            found = 0
            for stripe in range(stripes)[piece.start : piece.stop]:
                found += len(part := ask(stripe))
                yield from checked_batches(part)
            if piece.start == 0 and (found if piece.share == 1 else ask("stripe rows")) != rows:
                raise ValueError(f"its stripes do not hold the {rows:,} rows that its footer states.")
        if not stripes:
            yield from checked_batches(schema.empty_table())

    def sample(self, file: InputFile) -> Sample:
        with open_orc(open_seekable(file)) as ask:
            if not (rows := ask("outline")[1]):
                return Sample([], None)
            return sample_of(stripe := ask(0), len(stripe) / rows)
