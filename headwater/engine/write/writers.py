"""Writes shards. Members are prepared side by side, and then written in order."""

import io
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np
import xxhash

from headwater import storage
from headwater._util.gzip_members import INCOMPRESSIBLE, gzip_member
from headwater.dataset.manifest import Kind, Shard
from headwater.engine.shuffle.blocks import framed
from headwater.engine.write.deflate import TableDeflater
from headwater.engine.write.shards import Member, ShardPlan
from headwater.kernels.deflate import WINDOW
from headwater.options.config import IngestConfig
from headwater.storage.base import Writer

_LEVELS_FOR_TABLES, _SAMPLE_BYTES, _TABLE_PIECE_BYTES = (2, 3), 128 << 10, 2 << 20
_AS_SMALL = 1.03  # Where the sizes are close, the kernel for tables is several times as fast.
_GATHER_BYTES = 256 << 10  # Stays in the cache until it is compressed.
_MEMBER_BYTES = 4 << 20  # Before gzip. A loader seeks to members, and mixes the rows of several in memory.


class _Summed(io.RawIOBase):
    def __init__(self, file: Writer) -> None:
        self._file, self.digest, self.size = file, xxhash.xxh3_128(), 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(data)
        self.digest.update(data)
        self.size += len(data)
        return len(data)


class ShardWriter(Protocol):
    def prepare(self, member: Member) -> Any: ...

    def write(self, file: Any, prepared: Iterable[Any]) -> list[tuple[int, int, int]]:
        """Returns what the manifest records of the gzip members."""


class _TfRecordWriter:
    def __init__(self, level: int) -> None:
        self._level = level

    def prepare(self, member: Member) -> list[tuple[int, bytes]]:
        """Gzip members, each with its count of rows."""
        bucket, (data, starts) = member.bucket, member.load()
        level = self._level if bucket.compressed_size < INCOMPRESSIBLE * bucket.size else 0
        count = min(-(-bucket.size * len(starts) // (bucket.rows * _MEMBER_BYTES)), len(starts))
        compress: Callable[[Iterable[memoryview]], bytes] = partial(gzip_member, level=level)
        piece_bytes = _GATHER_BYTES
        if level in _LEVELS_FOR_TABLES and _SAMPLE_BYTES < bucket.size < WINDOW * bucket.rows:
            sample = next(framed(data, starts, bucket.keys, _SAMPLE_BYTES))
            if (deflater := TableDeflater(sample)).sample_size < _AS_SMALL * len(compress([sample])):
                compress, piece_bytes = deflater.member, _TABLE_PIECE_BYTES
        return [
            (len(part), compress(framed(data, part, bucket.keys, piece_bytes)))
            for part in np.array_split(starts, count)
        ]

    def write(self, file: _Summed, prepared: Iterable[list[tuple[int, bytes]]]) -> list[tuple[int, int, int]]:
        written = [
            (rows, file.write(member), int.from_bytes(member[-4:], "little"))  # Gzip ends with that size.
            for parts in prepared
            for rows, member in parts
        ]
        if not file.size:
            file.write(gzip_member([], 0))
        return written


def writer_for(config: IngestConfig, kinds: Mapping[str, Kind | None]) -> ShardWriter:
    if config.payload != "parquet":
        return _TfRecordWriter(config.compression)
    from headwater.engine.write.parquet import ParquetWriter

    return ParquetWriter(kinds, config.feature_order)


def write_shard(writer: ShardWriter, folder: str, shard: ShardPlan, prepared: Iterable[Any]) -> Shard:
    uri = storage.join(folder, shard.path)
    with storage.store_for(uri).create(uri) as target:
        members = writer.write(file := _Summed(target), prepared)
    checksum = f"xxh128:{file.digest.hexdigest()}"
    return Shard(
        path=shard.path,
        split=shard.split,
        rows=shard.rows,
        size=file.size,
        checksum=checksum,
        members=members,
    )
