"""TFRecord files of Examples, SequenceExamples or opaque messages."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from headwater._util.parallel import read_ahead
from headwater.errors import RowError
from headwater.kernels.buffers import from_numpy
from headwater.kernels.frames import HEADER, OVERHEAD
from headwater.loader.decode.examples import Examples, binary_array
from headwater.loader.decode.index import Index, Payloads, TooManyFeaturesError, index_of
from headwater.loader.decode.tfrecords import BLOCK_BYTES, GZIP_ERRORS, is_gzip, read_payloads
from headwater.sources.base import RECORD, Batch, InputFile, Piece, Reading, Sample, Source
from headwater.storage import open_entry

_BATCH_CELLS, _PROBE_BYTES = 1 << 21, 128 << 10
_SHARED_BYTES = 4 << 20
_READ_BYTES = 10 << 20  # Each block has a fixed cost for each feature.


def _table(records: pa.Array, features: dict[str, pa.Array]) -> pa.Table:
    name = "record"
    while name in features:
        name += "_"
    fields = [pa.field(feature, values.type) for feature, values in features.items()]
    schema = pa.schema([pa.field(name, records.type, metadata={RECORD: b""}), *fields])
    return pa.Table.from_arrays([records, *features.values()], schema=schema)


def _untouched(payloads: Payloads) -> pa.Array:
    with_gaps = binary_array(payloads.data, np.stack([payloads.starts, payloads.stops], axis=1).reshape(-1))
    rows = np.arange(0, len(with_gaps), 2, dtype=np.int64)
    return with_gaps.take(from_numpy(rows))


def indexed_parts(
    uri: str, passed: int, payloads: Payloads, sequence: bool, most_cells: int
) -> Iterator[tuple[int, Payloads, Index]]:
    """Sparse records make wide tables, so they come in parts. Each has the count of records before it."""
    try:
        index, rows = index_of(payloads, sequence), len(payloads.starts)
    except TooManyFeaturesError as error:
        raise RowError(uri, passed + error.row, None, str(error)) from None
    if rows <= (step := most_cells // max(len(index.names), 1)):
        yield passed, payloads, index
        return
    for start in range(0, rows, step):
        yield from indexed_parts(
            uri, passed + start, payloads.part(start, start + step), sequence, most_cells
        )


class TfRecordSource(Source):
    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        kinds: dict[str, int] = {}
        blocks = read_payloads(piece.file.entry, _READ_BYTES)
        # Inflating takes as long as decoding, and workers cannot share a file.
        is_shared = piece.file.size > _SHARED_BYTES and self.config.workers != 1
        for passed, payloads in read_ahead(blocks) if is_shared else blocks:
            yield from self._batches(piece.file.uri, passed, payloads, kinds, reading)

    def sample(self, file: InputFile) -> Sample:
        passed, payloads = next(read_payloads(file.entry), (0, None))
        if payloads is None:
            return Sample([], 1.0)
        head, size = open_entry(file.entry).read(_PROBE_BYTES), float(file.size)
        if is_gzip(head):
            with suppress(*GZIP_ERRORS):  # Reading will say where.
                inflater = isal_zlib.decompressobj(31)
                inflated = len(inflater.decompress(head, BLOCK_BYTES))
                size *= inflated / (len(head) - len(inflater.unconsumed_tail) - len(inflater.unused_data))
        tables = [batch.table for batch in self._batches(file.uri, passed, payloads, {}, Reading())]
        taken = int(payloads.stops[-1]) + OVERHEAD - HEADER
        return Sample(tables, taken / max(size, taken))

    def _batches(
        self, uri: str, passed: int, payloads: Payloads, kinds: dict[str, int], reading: Reading
    ) -> Iterator[Batch]:
        sequence = self.config.payload == "sequence_example"
        if self.config.payload == "proto":
            yield Batch(_table(_untouched(payloads), {}))
            return
        for first, part, index in indexed_parts(uri, passed, payloads, sequence, _BATCH_CELLS):
            examples = Examples(index, self.config.feature_order, kinds)
            for row, feature, problem in examples.faults("SequenceExample" if sequence else "Example"):
                text = b64encode(part.data[part.starts[row] : part.stops[row]].tobytes()).decode()
                self.set_aside(reading, RowError(uri, first + row, feature, problem), text)
            if len(examples.sound_rows):
                yield Batch(_table(examples.deterministic(), examples.columns()), first + examples.sound_rows)
