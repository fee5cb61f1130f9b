"""Segments in a folder: in a dataset, or alone in an attempt's folder until a dataset takes them over.

Either has an index of its segments, with what each one's rows showed, and a file of statistics for each.
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from headwater import storage
from headwater._util.digests import digest
from headwater.dataset.manifest import SEGMENT_INDEX, Shard, segment_statistics_path
from headwater.engine.merge import stored
from headwater.engine.merge.results import MergedResults
from headwater.engine.publish.results import Result
from headwater.engine.segments.grouping import SegmentJob
from headwater.engine.segments.schema import Rules, rules_of
from headwater.engine.statistics.summary import Statistics
from headwater.errors import DataError
from headwater.storage.base import AccessDeniedError

# A lone segment's index has a name of its own, so that clearing it can never take a dataset for one.
WAITING_INDEX = "segments/waiting"
_POSITIONS = 100_000


@dataclass(frozen=True)
class StoredSegment:
    folder: str
    key: str
    rules: Rules
    shards: list[Shard]
    merged: MergedResults  # Without its statistics.

    @cached_property
    def id(self) -> str:
        return digest([self.key, self.rules])

    def statistics_uri(self) -> str:
        return storage.join(self.folder, segment_statistics_path(self.id))

    def moved_to(self, folder: str, turn: int | None) -> "StoredSegment":
        """With names that spread its shards evenly among the others', or else put them in their `turn`."""
        shards, own_id = [], self.id
        for split in dict.fromkeys(it.split for it in self.shards):
            own = [it for it in self.shards if it.split == split]
            for number, shard in enumerate(own):
                position = (number * _POSITIONS + int(own_id, 16) % _POSITIONS) // len(own)
                place = f"{position:05}" if turn is None else f"{turn:06}-{number:05}"
                start, suffix = shard.path.rpartition("/")[2].partition("-")[0], shard.path.rpartition(".")[2]
                path = f"Split-{split}/{start}-{place}-segment-{own_id}.{suffix}"
                shards.append(shard.model_copy(update={"path": path, "segment": own_id}))
        return replace(self, folder=folder, shards=shards)


def write_index(folder: str, segments: Iterable[StoredSegment], name: str = SEGMENT_INDEX) -> None:
    entries = [(it.key, it.rules, [shard.model_dump() for shard in it.shards], it.merged) for it in segments]
    storage.write(storage.join(folder, name), stored.to_bytes(entries))


def read_index(folder: str, name: str = SEGMENT_INDEX) -> list[StoredSegment]:
    """Empty if it is gone, damaged, closed or in another format, since the segments can be made again."""
    try:
        data = storage.read_whole(uri := storage.join(folder, name))
        entries = stored.from_bytes(data, uri) if data else []
    except (DataError, AccessDeniedError):
        return []
    return [
        StoredSegment(folder, key, rules, list(map(Shard.model_validate, shards)), merged)
        for key, rules, shards, merged in entries
    ]


def seal(job: SegmentJob, folder: str, result: Result) -> None:
    """Makes a finished segment of the shards in a folder."""
    merged, shards, key = result.merged, result.shards, job.key
    rules = rules_of(job, result.schema, merged.summary)
    statistics, summary = merged.summary.statistics, replace(merged.summary, statistics={})
    segment = StoredSegment(
        folder, key, rules, [it for it in shards if it.rows], replace(merged, summary=summary)
    )
    for feature in (it for split in statistics.values() for it in split.features.values()):
        for numbers in (feature.numbers, feature.list_lengths):
            if numbers and numbers.parts:
                numbers.parts = [numbers.distribution()]
        if feature.strings and feature.strings.parts:
            feature.strings.parts = [feature.strings.ranked(sys.maxsize)]
    storage.write(segment.statistics_uri(), stored.to_bytes(statistics))
    write_index(folder, [segment], WAITING_INDEX)


def read_statistics(entry: storage.Entry) -> Statistics | None:
    """None if they are gone or damaged."""
    try:
        return stored.from_bytes(storage.fetch_now(entry).data, entry.uri)
    except DataError:
        return None
