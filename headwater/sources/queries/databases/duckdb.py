"""A DuckDB file. The query can open no other file, and load no extension."""

from headwater._util.extras import require
from headwater._util.resources import default_memory, usable_cores
from headwater.options.expressions import SELF_CONTAINED
from headwater.sources.queries.databases.base import DatabaseService, Tables, database_file, tables_of
from headwater.sources.queries.databases.statements import literal
from headwater.sources.queries.tokens import quoted
from headwater.storage.staging import temporary_folder

_BATCH_ROWS = 32_768


class DuckDbService(DatabaseService):
    dialect = "duckdb"
    transient = "Conflicting lock is held"

    def tables(self, sql: str) -> Tables:
        duckdb, path = require("duckdb", "databases"), database_file(self.config.input)
        settings = {
            **SELF_CONTAINED,
            "threads": self.config.workers or usable_cores(),
            "memory_limit": f"{max(self.config.memory or default_memory(), 256 << 20)}B",
        }
        # Connections to one path share their settings, so the file is attached to a database of our own.
        with (
            temporary_folder() as spill,
            duckdb.connect(config=settings | {"temp_directory": spill}) as connection,
        ):
            connection.execute(f"ATTACH {literal(path, 'duckdb')} (TYPE duckdb, READ_ONLY)")
            (name,) = connection.execute(
                "SELECT database_name FROM duckdb_databases() WHERE readonly"
            ).fetchone()
            connection.execute(
                f"USE {quoted(name)}; SET TimeZone = 'UTC'; SET enable_external_access = false; "
                "SET lock_configuration = true"
            )
            yield from tables_of(connection.execute(sql).fetch_record_batch(_BATCH_ROWS))
