"""The built-in formats and query services, one line each.

A line leads to a `Source` or a `Service`, as a plug-in's entry point does. Nothing heavy is imported here.
"""

from typing import NamedTuple

from headwater.settings import Settings
from headwater.sources.csv.options import CsvOptions
from headwater.sources.json.options import JsonOptions
from headwater.sources.lake.options import LakeOptions
from headwater.sources.options import LabelOptions, TextOptions
from headwater.sources.queries.bigquery.options import BigQueryOptions
from headwater.sources.queries.options import LoginOptions, QueryOptions
from headwater.sources.queries.presto.options import PrestoOptions


class Format(NamedTuple):
    source: str  # module:Class. A module that starts with a dot lies in this package.
    suffixes: str = ""
    options: tuple[type[Settings], ...] = ()
    has_classes: bool = False  # Each file is one row, whose class is the name of its folder.
    path_option: str | None = None  # The option that names a table's column of paths to such files.
    store_files: tuple[str, ...] = ()  # A folder that holds one of these is a single input.
    holds_records: bool = False  # Its files hold finished records, which are kept as they are.
    finder: str | None = None  # module:function, which may claim the whole input before any listing.
    snapshots: str | None = None  # module:function, which gives one state of a table that has a log.


class QueryService(NamedTuple):
    service: str
    options: tuple[type[Settings], ...]


FORMATS = {
    "csv": Format(".csv.source:CsvSource", "csv tsv tab psv", (CsvOptions, TextOptions)),
    "parquet": Format(".parquet.source:ParquetSource", "parquet parq pq"),
    "avro": Format(".avro.source:AvroSource", "avro"),
    "orc": Format(".orc:OrcSource", "orc"),
    "arrow": Format(".arrow.source:IpcSource", "arrow arrows feather ipc"),
    "json": Format(".json.source:JsonSource", "json jsonl ndjson", (JsonOptions, TextOptions)),
    "tfrecord": Format(".tfrecord:TfRecordSource", "tfrecord tfrecords tfrec", holds_records=True),
    "text": Format(".text:LinesSource", "txt", (TextOptions,)),
    "text-files": Format(".text:TextFilesSource", "", (TextOptions,)),
    "images": Format(
        ".images:ImageSource",
        "jpg jpeg png gif bmp webp tif tiff",
        (LabelOptions,),
        has_classes=True,
        path_option="image_column",
    ),
    "audio": Format(
        ".audio:AudioSource",
        "wav flac ogg opus mp3",
        (LabelOptions,),
        has_classes=True,
        path_option="audio_column",
    ),
    "webdataset": Format(".webdataset:WebDatasetSource", "tar tgz"),
    "hdf5": Format(".arrays.hdf5:Hdf5Source", "h5 hdf5"),
    "zarr": Format(".arrays.zarr:ZarrSource", "zarr", store_files=(".zarray", ".zgroup", "zarr.json")),
    "numpy": Format(".arrays.numpy:NumpySource", "npy npz"),
    "lmdb": Format(".arrays.lmdb:LmdbSource", "mdb lmdb"),
    "delta": Format(".lake.source:LakeSource", "", (LakeOptions,), snapshots=".lake.delta:snapshot_of"),
    "iceberg": Format(".lake.source:LakeSource", "", (LakeOptions,), snapshots=".lake.iceberg:snapshot_of"),
    "export": Format(
        "headwater.tools.layouts.source:ExportSource",  # Beside its writers, since it needs the encoder too.
        options=(LabelOptions,),
        holds_records=True,
        finder=".export:recognised",
    ),
}
SERVICES = {
    "bigquery": QueryService(".queries.bigquery.service:BigQueryService", (QueryOptions, BigQueryOptions)),
    "presto": QueryService(
        ".queries.presto.service:PrestoService", (QueryOptions, LoginOptions, PrestoOptions)
    ),
    "trino": QueryService(
        ".queries.presto.service:TrinoService", (QueryOptions, LoginOptions, PrestoOptions)
    ),
    "postgresql": QueryService(".queries.databases.postgres:PostgresService", (QueryOptions, LoginOptions)),
    "sqlite": QueryService(".queries.databases.sqlite:SqliteService", (QueryOptions,)),
    "duckdb": QueryService(".queries.databases.duckdb:DuckDbService", (QueryOptions,)),
}
IN_MEMORY = "arrow"  # What Python data, a Beam collection and a spooled result are saved as.


class SourceOptions(
    CsvOptions,
    TextOptions,
    JsonOptions,
    LabelOptions,
    LakeOptions,
    QueryOptions,
    BigQueryOptions,
    LoginOptions,
    PrestoOptions,
):
    pass


def service_of(location: str) -> str | None:
    scheme, is_uri, _ = location.lower().partition("://")
    return scheme if is_uri and scheme in SERVICES else None
