"""Reusable buffers for each thread, since fresh memory costs more to touch than to fill."""

import threading
from typing import Literal

import numpy as np
from numpy.typing import NDArray

_KEPT_BYTES = 64 << 20
_local = threading.local()


def scratch(purpose: Literal["packed", "records", "frames", "deflated"], size: int) -> NDArray[np.uint8]:
    """Bytes that this thread may use until its next call for the same purpose."""
    if size > _KEPT_BYTES:
        return np.empty(size, np.uint8)
    if not hasattr(_local, purpose):
        setattr(_local, purpose, np.empty(_KEPT_BYTES, np.uint8))  # Only the pages that get used take memory.
    return getattr(_local, purpose)[:size]
