"""Gzip members. A shard is several of them back to back, which every TFRecord reader accepts."""

import zlib
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_GZIP = 31
_SAMPLE_BYTES, _SAMPLE_PLACES = 64 << 10, 4
INCOMPRESSIBLE = 0.95  # Deflating is not worth its time above this share.


def gzip_member(level: int) -> Any:
    """A compressor. Levels 1 to 3 are ISA-L's fast ones, and the rest are zlib's."""
    return (isal_zlib if 1 <= level <= 3 else zlib).compressobj(level, zlib.DEFLATED, _GZIP)


def compressed_share(data: NDArray[np.uint8]) -> float:
    """An estimate of the data's size after gzip, as a share of its size now."""
    step = max(len(data) // _SAMPLE_PLACES, _SAMPLE_BYTES)
    sample = b"".join(data[start : start + _SAMPLE_BYTES].data for start in range(0, len(data), step))
    return min(len(isal_zlib.compress(sample, 1)) / max(len(sample), 1), 1.0)
