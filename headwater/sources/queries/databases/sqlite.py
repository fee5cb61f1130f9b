"""A SQLite file, in which each value has a type of its own.

The driver gives a column the type of its first rows. Where that does not hold, the types of all rows are
found, and the query runs again with them.
"""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from headwater import storage
from headwater._util.extras import require
from headwater.errors import HeadwaterError
from headwater.sources.queries.databases.base import DatabaseService, Tables, adbc_tables, database_file
from headwater.sources.queries.tokens import quoted
from headwater.storage import Entry

_BATCH_ROWS = 4096
_ROUNDED_NUMBER = r"^-?\d\.\d{6}e[-+]\d+$"  # What the driver makes of a number among text in the first rows.
_SAMPLES = {"blob": "x''", "text": "''", "real": "0.0", "integer": "0"}  # From the widest type down.


class _MixedTypesError(HeadwaterError):
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names


class SqliteService(DatabaseService):
    dialect = "sqlite"
    transient = "database is locked"

    def tables(self, sql: str) -> Tables:
        driver, manager = (require(f"adbc_driver_{it}", "databases") for it in ("sqlite", "manager"))
        uri = f"{Path(database_file(self.config.input)).as_uri()}?mode=ro"
        with driver.connect(uri) as database, manager.AdbcConnection(database) as connection:
            yield from adbc_tables(connection, sql, {"adbc.sqlite.query.batch_rows": str(_BATCH_ROWS)})

    def fetch(self, sql: str, folder: str) -> list[Entry]:
        try:
            return self.spooled(_of_one_type(self.tables(sql)), storage.join(folder, "part"))
        except _MixedTypesError as error:
            tables = self.tables(self._typed(sql, error.names))
            parts = (it.slice(0 if at else 1) for at, it in enumerate(tables))
            return self.spooled(parts, storage.join(folder, "typed"))

    def _typed(self, sql: str, names: Sequence[str]) -> str:
        """The query with one type for each column, after a first row that shows those to the driver."""
        columns = [f"c{at}" for at in range(len(names))]
        start = f"WITH headwater_rows({', '.join(columns)}) AS ({sql}\n) SELECT"
        survey = ", ".join(f"group_concat(DISTINCT typeof({it}))" for it in columns)
        (found,) = self.explained(self.tables(f"{start} {survey} FROM headwater_rows"))
        kinds = [next((kind for kind in _SAMPLES if kind in str(it[0])), "integer") for it in found.columns]
        samples = ", ".join(
            f"{_SAMPLES[kind]} AS {quoted(it)}" for it, kind in zip(names, kinds, strict=True)
        )
        casts = ", ".join(f"CAST({it} AS {kind})" for it, kind in zip(columns, kinds, strict=True))
        # With a limit, SQLite keeps the order of a subquery.
        return f"{start} {samples} UNION ALL SELECT {casts} FROM (SELECT * FROM headwater_rows LIMIT -1)"


def _of_one_type(tables: Tables) -> Tables:
    first = next(tables)
    texts = [it for it in first.columns if it.type in (pa.string(), pa.binary())]
    if any(pc.any(pc.match_substring_regex(it, _ROUNDED_NUMBER)).as_py() for it in texts):
        raise _MixedTypesError(first.schema.names)
    yield first
    try:
        for table in tables:
            table.validate(full=True)  # A blob among text passes the driver.
            yield table
    except (OSError, pa.ArrowInvalid) as error:
        if "Type mismatch" not in str(error) and "UTF8" not in str(error):
            raise
        raise _MixedTypesError(first.schema.names) from None
