"""A database's driver fetches the result as Arrow batches, which are thrown away. It writes nothing."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from benchmarks.contenders._inputs import input_of
from headwater.sources.arrow_streams import reader_of

PACKAGES = ("adbc-driver-manager", "duckdb")


def batches(uri: str, query: str) -> Iterator[pa.RecordBatch]:
    scheme, _, path = uri.partition(":///")
    if scheme == "duckdb":
        import duckdb

        with duckdb.connect(path, read_only=True) as own:
            yield from own.execute(query).fetch_record_batch(65_536)
        return
    import adbc_driver_postgresql
    import adbc_driver_sqlite
    from adbc_driver_manager import AdbcConnection, AdbcStatement

    database = adbc_driver_sqlite.connect(path) if scheme == "sqlite" else adbc_driver_postgresql.connect(uri)
    with database, AdbcConnection(database) as connection, AdbcStatement(connection) as statement:
        statement.set_sql_query(query)
        with reader_of(statement.execute_query()[0]) as reader:
            yield from reader


def run(source: Path, output: Path) -> None:
    uri, options = input_of(source)
    for _ in batches(uri, **options):
        pass
