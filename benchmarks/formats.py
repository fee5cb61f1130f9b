"""Ordinary data in each format: the taxi trips for those that hold tables."""

import io
import json
import shutil
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
from isal import igzip

from benchmarks.contenders._inputs import POINTER
from benchmarks.datasets import Data, cached_rows, data_folder, taxi, taxi_table, write_chunks

_AVRO_TYPES = {"int64": "long", "double": "double", "string": "string", "null": "string"}
_CLASSES = 10

Writer = Callable[[int, Path], object]


def dataset(name: str, suffix: str) -> Callable[[Writer], Callable[[int], Data]]:
    """Turns a function that writes some rows to a path into one that gives them, cached."""
    return lambda write: lambda rows: cached_rows(name, rows, write, suffix)


def pointer(folder: Path, rows: int, **options: str) -> Data:
    """For an input that cannot be linked into a run's folder."""
    folder.mkdir(exist_ok=True)
    (folder / POINTER).write_text(json.dumps(options))
    return Data(folder, rows)


def typed_taxi_table(rows: int) -> pa.Table:
    """For formats that have no type for a column without values."""
    table = taxi_table(rows)
    typed = [it.with_type(pa.string()) if pa.types.is_null(it.type) else it for it in table.schema]
    return table.cast(pa.schema(typed))


@dataset("taxi", ".csv.gz")
def taxi_gzip(rows: int, path: Path) -> None:
    with taxi(rows).path.open("rb") as plain, igzip.open(path, "wb") as packed:
        shutil.copyfileobj(plain, packed)


@dataset("taxi", ".parquet")
def taxi_parquet(rows: int, path: Path) -> None:
    """As pyarrow saves a table by default, with Snappy and dictionaries."""
    pq.write_table(taxi_table(rows), path, row_group_size=1 << 20)


@dataset("taxi", ".avro")
def taxi_avro(rows: int, path: Path) -> None:
    import fastavro

    table = pyarrow.csv.read_csv(taxi(rows).path)
    fields = [{"name": it.name, "type": ["null", _AVRO_TYPES[str(it.type)]]} for it in table.schema]
    records = (row for batch in table.to_batches() for row in batch.to_pylist())
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "Trip", "fields": fields}, records, "deflate")


@dataset("taxi", ".orc")
def taxi_orc(rows: int, path: Path) -> None:
    from pyarrow import orc

    orc.write_table(typed_taxi_table(rows), path, compression="zlib")


@dataset("taxi", ".arrow")
def taxi_arrow(rows: int, path: Path) -> None:
    pyarrow.feather.write_feather(taxi_table(rows), path)


@dataset("taxi-uncompressed", ".arrow")
def taxi_plain_arrow(rows: int, path: Path) -> None:
    pyarrow.feather.write_feather(typed_taxi_table(rows), path, "uncompressed")


@dataset("taxi", ".jsonl")
def taxi_json(rows: int, path: Path) -> None:
    records = (row for batch in taxi_table(rows).to_batches() for row in batch.to_pylist())
    write_chunks(path, (f"{json.dumps(row)}\n".encode() for row in records))


@dataset("taxi", ".tfrecord.gz")
def taxi_records(rows: int, path: Path) -> None:
    """With TFX's libraries, whose features are unsorted, so Headwater has to write every record anew."""
    from benchmarks.contenders.script import encoded, open_shard

    with open_shard(path) as writer:
        for records in encoded(pyarrow.csv.read_csv(taxi(rows).path)):
            for record in records:
                writer.write(record)


def taxi_delta(rows: int) -> Data:
    """The Parquet file, with a log that makes it a Delta Lake table."""
    return cached_rows("taxi-delta", rows, _write_delta)


def _write_delta(rows: int, path: Path) -> None:
    from deltalake import convert_to_deltalake

    path.mkdir()
    pq.write_table(typed_taxi_table(rows), path / "part-0.parquet", row_group_size=1 << 20)
    convert_to_deltalake(path)


def taxi_iceberg(rows: int) -> Data:
    """The Parquet file as an Iceberg table. That names its files by whole paths, so it is made in place."""
    if not (folder := data_folder() / f"taxi-iceberg-{rows}").joinpath(POINTER).exists():
        pointer(folder, rows, input=_write_iceberg(rows, folder))
    return Data(folder, rows)


