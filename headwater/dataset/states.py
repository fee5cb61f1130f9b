"""Which datasets are current. One is superseded if the last run for any of its spans read other content."""

import logging
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from headwater import storage
from headwater._util.parallel import ordered_map
from headwater.dataset import Dataset, commit, runs
from headwater.dataset.content import Content, content_of
from headwater.dataset.manifest import FILE_NAME
from headwater.dataset.names import PUBLISHED
from headwater.dataset.runs import Run
from headwater.dataset.series import series_in
from headwater.errors import HeadwaterError, StorageError
from headwater.storage import leases


class States:
    """The states of some datasets, by their own manifests and by the root's recorded runs."""

    def __init__(self, root: str, datasets: Sequence[Dataset], recorded: Iterable[Run]) -> None:
        self._root, self._content = root, {it.id: content_of(it.manifest) for it in datasets}
        self.runs = {*recorded, *map(Run.of, datasets)}
        self._latest = {it.id: it for it in sorted(self.runs)}
        spans: dict[str, set[int]] = defaultdict(set)
        for dataset in datasets:
            spans[series_in(dataset.manifest)].update(dataset.manifest.spans)
        ordered = {series: sorted(held) for series, held in spans.items()}
        earliest = min((self._latest[it.id].started for it in datasets), default=0)

        def matters(run: Run) -> bool:
            held = ordered.get(run.series, [])
            overlaps = bisect_left(held, run.first_span) < bisect_left(held, run.span + 1)
            return overlaps and run.started >= earliest

        self._last_readers = self._by_key(filter(matters, self._latest.values()))

    def _by_key(self, among: Iterable[Run]) -> dict[tuple[str, str], Run]:
        """The last run that read each part of each series."""

        def load(run: Run) -> tuple[str, Content]:
            return run.id, (runs.read(self._root, run) or {"content": {}})["content"]

        among, workers = sorted(among), storage.requests_at_once(self._root)
        self._content |= ordered_map(load, [it for it in among if it.id not in self._content], workers)
        return {(run.series, key): run for run in among for key in self._content[run.id]}

    def is_current(self, dataset: Dataset) -> bool:
        series = series_in(dataset.manifest)
        return all(
            self._content[self._last_readers[series, key].id][key] == value
            for key, value in self._content[dataset.id].items()
        )

    def last_run(self, dataset: Dataset) -> Run:
        return self._latest[dataset.id]

    def deciding(self) -> set[Run]:
        """The runs that are the last to have read something, whether or not a dataset still holds it."""
        return set(self._by_key(self._latest.values()).values())


def is_current(root: str, dataset: Dataset) -> bool:
    """By the recorded runs alone, so no other manifest is read."""
    return States(root, [dataset], runs.listed(root, series_in(dataset.manifest))).is_current(dataset)


@lru_cache(maxsize=1)  # A backfill lists the same names for each span.
def _parsed(names: tuple[str, ...]) -> list[tuple[str, int, str]]:
    return [(it[0], int(it[1]), it[2]) for it in map(PUBLISHED.fullmatch, names) if it]


class Series:
    """An output root's datasets of one series, as they were first looked at. No manifest is read for it.

    Only its manifest can tell the series of a dataset without a run, so those may be of any.
    """

    def __init__(self, root: str, series: str) -> None:
        self._root, self._series = root, series
        names, recorded = _parsed(commit.possible_names(root)), runs.listed(root)
        latest = {it.id: it for it in recorded}
        self._names: dict[int, dict[str, Run | None]] = {}
        for name, span, key in names:
            if not (run := latest.get(key)) or run.series == series:
                self._names.setdefault(span, {})[name] = run
        self.spans = sorted(self._names)
        self.unrecorded = {name: span for span, it in self._names.items() for name in it if not it[name]}
        self._last_unrecorded = max(self.unrecorded.values(), default=-math.inf)
        self._runs = sorted((it for it in recorded if it.series == series), key=_last_span)
        self._widest = max((it.span - it.first_span for it in self._runs), default=0)

    def ending_at(self, span: int) -> Iterator[Dataset]:
        """Current or not, the last run's first. A recorded one's manifest is read only in its turn."""
        names = self._names.get(span, {})
        found = (commit.find(self._root, name) for name, run in names.items() if run is None)
        turns: dict[Run, str | Dataset] = {run: name for name, run in names.items() if run}
        turns |= {Run.of(it): it for it in found if it and series_in(it.manifest) == self._series}
        for run in sorted(turns, reverse=True):
            if dataset := commit.find(self._root, turn) if isinstance(turn := turns[run], str) else turn:
                yield dataset

    def is_settled(self, dataset: Dataset) -> bool:
        """Whether the dataset's run is the last for its spans, and no later dataset lacks its record."""
        own = Run.of(dataset)
        named = self._names.get(own.span, {}).values()
        if self._last_unrecorded >= own.first_span or not any(it and it.id == own.id for it in named):
            return False
        ends = own.first_span, own.span + self._widest + 1
        near = self._runs[slice(*(bisect_left(self._runs, it, key=_last_span) for it in ends))]
        return max(it for it in near if it.first_span <= own.span).id == own.id


def _last_span(run: Run) -> int:
    return run.span


def at_rest(root: str, series: str) -> Series | None:
    """None while a run may still have to be recorded."""
    # In the order in which a run leaves its traces, so that one of them is seen.
    return None if commit.names_in(root, leases.PREFIX) else Series(root, series)


def record_earlier(root: str) -> None:
    """Records the datasets that have no run, as 0.1.0's, so that later ingests need not read them."""
    with suppress(HeadwaterError):  # It only saves time.
        found = (commit.find(root, name) for name in Series(root, "").unrecorded)
        runs.complete(root, filter(None, found))


def confirm(root: str, dataset: Dataset, started: datetime) -> bool:
    """Records a successful run. False if it reused a dataset that gc has taken, so it must write another."""
    try:
        # A rerun that changes nothing writes nothing.
        series = at_rest(root, series_in(dataset.manifest)) if dataset.reused else None
        if not (series and series.is_settled(dataset)):
            runs.add(root, dataset, started)
    except StorageError as error:
        if not dataset.reused:  # Its manifest says as much.
            logging.getLogger("headwater").warning("The run was not recorded. %s", error)
        elif not is_current(root, dataset):
            raise StorageError(f"Cannot make {dataset.uri} the current dataset again. {error}") from error
        return True
    return outlives_gc(dataset)


def outlives_gc(dataset: Dataset) -> bool:
    """gc ends the lease and then looks for runs, so it or a recorded run sees the other."""
    if not leases.spare(dataset.uri):
        commit.remove(dataset.uri, None)
    return not dataset.reused or bool(
        storage.store_for(dataset.uri).stat(storage.join(dataset.uri, FILE_NAME))
    )
