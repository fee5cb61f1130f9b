"""export.json, by which a folder is known as an export. docs/reference/stored-formats.md describes it."""

from dataclasses import dataclass, field
from typing import Literal

import xxhash
from pydantic import BaseModel, ValidationError

from headwater import storage
from headwater.dataset.manifest import Kind
from headwater.errors import DataError, UsageError, suggest
from headwater.options.config import IngestConfig
from headwater.options.declaration import SplitName
from headwater.sources.folders import FolderEntry, InputFolder
from headwater.storage import documents
from headwater.storage.base import settled

FILE_NAME = "export.json"
SUFFIXES = {"npy": "", "hdf5": ".h5", "zarr": ".zarr", "lmdb": ".lmdb", "parquet": ".parquet"}


class Packed(BaseModel):
    """How a feature is stored, in every split."""

    name: str
    key: str
    kind: Kind | None
    width: int | None  # The values in each row, or None if that varies.
    text: bool
    missing: list[int]  # The codes that occur.

    @property
    def is_bytes(self) -> bool:
        return self.kind not in ("int64", "float")


class StoredFile(BaseModel):
    size: int
    checksum: str


class Export(BaseModel):
    layout: Literal["npy", "hdf5", "zarr", "lmdb", "parquet"]
    dataset_uri: str
    dataset_id: str
    dataset_checksum: str | None = None  # Of its shards' checksums. 0.1.0 did not record it.
    rows: dict[SplitName, int]
    feature_order: Literal["tfx", "bytewise"]
    labels: list[str]
    features: list[Packed]
    files: dict[str, StoredFile]

    @classmethod
    def find(cls, folder: str) -> "Export | None":
        if (content := documents.read(uri := storage.join(folder, FILE_NAME))) is None:
            return None
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise DataError(f"{uri} is damaged. Restore it, or export the dataset again.") from error


def is_export(folder: str) -> bool:
    """A user's own data may be called export.json too, so the file's start decides."""
    uri = storage.join(folder, FILE_NAME)

    def start() -> bytes:
        entry = storage.store_for(folder).stat(uri)
        return b"" if entry is None else storage.open_entry(entry).read(200)

    head = settled(uri, start)
    return b'"format_version"' in head and b'"layout"' in head


@dataclass(slots=True, unsafe_hash=True)
class ExportedSplit(InputFolder):
    """Its `entry` is export.json, and its `folder` holds the split's files."""

    export: Export = field(repr=False, compare=False)
    name: str


def recognised(config: IngestConfig) -> tuple[IngestConfig, tuple[ExportedSplit, ...]] | None:
    """If the input is an export, the config that keeps its splits, and those as inputs."""
    root, is_named = config.input, config.format == "export"
    if not is_named and (config.format or config.pattern or config.input_split or not is_export(root)):
        return None
    if config.pattern or (export := Export.find(root)) is None:
        raise UsageError(f"The format export needs a folder with {FILE_NAME} in it, and no pattern.")
    is_split_anew = config.split or config.split_range or config.split_by
    chosen = config.input_split or ({} if is_split_anew else {name: name for name in export.rows})
    kept = {"feature_order": export.feature_order, "labels": export.labels}
    kept = {option: value for option, value in kept.items() if option not in config.dump()}
    entries, inputs = storage.listing(root), []
    fingerprint = f"folder:{xxhash.xxh3_128_hexdigest(export.model_dump_json().encode())}"
    for split, name in chosen.items() or [(None, name) for name in export.rows]:
        if name not in export.rows:
            raise UsageError(f"The export has no split {name!r}. {suggest(name, export.rows)}")
        path = name + SUFFIXES[export.layout]
        own = tuple(entries[it] for it in export.files if it.partition("/")[0] == path and it in entries)
        folder = FolderEntry(storage.join(root, path), sum(it.size for it in own), "", own)
        inputs.append(ExportedSplit(entries[FILE_NAME], path, split, fingerprint, folder, export, name))
    return config.model_copy(update={**kept, "format": "export", "input_split": chosen}), tuple(inputs)
