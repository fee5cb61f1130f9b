"""Runs a query on one connection, and spools its result."""

import os
import re
import uuid
from abc import abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, ClassVar

import pyarrow as pa

from headwater import storage
from headwater._util.parallel import read_ahead
from headwater._util.retries import retried
from headwater.errors import DataError, HeadwaterError, UsageError
from headwater.sources.arrow_streams import reader_of
from headwater.sources.base import InputFile
from headwater.sources.queries.base import Query, QueryResult, Service
from headwater.sources.queries.databases.statements import statement
from headwater.sources.queries.spool import spool
from headwater.sources.queries.tokens import Dialect
from headwater.sources.registry import IN_MEMORY
from headwater.storage import Entry

Tables = Generator[pa.Table, None, None]


class DatabaseService(Service):
    format = IN_MEMORY
    dialect: ClassVar[Dialect]
    transient: ClassVar[str]  # Matches the errors that may pass. Within a stream, only their text survives.

    @abstractmethod
    def tables(self, sql: str) -> Tables:
        """The result in parts, and at least one."""

    def fetch(self, sql: str, folder: str) -> list[Entry]:
        return self.spooled(self.tables(sql), storage.join(folder, "part"))

    def spooled(self, tables: Tables, prefix: str) -> list[Entry]:
        with closing(self.explained(tables)) as explained:
            return list(spool(explained, prefix))

    def explained(self, tables: Tables) -> Tables:
        try:
            yield from tables
        except (HeadwaterError, MemoryError):
            raise
        except Exception as error:  # Within a stream, a driver's errors come as Arrow's or the system's.
            raise DataError(f"The query on {self.config.input} failed: {self.redact(str(error))}") from None

    def redact(self, text: str) -> str:
        return text

    def _is_transient(self, error: BaseException) -> bool:
        return isinstance(error, HeadwaterError) and bool(re.search(self.transient, str(error)))

    @contextmanager
    def run(self, query: Query, scratch: str) -> Iterator[QueryResult]:
        sql, run = statement(query.text, self.config.parameters, self.dialect), uuid.uuid4().hex
        # A result cannot be resumed, so each attempt starts again. The query only reads.
        entries = retried(lambda: self.fetch(sql, scratch), self._is_transient, self.config.max_attempts)
        files = [InputFile(it, it.uri.rpartition("/")[2], query.split, f"query:{run}") for it in entries]
        yield QueryResult(files, [], [])

    @property
    def table_namespace(self) -> str:
        return self.config.input

    def estimate(self, query: Query) -> dict[str, Any]:
        statement(query.text, self.config.parameters, self.dialect)  # Refuses what the run would.
        return {}


def database_file(uri: str) -> str:
    scheme, _, rest = uri.partition("://")
    if not rest.startswith("/") or not rest[1:]:
        raise UsageError(f"Write the input as {scheme}:///relative/path, or {scheme}:////absolute/path.")
    if not os.path.isfile(path := os.path.abspath(os.path.expanduser(rest[1:]))):
        raise DataError(
            f"There is no file {path}. An absolute path takes four slashes: {scheme}:////data/a.db."
        )
    return path


def tables_of(reader: pa.RecordBatchReader) -> Tables:
    is_empty = True
    for batch in reader:
        is_empty = False
        yield pa.Table.from_batches([batch])
    if is_empty:
        yield reader.schema.empty_table()


def adbc_tables(connection: Any, sql: str, options: dict[str, str]) -> Tables:
    """A thread waits for the driver, so that Ctrl-C can cancel the query."""
    from adbc_driver_manager import AdbcStatement, Error

    def fetched() -> Tables:
        with closing(reader_of(query.execute_query()[0])) as reader:
            yield from tables_of(reader)

    def cancel() -> None:
        with suppress(Error):  # SQLite's driver cannot.
            connection.cancel()

    with AdbcStatement(connection) as query, closing(fetched()) as tables:
        query.set_options(**options)
        query.set_sql_query(sql)
        yield from read_ahead(tables, cancel)
