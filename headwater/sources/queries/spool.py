"""Keeps a result that can be fetched only once as Arrow files, which can be read at will."""

from collections.abc import Iterator
from itertools import chain, count, groupby

import pyarrow as pa

from headwater import storage
from headwater.sources.arrow_streams import fit_for_ipc
from headwater.storage.base import Entry, InputChangedError, Writer

PART_BYTES = 32 << 20
_BATCH_ROWS = 8192


class _Sink:
    """A store's writer, as Arrow expects a file to be."""

    closed = False

    def __init__(self, writer: Writer) -> None:
        self.size, self._writer = 0, writer

    def write(self, data: bytes) -> None:
        self._writer.write(data)
        self.size += len(data)


def spool(tables: Iterator[pa.Table], prefix: str) -> Iterator[Entry]:
    store, numbers = storage.store_for(prefix), count()
    for schema, alike in groupby(tables, lambda it: it.schema):
        for first in alike:
            uri = f"{prefix}-{next(numbers):05}.arrow"
            with store.create_scratch(uri) as file, pa.ipc.new_file(sink := _Sink(file), schema) as writer:
                for table in chain([first], alike):
                    if table.num_rows:
                        writer.write_table(fit_for_ipc(table), _BATCH_ROWS)
                    if sink.size >= PART_BYTES:
                        break
            if (entry := store.stat(uri)) is None:
                raise InputChangedError.of(Entry(uri, 0, ""))
            yield entry
