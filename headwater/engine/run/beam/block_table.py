"""Buckets in scratch files. A file holds its blocks in the order of the buckets, and then a table of them.

So a task that needs some consecutive buckets reads one range of each file.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headwater import storage
from headwater._util.arrays import Numbers, edges_of
from headwater._util.parallel import ordered_map
from headwater.engine.run.beam.scratch import Place, ScratchFile
from headwater.engine.shuffle.blocks import Data, is_worth_compressing, unpack_block
from headwater.engine.shuffle.buckets import Bucket, merged_blocks
from headwater.engine.write.shards import Extent
from headwater.kernels.buffers import Strings

READERS = 8
_FETCHED_BYTES = 384 << 20  # At once, from an object store.
_FIELDS = "split", "bucket", "seed", *Extent._fields, "start", "stop", "unpacked_size", "file"
_BLOCK = np.dtype([(name, np.int64) for name in _FIELDS])

Blocks = NDArray[Any]
Read = Callable[[int, int, int], bytes | memoryview]  # A file's number, and a range of it.


def add_buckets(file: ScratchFile, buckets: Iterable[tuple[int, Bucket]], saves_space: bool) -> Place:
    """Each comes with its split. Returns the place of the table."""
    table, keys, compress = [], None, None if saves_space else False
    for split, bucket in buckets:
        keys, sizes = keys or bucket.keys, (bucket.size, bucket.compressed_size)
        for data, rows in merged_blocks(bucket):
            compress = is_worth_compressing(data) if compress is None else compress
            place = file.add_block(data, compress)
            where = place.start, place.stop, place.size
            table.append((split, bucket.number, bucket.seed or 0, rows, *sizes, *where, 0))
            sizes = 0, 0  # The first block has counted for all.
    return file.add_value((np.array(table, np.int64).ravel(), keys))


@dataclass(frozen=True)
class BlockTable:
    """Blocks by split and bucket, and within a bucket in the order of the files."""

    blocks: Blocks
    files: Sequence[ScratchFile]
    keys: Strings | None
    is_shuffled: bool

    @classmethod
    def load(cls, places: Sequence[Place], is_shuffled: bool) -> "BlockTable":
        tables, keys = zip(*ordered_map(Place.value, places, READERS), strict=True)
        blocks = np.concatenate(tables).view(_BLOCK)
        blocks["file"] = np.repeat(np.arange(len(tables)), [len(it) // len(_FIELDS) for it in tables])
        blocks = blocks[np.lexsort((blocks["bucket"], blocks["split"]))]
        return cls(blocks, [it.file for it in places], next(filter(None, keys), None), is_shuffled)

    def _edges(self) -> Numbers:
        """Where each bucket's blocks start, and where the last one's end."""
        changes = np.diff(self.blocks["split"], prepend=-1) | np.diff(self.blocks["bucket"], prepend=-1)
        return np.append(np.flatnonzero(changes), len(self.blocks))

    def _passed(self, amounts: Numbers, edges: Numbers) -> Numbers:
        return edges_of(amounts)[edges]

    def of_split(self, split: int) -> "BlockTable":
        return replace(self, blocks=self.blocks[self.blocks["split"] == split])

    def extent(self) -> Extent:
        return Extent(*(int(self.blocks[name].sum()) for name in Extent._fields))

    def holding(self, ranges: Iterable[range]) -> Iterator[tuple["BlockTable", int]]:
        """For each range of rows, the buckets that hold it, and how many of their rows come before it."""
        passed = self._passed(self.blocks["rows"], edges := self._edges())
        for rows in ranges:
            first, last = np.searchsorted(passed, rows.start, "right") - 1, np.searchsorted(passed, rows.stop)
            yield (
                replace(self, blocks=self.blocks[edges[first] : edges[last]]),
                rows.start - int(passed[first]),
            )

    def divided(self, count: int) -> Iterator["BlockTable"]:
        """Into at most `count` parts of whole buckets, of about the same size."""
        passed = self._passed(self.blocks["size"], edges := self._edges())
        cuts = np.unique(edges[np.searchsorted(passed, np.linspace(0, passed[-1], count + 1))])
        return (replace(self, blocks=self.blocks[start:stop]) for start, stop in pairwise(cuts.tolist()))

    def buckets(self, read: Read | None = None) -> Iterator[Bucket]:
        """They read each block when it is needed."""
        for start, stop in pairwise(self._edges().tolist()):
            own = replace(self, blocks=self.blocks[start:stop])
            number, seed = (int(own.blocks[name][0]) for name in ("bucket", "seed"))
            blocks = partial(own._read, read or self._from_store)
            yield Bucket(blocks, self.keys, number, *own.extent(), seed if self.is_shuffled else None)

    def fetched_buckets(self) -> Iterator[Bucket]:
        """From an object store, they are fetched many at a time."""
        if not storage.store_for(self.files[0].uri).remote:
            yield from self.buckets()
            return
        passed = self._passed(self.blocks["stop"] - self.blocks["start"], edges := self._edges())
        first = 0
        while first < len(edges) - 1:
            fitting = int(np.searchsorted(passed, passed[first] + _FETCHED_BYTES, "right")) - 1
            part = replace(self, blocks=self.blocks[edges[first] : edges[max(fitting, first + 1)]])
            yield from part.buckets(part._fetch() if fitting > first else None)
            first = max(fitting, first + 1)

    def _from_store(self, file: int, start: int, stop: int) -> bytes:
        return self.files[file].read(start, stop)

    def _fetch(self) -> Read:
        files = self.blocks["file"].tolist()
        starts = dict(zip(files[::-1], self.blocks["start"][::-1].tolist(), strict=True))
        stops = dict(zip(files, self.blocks["stop"].tolist(), strict=True))
        ranges = ordered_map(lambda it: self._from_store(it, starts[it], stops[it]), starts, READERS)
        held = {file: memoryview(data) for file, data in zip(starts, ranges, strict=True)}
        return lambda file, start, stop: held[file][start - starts[file] : stop - starts[file]]

    def _read(self, read: Read) -> Iterator[tuple[Data, int]]:
        wanted = self.blocks[["file", "start", "stop", "unpacked_size", "rows"]]
        for file, start, stop, size, rows in wanted.tolist():
            yield unpack_block(read(file, start, stop), size), rows
