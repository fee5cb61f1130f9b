"""Lists that lie end to end in one array, as Arrow keeps them."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def edges_of(lengths: NDArray[Any]) -> Numbers:
    """Where each list starts, and where the last one ends."""
    edges = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=edges[1:])
    return edges


def value_places(starts: Numbers | int, lengths: Numbers) -> Numbers:
    """Where each value lies, of lists that begin at `starts`."""
    return np.repeat(starts - edges_of(lengths)[:-1], lengths) + np.arange(lengths.sum())


def bitmap(mask: NDArray[Any] | None) -> pa.Buffer | None:
    return None if mask is None else pa.py_buffer(np.packbits(mask, bitorder="little"))
