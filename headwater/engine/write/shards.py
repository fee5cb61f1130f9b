"""Cuts a split's buckets into shards with even row counts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from headwater._util.arrays import Numbers
from headwater.engine.shuffle.blocks import Data
from headwater.engine.shuffle.buckets import Bucket
from headwater.options.config import IngestConfig

_MAX_SHARDS = 99_999
_MOST_LISTED_BYTES = 4 << 40  # Of records. The list of their gzip members would swamp the manifest.
_TFRECORD_NAME, _PARQUET_NAME = "data_tfrecord-{:05}-of-{:05}.gz", "data_parquet-{:05}-of-{:05}.parquet"


@dataclass(frozen=True)
class Member:
    """Some consecutive rows of a bucket, which become one gzip member or row group."""

    bucket: Bucket
    start: int
    stop: int

    def load(self) -> tuple[Data, Numbers]:
        data, starts = self.bucket.load()
        return data, starts[self.start : self.stop]


class Extent(NamedTuple):
    """What some consecutive buckets hold."""

    rows: int
    size: int
    compressed_size: int


@dataclass(frozen=True)
class ShardPlan:
    path: str
    split: str
    first_row: int  # In its split.
    rows: int
    lists_members: bool


def plan_shards(config: IngestConfig, splits: Mapping[str, Sequence[Bucket | Extent]]) -> list[ShardPlan]:
    name = _PARQUET_NAME if config.payload == "parquet" else _TFRECORD_NAME
    lists_members = sum(it.size for own in splits.values() for it in own) <= _MOST_LISTED_BYTES
    shards = []
    for split, own in splits.items():
        rows = sum(it.rows for it in own)
        by_size = round(sum(it.compressed_size for it in own) / config.shard_size)
        count = config.shards or max(1, min(by_size, rows, _MAX_SHARDS))
        for number in range(count):
            start, stop = rows * number // count, rows * (number + 1) // count
            path = f"Split-{split}/{name.format(number, count)}"
            shards.append(ShardPlan(path, split, start, stop - start, lists_members))
    return shards


def members_of(shards: Iterable[ShardPlan], buckets: Iterable[Bucket], passed: int = 0) -> Iterator[Member]:
    """For consecutive shards, whose rows follow the first `passed` of the buckets."""
    rest, bucket = iter(buckets), None
    for shard in shards:
        wanted = shard.rows
        while wanted:
            bucket = bucket or next(rest)
            stop = min(passed + wanted, bucket.rows)
            yield Member(bucket, passed, stop)
            wanted -= stop - passed
            bucket, passed = (None, 0) if stop == bucket.rows else (bucket, stop)
