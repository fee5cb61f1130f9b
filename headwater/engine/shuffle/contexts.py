"""Groups rows with equal context columns into ExampleListWithContext records.

Each row is first written as a list of one example. Its context picks its split and its bucket, so a
group meets in one bucket, where its examples are joined in the order of the input.
"""

from dataclasses import replace

import numpy as np

from headwater._util.arrays import Numbers
from headwater._util.limits import MAX_RECORD_BYTES
from headwater.engine.encode.records import PackedRows
from headwater.engine.shuffle.blocks import BlockStore, Data, make_block_set
from headwater.engine.shuffle.buckets import Bucket, buckets_of, deal_again
from headwater.errors import DataError
from headwater.kernels.buffers import Strings, view
from headwater.kernels.lists import skip_field
from headwater.kernels.sha256 import digests_modulo

# Primes, so that the split, the bucket and the part of a bucket are drawn independently.
_BUCKET_PRIME, _PART_PRIME = 268_435_399, 268_435_367
_TOO_LARGE = (
    f"The rows of one context are over the limit of {MAX_RECORD_BYTES >> 20} MB for a record. "
    "Add a column to context_columns."
)


def _after_field(data: Data, starts: Numbers) -> Numbers:
    skip_field(data, places := starts.copy())
    return places


def contexts_of(data: Data, starts: Numbers) -> Strings:
    middles = _after_field(data, starts)
    return Strings.of_ranges(data, middles, _after_field(data, middles))


def deal_by_context(contexts: Strings, choices: int, prime: int = _BUCKET_PRIME) -> Numbers:
    return digests_modulo(contexts.data, contexts.offsets, prime) % choices


def group(bucket: Bucket, store: BlockStore) -> list[Bucket]:
    def choose(rows: PackedRows, _: int, parts: int) -> Numbers:
        return deal_by_context(contexts_of(rows.data, rows.starts), parts, _PART_PRIME)

    parts = deal_again(bucket, store, choose) if bucket.is_too_large else [bucket]
    return [grouped for part in parts for grouped in _group_in_memory(part, store)]


def _group_in_memory(bucket: Bucket, store: BlockStore) -> list[Bucket]:
    if bucket.size > 4 * MAX_RECORD_BYTES:
        raise DataError(_TOO_LARGE)
    data, starts = replace(bucket, seed=None).load()
    groups = view(contexts_of(data, starts).to_arrow().dictionary_encode().indices, np.int32)
    starts = starts[np.argsort(groups, kind="stable")]
    stops, last_rows = _after_field(data, starts), np.cumsum(np.bincount(groups)) - 1
    stops[last_rows] = _after_field(data, stops[last_rows])  # A group's last row keeps its context.
    rows = Strings.of_ranges(data, starts, stops)
    edges = rows.offsets[np.concatenate([[0], last_rows + 1])]
    if np.diff(edges).max() > MAX_RECORD_BYTES:
        raise DataError(_TOO_LARGE)
    block_set = make_block_set(
        PackedRows.finished(Strings(rows.data, edges)), np.zeros(len(last_rows), np.int64), 1, store
    )
    return list(buckets_of([block_set], range(1), bucket.seed))
