"""Restates Arrow's rarer layouts as scalars, structs and lists."""

import numpy as np
import pyarrow as pa

from headwater._util.arrays import edges_of
from headwater.kernels.buffers import from_numpy, validity, view

_INTERVAL = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanoseconds", "<i8")])


def plainer(array: pa.Array) -> pa.Array | None:
    """The same values in a plainer type, or None if theirs is plain already."""
    kind, family = array.type, type(array).__name__
    if pa.types.is_dictionary(kind):
        values = plainer(array.dictionary)
        return (array.dictionary if values is None else values).take(array.indices)
    if isinstance(kind, pa.BaseExtensionType):
        return array.storage
    if pa.types.is_map(kind):
        buffers = array.buffers()[:2]
        return pa.Array.from_buffers(
            pa.list_(array.values.type), len(array), buffers, -1, array.offset, [array.values]
        )
    if pa.types.is_union(kind):
        return _union_as_struct(array)
    if family == "MonthDayNanoIntervalArray":
        parts, valid = view(array, _INTERVAL), validity(array)
        names = _INTERVAL.names or ()
        return pa.StructArray.from_arrays([from_numpy(parts[name], valid) for name in names], names)
    # Older Arrow releases lack the types below, so they go by name.
    if family in ("StringViewArray", "BinaryViewArray"):
        return array.cast(pa.large_string() if family == "StringViewArray" else pa.large_binary())
    if family == "RunEndEncodedArray":
        ends = view(array.run_ends, f"i{array.run_ends.type.bit_width // 8}")
        return array.values.take(
            from_numpy(np.searchsorted(ends, array.offset + np.arange(len(array)), "right"))
        )
    if family in ("ListViewArray", "LargeListViewArray"):
        valid, sizes = validity(array), view(array.sizes, f"i{array.sizes.type.bit_width // 8}")
        offsets = edges_of(sizes if valid is None else sizes * valid)
        return pa.LargeListArray.from_arrays(
            offsets, array.flatten(), mask=None if valid is None else from_numpy(~valid)
        )
    return None


def _union_as_struct(union: pa.Array) -> pa.Array:
    """One field for each member, which is null in the rows that hold another."""
    kind, buffers = union.type, union.buffers()
    codes = np.frombuffer(buffers[1] or b"", np.int8)[union.offset :][: len(union)]
    places = np.arange(len(union), dtype=np.int32)
    if kind.mode == "dense":
        places = np.frombuffer(buffers[2] or b"", np.int32)[union.offset :][: len(union)]
    members = [
        union.field(index).take(from_numpy(places, codes == code))
        for index, code in enumerate(kind.type_codes)
    ]
    return pa.StructArray.from_arrays(members, [field.name for field in kind])
