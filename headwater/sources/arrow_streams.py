"""Takes Arrow data from other libraries, and makes it safe to write in Arrow's IPC formats."""

import ctypes
from typing import Any

import numpy as np
import pyarrow as pa

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_OFFSET_TYPES = {
    **dict.fromkeys((pa.StringArray, pa.BinaryArray, pa.ListArray, pa.MapArray), np.int32),
    **dict.fromkeys((pa.LargeStringArray, pa.LargeBinaryArray, pa.LargeListArray), np.int64),
}


def reader_of(stream: Any) -> pa.RecordBatchReader:
    """As `RecordBatchReader.from_stream`, which pyarrow 10 lacks."""
    capsule = stream.__arrow_c_stream__()
    return pa.RecordBatchReader._import_from_c(_pointer_in(capsule, b"arrow_array_stream"))


def as_ipc_file(table: pa.Table, batch_bytes: int | None = None) -> pa.Buffer:
    table = fit_for_ipc(table.unify_dictionaries())  # A file has only one dictionary for each column.
    batch_rows = batch_bytes and max(1, batch_bytes * len(table) // max(table.nbytes, 1))
    with pa.ipc.new_file(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table, batch_rows)
    return sink.getvalue()


def fit_for_ipc(table: pa.Table) -> pa.Table:
    """Older Arrow releases write other values in place of text or lists whose first offset is not 0."""
    for at, column in enumerate(table.columns):
        if any(map(_starts_late, column.chunks)):
            table = table.set_column(at, table.field(at), pa.chunked_array(map(_from_zero, column.chunks)))
    return table


def _children(array: pa.Array) -> list[pa.Array]:
    if isinstance(array, pa.ExtensionArray):
        return [array.storage]
    if isinstance(array, pa.DictionaryArray):
        return [array.dictionary]
    if isinstance(array, pa.StructArray | pa.UnionArray):
        return [array.field(at) for at in range(array.type.num_fields)]
    return (
        [array.values] if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray) else []
    )


def _starts_late(array: pa.Array) -> bool:
    """A slice that starts past the first row is written rightly."""
    kind = _OFFSET_TYPES.get(type(array))
    if kind and len(array) and not array.offset and np.frombuffer(array.buffers()[1], kind, 1)[0]:
        return True
    return any(map(_starts_late, _children(array)))


def _from_zero(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return pa.ExtensionArray.from_storage(array.type, _from_zero(array.storage))
    if isinstance(array, pa.DictionaryArray):
        return pa.DictionaryArray.from_arrays(
            array.indices, _from_zero(array.dictionary), ordered=array.type.ordered
        )
    if not _starts_late(copy := pa.concat_arrays([array])):  # Which copies all but dictionaries.
        return copy
    buffers, children = copy.buffers()[: copy.type.num_buffers], list(map(_from_zero, _children(copy)))
    return pa.Array.from_buffers(copy.type, len(copy), buffers, children=children)
