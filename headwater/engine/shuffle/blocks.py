"""Holds rows between encoding and writing: in memory up to a budget, then on disk.

A block set is some megabytes of rows grouped by key, and each group is a block.
"""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from threading import Lock
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from headwater._util.arrays import Numbers
from headwater._util.gzip_members import SAMPLE_BYTES, compressed_share
from headwater.engine.encode.records import PackedRows
from headwater.errors import StorageError
from headwater.kernels import frames
from headwater.kernels.buffers import Strings
from headwater.kernels.machine import WIDE
from headwater.kernels.scratch import scratch
from headwater.storage.local import reporting

Data = NDArray[np.uint8]

BLOCK_SET_BYTES = 48 << 20
_CODEC, _WORTH_COMPRESSING = "lz4_raw", 0.35
_CHECKSUM_BYTES = 8
_NO_KEYS = Strings(np.zeros(0, np.uint8), np.zeros(1, np.int64))
_DAMAGED = "Spilled records came back damaged. Check the disk, and run again."


class Blocks(Protocol):
    def read(self, key: int, start: int, stop: int) -> Data: ...


class BlockStore(Protocol):
    def put(self, data: Data, edges: Numbers) -> Blocks: ...


@dataclass(frozen=True)
class BlockSet:
    counts: Numbers  # The rows of each key.
    framed_sizes: Numbers  # What they will come to in a shard, before gzip.
    edges: Numbers  # Where each key's block starts.
    compressed_share: float
    keys: Strings | None  # The names that its packed rows lack.
    blocks: Blocks

    def read(self, key: int) -> Data:
        return self.blocks.read(key, int(self.edges[key]), int(self.edges[key + 1]))


def make_block_set(rows: PackedRows, keys: Numbers, key_count: int, store: BlockStore) -> BlockSet:
    (counts, framed_sizes), edges = np.zeros((2, key_count), np.int64), np.zeros(key_count + 1, np.int64)
    held = np.empty(int((rows.stops - rows.starts).sum()) + frames.HELD_HEADER * len(keys) + WIDE, np.uint8)
    frames.hold_by_key(*rows[:4], keys, counts, framed_sizes, edges, starts := np.empty_like(keys), held)
    parts = np.array_split(starts, min(4, 1 + int(framed_sizes.sum()) // (16 * SAMPLE_BYTES)))
    pieces = (next(framed(held, part, rows.keys, SAMPLE_BYTES)) for part in parts if len(part))
    sample = [memoryview(bytes(it[:SAMPLE_BYTES])) for it in pieces]  # Each overwrites the one before.
    return BlockSet(counts, framed_sizes, edges, compressed_share(sample), rows.keys, store.put(held, edges))


def held_rows(data: Data, count: int, keys: Strings | None) -> PackedRows:
    starts, stops, sizes = np.empty((3, count), np.int64)
    if not frames.find_held(data, starts, stops, sizes):
        raise StorageError(_DAMAGED)
    return PackedRows(data, starts, stops, sizes, keys)


def framed(data: Data, starts: Numbers, keys: Strings | None, piece_bytes: int) -> Iterator[memoryview]:
    """Held rows as TFRecord frames, in pieces that share a thread's buffer. `data` has WIDE spare bytes."""
    keys, out = keys or _NO_KEYS, scratch("frames", piece_bytes)
    while len(starts):
        rows, size = frames.frame(data, starts, keys.data, keys.offsets, out)
        if rows:
            yield out[:size].data
        else:  # This one record is larger than the buffer.
            out = np.empty(2 * len(out), np.uint8)
        starts = starts[rows:]


def is_worth_compressing(data: Data) -> bool:
    sample = data[:SAMPLE_BYTES]
    return len(pa.compress(sample, _CODEC)) < _WORTH_COMPRESSING * len(sample)


def pack_block(block: Data, compress: bool) -> tuple[Any, bytes]:
    """The bytes to store, and the checksum that follows them."""
    stored = (
        min(block, pa.compress(block, _CODEC, asbytes=True), key=len) if compress and len(block) else block
    )
    return stored, xxhash.xxh3_64_digest(stored)


def _pack_blocks(data: Data, edges: Numbers) -> tuple[bytes, Numbers]:
    """The blocks back to back, and where each starts."""
    compress = is_worth_compressing(data[: edges[-1]])
    blocks = [pack_block(data[start:stop], compress) for start, stop in pairwise(edges.tolist())]
    places = np.cumsum([0, *(len(stored) + _CHECKSUM_BYTES for stored, _ in blocks)])
    return b"".join(chain.from_iterable(blocks)), places


def unpack_block(packed: bytes | memoryview, size: int) -> Data:
    stored = memoryview(packed)[:-_CHECKSUM_BYTES]
    if xxhash.xxh3_64_digest(stored) != packed[-_CHECKSUM_BYTES:]:
        raise StorageError(_DAMAGED)
    return np.frombuffer(stored if len(stored) == size else pa.decompress(stored, size, _CODEC), np.uint8)


@dataclass(frozen=True)
class _Held:
    data: Data

    def read(self, key: int, start: int, stop: int) -> Data:
        return self.data[start:stop]


@dataclass(frozen=True)
class _Spilled:
    descriptor: int
    places: Numbers

    def read(self, key: int, start: int, stop: int) -> Data:
        with reporting("read the spill file in", tempfile.gettempdir()):
            packed = os.pread(self.descriptor, self.places[key + 1] - self.places[key], self.places[key])
        return unpack_block(packed, stop - start)


class LocalBlockStore:
    """The spill file has no name, so it is gone even if the process is killed."""

    def __init__(self, budget: int) -> None:
        self._free, self._spilled, self._lock = budget, 0, Lock()
        self._descriptor: int | None = None

    def put(self, data: Data, edges: Numbers) -> Blocks:
        with self._lock:
            if len(data) <= self._free:
                self._free -= len(data)
                return _Held(data)
        packed, places = _pack_blocks(data, edges)
        with reporting("spill to", f"{tempfile.gettempdir()} (TMPDIR chooses another folder)"):
            with self._lock:
                if self._descriptor is None:
                    with tempfile.TemporaryFile(prefix="headwater-") as file:
                        self._descriptor = os.dup(file.fileno())
                places, self._spilled = places + self._spilled, self._spilled + int(places[-1])
            rest = memoryview(packed)
            while rest:
                rest = rest[os.pwrite(self._descriptor, rest, places[-1] - len(rest)) :]
        return _Spilled(self._descriptor, places)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
