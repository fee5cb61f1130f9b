"""Arrow's own formats: the IPC file (which is Feather 2), the IPC stream and Feather 1."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from headwater.sources.base import Batch, InputFile, Piece, Reading, Sample, Source
from headwater.sources.parts import checked_batches, cut_evenly, sample_of
from headwater.sources.streams import open_bytes
from headwater.sources.streams import open_seekable as open_seekable
from headwater.storage.files import EntryFile

_FILE_MAGIC, _FEATHER_1_MAGIC = b"ARROW1", b"FEA1"
_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


def _start_of(stream: Any) -> bytes:
    stream.seek(0)
    start = stream.read(len(_FILE_MAGIC))
    stream.seek(0)
    return start


def _stream_parts(stream: Any) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Each batch, and the byte at which it ends."""
    reader = pa.ipc.open_stream(stream, options=_OPTIONS)
    start = end = stream.tell()
    for batch in reader:
        yield batch, (end := stream.tell())
    # Arrow takes a stream that was cut between two batches for a whole one, and ignores a second stream.
    last = stream.tell()
    stream.seek(last - 4)
    if last - end < 4 or stream.read(4) != bytes(4):
        raise ValueError("the stream has no end marker, so it may be cut short. Close its writer.")
    if stream.read(1):
        raise ValueError("more bytes follow the end of the stream. Keep each stream in a file of its own.")
    if start == end:
        yield reader.schema.empty_table(), last


def _parts(piece: Piece) -> Iterator[tuple[pa.RecordBatch | pa.Table, float]]:
    """At least one part, each with the share of the file that is read by then."""
    start = _start_of(stream := open_seekable(piece.file))
    if start == _FILE_MAGIC:
        reader = pa.ipc.open_file(stream, options=_OPTIONS)
        count = reader.num_record_batches
        for index in range(count)[piece.start : piece.stop]:
            yield reader.get_batch(index), (index + 1) / count
        if not count:
            yield reader.schema.empty_table(), 1
    elif start.startswith(_FEATHER_1_MAGIC):
        from pyarrow.feather import read_table

        yield read_table(stream, use_threads=False), 1
    else:
        size = stream.seek(0, 2)
        stream.seek(0)
        yield from ((batch, end / size) for batch, end in _stream_parts(stream))


class IpcSource(Source):
    def cut(self, file: InputFile, parts: int) -> list[Piece]:
        stream = open_bytes(file)
        if not isinstance(stream, EntryFile) or _start_of(stream) != _FILE_MAGIC:
            return [Piece(file)]
        return cut_evenly(file, pa.ipc.open_file(stream, options=_OPTIONS).num_record_batches, parts)

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        for part, _ in _parts(piece):
            yield from checked_batches(part)

    def sample(self, file: InputFile) -> Sample:
        return sample_of(*next(_parts(Piece(file))))
