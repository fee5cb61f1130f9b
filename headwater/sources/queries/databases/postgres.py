"""A PostgreSQL server, read with COPY in a transaction that cannot write."""

import math
from urllib.parse import quote, urlencode, urlsplit

import pyarrow as pa
import pyarrow.compute as pc

from headwater._util.extras import require
from headwater.errors import DataError, StorageError
from headwater.options.config import IngestConfig
from headwater.options.expressions import connection as duckdb_connection
from headwater.sources.queries.databases.base import DatabaseService, Tables, adbc_tables
from headwater.sources.queries.secrets import read_secret, redacted, secret_option
from headwater.sources.queries.tokens import quoted

_BATCH_BYTES = 4 << 20
_EXACT_AS_FLOAT = 2**53
# The driver moves times to 1970 without a check, so that both infinities end up below these.
_LEAST_DAYS, _LEAST_MICROSECONDS = -(2**30), -(2**62)


class PostgresService(DatabaseService):
    dialect = "postgres"
    transient = (
        "Connection refused|timeout expired|timed out|too many clients|connection slots|database system is "
        "|closed the connection|terminating connection|could not (send|receive) data|SSL SYSCALL"
        "|SSL connection has been closed|conflict with recovery"
    )

    def __init__(self, config: IngestConfig) -> None:
        super().__init__(config)
        self._password = ""

    def redact(self, text: str) -> str:
        return redacted(text, (self._password, quote(self._password, safe="")))

    def _uri(self) -> str:
        config = self.config
        settings = {"client_encoding": "UTF8", "fallback_application_name": "headwater"}
        settings["connect_timeout"] = str(math.ceil(config.request_timeout))
        if given := secret_option(config):
            self._password = settings["password"] = read_secret(given, getattr(config, given)).decode()
        if config.tls or (config.ca_file and config.tls is None):
            settings |= {"sslmode": "verify-full", "sslrootcert": config.ca_file or "system"}
        else:
            settings |= {"require_auth": "!password"}  # An unproven server gets no password in the clear.
            settings |= {} if config.tls is None else {"sslmode": "disable"}
        parts = urlsplit(config.input)
        return f"postgresql://{parts.netloc}{parts.path}?{urlencode(settings, quote_via=quote)}"

    def tables(self, sql: str) -> Tables:
        driver, manager = (require(f"adbc_driver_{it}", "databases") for it in ("postgresql", "manager"))
        try:
            database = driver.connect(self._uri())
        except manager.Error as error:
            raise StorageError(f"Cannot connect to {self.config.input}: {self.redact(str(error))}") from None
        with database, manager.AdbcConnection(database) as connection:
            with manager.AdbcStatement(connection) as statement:
                statement.set_sql_query("BEGIN READ ONLY")
                statement.execute_update()
                statement.set_sql_query(sql)
                handle = statement.execute_schema()
                fields = list(pa.Schema._import_from_c(handle.address))
            options = {"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)}
            for table in adbc_tables(connection, _with_casts(sql, fields), options):
                arrays = [_plain(it.chunk(0), field) for it, field in zip(table.columns, fields, strict=True)]
                yield pa.Table.from_arrays(arrays, [it.name for it in fields])


def _own_type(field: pa.Field) -> bytes | None:
    """PostgreSQL's name for a type that Arrow lacks."""
    return (field.metadata or {}).get(b"ADBC:postgresql:typname")


def _with_casts(sql: str, fields: list[pa.Field]) -> str:
    """Has the server write as text what would come in its inner form, as a UUID or an address does."""

    def cast(field: pa.Field) -> str:
        if pa.types.is_list(field.type):
            return "::text[]" if cast(field.type.value_field) else ""
        if pa.types.is_struct(field.type) and (not field.type.num_fields or any(map(cast, field.type))):
            raise DataError(
                f"The column {field.name!r} is a row that cannot be read whole. Select its fields."
            )
        is_uuid = getattr(field.type, "storage_type", field.type) == pa.binary(16)  # From driver 1.13 on.
        return "::text" if is_uuid or _own_type(field) not in (None, b"numeric") else ""

    casts = list(map(cast, fields))
    if not any(casts):
        return sql
    items = ", ".join(f"c{at}{casts[at]} AS {quoted(it.name)}" for at, it in enumerate(fields))
    return f"SELECT {items} FROM ({sql}\n) AS result({', '.join(f'c{at}' for at in range(len(fields)))})"


def _plain(array: pa.Array, field: pa.Field) -> pa.Array:
    if isinstance(array.type, pa.BaseExtensionType):
        array = array.storage
    if pa.types.is_list(array.type):
        values = _plain(array.values, field.type.value_field.with_name(field.name))
        buffers = array.buffers()[:2]
        return pa.Array.from_buffers(
            pa.list_(values.type), len(array), buffers, offset=array.offset, children=[values]
        )
    if pa.types.is_struct(array.type):
        children = list(map(_plain, array.flatten(), field.type))
        return pa.StructArray.from_arrays(children, [it.name for it in field.type], mask=array.is_null())
    if (is_date := pa.types.is_date32(array.type)) or pa.types.is_timestamp(array.type):
        least = pc.min(array.view(pa.int32() if is_date else pa.int64())).as_py() or 0
        if least < (_LEAST_DAYS if is_date else _LEAST_MICROSECONDS):
            raise DataError(
                f"The column {field.name!r} holds an infinite time, which no feature can. Replace it in the "
                f"query, as in CASE WHEN isfinite({field.name}) THEN {field.name} END."
            )
    return _numbers(array) if _own_type(field) == b"numeric" else array


def _numbers(texts: pa.Array) -> pa.Array:
    """Floats, or decimals where all are whole and a float would change one."""
    floats = texts.cast(pa.float64())
    if not _EXACT_AS_FLOAT <= (pc.max(pc.abs(floats)).as_py() or 0) < 1e38:
        return floats
    if pc.any(pc.match_substring_regex(texts, r"\.0*[1-9]")).as_py():
        return floats
    # pyarrow 10 cannot cast text to decimals.
    decimals = duckdb_connection().from_arrow(pa.table({"n": texts})).project("TRY_CAST(n AS DECIMAL(38, 0))")
    return decimals.to_arrow_table().column(0).combine_chunks()
