"""TFRecord files that others wrote, described as a manifest would describe them."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import reduce

from headwater import storage
from headwater._util.digests import digest
from headwater._util.parallel import ordered_map
from headwater._util.resources import usable_cores
from headwater.dataset.manifest import Feature
from headwater.errors import DataError, UsageError
from headwater.loader.cache import Cache
from headwater.loader.collection import Collection
from headwater.loader.decode.examples import KIND_NAMES
from headwater.loader.extents import File
from headwater.loader.lengths import Lengths
from headwater.loader.scanning import Scan, Summary, scan


def _matches(location: str) -> list[storage.Entry]:
    """A file, the files in a folder, or those that a pattern with `*`, `?` or `[...]` names."""
    store = storage.store_for(location)
    if entry := store.stat(location):
        return [entry]
    folder = re.split(r"/[^/]*[*?[]", location)[0]
    steps = location[len(folder) :].split("/")[1:] or ["*"]
    found = [
        entry
        for path, entry in sorted(storage.listing(folder, len(steps) - 1).items())
        if len(names := path.split("/")) == len(steps) and all(map(_fits, names, steps))
    ]
    if not found:
        raise UsageError(
            f"No file matches {location}. Give TFRecord files, their folder, or a pattern. "
            "For a root of datasets, give a split too."
        )
    return found


def _fits(name: str, pattern: str) -> bool:
    """Names such as `_SUCCESS` and `.part.crc` count only if the pattern starts as they do."""
    return fnmatchcase(name, pattern) and (name[0] not in "._" or name[0] == pattern[0])


def _features(files: Sequence[File], scans: Sequence[Scan]) -> Iterator[tuple[Feature, Summary]]:
    for name in sorted({name for it in scans for name in it.features}):
        parts = {
            file.uri: it.features[name] for file, it in zip(files, scans, strict=True) if name in it.features
        }
        summary = reduce(Summary.merged, parts.values())
        kinds = [code for code in KIND_NAMES if summary.kinds >> code & 1]
        if len(kinds) > 1:
            first, second = (
                f"{KIND_NAMES[code]} in {next(uri for uri, it in parts.items() if it.kinds >> code & 1)}"
                for code in kinds[:2]
            )
            raise DataError(f"The feature {name!r} is {first}, but {second}. Give it one kind.")
        facts = {"kind": KIND_NAMES[kinds[0]] if kinds else None, "depth": int(summary.most > 1)}
        yield Feature.model_validate({"name": name, "source_type": "", **facts}), summary


def describe(locations: Sequence[str], cache: Cache) -> tuple[Collection, list[Feature], dict[str, Lengths]]:
    entries = {entry.uri: entry for location in locations for entry in _matches(location)}
    files = [File(it.uri, it.size, it) for it in entries.values()]
    scans = list(ordered_map(lambda it: scan(it, cache, with_features=True), files, usable_cores()))
    found = list(_features(files, scans))
    collection = Collection(
        [extent for it in scans for extent in it.extents],
        {it.name: it.kind for it, _ in found},
        cache,
        digest([(it.uri.rpartition("/")[2], it.size) for it in files]),
    )
    rows = collection.rows
    lengths = {it.name: Lengths(seen.least, seen.most, seen.rows < rows) for it, seen in found}
    return collection, [it for it, _ in found], lengths
