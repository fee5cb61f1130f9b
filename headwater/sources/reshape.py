"""Adds Hive partition columns to a source's tables, and selects, drops and renames columns."""

from collections.abc import Collection
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from headwater.errors import UsageError
from headwater.kernels.buffers import Strings
from headwater.options.config import IngestConfig
from headwater.sources.base import CELLS, PARTITION_CELLS, RECORD, STALE, InputFile, Source

LEFT_OUT = b"headwater.left_out"  # Field metadata: select or drop leaves it out, yet another option reads it.
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def with_partitions(table: pa.Table, file: InputFile, source: Source) -> pa.Table:
    if "=" not in file.path or _record_columns(table):
        return table
    for folder in file.path.split("/")[:-1]:
        key, equals, value = (unquote(it, errors="surrogateescape") for it in folder.partition("="))
        if equals and key and key not in table.schema.names and source.takes_partition(key):
            text = b"" if value == _HIVE_NULL else value.encode(errors="surrogateescape")
            cells = Strings(np.frombuffer(text * len(table), np.uint8), np.arange(len(table) + 1) * len(text))
            field = pa.field(key, pa.large_string(), metadata={CELLS: PARTITION_CELLS})
            table = table.append_column(field, cells.to_arrow(field.type))
    return table


def _record_columns(table: pa.Table) -> list[str]:
    return [field.name for field in table.schema if RECORD in (field.metadata or {})]


def names_in_options(config: IngestConfig) -> list[str]:
    return [*config.select, *config.drop, *config.rename]


def as_options_spell(names: Collection[str], config: IngestConfig) -> dict[str, str]:
    """Maps a file's `fee` to an option's `Fee`, unless the file has that too."""
    named = dict.fromkeys(names_in_options(config))
    lacking = {it.casefold(): it for it in named if it not in names}
    return {it: lacking[it.casefold()] for it in names if it.casefold() in lacking and it not in named}


def new_names(columns: Collection[str], source: Source, left_out: bool = False) -> dict[str, str]:
    """The names that a file's kept columns get, or else the `left_out` ones that an option reads."""
    config = source.config
    spelled = {} if source.rows_have_own_columns else as_options_spell(columns, config)
    return {
        own: config.rename.get(name, own)
        for own in columns
        if config.selects(name := spelled.get(own, own)) != left_out and (not left_out or config.reads(name))
    }


def reshaped(table: pa.Table, source: Source, file_columns: Collection[str] = ()) -> pa.Table:
    """`file_columns` also has those that the source left unread."""
    config = source.config
    if not (config.names_columns or config.types or config.schema_file):
        return table
    # Imported Examples that are to be changed are encoded anew, from their features.
    records = _record_columns(table)
    if records and config.payload in ("proto", "sequence_example"):
        raise UsageError(
            f"Records of the payload {config.payload} are kept as they are, so no column can change."
        )
    names = new_names({*file_columns, *table.schema.names}, source)
    fields = {
        at: it.with_metadata({RECORD: STALE}) if it.name in records else it.with_name(names[it.name])
        for at, it in enumerate(table.schema)
        if (not config.names_columns if it.name in records else it.name in names)
    }
    for own, name in new_names({*file_columns, *table.schema.names}, source, left_out=True).items():
        for at in table.schema.get_all_field_indices(own):
            field = table.schema.field(at)
            fields[at] = field.with_name(name).with_metadata({**(field.metadata or {}), LEFT_OUT: b""})
    fields = dict(sorted(fields.items()))
    columns = [table.column(at) for at in fields]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields.values())) if fields else table.select([])
