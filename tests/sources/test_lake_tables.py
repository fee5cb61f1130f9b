"""Tables that deltalake and pyiceberg wrote give the rows that those libraries read."""

import datetime
import json
import struct
import time
import uuid
import zlib
from decimal import Decimal
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from oracles import column, rows
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.table import StaticTable
from pyiceberg.transforms import DayTransform
from pyiceberg.typedef import Record
from pyiceberg.types import DoubleType, LongType, StringType
from pyroaring import BitMap64

import headwater
from headwater.errors import DataError, UsageError
from headwater.sources.lake.source import LakeSource
from headwater.tools.inspection.verify import find_faults

pytestmark = pytest.mark.latest  # The libraries write only with a newer pyarrow than TFX's.
WHOLE = {"split": {"all": 1}, "shuffle": False}
DAY = datetime.date(2024, 1, 1)
SPAN = (DAY - datetime.date(1970, 1, 1)).days


def trips(start, stop):
    numbers = range(start, stop)
    return pa.table(
        {
            "n": pa.array(numbers, pa.int32()),
            "day": [DAY + datetime.timedelta(n % 3) for n in numbers],
            "city": [["a b%20/é", None, "007"][n % 3] for n in numbers],
            "fare": pa.array([Decimal(n) / 4 for n in numbers], pa.decimal128(9, 2)),
            "at": [datetime.datetime(2024, 1, 1 + n % 2, 12) for n in numbers],
            "car": [{"seats": n, "make": "x"} if n % 4 else None for n in numbers],
            "stops": [[{"x": n, "y": 0.5}] * (n % 3) for n in numbers],
            "tags": pa.array([[("k", n)] for n in numbers], pa.map_(pa.string(), pa.int64())),
        }
    )


@pytest.fixture
def read(tmp_path):
    return lambda table, **options: headwater.ingest(
        table, tmp_path / "out", inherit=False, **WHOLE | options
    )


def assert_same(dataset, expected, read):
    assert sorted(rows(dataset), key=lambda it: it["n"]) == rows(read(expected.sort_by("n")))


def delta_rows(uri, version=None, **options):
    table = DeltaTable(uri, version=version, **options)
    found = pa.table(QueryBuilder().register("t", table).execute("SELECT * FROM t").read_all())
    return found.cast(pa.schema(table.schema().to_arrow()))


def delta_history(uri, configuration=None, **options):
    write_deltalake(uri, trips(0, 9), partition_by=["day", "city"], configuration=configuration, **options)
    write_deltalake(uri, trips(9, 20), mode="append", **options)
    table = DeltaTable(uri, **options)
    table.delete("n % 5 = 0")
    table.create_checkpoint()
    table.update({"fare": "fare + 1"}, predicate="n > 12")
    if not configuration:
        table.optimize.compact()
        more = trips(20, 24).append_column("tip", pa.array([0.5] * 4))
        write_deltalake(uri, more, mode="append", schema_mode="merge", **options)
    schema_mode = None if configuration else "overwrite"
    write_deltalake(uri, trips(30, 33), mode="overwrite", schema_mode=schema_mode, **options)
    return DeltaTable(uri, **options).version()


@pytest.mark.parametrize(
    "configuration", [None, {"delta.columnMapping.mode": "name"}, {"delta.columnMapping.mode": "id"}]
)
def test_every_version_of_a_delta_table(tmp_path, read, configuration):
    last = delta_history(uri := tmp_path / "my table", configuration)
    for version in range(last + 1):
        assert_same(read(uri, snapshot=version), delta_rows(uri, version), read)
    latest = read(uri)
    assert (latest.manifest.snapshot.id, latest.manifest.rows) == (str(last), {"all": 3})
    assert find_faults(latest, sources=True) == []


