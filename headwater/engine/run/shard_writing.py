"""Writes shards one after another, while threads compress the members to come."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from headwater._util.parallel import ordered_map
from headwater.dataset.manifest import Shard
from headwater.engine.run.progress import Progress
from headwater.engine.write.shards import Member, ShardPlan
from headwater.engine.write.writers import ShardWriter, write_shard


def write_shards(
    writer: ShardWriter,
    folder: str,
    shards: Iterable[ShardPlan],
    members: Iterable[Member],
    workers: int,
    progress: Progress,
) -> list[Shard]:
    def next_members(rows: int) -> Iterator[Any]:
        while rows:
            count, member = next(prepared)
            rows -= count
            yield member

    def write(shard: ShardPlan) -> Shard:
        written = write_shard(writer, folder, shard, progress.counting(next_members(shard.rows)))
        return written if shard.lists_members else written.model_copy(update={"members": []})

    with closing(
        ordered_map(lambda it: (it.stop - it.start, writer.prepare(it)), members, workers)
    ) as prepared:
        return list(map(write, shards))
