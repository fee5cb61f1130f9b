"""The taxi trips in SQLite, DuckDB and PostgreSQL."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import pyarrow as pa

from benchmarks.datasets import Data, cached_rows, scratch_folder, taxi
from benchmarks.formats import pointer, typed_taxi_table
from tests.servers.postgres import PASSWORD, postgres_server
from tests.servers.process import client_environment

_QUERY = "SELECT * FROM trips"
_TYPES = {"int64": "bigint", "double": "double precision", "string": "text"}


def _create(name: str, schema: pa.Schema) -> str:
    return f"CREATE TABLE {name} ({', '.join(f'{it.name} {_TYPES[str(it.type)]}' for it in schema)})"


def taxi_sqlite(rows: int) -> Data:
    file = cached_rows("taxi", rows, _write_sqlite, ".sqlite").path
    return pointer(file.with_suffix(".sqlite-input"), rows, input=f"sqlite:///{file}", query=_QUERY)


def _write_sqlite(rows: int, path: Path) -> None:
    table = typed_taxi_table(rows)
    insert = f"INSERT INTO trips VALUES ({', '.join('?' * table.num_columns)})"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(_create("trips", table.schema))
        for batch in table.to_batches():
            connection.executemany(insert, zip(*batch.to_pydict().values(), strict=True))


def taxi_duckdb(rows: int) -> Data:
    file = cached_rows("taxi", rows, _write_duckdb, ".duckdb").path
    return pointer(file.with_suffix(".duckdb-input"), rows, input=f"duckdb:///{file}", query=_QUERY)


def _write_duckdb(rows: int, path: Path) -> None:
    import duckdb

    with duckdb.connect(path) as connection:
        connection.from_arrow(typed_taxi_table(rows)).create("trips")


@contextmanager
def taxi_postgres() -> Iterator[Callable[[int], Data]]:
    """The server starts when its rows are first asked for. Processes that start in the block can log in."""
    with ExitStack() as stack, client_environment(PGPASSWORD=PASSWORD):
        folder = stack.enter_context(scratch_folder())
        started = cache(lambda: stack.enter_context(postgres_server()))

        @cache
        def loaded(rows: int) -> Data:
            server, name = started(), f"trips_{rows}"
            server.run(_create(name, typed_taxi_table(rows).schema))
            server.run(f"\\copy {name} FROM '{taxi(rows).path}' CSV HEADER")
            server.run(f"VACUUM FREEZE {name}")  # Or the first reader would do that work.
            return pointer(folder / name, rows, input=server.uri, query=f"SELECT * FROM {name}")

        yield loaded
