"""Gives records that lie in memory to the decoder of imported Examples."""

import numpy as np
import pyarrow as pa

from headwater.errors import DataError
from headwater.loader.decode.examples import Examples
from headwater.loader.decode.index import Payloads, index_of


def decode_examples(records, sequence=False):
    """One large_list column for each feature, or with `sequence` for each feature of the context.

    A row is null where the feature is absent or has no kind. A feature that never has one is of null type.
    """
    examples = Examples(index_of(payloads_of(records), sequence), "bytewise", {})
    for row, feature, problem in examples.faults("SequenceExample" if sequence else "Example"):
        raise DataError(f"Record {row + 1}{'' if feature is None else f', feature {feature!r}'}: {problem}")
    if columns := examples.columns():
        return pa.table(columns)
    return pa.table({"rows": pa.nulls(len(examples.sound_rows))}).select([])


def payloads_of(records):
    kind = pa.large_binary()
    array = records.cast(kind) if isinstance(records, pa.Array) else pa.array(records, kind)
    _, offsets, data = array.buffers()
    edges = np.frombuffer(offsets or bytes(8), np.int64)[array.offset :][: len(array) + 1]
    return Payloads(np.frombuffer(data or b"", np.uint8), edges[:-1], edges[1:])
