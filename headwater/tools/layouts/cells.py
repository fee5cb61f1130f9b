"""One feature of some rows as flat arrays, the form between records and every layout."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater.kernels.buffers import Strings, bits, from_numpy, view
from headwater.loader.contents import Block
from headwater.sources.export import Packed

# Why a row has no value. A BARE record lacks even the map of features.
NO_KIND, EMPTY, ABSENT, BARE = 1, 2, 3, 4
OFFSETS, LISTS, MISSING = ".offsets", ".lists", ".missing"
BATCH_BYTES = 4 << 20

Array = NDArray[Any]


class Cells(NamedTuple):
    values: Any  # Numbers, or Strings. With a width of 1, a missing row holds a placeholder.
    splits: NDArray[np.int64]  # Row i has values[splits[i]:splits[i + 1]].
    missing: NDArray[np.uint8]

    @classmethod
    def of(cls, values: pa.Array, splits: Array, missing: Array, feature: Packed) -> "Cells":
        flat = Strings.of(values) if feature.is_bytes else view(values, dtype_of(feature))
        return cls(flat, splits, missing)


Batch = list[Cells]  # One for each feature.


def dtype_of(feature: Packed) -> np.dtype[Any]:
    return np.dtype("u1" if feature.is_bytes else "<f4" if feature.kind == "float" else "<i8")


def suffixes_of(feature: Packed) -> list[str]:
    """The arrays that hold a feature."""
    is_ragged = feature.width is None
    wanted = {OFFSETS: feature.is_bytes or is_ragged, LISTS: feature.is_bytes and is_ragged}
    return ["", *(suffix for suffix, is_wanted in (wanted | {MISSING: feature.missing}).items() if is_wanted)]


def unpacked(lists: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    offsets = view(lists, np.int32, extra=1).astype(np.int64)
    return lists.values[offsets[0] : offsets[-1]], offsets - offsets[0]


def missing_codes(block: Block, name: str, lists: pa.Array) -> NDArray[np.uint8]:
    codes = np.zeros(len(lists), np.uint8)
    if lists.null_count:
        codes[~bits(lists, 0)] = NO_KIND
    if name in block.absent:
        codes[block.absent[name]] = ABSENT
        codes[block.bare] = BARE
    return codes


def cells_of(block: Block, feature: Packed) -> Cells:
    lists = block.columns[feature.name]
    (values, splits), missing = unpacked(lists), missing_codes(block, feature.name, lists)
    cells = Cells.of(values, splits, missing, feature)
    if feature.width != 1 or len(values) == len(lists):
        return cells
    has_value = np.diff(splits) > 0
    missing[~has_value & (missing == 0)] = EMPTY
    if feature.is_bytes:
        filled: Any = Strings(cells.values.data, cells.values.offsets[splits])
    else:
        filled = np.full(len(lists), np.nan if feature.kind == "float" else 0, cells.values.dtype)
        filled[has_value] = cells.values
    return Cells(filled, np.arange(len(lists) + 1), missing)


def to_arrow(values: Any) -> pa.Array:
    return values.to_arrow() if isinstance(values, Strings) else from_numpy(values)
