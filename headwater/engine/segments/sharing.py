"""Gives a dataset's folder the files of its segments, by links or by copies that the store makes."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager

from headwater import storage
from headwater._util.parallel import ordered_map
from headwater.dataset.manifest import segment_statistics_path
from headwater.engine.merge.results import MergedResults
from headwater.engine.merge.summaries import Summary, SummaryTree
from headwater.engine.segments.stored import StoredSegment, read_statistics
from headwater.engine.statistics.summary import Statistics


class Sharing(AbstractContextManager["Sharing"]):
    """It works in the background, so that a store copies the old segments while new ones are converted."""

    def __init__(self, folder: str, is_shuffled: bool) -> None:
        self._folder, self._is_shuffled, self._store = folder, is_shuffled, storage.store_for(folder)
        self._workers = storage.requests_at_once(folder)
        self._pool = ThreadPoolExecutor(self._workers, "headwater-share")
        self._started: dict[str, Future[None]] = {}  # By the new file's URI.

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def start(self, segments: Mapping[int, StoredSegment]) -> list[StoredSegment]:
        """Takes segments by their places in the dataset, and returns them as they will lie in the folder."""
        targets = [
            it.moved_to(self._folder, None if self._is_shuffled else at) for at, it in segments.items()
        ]
        for source, target in zip(segments.values(), targets, strict=True):
            for (old, size), (new, _) in zip(_files(source), _files(target), strict=True):
                if new not in self._started:
                    self._started[new] = self._pool.submit(self._store.share, old, new, size)
        return targets

    def finish(
        self, sources: Sequence[StoredSegment], merged: MergedResults
    ) -> tuple[list[StoredSegment], list[StoredSegment]]:
        """Leaves just these segments in the folder, and gives `merged` their statistics.

        Returns them as they lie there, and the sources that turned out to be gone or broken.
        """
        targets = self.start(dict(enumerate(sources)))
        wanted = {uri for it in targets for uri, _ in _files(it)}
        for uri, copy in self._started.items():
            copy.result()
            if uri not in wanted:  # The new rows changed a type, so its segment was converted again.
                self._store.remove(uri)
        listed, tree, lost = storage.listing(self._folder), SummaryTree(), []

        def checked(target: StoredSegment) -> Statistics | None:
            entry = listed.get(segment_statistics_path(target.id))
            is_whole = all(it.path in listed and listed[it.path].size == it.size for it in target.shards)
            return read_statistics(entry) if entry and is_whole else None

        for source, statistics in zip(sources, ordered_map(checked, targets, self._workers), strict=True):
            if statistics is None:
                lost.append(source)
            else:
                tree.add(Summary(statistics=statistics))
        merged.summary.statistics = tree.total().statistics
        return targets, lost


def _files(segment: StoredSegment) -> Iterator[tuple[str, int]]:
    """Each URI with its size, which for the statistics is only known to be small."""
    yield segment.statistics_uri(), 0
    yield from ((storage.join(segment.folder, it.path), it.size) for it in segment.shards)
