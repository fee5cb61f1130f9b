"""A version of a Delta Lake table, as deltalake replays its log."""

import json
import re
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from headwater import storage
from headwater._util.extras import require
from headwater.dataset.manifest import SnapshotRecord
from headwater.sources.arrow_streams import reader_of
from headwater.sources.lake.columns import Column
from headwater.sources.lake.delta_log import Log, copy_files
from headwater.sources.lake.snapshot import DataFile, Snapshot, located, time_of, unsupported
from headwater.storage.staging import temporary_folder

_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview"),
    *("variantType", "variantType-preview"),  # A column of that type is refused once it is read.
}
_VECTOR_FILE = re.compile(r"(.*/)?deletion_vector_[^/]+\.bin")


def snapshot_of(uri: str, wanted: str | None) -> Snapshot:
    deltalake, log = require("deltalake", "tables"), Log(uri)
    version = log.version(wanted)
    with temporary_folder() as name:
        log.copy(version, folder := Path(name).resolve())
        table = deltalake.DeltaTable(folder, version=version)
        features = set(table.protocol().reader_features or ())
        if unknown := features - _READER_FEATURES:
            raise unsupported(uri, f"the Delta Lake feature {min(unknown)}")
        metadata, fields = table.metadata(), json.loads(table.schema().to_json())["fields"]
        actions = reader_of(table.get_add_actions(flatten=False)).read_all()
        deleted = _deleted_rows(table, uri, folder) if "deletionVectors" in features else {}

    mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
    columns = [_column(it, mapping) for it in fields]
    stored = {it["name"]: _physical_name(it, mapping) for it in fields}
    keys = metadata.partition_columns
    partitions = actions["partition"].to_pylist() if keys and len(actions) else [{}] * len(actions)
    paths = [unquote(it) for it in actions["path"].to_pylist()]
    if deleted.keys() - {located(it, uri) for it in paths}:
        raise unsupported(uri, "a deletion vector for a file that its log spells in another way")

    @cache
    def statistic(side: str, name: str) -> list[Any]:
        has_it = side in actions.schema.names and stored[name] in [it.name for it in actions[side].type]
        return actions.select([side]).flatten()[f"{side}.{stored[name]}"].to_pylist() if has_it else []

    def bounds(index: int, name: str) -> tuple[Any, Any] | None:
        least, most = statistic("min", name), statistic("max", name)
        return (
            (least[index], most[index])
            if least and most and None not in (least[index], most[index])
            else None
        )

    files = []
    for index, (path, size) in enumerate(zip(paths, actions["size_bytes"].to_pylist(), strict=True)):
        values, file = {key: partitions[index][key] for key in keys}, located(path, uri)
        files.append(
            DataFile(
                file, size, values, values, partial(bounds, index), partial(bytes, deleted.get(file, b""))
            )
        )
    time = log.time(version)
    return Snapshot(
        SnapshotRecord(format="delta", table=uri, id=str(version), time=time_of(time) if time else None),
        # A partition's value is the log's, even where a file has the column too.
        tuple(it._replace(id=None, stored_names=()) if it.name in keys else it for it in columns),
        files,
    )


def _physical_name(field: dict[str, Any], mapping: str) -> str:
    return field["name"] if mapping == "none" else field["metadata"]["delta.columnMapping.physicalName"]


def _column(field: dict[str, Any], mapping: str) -> Column:
    column = _typed(field["name"], field["type"], mapping)
    if mapping == "id":
        return column._replace(id=field["metadata"]["delta.columnMapping.id"])
    return column._replace(stored_names=(_physical_name(field, mapping),))


def _typed(name: str, kind: Any, mapping: str) -> Column:
    if isinstance(kind, str):
        return Column(name, "timestamptz" if kind == "timestamp" else kind)
    if kind["type"] == "struct":
        return Column(name, "struct", tuple(_column(it, mapping) for it in kind["fields"]))
    parts = [kind[it] for it in ("elementType", "keyType", "valueType") if it in kind]
    return Column(
        name, "map" if kind["type"] == "map" else "list", tuple(_typed(name, it, mapping) for it in parts)
    )


def _deleted_rows(table: Any, uri: str, folder: Path) -> dict[str, bytes]:
    copy_files(
        {path: it for path, it in storage.listing(uri).items() if _VECTOR_FILE.fullmatch(path)}, folder
    )
    deleted = {}
    for batch in reader_of(table.deletion_vectors()):
        for path, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            within = unquote(path).removeprefix("file://").removeprefix(f"{folder}/")
            flags = kept.values.cast(pa.uint8()).to_numpy()
            deleted[located(within, uri)] = np.packbits(flags == 0).tobytes()
    return deleted
