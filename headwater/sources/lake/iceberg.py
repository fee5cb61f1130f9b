"""A snapshot of an Iceberg table, as pyiceberg plans its scan."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import UUID

from headwater import storage
from headwater._util.extras import require
from headwater.dataset.manifest import SnapshotRecord
from headwater.errors import DataError, UsageError
from headwater.sources.lake.columns import Column
from headwater.sources.lake.snapshot import (
    DataFile,
    Snapshot,
    located,
    milliseconds_of,
    time_of,
    unsupported,
)

_METADATA = re.compile(r"(v?)(\d*)[^/]*\.metadata\.json")


def snapshot_of(uri: str, wanted: str | None) -> Snapshot:
    require("pyiceberg", "tables")
    from pyiceberg.table import DataScan

    from headwater.sources.lake.iceberg_deletes import Deletes
    from headwater.sources.lake.iceberg_io import StoreIO

    location, metadata = _load(uri)
    snapshot = _chosen(metadata, wanted, uri)
    io = StoreIO({"table": location})
    # With an id the scan has the columns of that time, and without one today's.
    scan = DataScan(table_metadata=metadata, io=io, snapshot_id=snapshot.snapshot_id if wanted else None)
    schema = scan.projection()
    try:
        tasks = list(scan.plan_files())
    except ValueError as error:
        if "equality deletes" not in str(error):
            raise
        raise DataError(f"{unsupported(uri, 'equality deletes')} Compact the table to apply them.") from None

    mapping = metadata.name_mapping()
    columns = _columns(schema.fields, mapping and mapping.root, uri)
    defaults = {it.name: it.initial_default for it in schema.fields if it.initial_default is not None}
    specs, deletes, files = metadata.specs(), Deletes(snapshot, location), []
    for task in tasks:
        for it in [task.file, *task.delete_files]:
            if it.file_format.name not in ("PARQUET", "PUFFIN"):
                raise unsupported(uri, f"{it.file_format.name} files")
        file, partition, constants = task.file, {}, {}
        for at, field in enumerate(specs[file.spec_id].fields):
            name, transform = schema.find_column_name(field.source_id), str(field.transform)
            if transform in ("identity", "day"):
                partition[field.name] = partition[name or field.name] = file.partition[at]
            if transform == "identity" and name:
                constants[name] = file.partition[at]
        constants = {name: it.bytes if isinstance(it, UUID) else it for name, it in constants.items()}
        place, bounds = located(file.file_path, location), partial(_bounds, schema, file)
        files.append(
            DataFile(
                place, file.file_size_in_bytes, partition, constants, bounds, partial(deletes.bits, task)
            )
        )
    table = uri if uri.startswith("iceberg://") else located(metadata.location, location).rstrip("/")
    number, time = (str(snapshot.snapshot_id), time_of(snapshot.timestamp_ms)) if snapshot else ("", None)
    return Snapshot(
        SnapshotRecord(format="iceberg", table=table, id=number, time=time), columns, files, defaults
    )


def _load(uri: str) -> tuple[str, Any]:
    """Where the current metadata is, and what it says."""
    from pyiceberg.catalog import load_catalog
    from pyiceberg.serializers import FromInputFile

    from headwater.sources.lake.iceberg_io import SETTINGS, StoreIO

    if uri.startswith("iceberg://"):
        catalog, _, name = uri.removeprefix("iceberg://").partition("/")
        if not name:
            raise UsageError(f"{uri} names no table. Write iceberg://CATALOG/NAMESPACE.TABLE.")
        with load_catalog(catalog, **SETTINGS) as opened:
            table = opened.load_table(name.replace("/", "."))
        return located(table.metadata_location, "/"), table.metadata
    location = uri if uri.endswith(".metadata.json") else _current_metadata(uri)
    return location, FromInputFile.table_metadata(StoreIO().new_input(location))


def _current_metadata(table: str) -> str:
    folder = storage.join(table, "metadata")
    found = [it for it in map(_METADATA.fullmatch, storage.listing(folder, 0)) if it]
    if not found:
        raise DataError(f"{table} is not an Iceberg table: it has no metadata/*.metadata.json.")
    found.sort(key=lambda it: (int(it[2] or 0), it[0]), reverse=True)
    # Without a catalog, the rename to vN is the commit. With one, a failed commit can leave the newest file.
    if len(found) > 1 and not all(it[1] for it in found):
        raise DataError(
            f"Only its catalog knows the current state of the Iceberg table {table}. Give the input as "
            "iceberg://CATALOG/NAMESPACE.TABLE, or as one of its metadata files. The newest are "
            f"{', '.join(storage.join(folder, it[0]) for it in found[:3])}."
        )
    return storage.join(folder, found[0][0])


def _chosen(metadata: Any, wanted: str | None, uri: str) -> Any:
    if wanted is None:
        return metadata.current_snapshot()
    if wanted in metadata.refs:
        found = metadata.snapshot_by_name(wanted)
    elif wanted.lstrip("-").isdecimal():
        found = metadata.snapshot_by_id(int(wanted))
    else:
        time = milliseconds_of(wanted)
        earlier = [it.snapshot_id for it in metadata.snapshot_log if it.timestamp_ms <= time]
        found = metadata.snapshot_by_id(earlier[-1]) if earlier else None
    if found is None:
        known = ", ".join(f"{it.snapshot_id} of {time_of(it.timestamp_ms)}" for it in metadata.snapshots[-3:])
        raise DataError(f"{uri} has no snapshot {wanted}. Its latest are: {known or 'none'}.")
    return found


def _columns(fields: Sequence[Any], mapped: Sequence[Any] | None, uri: str) -> tuple[Column, ...]:
    """`mapped` has the names of these fields in files that came from outside Iceberg."""
    columns, by_id = [], {it.field_id: it for it in mapped or ()}
    for field in fields:
        kind, own = field.field_type, by_id.get(field.field_id)
        names = None if mapped is None else tuple(() if own is None else own.names)
        if kind.is_primitive:
            columns.append(Column(field.name, str(kind), (), field.field_id, names))
            continue
        parts = [getattr(kind, f"{it}_field", None) for it in ("element", "key", "value")]
        inner = kind.fields if kind.is_struct else [it for it in parts if it]
        if any(it.initial_default is not None for it in inner):
            raise unsupported(uri, f"a default value within the column {field.name!r}")
        children = _columns(inner, None if mapped is None else getattr(own, "fields", ()), uri)
        columns.append(Column(field.name, kind.type, children, field.field_id, names))
    return tuple(columns)


def _bounds(schema: Any, file: Any, name: str) -> tuple[int, int] | None:
    """Integers and days are stored alike, in as many bytes as the column had then."""
    number = schema.find_field(name).field_id
    least, most = (file.lower_bounds or {}).get(number), (file.upper_bounds or {}).get(number)
    if not least or not most:
        return None
    return int.from_bytes(least, "little", signed=True), int.from_bytes(most, "little", signed=True)
