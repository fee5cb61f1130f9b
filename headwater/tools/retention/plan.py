"""Decides what gc removes from a root, and why the rest stays. Nothing here writes."""

import os
import re
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone

from headwater import storage
from headwater.checkpoint import Archive
from headwater.dataset import Dataset, tags_and_pins
from headwater.dataset.links import Links
from headwater.dataset.manifest import FILE_NAME
from headwater.dataset.names import GIVEN, is_attempt, is_named_for, writer_of
from headwater.dataset.series import series_in
from headwater.storage import leases
from headwater.tools.inspection.catalog import Catalog
from headwater.tools.inspection.lineage_records import stored_records
from headwater.tools.inspection.metadata import Metadata
from headwater.tools.inspection.verify import companions
from headwater.tools.retention.policy import SUPERSEDED, Policy

_STEP_OUTPUT = re.compile(r"[^/]+/[^/]+/\d+")
_CLOSED = "you may not read it"


@dataclass
class Verdict:
    uri: str
    kind: str  # dataset, archive, unreadable, or unfinished for what a run or an earlier gc left.
    size: int
    spared: str | None  # Why it stays.
    subject: Dataset | Archive | None = None


def protection(folder: str, models: Collection[str] = ()) -> str | None:
    """`models` are known from elsewhere to have used the dataset, and pin it unless they were released."""
    found = tags_and_pins.of(folder)
    released = {it.name for it in found if it.kind == "released"}
    pins = [it.name for it in found if it.kind == "model"] + sorted({*models} - released)
    tags = [f"tagged {it.name}" for it in found if it.kind == "tag"]
    return f"used by the model {pins[0]}" if pins else next(iter(tags), None)


def linked(links: Links, folder: str) -> str | None:
    return f"linked from {link}" if (link := links.to(folder)) else None


def _not_removable(folder: str) -> str | None:
    """Renaming another user's folder would succeed, and removing its files then fail."""
    is_local = not storage.store_for(folder).remote
    is_locked = is_local and not os.access(folder, os.W_OK) and os.path.isdir(folder)
    return "you may not write in it" if is_locked else None


def maybe_linked(links: Links, root: str, is_pipeline: bool) -> str | None:
    """A closed folder can hide a link. Datasets and the outputs of steps are written without any."""
    for folder in sorted(links.closed):
        path = folder.removeprefix(storage.join(root, ""))
        is_written = (
            GIVEN.fullmatch(path) or is_attempt(path) or (is_pipeline and _STEP_OUTPUT.fullmatch(path))
        )
        if not is_written and path != "lost+found":
            return f"may be linked from {folder}, which you may not read"
    return None


