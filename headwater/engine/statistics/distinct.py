"""Groups equal keys without sorting them."""

import numpy as np
from numpy.typing import NDArray

from headwater.kernels.counting import count_keys

Doubles = NDArray[np.float64]
UNWEIGHTED = np.empty(0)


def distinct(
    keys: NDArray[np.int64], most: int, weights: Doubles = UNWEIGHTED
) -> tuple[NDArray[np.int64], Doubles] | None:
    """Where each distinct key first appears, and its count or weight. None if there are over `most`."""
    room = min(most, len(keys))
    firsts, totals = np.empty(room, np.int64), np.empty(room)
    found = count_keys(keys, weights, np.zeros(4 << room.bit_length(), np.int64), firsts, totals)
    return None if found < 0 else (firsts[:found], totals[:found].copy())
