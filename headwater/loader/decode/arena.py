"""One allocation for the values of all the columns that are decoded together."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from headwater.kernels.example import BYTES, FLOAT
from headwater.kernels.machine import WIDE
from headwater.loader.decode.pool import ALIGNMENT, aligned

Numbers = NDArray[np.int64]


def make_arena(
    kinds: Numbers, counts: Numbers, sizes: Numbers, allocate: Callable[[int], NDArray[np.uint8]] = aligned
) -> tuple[NDArray[np.uint8], Numbers, Numbers]:
    """The arena, where each column's part starts, and the places that `kernels.unpack` describes.

    A part holds the column's byte offsets, if it has any, and then its values.
    """
    offset_bytes = np.where(kinds == BYTES, 8 * counts + 8, 0)
    value_bytes = np.where(kinds == BYTES, sizes, counts * np.where(kinds == FLOAT, 4, 8))
    edges = np.concatenate([[0], np.cumsum(offset_bytes + value_bytes + WIDE + ALIGNMENT & -ALIGNMENT)])
    firsts = edges[:-1] + offset_bytes
    arena = allocate(int(edges[-1]))
    arena.view(np.int64)[edges[:-1] // 8] = 0
    return arena, edges, np.stack([firsts, edges[:-1] + 8, firsts], axis=1)