class Planner:
    def __init__(self, catalog: Catalog, policy: Policy, metadata: Metadata | None) -> None:
        self._catalog, self._policy, self._metadata = catalog, policy, metadata
        self._artifacts, self._links = {it.uri for it in catalog.artifacts}, Links(catalog.root)
        self._maybe_linked = maybe_linked(self._links, catalog.root, metadata is not None)
        self._listed = {it.uri for it in catalog.datasets}
        records = [it for it in stored_records(catalog) if "deleted" not in it]
        logged = [(it["dataset_uri"], model) for it in records for model in it["models"]]
        self._models: dict[str, set[str]] = defaultdict(set)
        for uri, model in logged + (metadata.trainings() if metadata else []):
            self._models[uri].add(model)

    def datasets(self) -> list[Verdict]:
        catalog = self._catalog
        current = {it.uri: it for it in catalog.datasets if catalog.is_current(it)}
        # Where the current datasets were removed by hand, the last of the others is all that is left.
        last = {series_in(it.manifest): it.uri for it in catalog.datasets}
        spans: dict[tuple[str, str], list[int]] = defaultdict(list)

        def peers(dataset: Dataset) -> list[int]:
            """The spans of its series, in order. In a pipeline root, each component's count apart."""
            return spans[writer_of(dataset.uri), series_in(dataset.manifest)]

        for dataset in current.values():
            last.pop(series_in(dataset.manifest), None)
            if self._is_where_written(dataset) and peers(dataset)[-1:] != [dataset.span]:
                peers(dataset).append(dataset.span)

        def judge(dataset: Dataset) -> Verdict:
            later = len(peers(dataset)) - bisect_right(peers(dataset), dataset.span)
            age = datetime.now(timezone.utc) - dataset.manifest.created
            if last.get(series_in(dataset.manifest)) == dataset.uri:
                return self._judge(dataset, "superseded, but the last of a series with no current dataset")
            return self._judge(
                dataset, self._policy.spares(later if dataset.uri in current else SUPERSEDED, age)
            )

        return catalog.map(judge, catalog.datasets)

    def chosen(self, dataset: Dataset) -> Verdict:
        """For a dataset that was asked for by name, so that its state and its place do not count."""
        is_young = datetime.now(timezone.utc) - dataset.manifest.created < self._policy.min_age
        return self._judge(dataset, "younger than min_age" if is_young else None)

    def _is_where_written(self, dataset: Dataset) -> bool:
        if dataset.uri in self._artifacts:
            return self._metadata is not None and self._metadata.knows(dataset.uri)
        if storage.store_for(dataset.uri).remote and is_attempt(dataset.uri):
            # A query's folder is named before its id is known, so only the pointer tells.
            return dataset.uri in self._listed
        return is_named_for(dataset.uri, dataset.span, dataset.id)

    def _judge(self, dataset: Dataset, by_policy: str | None) -> Verdict:
        if (files := self._catalog.if_allowed(storage.listing, dataset.uri)) is None:
            return Verdict(dataset.uri, "dataset", 0, _CLOSED, dataset)
        manifest = dataset.manifest
        ours = {FILE_NAME, *companions(manifest), *(it.path for it in manifest.shards)}
        foreign = sorted(
            it for it in files if it not in ours and not it.startswith(f"{tags_and_pins.FOLDER}/")
        )
        if os.path.islink(dataset.uri):
            spared: str | None = "a link"
        elif not self._is_where_written(dataset):
            spared = "unknown to ML Metadata" if dataset.uri in self._artifacts else "put here by hand"
        else:
            spared = (
                protection(dataset.uri, self._models.get(dataset.uri, ()))
                or linked(self._links, dataset.uri)
                or by_policy
                or (f"holds {foreign[0]}, which Headwater did not write" if foreign else None)
                or ("a running step reads it" if self._is_being_read(dataset) else None)
                or self._maybe_linked
                or _not_removable(dataset.uri)
            )
        return Verdict(dataset.uri, "dataset", sum(it.size for it in files.values()), spared, dataset)

    def _is_being_read(self, dataset: Dataset) -> bool:
        since = self._metadata.last_use(dataset.uri) if self._metadata else None
        return since is not None and not self.has_expired(since)

    def has_expired(self, renewed: float) -> bool:
        return max(time.time() - renewed, 0) >= self._policy.lease_expiry.total_seconds()

    def unreadable(self) -> list[Verdict]:
        return [
            Verdict(it, "unreadable", 0, _CLOSED) for it in self._catalog.closed if it not in self._listed
        ]

    def unfinished(self) -> Iterator[Verdict]:
        for uri, files in self._catalog.unfinished():
            renewed = leases.renewed(uri)
            if self.has_expired(renewed := time.time() if renewed is None else renewed):
                spared = None if uri in self._listed else linked(self._links, uri) or _not_removable(uri)
            else:
                until = datetime.fromtimestamp(renewed, timezone.utc) + self._policy.lease_expiry
                spared = f"a run may be writing it; its lease ends {until:%Y-%m-%d %H:%M} UTC"
            yield Verdict(uri, "unfinished", sum(it.size for it in files.values()), spared)
