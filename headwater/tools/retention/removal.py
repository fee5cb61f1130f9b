"""Carries out gc's plan, so that a kill at any moment leaves each dataset whole or plainly gone."""

import os
from typing import Any

from headwater import storage
from headwater.dataset import Dataset, commit, runs, states
from headwater.dataset.links import Links
from headwater.dataset.manifest import FILE_NAME
from headwater.dataset.names import is_attempt, may_hold_a_dataset, root_of
from headwater.errors import DataError, UsageError
from headwater.storage import leases
from headwater.storage.base import InputChangedError
from headwater.tools.inspection import lineage_records
from headwater.tools.inspection.catalog import Catalog
from headwater.tools.inspection.metadata import Metadata, default_file
from headwater.tools.retention import leftovers
from headwater.tools.retention.archives import delete_archive, judge_archives
from headwater.tools.retention.plan import Planner, Verdict, linked, protection
from headwater.tools.retention.policy import Policy

_REMEDIES = {
    "tagged": " Take the tag off with `headwater tag DATASET NAME --remove`.",
    "used": " Release the pin with `headwater tag DATASET --model URI --remove`.",
    "linked": " Remove the link first.",
}


def _metadata(catalog: Catalog, connection: Any) -> Metadata | None:
    connection = default_file(catalog.root) if connection is None else connection
    if catalog.artifacts and connection is None:
        raise UsageError(
            f"{catalog.root} is a pipeline root, whose cache would go on handing out a deleted dataset. "
            "Name its ML Metadata with --metadata: a SQLite file, or a ConnectionConfig as .pbtxt."
        )
    return None if connection is None else Metadata(connection)


def collect(root: str, policy: Policy, connection: Any, delete: bool) -> list[Verdict]:
    catalog = Catalog(root)
    metadata = _metadata(catalog, connection)
    planner = Planner(catalog, policy, metadata)
    unfinished = list(planner.unfinished())
    whole = planner.datasets() + judge_archives(catalog, policy, metadata)
    whole += planner.unreadable()
    if not delete:
        return whole + unfinished
    if any(it.kind == "dataset" and not it.spared for it in whole):
        runs.complete(root, catalog.datasets)
    cleared = {it.uri for it in unfinished if _clear_unfinished(it, planner)}
    whole = [it for it in whole if it.uri not in cleared]  # An earlier gc had condemned them.
    for verdict in [it for it in whole if not it.spared]:
        if isinstance(subject := verdict.subject, Dataset):
            verdict.spared = _delete_dataset(subject, root, metadata, not catalog.is_current(subject))
        elif subject:
            verdict.spared = delete_archive(subject, catalog, metadata)
    if not catalog.closed:  # A record does not say whether its dataset is gone, or in a closed folder.
        _drop_spent_runs(catalog, {it.subject.id for it in whole if it.spared and it.subject})
    lineage_records.forget_cells(catalog)
    if storage.store_for(root).remote:
        leftovers.clear_uploads(catalog)
    else:
        leftovers.clear_partial_files(catalog, planner)
    return whole + unfinished


def delete(dataset: Dataset, connection: Any) -> Verdict:
    """One dataset, current or not, unless something other than gc's count and age limit would spare it."""
    catalog = Catalog(root := root_of(dataset.uri))
    metadata = _metadata(catalog, connection)
    verdict = Planner(catalog, Policy.of(root, {}), metadata).chosen(dataset)
    if not verdict.spared:
        runs.complete(root, catalog.datasets)
        verdict.spared = _delete_dataset(dataset, root, metadata, is_superseded=False)
    if verdict.spared:
        remedy = _REMEDIES.get(verdict.spared.partition(" ")[0], "")
        raise DataError(f"{dataset.uri} was not deleted: {verdict.spared}.{remedy}")
    return verdict


def _drop_spent_runs(catalog: Catalog, kept_ids: set[str]) -> None:
    """The records of deleted datasets, once later runs have read all their spans."""
    recorded, deciding = runs.listed(catalog.root), catalog.states.deciding()
    seen = catalog.states.runs  # Any other came after the plan was made.
    runs.drop(
        catalog.root, [it for it in recorded if it in seen and it.id not in kept_ids and it not in deciding]
    )


def _is_left_over(folder: str) -> bool:
    if is_attempt(folder):
        return not commit.is_published(folder)
    store = storage.store_for(folder)
    # A folder that is missing now may be published a moment later.
    may_exist = store.remote or os.path.isdir(folder)
    return may_hold_a_dataset(folder) and may_exist and not store.stat(f"{folder}/{FILE_NAME}")


def _clear_unfinished(verdict: Verdict, planner: Planner) -> bool:
    folder = verdict.uri
    if (renewed := leases.renewed(folder)) is None and verdict.spared and storage.listing(folder):
        leases.adopt(folder)  # Its age is unknown, so it counts from now.
    if verdict.spared or (renewed and not planner.has_expired(renewed)):
        return False
    if not may_hold_a_dataset(folder) and leases.is_condemned(folder):  # An archive, which is judged anew.
        leases.release(folder)
    return commit.clear(folder, _is_left_over)


def _delete_dataset(
    planned: Dataset, root: str, metadata: Metadata | None, is_superseded: bool
) -> str | None:
    """Returns why it stays after all."""
    signature, store = leases.end(planned.uri), storage.store_for(root)
    try:
        dataset = Dataset.find(planned.uri)
    except InputChangedError:  # Another gc is removing it.
        dataset = None
    spared = dataset and (
        protection(dataset.uri)
        or linked(Links(root, deep=False), dataset.uri)
        or ("current again" if is_superseded and states.is_current(root, dataset) else None)
    )
    if dataset is None or spared:
        leases.spare(planned.uri, signature)
        return spared or None
    lineage_records.remember(dataset, root)
    if metadata and metadata.knows(dataset.uri):
        metadata.mark_deleted(dataset.uri)
    if commit.remove(dataset.uri, signature) or not store.stat(storage.join(dataset.uri, FILE_NAME)):
        return None
    return "a run or another gc came for it meanwhile"
