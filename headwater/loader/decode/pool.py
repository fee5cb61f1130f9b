"""Large buffers that are used again, since a fresh page costs more to touch than to fill."""

import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64  # At which TensorFlow takes an array without copying it.
_LEAST_BYTES, _MOST_BYTES = 256 << 10, 32 << 20
_KEPT_BYTES = 192 << 20  # Two windows, and the chunks under way.


class Pool:
    """A buffer comes back once nothing views it. That can happen on any thread, so no lock is taken."""

    def __init__(self) -> None:
        self._free: deque[NDArray[np.uint8]] = deque()

    def __reduce__(self) -> tuple[Any, ...]:
        return Pool, ()

    def take(self, size: int) -> NDArray[np.uint8]:
        if not _LEAST_BYTES <= size <= _MOST_BYTES:
            return aligned(size)
        memory = self._fitting(size)
        lent = np.frombuffer(memory.data, np.uint8, size)  # Through a memoryview, so that its views keep it.
        weakref.finalize(lent, _give_back, weakref.ref(self._free), memory).atexit = False
        return lent

    def _fitting(self, size: int) -> NDArray[np.uint8]:
        with suppress(IndexError):  # Another thread took the last.
            for _ in range(len(self._free)):
                if size <= len(memory := self._free.pop()) < size + size // 2:
                    return memory
                self._free.appendleft(memory)
        return aligned(size + size // 8)


def aligned(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size]


def _give_back(free: "weakref.ref[deque[NDArray[np.uint8]]]", memory: NDArray[np.uint8]) -> None:
    if (buffers := free()) is not None and sum(map(len, buffers.copy())) < _KEPT_BYTES:
        buffers.append(memory)
