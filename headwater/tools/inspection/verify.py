"""Checks a dataset's files, and if asked its sources, against its manifest."""

from headwater import checkpoint, storage
from headwater._util.parallel import ordered_map
from headwater.dataset import Dataset
from headwater.dataset.manifest import (
    SEGMENT_INDEX,
    Input,
    Manifest,
    Shard,
    segment_statistics_path,
    statistics_path,
)
from headwater.dataset.names import is_attempt
from headwater.engine.read import rejects
from headwater.engine.resolve.inputs import resolve
from headwater.engine.resolve.labelling import media_of
from headwater.engine.resolve.listing import is_spanned, list_input
from headwater.engine.resolve.spans import Spans
from headwater.errors import DataError
from headwater.options.config import IngestConfig
from headwater.sources import formats
from headwater.sources.export import StoredFile
from headwater.storage import Entry
from headwater.tools.inspection.catalog import Catalog

_WORKERS = 4


def companions(manifest: Manifest) -> list[str]:
    """The paths of the files that were written beside the shards."""
    statistics = [statistics_path(split) for split in manifest.rows if manifest.statistics]
    segments = [segment_statistics_path(it.id) for it in manifest.segments]
    return (
        statistics
        + segments
        + [SEGMENT_INDEX] * bool(segments)
        + [rejects.FILE_NAME] * bool(manifest.rows_set_aside)
    )


def find_faults(dataset: Dataset, sources: bool) -> list[str]:
    manifest, entries = dataset.manifest, storage.listing(dataset.uri)
    faults = list(
        ordered_map(lambda it: file_fault(it.path, entries.get(it.path), it), manifest.shards, _WORKERS)
    )
    # TFX reads whatever lies in a split's folder.
    extra = {path for path in entries if path.startswith("Split-")} - {it.path for it in manifest.shards}
    faults += [f"{path} is not in the manifest" for path in sorted(extra) if not path.endswith("/")]
    faults += [f"{path} is missing" for path in companions(manifest) if path not in entries]
    if sources and not manifest.inputs:
        faults.append("its sources cannot be checked, since it was not made from files")
    elif sources:
        faults += ordered_map(_check_source, manifest.inputs, _WORKERS)
        faults += _late_sources(manifest)
    return list(filter(None, faults))


def find_faults_in_root(catalog: Catalog, sources: bool) -> list[str]:
    """Each after its place in the root. That a superseded dataset's sources have changed is no fault."""
    found = {it.uri: find_faults(it, sources and it.state == "current") for it in catalog.with_states()}
    found |= {it.uri: checkpoint.find_faults(it.uri) for it in catalog.archives}
    found |= {
        it: ["it was not checked, since you may not read it"] for it in catalog.closed if not is_attempt(it)
    }
    start = storage.join(catalog.root, "")
    return [f"{uri.removeprefix(start)}: {fault}" for uri, faults in found.items() for fault in faults]


def file_fault(path: str, entry: Entry | None, stored: Shard | StoredFile) -> str | None:
    if entry is None:
        return f"{path} is missing"
    if entry.size != stored.size:
        return f"{path} has {entry.size:,} bytes, and should have {stored.size:,}"
    return None if storage.checksum(entry) == stored.checksum else f"{path} has another checksum"


def _check_source(source: Input) -> str | None:
    store = storage.store_for(source.uri)
    if source.fingerprint.startswith("folder:") or source.uri.startswith("memory://"):
        return f"the source {source.uri} cannot be checked, since it is not one file"
    if (entry := store.stat(source.uri)) is None:
        return f"the source {source.uri} is gone"
    # A local file is read, since its remembered fingerprint would not show a fault of the disk.
    now = store.fingerprint(entry) if store.remote else storage.checksum(entry)
    recorded = source.fingerprint.partition(" ")[0]  # The rest stands for what a table says of the file.
    return None if now == recorded else f"the source {source.uri} has changed"


def _late_sources(manifest: Manifest) -> list[str]:
    """The files that a run for the same span would read now, and the dataset lacks."""
    if manifest.snapshot:  # It gains no files.
        return []
    if formats.traits(manifest.config.get("format")).finder or manifest.config["input"].startswith(
        "memory://"
    ):
        return []
    config = IngestConfig.parse({name: it for name, it in manifest.config.items() if name != "schema"})
    config = config.model_copy(update={"span": manifest.span if is_spanned(config) else None})
    try:
        if media_of(config):  # Only its tables name the files.
            now = [it.uri for it in resolve(config).files]
        else:
            spans = Spans(list_input(config), config)
            now = [it.entry.uri for span in spans.window(config.span) for it in spans.files(span)]
    except DataError as error:
        is_explained = any(storage.store_for(it.uri).stat(it.uri) is None for it in manifest.inputs)
        return [] if is_explained else [f"its sources can no longer be read as they were: {error}"]
    read = {it.uri for it in manifest.inputs}
    return [
        f"the source {uri} came late, and is not in the dataset"
        for uri in dict.fromkeys(now)
        if uri not in read
    ]