def _write_iceberg(rows: int, folder: Path) -> str:
    """pyiceberg's own writer needs a newer pyarrow than TFX's."""
    from pyiceberg.catalog.sql import SqlCatalog
    from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
    from pyiceberg.schema import Schema
    from pyiceberg.typedef import Record
    from pyiceberg.types import DoubleType, LongType, NestedField, StringType

    trips, types = typed_taxi_table(rows), {"int64": LongType, "double": DoubleType, "string": StringType}
    fields = dict(enumerate(trips.schema, 1))
    numbered = pa.schema([it.with_metadata({"PARQUET:field_id": str(at)}) for at, it in fields.items()])
    folder.mkdir(exist_ok=True)
    pq.write_table(pa.table(trips.columns, schema=numbered), path := folder / "part-0.parquet", 1 << 20)
    file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=str(path),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=rows,
        file_size_in_bytes=path.stat().st_size,
    )
    file.spec_id = 0
    schema = Schema(*(NestedField(at, it.name, types[str(it.type)]()) for at, it in fields.items()))
    with SqlCatalog("lake", uri="sqlite:///:memory:", warehouse=f"file://{folder}") as catalog:
        catalog.create_namespace("taxi")
        table = catalog.create_table("taxi.trips", schema)
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            append.append_data_file(file)
    return table.metadata_location


def recordings(rows: int) -> Data:
    """WAV files with a tenth of a second of noise, in folders named `class-LABEL`."""
    return cached_rows("recordings", rows, _write_recordings)


def _write_recordings(rows: int, path: Path) -> None:
    import soundfile

    random = np.random.default_rng(0)
    for row in range(rows):
        (folder := path / f"class-{row % _CLASSES}").mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{row}.wav", random.normal(0, 0.01, 1600), 16_000)


@dataset("samples", ".tar")
def webdataset(rows: int, path: Path) -> None:
    """For each key, 2 kB that stand for a picture, a class and a JSON object."""
    random = np.random.default_rng(0)
    with tarfile.open(path, "w") as shard:
        for row in range(rows):
            facts = json.dumps({"caption": f"picture {row}", "score": random.random()}).encode()
            for suffix, data in {
                "jpg": random.bytes(2000),
                "cls": b"%d" % (row % _CLASSES),
                "json": facts,
            }.items():
                member = tarfile.TarInfo(f"{row:08}.{suffix}")
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))


def jpegs(rows: int, side: int = 64) -> Data:
    """Smooth random pictures, `side` pixels square, in folders named `class-LABEL`."""
    return cached_rows(f"jpegs-{side}px", rows, partial(_write_jpegs, side))


def _write_jpegs(side: int, rows: int, path: Path) -> None:
    from PIL import Image

    random = np.random.default_rng(0)
    for row in range(rows):
        folder = path / f"class-{row % _CLASSES}"
        folder.mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(random.integers(0, 256, (side // 8, side // 8, 3), np.uint8))
        coarse.resize((side, side)).save(folder / f"{row}.jpg", quality=85)


def _arrays(rows: int) -> dict[str, Any]:
    random = np.random.RandomState(0)
    features = random.standard_normal((rows, 32)).astype(np.float32)
    return {"features": features, "label": random.randint(_CLASSES, size=rows)}


@dataset("features", ".npy")
def features_npy(rows: int, path: Path) -> None:
    np.save(path, _arrays(rows)["features"])


@dataset("features", ".h5")
def features_hdf5(rows: int, path: Path) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file.update(_arrays(rows))


@dataset("features-zarr", "")
def features_zarr(rows: int, path: Path) -> None:
    import zarr

    zarr.save_group(str(path / "features.zarr"), **_arrays(rows))


@dataset("features", ".lmdb")
def features_lmdb(rows: int, path: Path) -> None:
    import lmdb

    store = lmdb.open(str(path), map_size=1 << 34, subdir=False, lock=False)
    with store, store.begin(write=True) as transaction:
        for row, values in enumerate(_arrays(rows)["features"]):
            transaction.put(b"%010d" % row, values.tobytes(), append=True)
