"""What Arrow data comes to once its dictionaries, runs and views are spelled out, found without doing so."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater._util.arrays import Numbers, edges_of
from headwater._util.limits import MAX_RECORD_BYTES
from headwater.kernels.buffers import validity, view

# A little more than the encoder takes at once, so that it need not join two batches.
BATCH_BYTES, BATCH_CELLS = 5 << 20, 1 << 21
_OFFSET_BYTES = {
    **dict.fromkeys(("StringArray", "BinaryArray", "ListArray", "MapArray"), 4),
    **dict.fromkeys(("LargeStringArray", "LargeBinaryArray", "LargeListArray"), 8),
}
_PLAIN_NAMES = "bool i1 i2 i4 i8 f4 f8 date32 timestamp[us] string binary large_string large_binary"
_PLAIN_TYPES = {pa.type_for_alias(name).id for name in _PLAIN_NAMES.split()}


def expanded_size(table: pa.Table | pa.RecordBatch) -> int:
    """Its bytes as plain arrays. Of a slice, only its own rows count."""
    return sum(array_size(array) for column in table.columns for array in _chunks(column))


def working_size(table: pa.Table) -> int:
    """At least its expanded size. For a table of plain columns this is quicker to find."""
    is_plain = all(kind.id in _PLAIN_TYPES for kind in table.schema.types)
    return int(table.get_total_buffer_size()) if is_plain else expanded_size(table)


def array_size(array: pa.Array) -> int:
    if width := _width(array.type):
        return width * len(array)
    first, last = _bytes_before(array, np.array([0, len(array)]))
    return int(last - first)


def weight_of(table: pa.Table | pa.RecordBatch) -> int:
    """An estimate of the bytes that the rows will take as records."""
    return expanded_size(table) + table.num_rows * name_bytes(table.schema)


def name_bytes(schema: pa.Schema) -> int:
    return sum(len(name) + 6 for name in schema.names)


def running_sizes(table: pa.Table | pa.RecordBatch) -> Numbers:
    """The expanded bytes before each row, and after the last."""
    sizes = np.zeros(table.num_rows + 1, np.int64)
    for column in table.columns:
        row = 1
        for array in _chunks(column):
            sizes[row : row + len(array)] += np.diff(_bytes_before(array, np.arange(len(array) + 1)))
            row += len(array)
    return np.cumsum(sizes)


def slices(table: pa.Table) -> Iterator[pa.Table]:
    """At least one, each of which expands to some megabytes or is a single row."""
    most_rows = max(BATCH_CELLS // max(table.num_columns, 1), 1)
    for first in range(0, max(len(table), 1), most_rows):
        part = table.slice(first, most_rows) if len(table) > most_rows else table
        if len(part) < 2 or expanded_size(part) <= BATCH_BYTES * 5 // 4:
            yield part
            continue
        sizes, edges = running_sizes(part), [0]
        while edges[-1] < len(part):
            fitting = int(np.searchsorted(sizes, sizes[edges[-1]] + BATCH_BYTES, "right")) - 1
            edges.append(max(fitting, edges[-1] + 1))
        yield from (part.slice(start, stop - start) for start, stop in pairwise(edges))


def too_large_row(column: str) -> str:
    return (
        f"a row of the column {column!r} expands to more than the limit of {MAX_RECORD_BYTES >> 20} MB for a "
        "record. Leave the column out with drop."
    )


def _chunks(column: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    return column.chunks if isinstance(column, pa.ChunkedArray) else [column]


def _width(kind: pa.DataType) -> int | None:
    """Of a value, if that is the same for all. A bit or a null takes a byte once it is unpacked."""
    if pa.types.is_null(kind):
        return 1
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_fixed_size_binary(kind):
        return max(int(kind.bit_width) // 8, 1)
    return None


def _integers(array: pa.Array) -> NDArray[Any]:
    return view(
        array, f"{'u' if pa.types.is_unsigned_integer(array.type) else 'i'}{array.type.bit_width // 8}"
    )


def _bytes_before(array: pa.Array, places: Numbers) -> Numbers:
    """For each place from 0 to the array's length, the bytes before it, plus some constant."""
    # Older Arrow releases lack some of the types, so they go by name.
    kind, family = array.type, type(array).__name__
    if not len(array) or not len(places):
        return np.zeros(len(places), np.int64)
    if width := _width(kind):
        return places * width
    if width := _OFFSET_BYTES.get(family):
        offsets = view(array, f"i{width}", extra=1)[places].astype(np.int64)
        return places * width + (_bytes_before(array.values, offsets) if kind.num_fields else offsets)
    if isinstance(kind, pa.BaseExtensionType):
        return _bytes_before(array.storage, places)
    if pa.types.is_fixed_size_list(kind):
        return places + _bytes_before(array.values, (array.offset + places) * kind.list_size)
    if pa.types.is_struct(kind) or (pa.types.is_union(kind) and kind.mode == "sparse"):
        return sum((_bytes_before(array.field(at), places) for at in range(kind.num_fields)), places * 0)
    if family == "RunEndEncodedArray":
        return _runs_before(array, array.offset + places)
    first, last = int(places.min()), int(places.max())
    return edges_of(_each(array, first, last))[places - first]


def _runs_before(array: pa.Array, places: Numbers) -> Numbers:
    ends = _integers(array.run_ends)
    runs = np.minimum(np.searchsorted(ends, places, "right"), len(ends) - 1)
    touched = np.arange(runs.min(), runs.max() + 1)
    sizes, ends, runs = _sizes_at(array.values, touched), ends[touched].astype(np.int64), runs - touched[0]
    return np.cumsum(sizes * np.diff(ends, prepend=0))[runs] - sizes[runs] * (ends[runs] - places)


def _sizes_at(array: pa.Array, places: Numbers) -> Numbers:
    return _between(array, places, places + 1)


def _between(array: pa.Array, starts: Numbers, stops: Numbers) -> Numbers:
    before = _bytes_before(array, np.concatenate([starts, stops]))
    return before[len(starts) :] - before[: len(starts)]


def _each(whole: pa.Array, first: int, last: int) -> Numbers:
    """The size of each value in a range of an array whose values point to what they hold."""
    array = whole[first:last]
    if pa.types.is_union(array.type):
        sizes = np.ones(len(array), np.int64)
        codes, places = (
            np.frombuffer(array.buffers()[at] or b"", dtype)[array.offset :][: len(array)]
            for at, dtype in ((1, np.int8), (2, np.int32))
        )
        for at, code in enumerate(array.type.type_codes):
            sizes[codes == code] += _sizes_at(array.field(at), places[codes == code].astype(np.int64))
        return sizes
    valid = validity(array)
    if pa.types.is_dictionary(array.type):
        indices, values = _known(_integers(array.indices), valid), array.dictionary
        few = len(values) < len(indices)
        sizes = (
            _sizes_at(values, np.arange(max(len(values), 1)))[indices] if few else _sizes_at(values, indices)
        )
    elif array.type.num_fields:  # A list view.
        starts = _known(_integers(array.offsets), valid)
        sizes = 8 + _between(array.values, starts, starts + _known(_integers(array.sizes), valid))
    else:  # A view of text or bytes, which starts with its length.
        sizes = 8 + view(array, np.int32, per_value=4)[::4].astype(np.int64)
    return sizes if valid is None else np.where(valid, sizes, 4)


def _known(numbers: NDArray[Any], valid: NDArray[np.bool_] | None) -> Numbers:
    """A null may have any number in its place."""
    return (numbers if valid is None else numbers * valid).astype(np.int64)