def commit(uri, *actions):
    version = DeltaTable(uri).version() + 1
    Path(uri, f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def z85(data):
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    words = struct.unpack(f">{len(data) // 4}I", data)
    return "".join(digits[word // 85**power % 85] for word in words for power in range(4, -1, -1))


def delete_by_vector(uri, add, positions):
    """As the Delta protocol lays a deletion vector out."""
    name, vector = uuid.uuid4(), struct.pack("<I", 1681511377) + BitMap64(positions).serialize()
    framed = b"\x01" + struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    Path(uri, f"deletion_vector_{name}.bin").write_bytes(framed)
    described = {"storageType": "u", "pathOrInlineDv": z85(name.bytes), "offset": 1}
    described |= {"sizeInBytes": len(vector), "cardinality": len(positions)}
    removal = {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}
    commit(uri, {"remove": removal}, {"add": add | {"deletionVector": described}})


def test_deletion_vectors(tmp_path, read, small_units):
    table = pa.table({"n": range(5000), "city": ["a b%"] * 5000})
    settings = {"delta.enableDeletionVectors": "true"}
    write_deltalake(uri := tmp_path / "t", table, partition_by=["city"], configuration=settings)
    actions = map(json.loads, (uri / f"_delta_log/{0:020}.json").read_text().splitlines())
    (add,), (file,) = [it["add"] for it in actions if "add" in it], uri.glob("*/*.parquet")
    pq.write_table(table.select(["n"]), file, row_group_size=333)
    gone = {0, 7, 332, *range(666, 999), 1001, 4000}
    delete_by_vector(uri, add | {"size": file.stat().st_size}, gone)
    live = [n for n in range(5000) if n not in gone]
    assert sorted(delta_rows(uri)["n"].to_pylist()) == live
    assert column(read(uri), "n") == [[n] for n in live]


def test_a_delta_version_by_time_and_what_is_refused(tmp_path, read):
    write_deltalake(uri := tmp_path / "t", trips(0, 2))
    between = datetime.datetime.now(datetime.timezone.utc)
    time.sleep(0.01)
    write_deltalake(uri, trips(2, 3), mode="overwrite")
    assert read(uri, snapshot=between).manifest.snapshot.id == "0"
    for snapshot, message in [("2001-01-01", "no version as early"), (7, "runs from 0 to 1")]:
        with pytest.raises(DataError, match=message):
            read(uri, snapshot=snapshot)
    for options in ({"snapshot": "yesterday"}, {"span": 3}, {"span_column": "day"}, {"delimiter": ";"}):
        with pytest.raises(UsageError, match=next(iter(options))):
            read(uri, **options)
    DeltaTable(uri).vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(DataError, match="vacuumed"):
        read(uri, snapshot=0)
    DeltaTable(uri).delete()
    with pytest.raises(DataError, match="holds no rows"):
        read(uri)
    assert read(uri, allow_empty=True).manifest.rows == {"all": 0}
    features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("timestampNtz", "fromTheFuture"))
    commit(uri, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(DataError, match="fromTheFuture"):
        read(uri)


def test_a_partition_is_the_span(tmp_path):
    write_deltalake(uri := tmp_path / "t", trips(0, 6), partition_by=["day"])
    options = {"span_column": "day", **WHOLE}
    first = list(headwater.backfill(uri, tmp_path / "out", **options))
    assert [(it.manifest.span, column(it, "n")) for it in first] == [
        (SPAN + n, [[n], [n + 3]]) for n in range(3)
    ]
    assert [str(it.date) for it in first] == ["2024-01-01", "2024-01-02", "2024-01-03"]
    write_deltalake(uri, trips(8, 9), mode="append")
    again = list(headwater.backfill(uri, tmp_path / "out", **options))
    assert [a.id == b.id for a, b in zip(first, again, strict=True)] == [True, True, False]
    window = headwater.ingest(uri, tmp_path / "out", span="2024-01-02", window=2, **options)
    assert column(window, "n") == [[0], [3], [1], [4]]


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    settings = {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": f"file://{tmp_path}/lake"}
    monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG.config", {"catalog": {"lake": settings}})
    with load_catalog("lake") as opened:
        opened.create_namespace("taxi")
        yield opened


def iceberg_history(table):
    table.append(trips(0, 9))
    with table.update_spec() as spec:
        spec.add_identity("city")
    table.append(trips(9, 20))
    table.delete("n < 3")
    with table.update_schema() as schema:
        schema.rename_column("fare", "price").rename_column("car.seats", "places")
        schema.rename_column("stops.element.x", "east").update_column("n", LongType())
        schema.delete_column("day").delete_column("car.make")
    with table.update_schema() as schema:  # Old names, which must not bring the old values back.
        schema.add_column("fare", DoubleType()).add_column(("car", "make"), StringType())
    table.append(table.scan(row_filter="n = 4").to_arrow().set_column(0, "n", pa.array([99])))


def test_every_snapshot_of_an_iceberg_table(catalog, read):
    iceberg_history(table := catalog.create_table("taxi.trips", trips(0, 3).schema))
    for snapshot in table.snapshots():
        dataset = read("iceberg://lake/taxi.trips", snapshot=snapshot.snapshot_id)
        assert_same(dataset, table.scan(snapshot_id=snapshot.snapshot_id).to_arrow(), read)
        assert dataset.manifest.snapshot.id == str(snapshot.snapshot_id)
    first = table.snapshots()[0]
    table.manage_snapshots().create_tag(first.snapshot_id, "first").commit()
    for name in ("first", datetime.datetime.fromtimestamp(first.timestamp_ms / 1000, datetime.timezone.utc)):
        assert read(table.metadata_location, snapshot=name).manifest.rows == {"all": 9}
    with table.update_schema() as schema:
        schema.rename_column("price", "cost")
    assert_same(read(table.metadata_location, drop="at"), table.scan().to_arrow().drop(["at"]), read)

    with pytest.raises(DataError, match=f"Only its catalog.*{Path(table.metadata_location).name}"):
        read(table.location())
    files = sorted(Path(table.location().removeprefix("file://")).glob("metadata/*.json"))
    for number, file in enumerate(files, 5):
        file.rename(file.with_name(f"v{number}.metadata.json"))
    assert_same(read(table.location()), table.scan().to_arrow(), read)


def test_files_from_outside_iceberg_and_days_as_spans(catalog, read, tmp_path):
    table = catalog.create_table("taxi.trips", trips(0, 3).schema)
    with table.update_spec() as spec:
        spec.add_field("at", DayTransform())
    for n in (1, 2):
        pq.write_table(trips(0, 3).slice(n, 1), tmp_path / f"{n}.parquet")
        table.add_files([f"{tmp_path}/{n}.parquet"])
    with table.update_schema() as schema:
        schema.rename_column("fare", "price")
    assert_same(read(table.metadata_location), table.scan().to_arrow(), read)
    latest = read(table.metadata_location, span_column="at")
    assert (latest.manifest.span, column(latest, "n")) == (SPAN + 1, [[1]])


def add_delete_file(table, path, content, monkeypatch):
    """pyiceberg reads delete files and writes none, so its writer is told that this manifest holds some."""
    facts = {"file_path": str(path), "file_format": FileFormat.PARQUET, "partition": Record()}
    file = DataFile.from_args(
        content=content, record_count=1, file_size_in_bytes=path.stat().st_size, **facts
    )
    file.spec_id = 0
    with monkeypatch.context() as patch, table.transaction() as transaction:
        patch.setattr(ManifestWriterV2, "content", lambda self: ManifestContent.DELETES)
        with transaction.update_snapshot().fast_append() as append:
            append.append_data_file(file)


def test_iceberg_delete_files(catalog, read, tmp_path, monkeypatch):
    table = catalog.create_table("taxi.trips", trips(0, 3).schema)
    table.append(trips(0, 20))
    (task,) = table.scan().plan_files()
    table.append(trips(20, 30))
    before = read(table.metadata_location)
    for name, positions in {"a": [0, 9], "b": [9, 19]}.items():
        pq.write_table(pa.table({"file_path": [task.file.file_path] * 2, "pos": positions}), tmp_path / name)
        add_delete_file(table, tmp_path / name, DataFileContent.POSITION_DELETES, monkeypatch)
    after = read(table.metadata_location)
    assert (before.manifest.rows, after.manifest.rows) == ({"all": 30}, {"all": 27})
    assert_same(after, table.scan().to_arrow(), read)
    add_delete_file(table, tmp_path / "a", DataFileContent.EQUALITY_DELETES, monkeypatch)
    with pytest.raises(DataError, match="uses equality deletes"):
        read(table.metadata_location)


def avro_file(location):
    with open(location.removeprefix("file://"), "rb") as file:
        reader = fastavro.reader(file)
        return json.loads(reader.metadata["avro.schema"]), list(reader)


def write_avro(path, schema, records):
    with path.open("wb") as file:
        fastavro.writer(file, schema, records)
    return str(path)


def write_puffin(path, vectors):
    """As the Puffin specification lays it out. Returns what its footer says of each blob."""
    data, blobs = b"PFA1", []
    for file, positions in vectors.items():
        # One bitmap, under the key 0, with one container, which is an array of 16-bit numbers.
        bitmap = struct.pack(
            f"<QIIIHHI{len(positions)}H", 1, 0, 12346, 1, 0, len(positions) - 1, 16, *positions
        )
        vector = b"\xd1\xd3\x39\x64" + bitmap
        blob = struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
        facts = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
        properties = {"referenced-data-file": file, "cardinality": str(len(positions))}
        blobs.append(facts | {"offset": len(data), "length": len(blob), "properties": properties})
        data += blob
    footer = json.dumps({"blobs": blobs}).encode()
    path.write_bytes(data + b"PFA1" + footer + struct.pack("<iI", len(footer), 0) + b"PFA1")
    return blobs


def in_version_3(table, folder, vectors, withdrawn=()):
    """The metadata of a table whose last commit also added vectors, from the Iceberg specification."""
    (folder / "metadata").mkdir(parents=True)
    list_schema, manifests = avro_file(table.current_snapshot().manifest_list)
    schema, (entry,) = avro_file(manifests[0]["manifest_path"])
    added = [
        ("referenced_data_file", "string"),
        ("content_offset", "long"),
        ("content_size_in_bytes", "long"),
    ]
    schema["fields"][-1]["type"]["fields"] += [
        {"name": name, "type": ["null", kind], "field-id": number}
        for number, (name, kind) in enumerate(added, 143)
    ]
    entries = []
    for blob in write_puffin(puffin := folder / "deletes.puffin", vectors):
        file, count = blob["properties"].values()
        own = {"content": 1, "file_path": str(puffin), "file_format": "PUFFIN", "partition": {"year": 2024}}
        own |= {"record_count": int(count), "file_size_in_bytes": puffin.stat().st_size}
        own |= dict(zip(dict(added), (file, blob["offset"], blob["length"]), strict=True))
        entries.append(entry | {"status": 2 if file in withdrawn else 1, "data_file": own})
    path = write_avro(folder / "deletes.avro", schema, entries)
    manifests.append(manifests[0] | {"content": 1, "manifest_path": path})
    metadata = json.loads(Path(table.metadata_location.removeprefix("file://")).read_text())
    metadata["snapshots"][-1]["manifest-list"] = write_avro(folder / "list.avro", list_schema, manifests)
    (location := folder / "metadata/v1.metadata.json").write_text(
        json.dumps(metadata | {"format-version": 3, "next-row-id": 0})
    )
    return str(location)


def test_iceberg_deletion_vectors(catalog, read, tmp_path):
    table = catalog.create_table("taxi.trips", pa.schema([("n", pa.int64()), ("year", pa.int64())]))
    with table.update_spec() as spec:
        spec.add_identity("year")
    for numbers in (range(20), range(20, 30), range(30, 33)):
        table.append(pa.table({"n": numbers, "year": [2024] * len(numbers)}))
    first, second, _ = (
        it.file.file_path for it in sorted(table.scan().plan_files(), key=lambda it: -it.file.record_count)
    )

    def gone(location):
        return sorted({*range(33)} - {n for (n,) in column(read(location), "n")})

    vectors = {first: [0, 9, 19], second: [1]}
    location = in_version_3(table, tmp_path / "both", vectors)
    assert gone(location) == [0, 9, 19, 21]
    assert_same(read(location), StaticTable.from_metadata(location).scan().to_arrow(), read)
    assert gone(in_version_3(table, tmp_path / "one", vectors, withdrawn=[first])) == [21]

    puffin = tmp_path / "both/deletes.puffin"
    puffin.write_bytes(puffin.read_bytes().replace(b"\x09\x00\x13", b"\x08\x00\x13"))
    for damaged in (location, in_version_3(table, tmp_path / "beyond", {second: [10]})):
        with pytest.raises(DataError, match="deletion vector in .*puffin is missing or damaged"):
            read(damaged)


def test_tables_on_gcs(gcs_server, catalog, read, tmp_path, monkeypatch):
    """The libraries write on disk, and their files are put in the bucket under the names that they chose."""
    last = delta_history(tmp_path / "delta")
    for file in filter(Path.is_file, tmp_path.glob("delta/**/*")):
        gcs_server.put(f"lake/{file.relative_to(tmp_path)}", file.read_bytes())
    for version in (0, last - 1, last):
        dataset = read(f"{gcs_server.uri}/lake/delta", snapshot=version)
        assert_same(dataset, delta_rows(tmp_path / "delta", version), read)

    disk = SubTreeFileSystem(str(tmp_path / "gcs"), LocalFileSystem())
    (tmp_path / "gcs" / gcs_server.name / "lake/iceberg/data").mkdir(parents=True)
    (tmp_path / "gcs" / gcs_server.name / "lake/iceberg/metadata").mkdir()
    monkeypatch.setattr("pyiceberg.io.pyarrow.PyArrowFileIO._initialize_gcs_fs", lambda _: disk)
    table = catalog.create_table("taxi.trips", trips(0, 3).schema, f"{gcs_server.uri}/lake/iceberg")
    table.append(trips(0, 9))
    table.delete("n < 3")
    for file in filter(Path.is_file, tmp_path.glob("gcs/**/*")):
        gcs_server.put(str(file.relative_to(tmp_path / "gcs" / gcs_server.name)), file.read_bytes())
    for uri in ("iceberg://lake/taxi.trips", table.metadata_location):
        assert_same(read(uri), table.scan().to_arrow(), read)


def test_tables_in_a_bucket(minio_server, catalog, read):
    options = {
        "storage_options": {"endpoint_url": minio_server.url, "allow_http": "true", "region": "us-east-1"}
    }
    uri = f"{minio_server.uri}/lake/delta"
    for version in range(delta_history(uri, **options) + 1):
        assert_same(read(uri, snapshot=version), delta_rows(uri, version, **options), read)
    catalog.properties |= {"s3.endpoint": minio_server.url, "s3.region": "us-east-1"}
    table = catalog.create_table("taxi.trips", trips(0, 3).schema, f"{minio_server.uri}/lake/iceberg")
    iceberg_history(table)
    for it in table.snapshots():
        dataset = read("iceberg://lake/taxi.trips", snapshot=it.snapshot_id)
        assert_same(dataset, table.scan(snapshot_id=it.snapshot_id).to_arrow(), read)


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_where_skips_only_files_that_cannot_match(catalog, read, tmp_path, kind):
    table = catalog.create_table("taxi.trips", trips(0, 3).schema)
    with table.update_spec() as spec:
        spec.add_identity("city")
    for start in (0, 10, 20):
        if kind == "delta":
            write_deltalake(tmp_path / "t", trips(start, start + 10), partition_by=["city"], mode="append")
        else:
            table.append(trips(start, start + 10))
    uri = tmp_path / "t" if kind == "delta" else table.metadata_location
    for where, files, options in [
        ("city = '007'", 3, {}),
        ("CITY IS NULL AND n >= 10 AND fare > 0", 2, {}),
        ("n BETWEEN 10 AND 19", 3, {}),
        ("14 = n", 3, {}),
        ("n < 9.5 AND day > '2024-01-01'", 2, {}),
        ("day = DATE '2024-01-02'", 3, {}),
        ("n < 3 OR city = '007'", 9, {}),
        ("n % 10 = 5", 9, {}),
        ("n <> 0", 9, {}),
        ("n < 3", 9, {"rename": {"n": "m", "fare": "n"}}),
        ("n > 99", 1, {"allow_empty": True}),
    ]:
        dataset, expected = (read(it, where=where, **options) for it in (uri, trips(0, 30)))
        assert sorted(map(repr, rows(dataset))) == sorted(map(repr, rows(expected))), where
        assert (len(dataset.manifest.inputs), len(dataset.manifest.skipped)) == (files, 9 - files), where


def test_a_commit_costs_only_its_own_files(tmp_path, monkeypatch):
    def run(**options):
        return headwater.ingest(tmp_path / "t", tmp_path / "out", **WHOLE, **options)

    monkeypatch.setattr(
        "headwater.engine.segments.grouping.GROUP_BYTES", 1
    )  # Or small files would share a segment.
    write_deltalake(tmp_path / "t", trips(0, 30))
    (old,) = run(incremental=True).manifest.inputs
    write_deltalake(tmp_path / "t", trips(30, 33), mode="append")
    opened, original = set(), LakeSource.read
    monkeypatch.setattr(LakeSource, "read", lambda *it: opened.add(it[1].file.uri) or original(*it))
    dataset = run(incremental=True)
    assert len(opened) == 1 and old.uri not in opened
    assert sorted(column(dataset, "n")) == [[n] for n in range(33)]


def test_a_log_that_was_cleaned_up(tmp_path, read):
    for n in range(4):
        write_deltalake(uri := tmp_path / "t", pa.table({"n": [n]}), mode="append")
    DeltaTable(uri, version=2).create_checkpoint()
    (uri / f"_delta_log/{0:020}.json").unlink()
    assert sorted(column(read(uri), "n")) == [[0], [1], [2], [3]]
    with pytest.raises(DataError, match="needs commit 0"):
        read(uri, snapshot=1)


def test_a_default_fills_only_older_files(catalog, read):
    table = catalog.create_table("taxi.trips", pa.schema([("n", pa.int64())]))
    table.append(pa.table({"n": [1]}))
    with table.update_schema() as schema:
        schema.add_column("seats", LongType(), default_value=4)
    table.append(pa.table({"n": [2], "seats": [7]}))
    assert_same(read(table.metadata_location), table.scan().to_arrow(), read)
    for seats, n in ((4, 1), (7, 2)):
        assert column(read(table.metadata_location, where=f"seats = {seats}"), "n") == [[n]]
