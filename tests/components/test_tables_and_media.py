"""Lake tables, databases, listed media and shards through each interface, with TFX's own pyarrow."""

import json
import sqlite3
import tarfile
from contextlib import closing

import deltalake
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from click.testing import CliRunner
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, NestedField
from servers.postgres import PASSWORD, postgres_server

import headwater
from headwater.cli import headwater as command
from headwater.components import FileBasedExampleGen
from headwater.components.query_example_gen import SqlExampleGen

NUMBERS = list(range(12))
BEAM = ["--runner=FnApiRunner"]


def delta(folder):
    (folder / "city=Oslo").mkdir()
    nested = {
        "stops": [[{"x": n}] for n in NUMBERS],
        "tags": pa.array([[("k", 1)]] * 12, pa.map_("string", "int64")),
    }
    pq.write_table(pa.table({"cls": NUMBERS, **nested}), folder / "city=Oslo/a.parquet")
    deltalake.convert_to_deltalake(
        folder, partition_by=deltalake.Schema([deltalake.Field("city", "string")]), partition_strategy="hive"
    )
    return str(folder), {"where": "city = 'Oslo' AND cls >= 0"}


def iceberg(folder):
    schema = pa.schema([pa.field("old", pa.int64(), metadata={"PARQUET:field_id": "1"})])
    pq.write_table(pa.table([NUMBERS], schema=schema), path := folder / "a.parquet")
    file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=str(path),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(NUMBERS),
        file_size_in_bytes=path.stat().st_size,
    )
    file.spec_id = 0
    with SqlCatalog("lake", uri="sqlite:///:memory:", warehouse=f"file://{folder}") as catalog:
        catalog.create_namespace("taxi")
        table = catalog.create_table("taxi.trips", Schema(NestedField(1, "cls", LongType())))
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            append.append_data_file(file)
    return table.metadata_location, {}


def sqlite(folder):
    with closing(sqlite3.connect(folder / "a.db")) as connection, connection:
        connection.execute("CREATE TABLE trips (cls)")
        connection.executemany("INSERT INTO trips VALUES (?)", zip(NUMBERS))
    return f"sqlite:///{folder}/a.db", {"query": "SELECT * FROM trips"}


def duck(folder):
    with duckdb.connect(folder / "a.db") as connection:
        connection.execute("CREATE TABLE trips AS FROM range(12) AS numbers(cls)")
    return f"duckdb:///{folder}/a.db", {"query": "FROM trips"}


def audio(folder):
    for n in NUMBERS:
        soundfile.write(folder / f"{n}.wav", [0.0] * n, 8000)
    (folder / "metadata.csv").write_text("file_name,cls\n" + "".join(f"{n}.wav,{n}\n" for n in NUMBERS))
    return str(folder), {}


def webdataset(folder):
    with tarfile.open(folder / "a.tar", "w") as shard:
        for n in NUMBERS:
            (folder / "cls").write_text(str(n))
            shard.add(folder / "cls", f"{n}.cls")
    return str(folder / "a.tar"), {}


@pytest.fixture
def check(tmp_path, execute, read_splits):
    def through_each_interface(uri, options):
        component = (SqlExampleGen if "query" in options else FileBasedExampleGen)(uri, **options)
        splits = read_splits(execute(component, tmp_path / "examples"))
        found = {
            name: [it.features.feature["cls"].int64_list.value[0] for it in own]
            for name, own in splits.items()
        }
        assert sorted(found["train"] + found["eval"]) == NUMBERS
        flags = [f"--{name.replace('_', '-')}={it}" for name, it in options.items()]
        printed = CliRunner().invoke(command, ["ingest", uri, str(tmp_path / "command"), "--json", *flags])
        datasets = [
            headwater.open(json.loads(printed.stdout)["uri"]),
            headwater.ingest(uri, tmp_path / "function", **options),
            headwater.ingest(uri, tmp_path / "beam", beam_args=BEAM, **options),
        ]
        assert [it.to_arrow("train")["cls"].to_pylist() for it in datasets] == [found["train"]] * 3
        assert len({it.id for it in datasets}) == 1

    return through_each_interface


@pytest.mark.parametrize("write", [delta, iceberg, sqlite, duck, audio, webdataset])
def test_each_interface_gives_the_rows(write, tmp_path, check):
    (tmp_path / "in").mkdir()
    check(*write(tmp_path / "in"))


@pytest.mark.query_server
def test_each_interface_gives_the_rows_of_postgresql(tmp_path, check, monkeypatch):
    monkeypatch.setenv("SECRET", PASSWORD)
    with postgres_server() as server:
        check(server.uri, {"query": "SELECT generate_series(0, 11) AS cls", "password_env": "SECRET"})
    assert not any(b"s3cret" in it.read_bytes() for it in tmp_path.rglob("*") if it.is_file())
