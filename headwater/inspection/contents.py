"""Reads a dataset's records back as Arrow tables, with a list column for each feature."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from headwater import storage
from headwater.dataset import Dataset
from headwater.decode import conformed, decode_examples, list_schema
from headwater.errors import DataError, UsageError
from headwater.sources.base import InputFile, RowError
from headwater.sources.tfrecord import read_payloads


def _shard_tables(uri: str, schema: pa.Schema) -> Iterator[pa.Table]:
    if (entry := storage.store_for(uri).stat(uri)) is None:
        raise DataError(f"{uri} is missing. `headwater verify` checks the whole dataset.")
    if uri.endswith(".parquet"):
        import pyarrow.parquet as pq

        parquet = pq.ParquetFile(storage.open_entry(entry), pre_buffer=False)
        yield from (parquet.read_row_group(it, use_threads=False) for it in range(parquet.num_row_groups))
        return
    try:
        for _, payloads in read_payloads(InputFile(entry, uri, None, "")):
            yield conformed(decode_examples(payloads), schema)
    except RowError as error:
        raise error.located("record", 0) from None


def read_table(dataset: Dataset, split: str | None, most_rows: int | None) -> pa.Table:
    config = dataset.manifest.config
    if config.get("payload") in ("proto", "sequence_example") or config.get("context_columns"):
        raise UsageError("The dataset's records are not Examples, so they do not form a table.")
    schema = list_schema({it.name: it.kind for it in dataset.manifest.features})
    uris = [uri for name in ([split] if split else dataset.rows) for uri in dataset.files(name)]
    tables, rows = [conformed(pa.table({}), schema)], 0
    for table in (table for uri in uris for table in _shard_tables(uri, schema)):
        tables.append(table.cast(schema))
        rows += len(table)
        if most_rows is not None and rows >= most_rows:
            break
    return pa.concat_tables(tables)[:most_rows]


def with_scalars(table: pa.Table, dataset: Dataset) -> pa.Table:
    """Gives each feature that was no list in the source one value a row, or null."""
    import pyarrow.compute as pc

    def scalars(lists: Any) -> Any:
        filled = pc.fill_null(pc.greater(pc.list_value_length(lists), 0), False)
        places = pc.if_else(filled, lists.offsets[:-1], pa.scalar(None, lists.offsets.type))
        return lists.values.take(places)

    depths = {it.name: it.depth for it in dataset.manifest.features}
    columns = {
        name: column
        if depths[name]
        else pa.chunked_array(map(scalars, column.chunks), column.type.value_type)
        for name, column in zip(table.schema.names, table.columns, strict=True)
    }
    return pa.table(columns)
