"""Fetches small files ahead of their use, since opening one costs more than reading it."""

import resource
from collections.abc import Generator, Sequence
from contextlib import suppress

from headwater import storage
from headwater._util.parallel import ordered_map
from headwater.errors import HeadwaterError
from headwater.storage import Entry

_TINY_BYTES = 64 << 10  # Of a local file.
_WORTH_KEEPING, _WORTH_JOINING = 1000, 16  # Counts of tiny files.
_BATCH_FILES, _WAITING_SHARE = 128, 0.25
_SMALL_BYTES, _AHEAD_BYTES, _AHEAD_REQUESTS = 8 << 20, 32 << 20, 16  # Of remote ones.


def _is_tiny(entry: Entry) -> bool:
    return type(entry) is Entry and entry.size <= _TINY_BYTES


def _is_remote(entry: Entry) -> bool:
    return storage.store_for(entry.uri).remote


def kept_in_memory(entries: list[Entry], room: int) -> list[Entry]:
    """Many tiny local files with their bytes, up to `room`, so that hashing and reading open each once."""
    if len(entries) < _WORTH_KEEPING:
        return entries
    kept, places = list(entries), []
    for at, entry in enumerate(entries):
        if _is_tiny(entry) and entry.size <= room and entry.uri[0] == "/":
            room -= entry.size
            places.append(at)

    def keep(batch: list[int]) -> None:
        for at in batch:
            kept[at] = storage.fetch_now(entries[at])

    # Threads only slow down reads from the page cache, so they start once the reads wait for a disk.
    batches = (places[at : at + _BATCH_FILES] for at in range(0, len(places), _BATCH_FILES))
    for batch in batches:
        before = _waits()
        keep(batch)
        if _waits() - before > _WAITING_SHARE * _BATCH_FILES:
            list(ordered_map(keep, batches, _AHEAD_REQUESTS))
    return kept


def _waits() -> int:
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw


def fetched_ahead(entries: Sequence[Entry | None]) -> Generator[Entry | None, None, None]:
    """For each entry, itself with its bytes if it is small, or else None. Remote ones wait side by side."""
    wanted = [it for it in entries if it]
    if not wanted or not (_is_remote(wanted[0]) or _is_remote(wanted[-1])):
        return (_tiny(it) if it and len(wanted) >= _WORTH_JOINING else None for it in entries)

    def is_small(entry: Entry) -> bool:
        return entry.size <= _SMALL_BYTES and _is_remote(entry)

    sizes = [it.size for it in wanted if is_small(it)]
    requests = min(len(sizes), _AHEAD_REQUESTS, _AHEAD_BYTES // (2 * max([1, *sizes])))
    return ordered_map(lambda it: storage.fetch(it) if it and is_small(it) else None, entries, requests)


def _tiny(entry: Entry) -> Entry | None:
    with suppress(HeadwaterError):  # Reading it reports that, in its turn.
        return storage.fetch_now(entry) if _is_tiny(entry) else None
    return None
