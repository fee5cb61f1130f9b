"""Writes Arrow decimals of any width as text, which older Arrow releases cannot."""

import numpy as np

from headwater.kernels.jit import Bytes, OutBytes, OutInts, kernel
from headwater.kernels.machine import load32

_ZERO, _MINUS, _POINT = b"0-."
_GROUP = np.uint64(10**9)


@kernel
def write_decimals(data: Bytes, scale: int, limbs: OutInts, offsets: OutInts, out: OutBytes) -> None:
    """Fills `out` from its end. A value of n 32-bit limbs takes up to 10n + |scale| + 3 bytes."""
    at = offsets[-1] = len(out)
    for row in range(len(offsets) - 2, -1, -1):
        negative = carry = load32(data, 4 * len(limbs) * (row + 1) - 4) >> 31
        top = -1
        for limb in range(len(limbs)):
            word = (load32(data, 4 * (len(limbs) * row + limb)) ^ -negative & 0xFFFFFFFF) + carry
            limbs[limb], carry = word & 0xFFFFFFFF, word >> 32
            top = limb if limbs[limb] else top
        for _ in range(-scale if top >= 0 else 0):
            at -= 1
            out[at] = _ZERO
        written, group = 0, np.uint64(0)
        while top >= 0 or group or written <= max(scale, 0):
            if written % 9 == 0:
                for limb in range(top, -1, -1):
                    dividend = group << np.uint64(32) | np.uint64(limbs[limb])
                    limbs[limb], group = dividend // _GROUP, dividend % _GROUP
                while top >= 0 and not limbs[top]:
                    top -= 1
            if written == scale > 0:
                at -= 1
                out[at] = _POINT
            at, written = at - 1, written + 1
            out[at], group = _ZERO + np.int64(group % np.uint64(10)), group // np.uint64(10)
        if negative:
            at -= 1
            out[at] = _MINUS
        offsets[row] = at
