"""gc for checkpoint archives. docs/reference/retention.md has the rules."""

import os
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timezone

from headwater import storage
from headwater.checkpoint import Archive, series
from headwater.dataset import tags_and_pins
from headwater.dataset.links import Links
from headwater.dataset.names import root_of
from headwater.storage import leases
from headwater.storage.local import real
from headwater.tools.inspection import lineage_records
from headwater.tools.inspection.catalog import Catalog
from headwater.tools.inspection.metadata import Metadata
from headwater.tools.retention.plan import Verdict, linked, maybe_linked
from headwater.tools.retention.policy import Policy


def _protection(archive: Archive, links: Links, going: Collection[str] = ()) -> str | None:
    for mark in tags_and_pins.of(archive.uri, is_archive=True):
        if mark.kind == "tag":
            return f"tagged {mark.name}"
        if real(mark.name) not in going:
            return f"the base of {mark.name}"
    return linked(links, archive.uri)


def _artifact(archive: Archive, root: str) -> str | None:
    folder = archive.uri.rpartition("/")[0]
    return folder if folder != root and root_of(folder) == root else None


class _Judge:
    def __init__(self, catalog: Catalog, policy: Policy, metadata: Metadata | None) -> None:
        self._root, self._policy, self._metadata = catalog.root, policy, metadata
        # A link gives its target, which is either listed itself or is not this root's to delete.
        listed = {storage.join(catalog.root, it) for it in catalog.paths}
        self._archives = list({it.uri: it for it in catalog.archives if it.uri in listed}.values())
        self._differences: dict[str | None, list[str]] = defaultdict(list)
        self._tagged_links: list[str] = []
        self._going: set[str] = set()
        self._closed = catalog.closed_archives
        for archive in catalog.archives:  # By id as well as by marks, since one may have been moved here.
            self._differences[archive.base_id].append(archive.uri)
        for name in {it.split("/")[1] for it in catalog.paths if it.startswith(f"{tags_and_pins.FOLDER}/")}:
            if os.path.islink(link := storage.join(catalog.root, name)):
                self._note_marks_on(link)

    def _note_marks_on(self, link: str) -> None:
        """0.1.0 marked the link and not the file, and the link may have led to another file then."""
        for mark in tags_and_pins.of(link, is_archive=True):
            if mark.kind == "tag":
                self._tagged_links.append(link)
            elif difference := Archive.find(mark.name):
                self._differences[difference.base_id].append(difference.uri)

    def _position(self, archive: Archive) -> series.Position | str:
        """Or why it has none."""
        if artifact := _artifact(archive, self._root):
            if not (self._metadata and self._metadata.knows(artifact)):
                return "unknown to ML Metadata"
            is_ours = archive.uri.endswith(f"/{series.ARTIFACT_FILE}") and real(archive.uri) == storage.join(
                real(self._root), archive.uri.removeprefix(f"{self._root}/")
            )
            return series.position_in_pipeline(archive) if is_ours else "put here by hand"
        if not series.has_its_own_name(archive):
            return (
                "renamed or copied by hand" if archive.name else "packed by 0.1.0, and may have been renamed"
            )
        return series.position_of(archive) or "no step or epoch in its name, so its order is unknown"

    def _need(self, archive: Archive) -> str | None:
        if needing := [it for it in self._differences[archive.id] if real(it) not in self._going]:
            return f"the base of {needing[0]}"
        if archive.name is None and self._tagged_links:
            folder = tags_and_pins.folder_of(link := self._tagged_links[0], is_archive=True)
            return f"may have been tagged through {link}; tag the right archive, and remove {folder}"
        return f"may be the base of {self._closed[0]}, which you may not read" if self._closed else None

    def verdicts(self) -> list[Verdict]:
        """Newest first, so that a base can go after the last of its differences."""
        positions = {it.uri: self._position(it) for it in self._archives}
        later = series.count_later({uri: it for uri, it in positions.items() if not isinstance(it, str)})
        links, verdicts = Links(self._root), []
        for archive in sorted(self._archives, key=lambda it: it.created, reverse=True):
            position, age = positions[archive.uri], datetime.now(timezone.utc) - archive.created
            spared = (
                _protection(archive, links, self._going)
                or (position if isinstance(position, str) else self._policy.spares(later[archive.uri], age))
                or self._need(archive)
                or maybe_linked(links, self._root, self._metadata is not None)
            )
            if not spared:
                self._going.add(real(archive.uri))
            verdicts.append(Verdict(archive.uri, "archive", archive.size, spared, archive))
        return verdicts


def judge_archives(catalog: Catalog, policy: Policy, metadata: Metadata | None) -> list[Verdict]:
    return _Judge(catalog, policy, metadata).verdicts() if catalog.archives else []


def delete_archive(archive: Archive, catalog: Catalog, metadata: Metadata | None) -> str | None:
    """Returns why it stays after all."""
    store, root = storage.store_for(archive.uri), catalog.root
    for other in catalog.archives:
        if other.base_id == archive.id and store.stat(other.uri):  # It was to go, and was spared.
            return f"the base of {other.uri}"
    signature = leases.end(archive.uri)
    is_replaced = Archive.find(archive.uri) not in (archive, None)
    if spared := "replaced while gc ran" if is_replaced else _protection(archive, Links(root, deep=False)):
        leases.spare(archive.uri, signature)
        return spared
    with leases.condemning(archive.uri, signature) as may_go:
        if not may_go:
            return "another gc came for it meanwhile" if store.stat(archive.uri) else None
        lineage_records.remember_archive(archive, root)
        if metadata and (artifact := _artifact(archive, root)):
            metadata.mark_deleted(artifact)
        store.remove(archive.uri)
        store.remove_folder(tags_and_pins.folder_of(archive.uri, is_archive=True))
        leases.release(archive.uri)
    if archive.base_uri:
        for name in {archive.uri, real(archive.uri)}:  # 0.1.0 left links unresolved.
            tags_and_pins.remove(archive.base_uri, tags_and_pins.Mark("difference", name), is_archive=True)
    return None
