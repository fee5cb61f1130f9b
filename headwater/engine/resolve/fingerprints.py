"""What stands for the content of input files."""

from collections.abc import Iterator, Sequence

from headwater import storage
from headwater._util.digests import digest
from headwater._util.parallel import ordered_map
from headwater._util.resources import usable_cores
from headwater.engine.resolve.hashing_job import hashed_by_workers
from headwater.options.config import IngestConfig
from headwater.sources.folders import FolderEntry
from headwater.storage import Entry

# Below this average size, handing a file to a thread costs more than hashing it.
_HASHED_IN_THREADS = 1 << 20


def fingerprints(entries: Sequence[Entry], config: IngestConfig) -> Iterator[str]:
    has_workers = config.uses_beam and config.output
    known = hashed_by_workers(entries, config.beam_args, config.output or "") if has_workers else {}

    def fingerprint(entry: Entry) -> str:
        if isinstance(entry, FolderEntry):
            names = [it.uri.removeprefix(entry.uri) for it in entry.members]
            return f"folder:{digest([names, list(fingerprints(entry.members, config))])}"
        return (known and known.get(entry)) or storage.store_for(entry.uri).fingerprint(entry)

    are_large = sum(entry.size for entry in entries) > _HASHED_IN_THREADS * len(entries)
    return ordered_map(fingerprint, entries, config.workers or usable_cores() if are_large else 1)
