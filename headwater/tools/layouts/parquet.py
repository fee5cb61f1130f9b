"""The Parquet layout: a column for each feature, under its own name, in small row groups."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from headwater import storage
from headwater._util.arrays import bitmap
from headwater.engine.encode.leaves import one_array
from headwater.kernels.buffers import bits, from_numpy, view
from headwater.sources.export import ExportedSplit, Packed
from headwater.tools.layouts.cells import MISSING, Batch, Cells, dtype_of, to_arrow, unpacked

_GROUP_BYTES = 1 << 20


def _value_type(feature: Packed) -> pa.DataType:
    if feature.is_bytes:
        return pa.string() if feature.text else pa.binary()
    return pa.from_numpy_dtype(dtype_of(feature))


def _type(feature: Packed) -> pa.DataType:
    return _value_type(feature) if feature.width == 1 else pa.list_(_value_type(feature), feature.width or -1)


def _column(feature: Packed, cells: Cells) -> pa.Array:
    values, rows = to_arrow(cells.values).cast(_value_type(feature)), len(cells.missing)
    valid = bitmap(cells.missing == 0) if feature.missing else None
    if feature.width == 1:
        return pa.Array.from_buffers(values.type, rows, [valid, *values.buffers()[1:]])
    offsets = [] if feature.width else [pa.py_buffer(cells.splits.astype(np.int32))]
    return pa.Array.from_buffers(_type(feature), rows, [valid, *offsets], children=[values])


def write(path: str, features: list[Packed], batches: Iterable[Batch]) -> None:
    coded = [at for at, it in enumerate(features) if len(it.missing) > 1]  # Elsewhere a null says it all.
    fields = [(it.name, _type(it)) for it in features]
    schema = pa.schema(fields + [(features[at].key + MISSING, pa.uint8()) for at in coded])
    # Statistics of large values would swell the footer, which every reader loads.
    plain = [it.name for it in features if it.width == 1 and not it.is_bytes]
    texts = [it.name for it in features if it.width == 1 and it.text]
    with pq.ParquetWriter(path, schema, write_statistics=plain, use_dictionary=plain + texts) as writer:
        table = None
        for batch in batches:
            columns = [*map(_column, features, batch), *(from_numpy(batch[at].missing) for at in coded)]
            table = pa.Table.from_arrays(columns, schema=schema)
            groups = -(-table.nbytes // _GROUP_BYTES) or 1
            writer.write_table(table, row_group_size=-(-len(table) // groups))
        if table is None:  # pyarrow 18 fails to read a file without a row group.
            writer.write_table(schema.empty_table())


def _cells(feature: Packed, table: pa.Table) -> Cells:
    column = one_array(table[feature.name])
    missing = np.zeros(len(column), np.uint8)
    if len(feature.missing) > 1:
        missing = view(one_array(table[feature.key + MISSING]), np.uint8)
    elif column.null_count:
        missing[~bits(column, 0)] = feature.missing[0]
    if feature.width:
        values = column if feature.width == 1 else column.flatten()
        splits = np.arange(len(column) + 1) * feature.width
    else:
        values, splits = unpacked(column)
    return Cells.of(values, splits, missing, feature)


def read(file: ExportedSplit) -> Iterator[Batch]:
    parquet = pq.ParquetFile(storage.open_entry(file.folder.members[0]), pre_buffer=False)
    for number in range(parquet.num_row_groups):
        if len(table := parquet.read_row_group(number, use_threads=False)):
            yield [_cells(it, table) for it in file.export.features]
