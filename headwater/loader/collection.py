"""All that a reader needs to know of some stored rows, from a dataset's manifest or from bare files."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from headwater import storage
from headwater._util.digests import digest
from headwater._util.parallel import ordered_map
from headwater._util.resources import usable_cores
from headwater.dataset import Dataset, shards_of
from headwater.dataset.manifest import Kind, Shard
from headwater.errors import DataError
from headwater.loader import order, reader
from headwater.loader.cache import Cache
from headwater.loader.decode.pool import Pool
from headwater.loader.extents import MEND, Extent, File, recorded_extents
from headwater.loader.position import Share
from headwater.loader.records import Chunk, RecordFormat
from headwater.loader.scanning import scan

T = TypeVar("T")


@dataclass(frozen=True)
class Collection:
    extents: Sequence[Extent]
    kinds: Mapping[str, Kind | None]
    cache: Cache
    name: str = ""  # Tells it from other rows that lie in extents of the same sizes.
    pool: Pool = field(default_factory=Pool, compare=False)

    @property
    def rows(self) -> int:
        return sum(it.rows for it in self.extents)

    def digest(self) -> str:
        return digest([self.name, [(it.first_row, it.rows, it.weight) for it in self.extents]])

    def read(
        self,
        names: Sequence[str],
        ranges: order.Ranges,
        share: Share,
        finish: Callable[[Chunk, int], T],
        seed: int | None = None,
        epoch: int = 0,
    ) -> Generator[T, None, None]:
        kinds = {name: self.kinds[name] for name in names}
        if any(it.encoding == "parquet" for it in self.extents[:1]):
            from headwater.loader.row_groups import ParquetFormat

            format: reader.Format = ParquetFormat(kinds)
        else:
            format = RecordFormat(kinds, self.cache, self.pool)
        return reader.read(
            format, len(kinds), order.windows(self.extents, ranges, seed, epoch), share, finish
        )

    def head(self, names: Sequence[str], rows: int, finish: Callable[[Chunk], T]) -> Generator[T, None, None]:
        """The first rows in their stored order."""
        rows = min(rows, self.rows)
        return self.read(names, [(0, rows)] if rows else [], Share(0, 1, rows, ()), lambda it, _: finish(it))

    @classmethod
    def of(
        cls, dataset: Dataset, splits: Sequence[str], cache: Cache, seeks: bool, rows: int | None = None
    ) -> "Collection":
        """`seeks` is for reading other than from start to end. With `rows`, later shards may be left out."""
        dataset.require_examples()
        shards = []
        for shard in (it for it in shards_of(dataset, splits) if it.rows):
            if rows is not None and (rows := rows - shard.rows) + shard.rows <= 0:
                break
            shards.append(shard)
        parts = ordered_map(partial(_extents, dataset.uri, cache, seeks), shards, usable_cores())
        kinds = {it.name: it.kind for it in dataset.manifest.features}
        return cls([it for part in parts for it in part], kinds, cache, " ".join([dataset.id, *splits]))


def _extents(folder: str, cache: Cache, seeks: bool, shard: Shard) -> list[Extent]:
    file = File(storage.join(folder, shard.path), shard.size)
    if shard.members:
        extents = list(recorded_extents(file, shard))
    elif shard.path.endswith(".parquet"):
        from headwater.loader.row_groups import row_groups

        extents = row_groups(file)
    elif seeks:
        extents = scan(file, cache, with_features=False).extents
    else:
        whole = Extent(file, "gzip", 0, shard.size, 0, shard.rows, shard.size)
        sample = next(RecordFormat({}, cache, Pool()).blocks(whole), None)
        extents = [whole._replace(weight=sample.nbytes * shard.rows // len(sample))] if sample else []
    if (found := sum(it.rows for it in extents)) != shard.rows:
        raise DataError(f"{file.uri} has {found:,} records, but the manifest says {shard.rows:,}. {MEND}")
    return extents
