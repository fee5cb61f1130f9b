"""The shuffle. Dealing rows to random buckets and permuting each bucket orders all rows at random."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from headwater._util.arrays import Numbers
from headwater.engine.encode.records import PackedRows
from headwater.engine.plan import MAX_BUCKETS, MAX_WEIGHT, Unit, derive_seed
from headwater.engine.shuffle.blocks import BlockSet, BlockStore, Data, held_rows, make_block_set
from headwater.kernels.buffers import Strings
from headwater.kernels.machine import WIDE
from headwater.kernels.random import deal, permute
from headwater.kernels.scratch import scratch

MAX_BUCKET_BYTES = 3 * MAX_WEIGHT


@dataclass(frozen=True)
class Bucket:
    """Rows that are put in order together."""

    blocks: Callable[[], Iterable[tuple[Data, int]]]  # Reads them in parts, each with its count of rows.
    keys: Strings | None  # The names that its packed rows lack.
    number: int  # Among the keys that rows were dealt to.
    rows: int
    size: int  # As frames, which are never smaller than the rows that are held.
    compressed_size: int  # Whole, so that it adds up alike in any order.
    seed: int | None  # None keeps the input order.

    @property
    def is_too_large(self) -> bool:
        return self.seed is not None and self.size > MAX_BUCKET_BYTES and self.rows > 1

    def load(self) -> tuple[Data, Numbers]:
        """The held rows, in this thread's scratch buffer, and where each one starts, in their final order."""
        data, starts, at, row = scratch("packed", self.size + WIDE), np.empty(self.rows, np.int64), 0, 0
        for block, rows in self.blocks():
            copy = data[at : at + len(block)]
            copy[:] = block
            starts[row : row + rows] = held_rows(copy, rows, None).starts + at  # While it is in the cache.
            at, row = at + len(block), row + rows
        if self.seed is not None:
            permute(self.seed, starts)
        return data, starts


def _blocks_of(block_sets: Sequence[BlockSet], key: int) -> Iterator[tuple[Data, int]]:
    return ((it.read(key), count) for it in block_sets if (count := int(it.counts[key])))


def buckets_of(block_sets: Sequence[BlockSet], keys: range, seed: int | None) -> Iterator[Bucket]:
    rows, sizes, compressed = np.zeros((3, len(keys)), np.int64)
    for block_set in block_sets:
        block_sizes = block_set.framed_sizes[keys.start : keys.stop]
        rows += block_set.counts[keys.start : keys.stop]
        sizes += block_sizes
        compressed += np.ceil(block_sizes * block_set.compressed_share).astype(np.int64)
    names = next((it.keys for it in block_sets if it.keys), None)
    for key, count, size, estimate in zip(
        keys, rows.tolist(), sizes.tolist(), compressed.tolist(), strict=True
    ):
        if count:
            own_seed = None if seed is None else derive_seed(seed, key)
            yield Bucket(partial(_blocks_of, block_sets, key), names, key, count, size, estimate, own_seed)


class BlockIndex:
    """The block sets of each shuffle group, in the order of the input."""

    def __init__(self) -> None:
        self._groups: dict[int, list[BlockSet]] = {}
        self._buckets = self._seed = 0

    def add(self, unit: Unit, block_sets: Sequence[BlockSet]) -> None:
        self._buckets, self._seed = unit.buckets, unit.seed
        self._groups.setdefault(unit.group, []).extend(block_sets)

    def buckets(self, split: int, shuffle: bool) -> Iterator[Bucket]:
        keys = range(split * self._buckets, (split + 1) * self._buckets)
        for group, block_sets in sorted(self._groups.items()):
            if shuffle:
                yield from buckets_of(block_sets, keys, derive_seed(self._seed, "permute", group))
            else:
                yield from (bucket for it in block_sets for bucket in buckets_of([it], keys, None))


def divide(bucket: Bucket, store: BlockStore) -> list[Bucket]:
    """Deals a bucket that is too large to sort in memory to smaller ones."""

    def choose(rows: PackedRows, dealt: int, parts: int) -> Numbers:
        deal(derive_seed(bucket.seed, "deal"), dealt, parts, keys := np.zeros(len(rows.starts), np.int64))
        return keys

    if not bucket.is_too_large:
        return [bucket]
    return [smallest for part in deal_again(bucket, store, choose) for smallest in divide(part, store)]


def deal_again(
    bucket: Bucket, store: BlockStore, choose: Callable[[PackedRows, int, int], Numbers]
) -> list[Bucket]:
    """`choose` takes some rows, the count of those dealt so far and the number of parts."""
    parts, block_sets, dealt = min(-(-bucket.size // MAX_WEIGHT), MAX_BUCKETS), [], 0
    for data, count in merged_blocks(bucket):
        rows = held_rows(data, count, bucket.keys)
        block_sets.append(make_block_set(rows, choose(rows, dealt, parts), parts, store))
        dealt += count
    return [  # The new block sets' own estimates would depend on how the rows were held.
        replace(it, compressed_size=it.size * bucket.compressed_size // bucket.size)
        for it in buckets_of(block_sets, range(parts), derive_seed(bucket.seed, "divide"))
    ]


def merged_blocks(bucket: Bucket) -> Iterator[tuple[Data, int]]:
    blocks, rows, size = [], 0, 0
    for block, count in bucket.blocks():
        blocks.append(block)
        rows, size = rows + count, size + len(block)
        if size >= MAX_WEIGHT:
            yield np.concatenate(blocks), rows
            blocks, rows, size = [], 0, 0
    if blocks:
        yield np.concatenate(blocks), rows
