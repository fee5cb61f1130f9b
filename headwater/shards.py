"""Cuts a split's buckets into shards with even row counts, and writes them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from headwater import storage
from headwater.buckets import Bucket
from headwater.compression import INCOMPRESSIBLE, gzip_member
from headwater.config import IngestConfig
from headwater.kernels.frames import OVERHEAD, gather_frames
from headwater.manifest import Shard

_GATHER_BYTES = 256 << 10  # Stays in the cache until it is compressed.
_MAX_SHARDS = 99_999


@dataclass(frozen=True)
class Member:
    """Some consecutive rows of a bucket, which become one gzip member."""

    bucket: Bucket
    start: int
    stop: int


@dataclass(frozen=True)
class ShardPlan:
    path: str
    split: str
    members: list[Member]


def plan_shards(config: IngestConfig, split: str, buckets: Sequence[Bucket]) -> list[ShardPlan]:
    rows = sum(bucket.rows for bucket in buckets)
    by_size = round(sum(bucket.compressed_size for bucket in buckets) / config.shard_size)
    count = config.shards or max(1, min(by_size, rows, _MAX_SHARDS))
    shards, index, start = [], 0, 0
    for number in range(count):
        members, wanted = [], rows * (number + 1) // count - rows * number // count
        while wanted:
            stop = min(start + wanted, buckets[index].rows)
            members.append(Member(buckets[index], start, stop))
            wanted -= stop - start
            index, start = (index + 1, 0) if stop == buckets[index].rows else (index, stop)
        shards.append(ShardPlan(f"Split-{split}/data_tfrecord-{number:05}-of-{count:05}.gz", split, members))
    return shards


def compress_member(member: Member, level: int) -> bytes:
    is_worth_it = member.bucket.compressed_size < INCOMPRESSIBLE * member.bucket.size
    return gzip_member(_frames_in_order(member), level if is_worth_it else 0)


def _frames_in_order(member: Member) -> Iterator[memoryview]:
    data, starts = member.bucket.load()
    starts, gathered = starts[member.start : member.stop], np.empty(_GATHER_BYTES, np.uint8)
    while len(starts):
        rows, size = gather_frames(data, starts, gathered)
        if rows:
            yield gathered[:size].data
        else:  # This one record is larger than the buffer.
            rows, at = 1, int(starts[0])
            yield data[at : at + int.from_bytes(data[at : at + 8].data, "little") + OVERHEAD].data
        starts = starts[rows:]


def write_shard(folder: str, shard: ShardPlan, members: Iterable[bytes]) -> Shard:
    uri, digest, size = storage.join(folder, shard.path), xxhash.xxh3_128(), 0
    with storage.store_for(uri).create(uri) as file:
        for data in members if shard.members else [gzip_member([], 0)]:
            file.write(data)
            digest.update(data)
            size += len(data)
    rows = sum(member.stop - member.start for member in shard.members)
    return Shard(
        path=shard.path, split=shard.split, rows=rows, size=size, checksum=f"xxh128:{digest.hexdigest()}"
    )
